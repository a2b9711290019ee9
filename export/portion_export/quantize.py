"""Turn a checkpoint into the network that a target converts: once, for all targets and precisions."""

import copy
from enum import Enum, auto

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantize operators that all three converters read
from torch import Tensor, nn

from portion_toolkit.checkpoint import Checkpoint
from portion_toolkit.errors import InputError
from portion_toolkit.models.mobile import PIXEL_SCALE, PIXEL_ZERO, normalise
from portion_toolkit.quantization.chain import INPUT, Chain, FoldedConv, int8_weight, trace
from portion_toolkit.quantization.ranges import fold, output_scale

_OPS = torch.ops.quantized_decomposed


class Weights(Enum):
    """How a convolution's weights are stored."""

    FLOAT = auto()
    HALF = auto()
    INT8 = auto()  # behind a dequantize operator, which runtimes fuse into an int8 kernel
    INT8_EXPANDED = auto()  # behind a cast and a product, which runtimes work out once, when they load the file


class Grid:
    """One activation's 256 levels. The same levels serve as uint8 or, 128 lower, as int8."""

    def __init__(self, scale: float, zero: int, dtype: torch.dtype) -> None:
        lowest = torch.iinfo(dtype).min
        self.arguments = (scale, zero + lowest, lowest, lowest + 255, dtype)

    def quantize(self, x: Tensor) -> Tensor:
        return _OPS.quantize_per_tensor(x, *self.arguments)

    def dequantize(self, x: Tensor) -> Tensor:
        return _OPS.dequantize_per_tensor(x, *self.arguments)


class StoredConv(nn.Module):
    weight: Tensor
    scale: Tensor
    zero: Tensor
    bias: Tensor

    def __init__(self, step: FoldedConv, stored: Weights) -> None:
        super().__init__()
        self.convolve, self.stored = step.convolve, stored
        weight, bias = (tensor.detach().contiguous() for tensor in step.folded())
        if stored in (Weights.INT8, Weights.INT8_EXPANDED):
            weight, scale = int8_weight(weight)
            self.register_buffer("scale", scale)
            self.register_buffer("zero", torch.zeros_like(scale, dtype=torch.int8))
        self.register_buffer("weight", weight.half() if stored is Weights.HALF else weight)
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if self.stored is Weights.INT8:
            weight = _OPS.dequantize_per_channel(weight, self.scale, self.zero, 0, -127, 127, torch.int8)
        elif self.stored is Weights.INT8_EXPANDED:
            weight = weight.float() * self.scale.view(-1, 1, 1, 1)
        elif self.stored is Weights.HALF:
            weight = weight.float()
        return self.convolve(x, weight, self.bias)


class Int8Step(nn.Module):
    """Dequantize, compute, quantize: the pattern that runtimes replace with one int8 kernel."""

    def __init__(self, step: nn.Module, inputs: list[Grid], output: Grid) -> None:
        super().__init__()
        self.step, self.inputs, self.output = step, inputs, output

    def forward(self, *codes: Tensor) -> Tensor:
        return self.output.quantize(
            self.step(*(grid.dequantize(x) for grid, x in zip(self.inputs, codes, strict=True)))
        )


class Network(nn.Module):
    """Image in, the card's outputs out, in the card's order.

    `activations` is the type that the body computes in, or None for float32. The image is [1, H, W, 3] uint8 or,
    if `planar`, [1, 3, H, W] float on 0..255, which is what Core ML makes of an image input.
    """

    restore: Tensor

    def __init__(
        self, checkpoint: Checkpoint, weights: Weights, activations: torch.dtype | None = None, planar: bool = False
    ) -> None:
        super().__init__()
        model, ranges = copy.deepcopy(checkpoint.model), checkpoint.ranges
        if missing := [link.name for link in trace(model.body).links if link.name not in ranges]:
            raise InputError(f"The checkpoint is damaged: it has no quantization range for {missing[0]}.")
        chain = fold(model.body, ranges)
        steps = [StoredConv(step, weights) if isinstance(step, FoldedConv) else step for step in chain.steps]
        self.ends: tuple[Grid, Grid] | None = None
        if activations is torch.float16:
            for step in steps:
                step.half()
        elif activations:
            grids = {name: Grid(*value.grid, activations) for name, value in ranges.items()}
            grids[INPUT] = Grid(PIXEL_SCALE, PIXEL_ZERO, activations)
            steps = [
                Int8Step(step, [grids[source] for source in link.sources], grids[link.name])
                for link, step in zip(chain.links, steps, strict=True)
            ]
            self.ends = grids[INPUT], grids[chain.links[-1].name]
        self.body, self.head = Chain(chain.links, steps), model.head
        self.register_buffer("restore", output_scale(chain, ranges))
        self.activations, self.planar = activations, planar
        width, height = checkpoint.card.image_size
        self.example = (
            torch.zeros(1, 3, height, width) if planar else torch.zeros(1, height, width, 3, dtype=torch.uint8)
        )
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        if image.dtype == self.activations:  # the photo's own bytes are the codes of the first grid
            x = image.permute(0, 3, 1, 2)
        else:
            x = normalise(image) if self.planar else normalise(image).permute(0, 3, 1, 2).contiguous()
            x = self.ends[0].quantize(x) if self.ends else x.to(self.activations or torch.float32)
        x = self.body(x)
        features = self.ends[1].dequantize(x) if self.ends else x.float()
        # This product must come first: XNNPACK lays a tensor out wrongly if a permutation follows its dequantization.
        return tuple(self.head(features * self.restore).values())
