"""The training loop that every stage uses. A run that was killed and resumed ends where an unbroken one does."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from portion_toolkit.checkpoint import load_tensors, prefixed, save_tensors, under
from portion_toolkit.console import note, track
from portion_toolkit.errors import InputError
from portion_toolkit.training.muon import Muon

SAVE_EVERY_S = 20.0
_WARM_UP = 0.05


def fit(
    title: str,
    model: nn.Module,
    loss: Callable[[Tensor], Tensor],
    *,
    photos: int,
    epochs: float,
    batch: int,
    learning_rate: float,
    relative_step: float | None = None,
    seed: int,
    state: Path,
) -> None:
    """Minimise `loss(row numbers)`. The rate warms up, then falls to zero. A finished `state` is only loaded."""
    steps = max(1, round(epochs * photos / batch))
    optimisers = _Optimisers(model, learning_rate, relative_step)
    start = 0
    if state.exists():
        saved = load_tensors(state)
        model.load_state_dict(under("model", saved))
        optimisers.load(saved)
        start = int(saved["step"])
    if start < steps:
        note(f"{title}: resuming at step {start} of {steps}" if start else f"{title}: {steps} steps")
    saved_at = time.monotonic()
    for step in track(range(start, steps), title, steps, start):
        # All randomness follows from the step's number, so none of it has to be saved.
        torch.manual_seed(np.random.default_rng([seed, 0, step]).integers(2**62))
        value = loss(_rows(seed, photos, step * batch, batch))
        if not value.isfinite():
            raise InputError(f"{title}: the loss is {value.item()} at step {step}. Look for absurd labels.")
        model.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimisers.step(min(1, (step + 1) / (_WARM_UP * steps), (1 - step / steps) / (1 - _WARM_UP)))
        if step + 1 == steps or time.monotonic() - saved_at > SAVE_EVERY_S:
            progress = {"step": torch.tensor(step + 1)}
            save_tensors(prefixed("model", model.state_dict()) | optimisers.tensors() | progress, state)
            saved_at = time.monotonic()


def _rows(seed: int, photos: int, start: int, count: int) -> Tensor:
    """A stretch of the endless sequence in which each epoch is a new shuffle."""
    epochs = range(start // photos, (start + count - 1) // photos + 1)
    order = np.concatenate([np.random.default_rng([seed, 1, epoch]).permutation(photos) for epoch in epochs])
    return torch.from_numpy(order[start % photos :][:count])


class _Optimisers:
    """AdamW and, given a `relative_step`, Muon for dense convolutions."""

    def __init__(self, model: nn.Module, learning_rate: float, relative_step: float | None) -> None:
        trained = [p for p in model.parameters() if p.requires_grad]
        dense = {p for p in trained if relative_step and p.ndim == 4 and p.shape[1] > 1}
        groups = [
            {"params": [p for p in trained if p.ndim > 1 and p not in dense], "weight_decay": 0.05},
            {"params": [p for p in trained if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.all: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, learning_rate, fused=True)]
        if relative_step:
            self.all.append(Muon([p for p in trained if p in dense], relative_step))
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
