"""The one shape that every cloud takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.constants import POINTS
from portion_toolkit.errors import InputError

FEWEST = 32
_SIZES_M = (0.005, 1.5)  # of a metric cloud's longest side

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Cloud:
    points: Floats  # [POINTS, 3], in a random order, z up
    metric: bool  # in metres. If not, the longest side is 1 and says nothing
    heights: Floats | None = None  # of the food above the table, in metres, over the upright photo


def make_cloud(points: Floats, metric: bool, source: Path, heights: Floats | None = None) -> Cloud:
    """Too few points are repeated, never invented."""
    points = points[np.isfinite(points).all(1)]
    points = points[np.resize(np.random.default_rng(0).permutation(len(points)), POINTS)] if len(points) else points
    if (distinct := len(np.unique(points, axis=0))) < FEWEST:
        raise InputError(f"{source} gives {distinct} distinct points of food. A cloud needs {FEWEST}.")
    size = np.ptp(points, axis=0).max()
    if metric:
        check_metres(size, source)
    points = points - (points.min(0) + points.max(0)) / 2
    return Cloud((points if metric else points / size).astype(np.float32), metric, heights if metric else None)


def check_metres(size: float, source: Path) -> None:
    if not _SIZES_M[0] <= size <= _SIZES_M[1]:
        raise InputError(f"{source} would make the food {size:.3g} m across. Its unit must be metres.")
