"""Where training runs: on which device, in what precision, and in how many processes."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, partial

import torch
from accelerate import Accelerator
from accelerate.utils import InitProcessGroupKwargs, broadcast, check_cuda_p2p_ib_support
from torch import Tensor, nn

from portion_toolkit.io.hub import best_device

_PATIENCE = timedelta(hours=24)  # the other processes wait while the first fills the caches
_PLANAR_DEVICES = {"mps"}  # before macOS 15, ReLU's gradient is wrong there with channels last (pytorch#107214)


@cache
def accelerator() -> Accelerator:
    """The best device, and under torchrun this process's share of them. bfloat16 where the hardware has it."""
    kind = best_device().type
    if kind == "cuda":
        native = torch.cuda.get_device_capability(int(os.environ.get("LOCAL_RANK", 0)))[0] >= 8
        if not check_cuda_p2p_ib_support():  # as `accelerate launch` does for RTX 40 cards, which lack these links
            os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    else:  # emulated, it is slower than float32
        native = kind == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    group = InitProcessGroupKwargs(backend=None, timeout=_PATIENCE)
    team = Accelerator(cpu=kind == "cpu", mixed_precision="bf16" if native else "no", kwargs_handlers=[group])
    atexit.register(team.state.destroy_process_group)
    return team


def training_device() -> torch.device:
    device = accelerator().device
    return torch.device("cpu") if device.type == "cpu" else device


def memory_format(device: torch.device) -> torch.memory_format:
    """The layout that convolutions train in: channels last, which is faster, wherever it is safe."""
    return torch.contiguous_format if device.type in _PLANAR_DEVICES else torch.channels_last


def move_for_training(module: nn.Module, device: torch.device) -> None:
    module.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]


def mixed_precision() -> torch.autocast:
    return torch.autocast(accelerator().device.type, torch.bfloat16, enabled=accelerator().mixed_precision == "bf16")


@torch.no_grad()
def copy_from_main(tensors: Iterable[Tensor]) -> None:
    if accelerator().num_processes > 1:
        for tensor in tensors:
            tensor.copy_(broadcast(tensor.contiguous()))


@contextmanager
def slow_layers_in_float32(model: nn.Module) -> Iterator[None]:
    """On a CPU, bfloat16 gradients of strided or 5x5 depthwise convolutions are several times slower than float32's."""
    convs = [m for m in model.modules() if isinstance(m, nn.Conv2d) and m.weight.device.type == "cpu"]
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
