"""Training through int8's rounding, as runtimes do it for a matrix product: each input on a scale of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.quantization.packing import rounded_weight

_LEVELS = 170  # fewer than the 255 of a runtime, which leaves it a margin


def _forward(layer: nn.Linear, x: Tensor) -> Tensor:
    """The step keeps its gradient, so that the network learns to shrink the outliers that set it."""
    if x.ndim == 3:
        step = (x.amax((1, 2), keepdim=True).float() - x.amin((1, 2), keepdim=True).float()) / _LEVELS + 1e-9
        with torch.no_grad():
            codes = x / step
            error = (codes.round() - codes).to(x.dtype)
        x = torch.addcmul(x, step.to(x.dtype), error)
    return F.linear(x, layer.weight + (rounded_weight(layer.weight) - layer.weight).detach(), layer.bias)


@contextmanager
def simulated_int8(network: nn.Module) -> Iterator[None]:
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    for layer in layers:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
