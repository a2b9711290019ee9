"""What a target asks of the network that it converts."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantize operators that all three converters read
from torch import Tensor, nn

from portion_export.source import ExportSource
from portion_toolkit.quantization.weights import int8_weight

QUANTIZED = torch.ops.quantized_decomposed


class Weights(Enum):
    """How a layer's weights are stored."""

    FLOAT = auto()
    HALF = auto()
    INT8 = auto()  # behind a dequantize operator, which runtimes fuse into an int8 kernel
    INT8_EXPANDED = auto()  # behind a cast and a product, which runtimes work out once, when they load the file

    @property
    def is_int8(self) -> bool:
        return self in (Weights.INT8, Weights.INT8_EXPANDED)


class StoredWeight(nn.Module):
    """Calling it gives the weight back as the file will compute it."""

    weight: Tensor
    scale: Tensor
    zero: Tensor

    def __init__(self, weight: Tensor, stored: Weights, largest: int | None = None) -> None:
        super().__init__()
        self.stored = stored
        weight = weight.detach().contiguous()
        if stored.is_int8:
            weight, scale = int8_weight(weight, largest)
            self.register_buffer("scale", scale)
            self.register_buffer("zero", torch.zeros_like(scale, dtype=torch.int8))
        self.register_buffer("weight", weight.half() if stored is Weights.HALF else weight)

    def forward(self, *_: Tensor) -> Tensor:
        if self.stored is Weights.INT8:
            return QUANTIZED.dequantize_per_channel(self.weight, self.scale, self.zero, 0, -127, 127, torch.int8)
        if self.stored is Weights.INT8_EXPANDED:
            return self.weight.float() * self.scale.view(-1, *[1] * (self.weight.ndim - 1))
        return self.weight.float() if self.stored is Weights.HALF else self.weight


@dataclass(frozen=True, kw_only=True)
class Form:
    weights: Weights = Weights.FLOAT  # of the body
    spared: Weights = Weights.FLOAT  # in their place, for the layers that int8 would harm
    activations: torch.dtype = torch.float32  # of the body. An integer type needs static ranges
    planar: bool = False  # the image is [1, 3, H, W] floats on 0..255, and not [1, H, W, 3] uint8
    # For a body without static ranges: from int8 weights and a bias, a linear layer that rounds its own input.
    dynamic_linear: Callable[[StoredWeight, Tensor | None], nn.Module] | None = None


class Network(nn.Module):
    """The card's inputs in, its outputs out, in the card's order."""

    body_paths: tuple[str, ...]  # of its submodules

    def __init__(self, source: ExportSource, form: Form) -> None:
        super().__init__()
        self.form = form
        self.example = source.example(form.planar)
        self.names = [port.name for port in source.card.outputs]

    def outputs(self, image: Tensor, *others: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.outputs(*inputs)
        return tuple(outputs[name] for name in self.names)
