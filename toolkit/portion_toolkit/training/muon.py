"""Muon (Jordan et al., 2024) for convolutions: it gets further than AdamW in the steps that a CPU can afford.

torch.optim.Muon always computes in bfloat16. On a CPU without it, that takes four times as long as the rest of a step.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # Jordan et al.'s: it draws every singular value towards 1
_ITERATIONS = 4


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Sequence[nn.Parameter], relative_step: float) -> None:
        """Each step moves a weight tensor by `relative_step` times the size that it began with."""
        super().__init__([{"params": [w], "lr": relative_step * w.std().item()} for w in weights], {})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        alike = defaultdict(list)  # matrices of one shape are taken together, which spares a GPU many small calls
        for group in self.param_groups:
            (weight,) = group["params"]
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            matrix = ahead.flatten(1)
            tall = matrix.shape[0] > matrix.shape[1]
            alike[min(matrix.shape), max(matrix.shape)].append((matrix.T if tall else matrix, tall, group))
        for (_, length), found in alike.items():
            updates = orthogonalise(torch.stack([matrix for matrix, *_ in found]))
            for update, (_, tall, group) in zip(updates, found, strict=True):
                (weight,) = group["params"]
                weight.sub_((update.T if tall else update).reshape(weight.shape), alpha=group["lr"] * length**0.5)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration on [B, M, N], carried out on the M x M Gram matrices: M should be the shorter side."""
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    gram = matrices @ matrices.mT
    size = gram.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    gram = gram / size
    (a, b, c) = _POLYNOMIAL
    factors: list[Tensor] = []
    for _ in range(_ITERATIONS):
        if factors:
            gram = factors[-1].bmm(gram).bmm(factors[-1])
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(dim1=1, dim2=2).add_(a)
    return reduce(torch.bmm, [*reversed(factors), matrices]) / size.sqrt()
