"""Turn a checkpoint into the network that a target converts: once, for all targets and precisions."""

import copy
from enum import Enum, auto
from functools import partial

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantize operators that all three converters read
from torch import Tensor, nn

from portion_toolkit.artifact.card import Card
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.models.mobile import PIXEL_SCALE, PIXEL_ZERO, Mobile, normalise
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


class StoredWeight(nn.Module):
    """Calling it gives the weight back as the file will compute it."""

    weight: Tensor
    scale: Tensor
    zero: Tensor

    def __init__(self, weight: Tensor, stored: Weights, largest: int | None = None) -> None:
        super().__init__()
        self.stored, weight = stored, weight.detach().contiguous()
        if stored in (Weights.INT8, Weights.INT8_EXPANDED):
            weight, scale = int8_weight(weight, largest)
            self.register_buffer("scale", scale)
            self.register_buffer("zero", torch.zeros_like(scale, dtype=torch.int8))
        self.register_buffer("weight", weight.half() if stored is Weights.HALF else weight)

    def forward(self, *_: Tensor) -> Tensor:
        if self.stored is Weights.INT8:
            return _OPS.dequantize_per_channel(self.weight, self.scale, self.zero, 0, -127, 127, torch.int8)
        if self.stored is Weights.INT8_EXPANDED:
            return self.weight.float() * self.scale.view(-1, *[1] * (self.weight.ndim - 1))
        return self.weight.float() if self.stored is Weights.HALF else self.weight


class StoredConv(Step):
    bias: Tensor

    def __init__(self, step: Conv, stored: Weights, in_runs: bool = False) -> None:
        """`in_runs` takes the pixels in a row of the kernel as channels, of which int8 kernels need more than three."""
        super().__init__(step.signed)
        (weight, bias), self.convolve = step.folded(), step.convolve
        if in_runs:
            weight = weight.permute(0, 3, 1, 2).flatten(1, 2)[..., None]
            self.convolve = partial(torch.conv2d, stride=(step.conv.stride[0], 1))
        self.scale, self.weight = step.scale, StoredWeight(weight, stored)
        self.register_buffer("bias", bias.detach())

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight(), self.bias)


def example_inputs(card: Card, planar: bool) -> tuple[Tensor, ...]:
    width, height = card.image_size
    image = torch.zeros(1, 3, height, width) if planar else torch.zeros(1, height, width, 3, dtype=torch.uint8)
    return image, *(torch.zeros(port.shape) for port in card.inputs[1:])


class Network(nn.Module):
    """The card's inputs in, its outputs out, in the card's order.

    `activations` is the type that the body computes in. The image is [1, H, W, 3] uint8 or, if `planar`,
    [1, 3, H, W] float on 0..255, which is what Core ML makes of an image input.
    """

    def __init__(
        self, checkpoint: Checkpoint, weights: Weights, activations: torch.dtype = torch.float32, planar: bool = False
    ) -> None:
        super().__init__()
        assert isinstance(checkpoint.model, Mobile)
        model = copy.deepcopy(checkpoint.model)
        links = [
            link._replace(step=StoredConv(link.step, weights)) if isinstance(link.step, Conv) else link
            for link in model.body.links
        ]
        first, self.run = model.body.convs[0].conv, 1
        if not planar and first.kernel_size == first.stride and not any(first.padding):
            self.run = first.stride[1]
            links[0] = links[0]._replace(step=StoredConv(model.body.convs[0], weights, in_runs=True))
        self.body, self.head = Chain(links), model.head
        self.activations, self.planar = activations, planar
        if activations is torch.float16:
            self.body.half()
        elif not activations.is_floating_point:
            self.grids = {name: Grid(step.scale, step.zero, activations) for name, _, step in links}
            self.grids[INPUT] = Grid(PIXEL_SCALE, PIXEL_ZERO, activations)
        self.example = example_inputs(checkpoint.card, planar)
        self.names = [port.name for port in checkpoint.card.outputs]
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor, frame_width_cm: Tensor | None = None) -> tuple[Tensor, ...]:
        if self.run > 1:
            image = image.reshape(1, image.shape[1], -1, 3 * self.run)
        if self.activations.is_floating_point:
            features = self.body(self._normalised(image).to(self.activations)).float()
        else:
            own_codes = image.dtype == self.activations  # the photo's bytes already lie on the first grid
            codes = image.permute(0, 3, 1, 2) if own_codes else self.grids[INPUT].quantize(self._normalised(image))
            # None is negative, but XNNPACK lays a tensor out wrongly if a permutation follows its dequantization.
            features = self.grids[self.body.links[-1].name].dequantize(self.body(codes, self._in_int8)).abs()
        outputs = self.head(features, frame_width_cm)
        return tuple(outputs[name] for name in self.names)

    def _normalised(self, image: Tensor) -> Tensor:
        return normalise(image) if self.planar else normalise(image).permute(0, 3, 1, 2).contiguous()

    def _in_int8(self, link: Link, inputs: list[Tensor]) -> Tensor:
        """Dequantize, compute, quantize: runtimes replace this with one int8 kernel, whose saturation is the clamp."""
        values = (self.grids[source].dequantize(codes) for source, codes in zip(link.sources, inputs, strict=True))
        return self.grids[link.name].quantize(link.step(*values))
