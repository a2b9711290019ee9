"""Turn a checkpoint into the network that a target converts: once, for all targets and precisions."""

import copy
from enum import Enum, auto

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantize operators that all three converters read
from torch import Tensor, nn

from portion_toolkit.checkpoint import Checkpoint
from portion_toolkit.models.mobile import PIXEL_SCALE, PIXEL_ZERO, normalise
from portion_toolkit.quantization.chain import INPUT, Chain, Conv, Link, Step
from portion_toolkit.quantization.weights import int8_weight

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


class StoredConv(Step):
    weight: Tensor
    weight_scale: Tensor
    weight_zero: Tensor
    bias: Tensor

    def __init__(self, step: Conv, stored: Weights) -> None:
        super().__init__(step.signed)
        self.scale, self.convolve, self.stored = step.scale, step.convolve, stored
        weight, bias = (tensor.detach().contiguous() for tensor in step.folded())
        if stored in (Weights.INT8, Weights.INT8_EXPANDED):
            weight, scale = int8_weight(weight)
            self.register_buffer("weight_scale", scale)
            self.register_buffer("weight_zero", torch.zeros_like(scale, dtype=torch.int8))
        self.register_buffer("weight", weight.half() if stored is Weights.HALF else weight)
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if self.stored is Weights.INT8:
            weight = _OPS.dequantize_per_channel(weight, self.weight_scale, self.weight_zero, 0, -127, 127, torch.int8)
        elif self.stored is Weights.INT8_EXPANDED:
            weight = weight.float() * self.weight_scale.view(-1, 1, 1, 1)
        elif self.stored is Weights.HALF:
            weight = weight.float()
        return self.convolve(x, weight, self.bias)


class Network(nn.Module):
    """Image in, the card's outputs out, in the card's order.

    `activations` is the type that the body computes in. The image is [1, H, W, 3] uint8 or, if `planar`,
    [1, 3, H, W] float on 0..255, which is what Core ML makes of an image input.
    """

    def __init__(
        self, checkpoint: Checkpoint, weights: Weights, activations: torch.dtype = torch.float32, planar: bool = False
    ) -> None:
        super().__init__()
        model = copy.deepcopy(checkpoint.model)
        links = [
            link._replace(step=StoredConv(link.step, weights)) if isinstance(link.step, Conv) else link
            for link in model.body.links
        ]
        self.body, self.head = Chain(links), model.head
        self.activations, self.planar = activations, planar
        if activations is torch.float16:
            self.body.half()
        elif not activations.is_floating_point:
            self.grids = {name: Grid(step.scale, step.zero, activations) for name, _, step in links}
            self.grids[INPUT] = Grid(PIXEL_SCALE, PIXEL_ZERO, activations)
        width, height = checkpoint.card.image_size
        self.example = (
            torch.zeros(1, 3, height, width) if planar else torch.zeros(1, height, width, 3, dtype=torch.uint8)
        )
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        if self.activations.is_floating_point:
            features = self.body(self._normalised(image).to(self.activations)).float()
        else:
            own_codes = image.dtype == self.activations  # the photo's bytes already lie on the first grid
            codes = image.permute(0, 3, 1, 2) if own_codes else self.grids[INPUT].quantize(self._normalised(image))
            # None is negative, but XNNPACK lays a tensor out wrongly if a permutation follows its dequantization.
            features = self.grids[self.body.links[-1].name].dequantize(self.body(codes, self._in_int8)).abs()
        return tuple(self.head(features).values())

    def _normalised(self, image: Tensor) -> Tensor:
        return normalise(image) if self.planar else normalise(image).permute(0, 3, 1, 2).contiguous()

    def _in_int8(self, link: Link, inputs: list[Tensor]) -> Tensor:
        """Dequantize, compute, quantize: runtimes replace this with one int8 kernel, whose saturation is the clamp."""
        values = (self.grids[source].dequantize(codes) for source, codes in zip(link.sources, inputs, strict=True))
        return self.grids[link.name].quantize(link.step(*values))
