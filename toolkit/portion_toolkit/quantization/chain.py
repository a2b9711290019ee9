"""A convolutional body as a flat chain of steps, which is how int8 runtimes see it."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from timm.layers import DropPath
from torch import Tensor, fx, nn
from torch.nn import functional as F

from portion_toolkit.errors import InputError

INPUT = "input"
_NO_OPS = (nn.Identity, nn.Dropout, DropPath)


class Link(NamedTuple):
    name: str  # of the step's output. Checkpoints store ranges under it, so it derives from the weights' own names.
    sources: tuple[str, ...]


class Chain(nn.Module):
    def __init__(self, links: Sequence[Link], steps: Sequence[nn.Module]) -> None:
        super().__init__()
        self.links = list(links)
        self.steps = nn.ModuleList(steps)

    def __iter__(self) -> Iterator[tuple[Link, nn.Module]]:
        return zip(self.links, self.steps, strict=True)

    def forward(self, x: Tensor, tap: Callable[[str, Tensor], Tensor] | None = None) -> Tensor:
        """`tap` sees each step's output, and what it returns goes on in its place."""
        values = {INPUT: x}
        for (name, sources), step in zip(self.links, self.steps, strict=True):
            x = step(*(values[source] for source in sources))
            values[name] = x = tap(name, x) if tap else x
        return x


class Add(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b


class FoldedConv(nn.Module):
    """A convolution, its batch norm and its ReLU as one step. It shares the model's parameters, so it can train them.

    Its input arrives multiplied by `gain_in` and its output leaves multiplied by `gain_out`, channel by channel.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.BatchNorm2d | None = None
        self.relu = False
        self.rounded = False  # compute with int8 weights
        self.gain_in = conv.weight.new_ones(conv.in_channels)
        self.gain_out = conv.weight.new_ones(conv.out_channels)

    def folded(self) -> tuple[Tensor, Tensor]:
        scale = self.gain_out
        bias = torch.zeros_like(scale) if self.conv.bias is None else self.conv.bias * scale
        if (norm := self.norm) is not None:
            assert norm.running_mean is not None and norm.running_var is not None
            factor = norm.weight * (norm.running_var + norm.eps).rsqrt()
            bias = (bias - norm.running_mean * scale) * factor + norm.bias * scale
            scale = scale * factor
        return self.conv.weight / self._gain_by_weight() * scale.view(-1, 1, 1, 1), bias

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        x = F.conv2d(x, weight, bias, self.conv.stride, self.conv.padding, self.conv.dilation, self.conv.groups)
        return F.relu(x) if self.relu else x

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.folded()
        if self.rounded:
            weight = weight + (_round_weight(weight) - weight).detach()
        return self.convolve(x, weight, bias)

    @torch.no_grad()
    def settle(self) -> None:
        """Move the model's own weights to the values that int8 can hold, so that storing them in int8 loses nothing."""
        gain = self._gain_by_weight()
        self.conv.weight.copy_(_round_weight(self.conv.weight / gain) * gain)

    def _gain_by_weight(self) -> Tensor:
        groups = self.conv.groups
        return self.gain_in.view(groups, -1, 1, 1).repeat_interleave(self.conv.out_channels // groups, 0)


def int8_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric int8 codes [O, I, H, W] and one scale per output channel [O]."""
    scale = weight.detach().abs().amax((1, 2, 3)).clamp_min(1e-12) / 127
    return (weight.detach() / scale.view(-1, 1, 1, 1)).round().to(torch.int8), scale


def _round_weight(weight: Tensor) -> Tensor:
    codes, scale = int8_weight(weight)
    return codes * scale.view(-1, 1, 1, 1)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, (nn.BatchNorm2d, *_NO_OPS)) or super().is_leaf_module(module, name)


def trace(body: nn.Module) -> Chain:
    """Fold a body made of convolutions, batch norms, ReLUs, additions and upsampling. Anything else is an error."""
    links: list[Link] = []
    steps: dict[str, nn.Module] = {}
    made_by: dict[fx.Node, str] = {}
    open_convs: dict[fx.Node, FoldedConv] = {}  # those that the next norm or ReLU can still join

    def start(node: fx.Node, name: str, step: nn.Module) -> None:
        links.append(Link(name, tuple(made_by[source] for source in node.all_input_nodes)))
        made_by[node], steps[name] = name, step

    for node in _Tracer().trace(body).nodes:
        op = body.get_submodule(str(node.target)) if node.op == "call_module" else node.target
        source = next(iter(node.all_input_nodes), node)
        conv = open_convs.get(source) if len(source.users) == 1 else None
        if node.op == "placeholder":
            made_by[node] = INPUT
        elif isinstance(op, nn.Conv2d):
            open_convs[node] = FoldedConv(op)
            start(node, str(node.target), open_convs[node])
        elif isinstance(op, nn.Upsample):
            start(node, str(node.target), op)
        elif op is operator.add and len(node.all_input_nodes) == 2:
            start(node, f"{links[-1].name}+", Add())
        elif conv and _join(conv, op):
            made_by[node], open_convs[node] = made_by[source], conv
        elif isinstance(op, _NO_OPS) or node.op == "output":
            made_by[node] = made_by[source]
        else:
            raise InputError(f"The encoder uses {op} at {node.name}, which cannot be quantized to int8 here.")
    return Chain(links, list(steps.values()))


def _join(conv: FoldedConv, op: object) -> bool:
    if isinstance(op, nn.BatchNorm2d) and conv.norm is None and not conv.relu:
        conv.norm = op
        op = getattr(op, "act", nn.Identity())  # timm keeps the activation inside the norm
    conv.relu |= isinstance(op, nn.ReLU)
    return isinstance(op, (nn.ReLU, *_NO_OPS))
