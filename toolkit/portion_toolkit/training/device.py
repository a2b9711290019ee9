"""Where training runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@contextmanager
def slow_layers_in_float32(model: nn.Module, device: torch.device) -> Iterator[None]:
    """On a CPU, bfloat16 gradients of strided or 5x5 depthwise convolutions are several times slower than float32's."""
    convs = [m for m in model.modules() if isinstance(m, nn.Conv2d) and device.type == "cpu"]
    slow = [conv for conv in convs if conv.groups > 1 and (conv.stride[0] > 1 or conv.kernel_size[0] > 3)]
    for conv in slow:
        vars(conv)["forward"] = partial(_in_float32, conv)
    try:
        yield
    finally:
        for conv in slow:
            del vars(conv)["forward"]


def _in_float32(conv: nn.Conv2d, x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(conv, x.float()).to(x.dtype)
