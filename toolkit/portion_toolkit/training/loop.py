"""The training loop that every stage uses, on every device.

A step is a fixed number of passes, each with its own photos, random numbers and batch statistics. So it is the same
whether one process makes all the passes or several share them, and whether or not the run was killed on the way.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from portion_toolkit.artifact.tensors import load_tensors, prefixed, save_tensors, under
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note, track
from portion_toolkit.training.device import accelerator, copy_from_main, slow_layers_in_float32
from portion_toolkit.training.optimisers import Optimisers, Steps

SAVE_EVERY_S = 20.0
SAVING_SHARE = 0.05  # of the time, at most: a large model is saved less often


def fit(
    title: str,
    model: nn.Module,
    loss: Callable[[Tensor], Tensor],
    *,
    photos: int,
    epochs: float,
    batch: int,
    accumulate: int = 1,
    steps: Steps,
    seed: int,
    state: Path,
    replay: bool = False,
) -> None:
    """Minimise `loss(row numbers)`, averaged over `accumulate` batches a step. A finished `state` is only loaded.

    `replay` says that the loss runs on a CUDA device alone, with the same shapes in every pass.
    """
    team = accelerator()
    count = max(1, round(epochs * photos / batch / accumulate))
    copy_from_main([*model.parameters(), *model.buffers()])
    trained = [p for p in model.parameters() if p.requires_grad]
    optimisers = Optimisers(trained, steps)
    start = 0
    if state.exists():
        saved = load_tensors(state)
        model.load_state_dict(under("model", saved))
        optimisers.load(saved)
        start = int(saved["step"])
        del saved
    if start < count:
        note(f"{title}: resuming at step {start} of {count}" if start else f"{title}: {count} steps")
    sums = _Sums(model, trained, accumulate)

    def add(rows: Tensor) -> None:
        sums.add(loss(rows))

    make_pass = _replayed(add, batch, model, sums) if replay and start < count else add
    save_at = time.monotonic() + SAVE_EVERY_S
    with slow_layers_in_float32(model):
        for step in track(range(start, count), title, count, start):
            for number in range(step * accumulate + team.process_index, (step + 1) * accumulate, team.num_processes):
                # All randomness follows from the pass's number, so none of it has to be saved.
                torch.manual_seed(np.random.default_rng([seed, 0, number]).integers(2**62))
                make_pass(_rows(seed, photos, number * batch, batch))
            if not np.isfinite(value := sums.average(steps.clip)):
                raise InputError(f"{title}: the loss is {value} at step {step}. Look for absurd labels.")
            optimisers.step(steps.schedule(step, count))
            sums.clear()
            if team.is_main_process and (step + 1 == count or time.monotonic() > save_at):
                began = time.monotonic()
                progress = {"step": torch.tensor(step + 1)}
                save_tensors(prefixed("model", model.state_dict()) | optimisers.tensors() | progress, state)
                save_at = time.monotonic() + max(SAVE_EVERY_S, (time.monotonic() - began) / SAVING_SHARE)
    model.zero_grad()


def _replayed(add: Callable[[Tensor], None], batch: int, model: nn.Module, sums: "_Sums") -> Callable[[Tensor], None]:
    """A pass of thousands of small kernels keeps a GPU waiting for Python. As a CUDA graph, it is one launch."""
    device = sums.flat.device
    graph = torch.cuda.CUDAGraph()
    rows = torch.zeros(batch, dtype=torch.long, device=device)
    buffers = [each.clone() for each in model.buffers()]
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        add(rows)  # libraries set themselves up in the first pass, which a graph must not hold
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        add(rows)
    for buffer, before in zip(model.buffers(), buffers, strict=True):
        buffer.copy_(before)
    sums.clear()

    def replay(numbers: Tensor) -> None:
        rows.copy_(numbers)
        graph.replay()

    return replay


def _rows(seed: int, photos: int, start: int, count: int) -> Tensor:
    """A stretch of the endless sequence in which each epoch is a new shuffle."""
    epochs = range(start // photos, (start + count - 1) // photos + 1)
    order = np.concatenate([np.random.default_rng([seed, 1, epoch]).permutation(photos) for epoch in epochs])
    return torch.from_numpy(order[start % photos :][:count])


class _Sums:
    """The gradients, running statistics and loss of a step's passes, in one tensor that processes exchange once."""

    def __init__(self, model: nn.Module, trained: list[nn.Parameter], passes: int) -> None:
        self.passes = passes
        learning = [m for m in model.modules() if m.training and passes > 1]
        self.statistics = [b for m in learning for b in m.buffers(recurse=False) if b.is_floating_point()]
        self.counters = [b for m in learning for b in m.buffers(recurse=False) if not b.is_floating_point()]
        tensors = [*trained, *self.statistics]
        self.flat = trained[0].new_zeros(sum(tensor.numel() for tensor in tensors) + 1, requires_grad=False)
        parts = self.flat[:-1].split([tensor.numel() for tensor in tensors])
        views = [part.as_strided(tensor.shape, tensor.stride()) for part, tensor in zip(parts, tensors, strict=True)]
        for parameter, view in zip(trained, views, strict=False):
            parameter.grad = view
        self.gradients = self.flat[: sum(p.numel() for p in trained)]
        self.changes = views[len(trained) :]
        self.before = [buffer.clone() for buffer in (*self.statistics, *self.counters)]

    def clear(self) -> None:
        self.flat.zero_()
        for buffer, before in zip((*self.statistics, *self.counters), self.before, strict=True):
            before.copy_(buffer)

    def add(self, loss: Tensor) -> None:
        loss.backward()
        self.flat[-1] += loss.detach()
        for change, statistic, before in zip(self.changes, self.statistics, self.before, strict=False):
            change += statistic - before
        for buffer, before in zip((*self.statistics, *self.counters), self.before, strict=True):
            buffer.copy_(before)

    def average(self, clip: float) -> float:
        """Returns the loss, or NaN if a gradient is not finite."""
        if accelerator().num_processes > 1:
            self.flat.copy_(accelerator().reduce(self.flat, "sum"))
        self.flat /= self.passes
        size = self.gradients.norm()
        self.gradients.mul_((clip / size).clamp_max(1))
        for statistic, change in zip(self.statistics, self.changes, strict=True):
            statistic += change
        return (self.flat[-1] + 0 * size).item()
