"""The network of a model whose body is a chain of convolutions, with an int8 range for each activation."""

import copy
from functools import partial

import torch
from torch import Tensor, nn

from portion_export.quantize.form import QUANTIZED, Form, Network, StoredWeight, Weights
from portion_export.source import ExportSource
from portion_toolkit.quantization.chain import INPUT, Chain, Conv, Link, Step


class Grid:
    """One activation's 256 levels. The same levels serve as uint8 or, 128 lower, as int8."""

    def __init__(self, scale: float, zero: int, dtype: torch.dtype) -> None:
        lowest = torch.iinfo(dtype).min
        self.arguments = (scale, zero + lowest, lowest, lowest + 255, dtype)

    def quantize(self, x: Tensor) -> Tensor:
        return QUANTIZED.quantize_per_tensor(x, *self.arguments)

    def dequantize(self, x: Tensor) -> Tensor:
        return QUANTIZED.dequantize_per_tensor(x, *self.arguments)


class StoredConv(Step):
    bias: Tensor

    def __init__(self, step: Conv, stored: Weights, in_runs: bool = False) -> None:
        """`in_runs` takes the pixels in a row of the kernel as channels, of which int8 kernels need more than three."""
        super().__init__(step.signed)
        weight, bias = step.folded()
        self.convolve = step.convolve
        if in_runs:
            weight = weight.permute(0, 3, 1, 2).flatten(1, 2)[..., None]
            self.convolve = partial(torch.conv2d, stride=(step.conv.stride[0], 1))
        self.scale = step.scale
        self.weight = StoredWeight(weight, stored)
        self.register_buffer("bias", bias.detach())

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight(), self.bias)


class StoredBody(nn.Module):
    """From the image to the chain's output, in float32."""

    def __init__(self, source: ExportSource, form: Form) -> None:
        super().__init__()
        self.form = form
        self.plan = source.plan
        chain = copy.deepcopy(source.chain)
        links = [
            link._replace(step=StoredConv(link.step, form.weights)) if isinstance(link.step, Conv) else link
            for link in chain.links
        ]
        first = chain.convs[0].conv
        self.run = 1
        if not form.planar and first.kernel_size == first.stride and not any(first.padding):
            self.run = first.stride[1]
            links[0] = links[0]._replace(step=StoredConv(chain.convs[0], form.weights, in_runs=True))
        self.chain = Chain(links)
        if form.activations is torch.float16:
            self.chain.half()
        elif not form.activations.is_floating_point:
            self.grids = {name: Grid(step.scale, step.zero, form.activations) for name, _, step in links}
            self.grids[INPUT] = Grid(self.plan.pixel_scale, self.plan.pixel_zero, form.activations)

    def forward(self, image: Tensor) -> Tensor:
        if self.run > 1:
            image = image.reshape(1, image.shape[1], -1, 3 * self.run)
        if self.form.activations.is_floating_point:
            return self.chain(self._normalised(image).to(self.form.activations)).float()
        own_codes = image.dtype == self.form.activations  # the photo's bytes already lie on the first grid
        codes = image.permute(0, 3, 1, 2) if own_codes else self.grids[INPUT].quantize(self._normalised(image))
        # None is negative, but XNNPACK lays a tensor out wrongly if a permutation follows its dequantization.
        return self.grids[self.chain.links[-1].name].dequantize(self.chain(codes, self._in_int8)).abs()

    def _normalised(self, image: Tensor) -> Tensor:
        values = (image.float() - self.plan.pixel_zero) * self.plan.pixel_scale
        return values if self.form.planar else values.permute(0, 3, 1, 2).contiguous()

    def _in_int8(self, link: Link, inputs: list[Tensor]) -> Tensor:
        """Dequantize, compute, quantize: runtimes replace this with one int8 kernel, whose saturation is the clamp."""
        values = (self.grids[source].dequantize(codes) for source, codes in zip(link.sources, inputs, strict=True))
        return self.grids[link.name].quantize(link.step(*values))


class StaticNetwork(Network):
    body_paths = ("body",)

    def __init__(self, source: ExportSource, form: Form) -> None:
        super().__init__(source, form)
        self.body = StoredBody(source, form)
        self.head = copy.deepcopy(source.module.get_submodule("head"))

    def outputs(self, image: Tensor, *others: Tensor) -> dict[str, Tensor]:
        return self.head(self.body(image), *others)
