"""Muon (Jordan et al., 2024) for convolutions: it gets further than AdamW in the steps that a CPU can afford.

torch.optim.Muon always computes in bfloat16. On a CPU without it, that takes four times as long as the rest of a step.
"""

from collections.abc import Sequence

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
        for group in self.param_groups:
            (weight,) = group["params"]
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            update = orthogonalise(ahead.flatten(1))
            weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * max(update.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration, carried out on the Gram matrix of the shorter side, which is the cheaper one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-20)
    gram = matrix @ matrix.T
    size = gram.norm().clamp_min(1e-20)
    gram, (a, b, c) = gram / size, _POLYNOMIAL
    factors: list[Tensor] = []
    for _ in range(_ITERATIONS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal().add_(a)
    return torch.linalg.multi_dot([*reversed(factors), matrix]) / size.sqrt()
