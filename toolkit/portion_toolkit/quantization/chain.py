"""A convolutional body as a flat chain of steps, which is how int8 runtimes see it.

Every step's output is clamped to its int8 range, in float too. So no photo, however unlike the training set, can
saturate the int8 file without saturating the float model alike, and the ranges can be tight.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from timm.layers import DropPath
from torch import Tensor, fx, nn
from torch.nn import functional as F

from portion_toolkit.errors import InputError

INPUT = "input"
_NO_OPS = (nn.Identity, nn.Dropout, DropPath)


class Step(nn.Module):
    """Its output has 256 levels, `scale` apart, of which number `zero` is 0. The scale is saved with the weights."""

    def __init__(self, signed: bool) -> None:
        super().__init__()
        self.signed = signed
        self.scale = math.inf  # unbounded until `fit_ranges`

    @property
    def zero(self) -> int:
        return 128 if self.signed else 0

    def clamp(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, -self.zero * self.scale if self.signed else 0.0, (255 - self.zero) * self.scale)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.scale, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.scale = float(state)


class Add(Step):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b


class Upsample(Step):
    def __init__(self, signed: bool, resize: nn.Upsample) -> None:
        super().__init__(signed)
        self.resize = resize

    def forward(self, x: Tensor) -> Tensor:
        return self.resize(x)


class Conv(Step):
    """A convolution and its batch norm. Unsigned, its clamp is its ReLU."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__(signed=True)
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels, norm.eps)
        self.norm.load_state_dict(norm.state_dict())

    def folded(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        factor = norm.weight * (norm.running_var + norm.eps).rsqrt()
        return self.conv.weight * factor.view(-1, 1, 1, 1), norm.bias - norm.running_mean * factor

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.conv2d(x, weight, bias, self.conv.stride, self.conv.padding, groups=self.conv.groups)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)) if self.training else self.convolve(x, *self.folded())


class Link(NamedTuple):
    name: str
    sources: tuple[str, ...]
    step: Step


Compute = Callable[[Link, list[Tensor]], Tensor]


def in_float(link: Link, inputs: list[Tensor]) -> Tensor:
    return link.step.clamp(link.step(*inputs))


def rounded(coarseness: float = 1.0) -> Compute:
    """Round as int8 does or, above 1, more coarsely. Gradients pass straight through the rounding."""

    def compute(link: Link, inputs: list[Tensor]) -> Tensor:
        x = in_float(link, inputs)
        spacing = link.step.scale * coarseness
        x.data.mul_(1 / spacing).round_().mul_(spacing)
        return x

    return compute


class Chain(nn.Module):
    def __init__(self, links: Sequence[Link]) -> None:
        super().__init__()
        self.links = list(links)
        for link in links:
            self.add_module(link.name, link.step)

    @property
    def convs(self) -> list[Conv]:
        return [link.step for link in self.links if isinstance(link.step, Conv)]

    @property
    def has_ranges(self) -> bool:
        return all(math.isfinite(link.step.scale) for link in self.links)

    def forward(self, x: Tensor, compute: Compute = in_float) -> Tensor:
        values = {INPUT: x}
        last_reader = {source: link.name for link in self.links for source in link.sources}
        for link in self.links:
            inputs = [values.pop(s) if last_reader[s] == link.name else values[s] for s in link.sources]
            values[link.name] = x = compute(link, inputs)
        return x


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, (nn.BatchNorm2d, *_NO_OPS)) or super().is_leaf_module(module, name)


def trace(body: nn.Module) -> Chain:
    """Flatten a body made of convolutions with batch norms, ReLUs, additions and upsampling. All else is an error.

    Checkpoints store weights under the links' names, so those derive from the body's own, not from the graph's order.
    """
    links: list[Link] = []
    made_by: dict[fx.Node, Link] = {}

    def operation(node: fx.Node) -> object:
        return body.get_submodule(str(node.target)) if node.op == "call_module" else node.target

    for node in _Tracer().trace(body).nodes:
        op = operation(node)
        name = str(node.target).replace(".", "_")
        sources = [made_by[source] for source in node.all_input_nodes]
        signed = any(source.step.signed for source in sources)
        step: Step
        if node.op == "placeholder":
            made_by[node] = Link(INPUT, (), Step(signed=True))
            continue
        if isinstance(op, nn.Conv2d) and op.bias is None and op.dilation == (1, 1) and len(node.users) == 1:
            norm = operation(next(iter(node.users)))
        else:
            norm = None
        if isinstance(op, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            step = Conv(op, norm)
        elif isinstance(op, nn.Upsample):
            step = Upsample(signed, op)
        elif op is operator.add and len(sources) == 2:
            name = f"{links[-1].name}_sum"
            step = Add(signed)
        elif node.op == "output" or _joins(op, node, sources[0]):
            made_by[node] = sources[0]
            continue
        else:
            raise InputError(f"The encoder uses {op} at {node.name}, which cannot be quantized to int8 here.")
        made_by[node] = Link(name, tuple(source.name for source in sources), step)
        links.append(made_by[node])
    return Chain(links)


def _joins(op: object, node: fx.Node, source: Link) -> bool:
    """Whether the step before takes `op` in: as its norm, as its ReLU, or because it does nothing."""
    before = node.all_input_nodes[0]
    if isinstance(op, nn.BatchNorm2d) and str(before.target).replace(".", "_") == source.name:
        op = getattr(op, "act", nn.Identity()) if isinstance(source.step, Conv) else op  # timm's norms hold the ReLU
    if isinstance(op, nn.ReLU) and isinstance(source.step, Conv) and len(before.users) == 1:
        source.step.signed = False
        return True
    return isinstance(op, _NO_OPS)
