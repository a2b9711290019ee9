"""Timing that is fair between models."""

import time
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from pydantic import BaseModel

_TURN_S = 0.5  # a slow model gets fewer calls in each turn
_PATIENCE_S, _FEWEST_ROUNDS = 60, 3  # and a very slow one fewer turns


class Timing(BaseModel):
    median_ms: float
    lower_quartile_ms: float
    p95_ms: float


def time_together(runs: Sequence[Callable[[], object]], rounds: int = 12, calls: int = 10) -> list[Timing]:
    """The models take turns, so that whatever else the machine is doing slows them alike."""
    times: list[list[float]] = [[] for _ in runs]
    until = time.perf_counter() + _PATIENCE_S
    for done in range(rounds):
        if done >= _FEWEST_ROUNDS and time.perf_counter() > until:
            break
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()  # refills the caches that the model before it emptied
            for _ in range(max(1, min(calls, int(_TURN_S / (time.perf_counter() - start))))):
                start = time.perf_counter()
                run()
                taken.append(1000 * (time.perf_counter() - start))
    quantiles = [np.percentile(taken, [50, 25, 95]) for taken in times]
    return [Timing(median_ms=median, lower_quartile_ms=low, p95_ms=high) for median, low, high in quantiles]


@cache
def cpu_name() -> str:
    import cpuinfo

    info = cpuinfo.get_cpu_info()
    vnni = any("vnni" in flag for flag in info.get("flags", []))
    return f"{info.get('brand_raw', 'unknown')} ({info['arch'].lower()}{', VNNI' if vnni else ''})"
