"""Weights stored in as few bits as hold them exactly."""

import torch
from torch import Tensor

from portion_toolkit.quantization.weights import int8_weight

_SCALE = ":scale"


def rounded_weight(weight: Tensor, largest: int | None = None) -> Tensor:
    """The nearest weight that int8 holds."""
    return _expanded(*int8_weight(weight, largest))


def packed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    stored = {}
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and torch.equal(rounded_weight(tensor), tensor):
            stored[name], stored[name + _SCALE] = int8_weight(tensor)
        else:
            stored[name] = tensor.half() if torch.equal(tensor.half().to(tensor), tensor) else tensor
    return stored


def unpacked(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: _expanded(tensor, stored[name + _SCALE]) if tensor.dtype == torch.int8 else tensor.float()
        for name, tensor in stored.items()
        if not name.endswith(_SCALE)
    }


def _expanded(codes: Tensor, scale: Tensor) -> Tensor:
    return (codes.flatten(1) * scale[:, None]).view(codes.shape)
