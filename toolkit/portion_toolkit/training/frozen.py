"""Frozen encoders see each photo a few times in all, and what they find is kept on disk."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from portion_toolkit.models.encoders import planar
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.job import Job

VIEWS = ((), (3,), (2,), (2, 3))  # the axes of [B, C, H, W] that each is flipped along


def encode_once(job: Job[Recipe], photos: RowCache, encode: Callable[[Tensor], Tensor], views: int) -> RowCache:
    """Row `views * n + v` is view v of photo n."""
    at_once = 1 if job.device.type == "cpu" else 16

    @torch.no_grad()
    def encoded(numbers: Tensor) -> np.ndarray:
        images = planar(photos[numbers].to(job.device))
        with mixed_precision():
            found = encode(torch.stack([images.flip(axes) for axes in VIEWS[:views]], 1).flatten(0, 1))
        return found.half().cpu().numpy()

    def rows(start: int) -> Iterator[np.ndarray]:
        for n, numbers in enumerate(torch.arange(start // views, len(photos)).split(at_once)):
            yield from encoded(numbers)[0 if n else start % views :]

    with torch.no_grad():
        shape = encode(planar(photos[torch.arange(1)].to(job.device))).shape[1:]
    return RowCache(job.work / "encoded.bin", "Encoding photos", (views * len(photos), *shape), np.float16, rows)
