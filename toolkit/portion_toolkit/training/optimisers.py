"""What turns gradients into steps, and how large the steps are."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from portion_toolkit.artifact.tensors import under
from portion_toolkit.training.muon import Muon


def warm_then_linear(step: int, steps: int) -> float:
    return min(1, (step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)


def one_cycle(step: int, steps: int) -> float:
    """The rate of torch's OneCycleLR with a tenth of the steps to warm up."""
    peak = 0.1 * steps - 1
    start, end, done = (1 / 25, 1, step / peak) if step < peak else (1, 4e-6, (step - peak) / (steps - 1 - peak))
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


@dataclass(frozen=True, kw_only=True)
class Steps:
    learning_rate: float
    own_rates: Mapping[nn.Module, float] = field(default_factory=dict)  # of modules that learn at another
    relative_step: float | None = None  # of Muon, which then trains the dense convolutions
    weight_decay: float = 0.05
    clip: float = 2.0
    schedule: Callable[[int, int], float] = warm_then_linear


class Optimisers:
    def __init__(self, trained: list[nn.Parameter], steps: Steps) -> None:
        dense = {p for p in trained if steps.relative_step and p.ndim == 4 and p.shape[1] > 1}
        own = {p: rate for module, rate in steps.own_rates.items() for p in module.parameters()}
        rates = {p: own.get(p, steps.learning_rate) for p in trained if p not in dense}
        groups = [
            {
                "params": [p for p in rates if rates[p] == rate and (p.ndim > 1) == decays],
                "lr": rate,
                "weight_decay": steps.weight_decay * decays,
            }
            for rate in dict.fromkeys(rates.values())
            for decays in (True, False)
        ]
        self.all: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
        if steps.relative_step:
            self.all.append(Muon([p for p in trained if p in dense], steps.relative_step))
        self.groups = [(group, group["lr"]) for optimiser in self.all for group in optimiser.param_groups]

    def step(self, rate: float) -> None:
        for group, peak in self.groups:
            group["lr"] = peak * rate
        for optimiser in self.all:
            optimiser.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"optimiser{n}/{index}/{key}": value
            for n, optimiser in enumerate(self.all)
            for index, entry in optimiser.state_dict()["state"].items()
            for key, value in entry.items()
        }

    def load(self, tensors: dict[str, Tensor]) -> None:
        for n, optimiser in enumerate(self.all):
            saved = under(f"optimiser{n}", tensors)
            indices = {name.split("/")[0] for name in saved}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(i): under(i, saved) for i in indices}})
            for parameter, entry in optimiser.state.items():  # the fused kernel needs one memory layout throughout
                entry |= {key: torch.empty_like(parameter).copy_(value) for key, value in entry.items() if value.ndim}
        peaks = [peak for _, peak in self.groups]
        self.groups = list(zip((group for each in self.all for group in each.param_groups), peaks, strict=True))
