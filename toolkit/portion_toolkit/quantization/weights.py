"""Weights in int8: their codes, and moving a trained network onto them with the least change to its answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.quantization.chain import Chain, Conv, Link, in_float

LARGEST_CODE = 127
_DAMPING = 0.01
_PATCHES = 128  # of each photo's, at most, in a layer's statistics


def int8_weight(weight: Tensor, largest: int | None = None) -> tuple[Tensor, Tensor]:
    """Symmetric int8 codes [O, ...] up to `largest`, and one scale per output channel [O]."""
    rows = weight.detach().flatten(1)
    scale = rows.abs().amax(1).clamp_min(1e-12) / (largest or _largest_code(weight))
    return (rows / scale[:, None]).round().to(torch.int8).view(weight.shape), scale


def _largest_code(weight: Tensor) -> int:
    """Without VNNI, x86 adds a dense layer's products in pairs, in 16 bits. 2 x 255 x 64 still fits."""
    return LARGEST_CODE if weight.shape[1] == 1 else 64


@torch.no_grad()
def settle(chain: Chain, convs: Sequence[Conv], batches: Iterable[Tensor]) -> None:
    """Move these layers' weights to values that int8 can hold, so that storing them in int8 loses nothing.

    As in GPTQ (Frantar et al., 2023), the weights not yet rounded make up for those that are, as far as their inputs
    go together on real photos. The norm takes up the mean of what is left.
    """
    for step, moments in _moments(chain, convs, batches).items():
        weight = step.conv.weight
        mean = moments[:, -1, :-1]
        covariance = moments[:, :-1, :-1] - mean[:, :, None] * mean[:, None]
        settled = _round_in_turn(weight.cpu(), covariance).to(weight)
        shift = (settled - weight).reshape(len(mean), -1, mean.shape[1]) @ mean[..., None].to(weight)
        assert step.norm.running_mean is not None
        step.norm.running_mean.add_(shift.flatten())
        weight.copy_(settled)


def _moments(chain: Chain, convs: Sequence[Conv], batches: Iterable[Tensor]) -> dict[Conv, Tensor]:
    """[groups, K + 1, K + 1]: the mean products of the K inputs that a filter sees, and of a constant 1."""
    sums: dict[Conv, Tensor] = defaultdict(lambda: torch.zeros((), dtype=torch.float64))

    def observe(link: Link, inputs: list[Tensor]) -> Tensor:
        if isinstance(step := link.step, Conv) and step in convs:
            rows = F.pad(_patches(step.conv, inputs[0]), (0, 0, 0, 1), value=1)
            sums[step] = sums[step] + (rows @ rows.mT).cpu().double()
        return in_float(link, inputs)

    for batch in batches:
        chain(batch, observe)
    return {step: total / total[0, -1, -1] for step, total in sums.items()}


def _patches(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """[groups, K, N]: what the filters see at some random places."""
    x = F.pad(x, [int(conv.padding[axis]) for axis in (1, 1, 0, 0)])
    for axis in (0, 1):
        x = x.unfold(2 + axis, conv.kernel_size[axis], conv.stride[axis])
    places = torch.randperm(x.shape[2] * x.shape[3])[:_PATCHES]
    x = x[:, :, places // x.shape[3], places % x.shape[3]].permute(1, 3, 4, 0, 2)
    return x.reshape(conv.groups, -1, x.shape[3] * x.shape[4])


def _round_in_turn(weight: Tensor, covariance: Tensor) -> Tensor:
    groups, size, _ = covariance.shape
    damping = _DAMPING * covariance.diagonal(dim1=1, dim2=2).mean(1) + 1e-4
    spread = torch.linalg.cholesky((covariance + damping.view(-1, 1, 1) * torch.eye(size)).inverse(), upper=True)
    scale = int8_weight(weight)[1].view(-1, 1, 1, 1)
    limit = _largest_code(weight)
    codes = (weight / scale).reshape(groups, -1, size).double()
    # A filter's largest weight sets its scale, so it must stay where it is.
    pinned = F.one_hot(codes.abs().argmax(2), size) * codes.sign() * limit
    for n in range(size):
        chosen = torch.where(pinned[..., n] != 0, pinned[..., n], codes[..., n].round().clamp(-limit, limit))
        error = (codes[..., n] - chosen) / spread[:, n, n, None]
        codes[..., n:] -= error[..., None] * spread[:, None, n, n:]
    return codes.round().view(weight.shape) * scale
