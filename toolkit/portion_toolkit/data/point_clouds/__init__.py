"""Point clouds of the food, from scans and from depth maps. Points are only ever measured ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from portion_toolkit.data.point_clouds.cloud import POINTS, Cloud
from portion_toolkit.data.point_clouds.depth import from_depth
from portion_toolkit.data.point_clouds.scan import from_scan
from portion_toolkit.data.sample import Sample
from portion_toolkit.errors import InputError

__all__ = ["POINTS", "Cloud", "load_cloud", "remembering_clouds"]

_MOST_BYTES = 256_000_000  # of remembered clouds


class _Memory:
    """Once it is full it takes no more: clouds are read in order, so one that was evicted would always be the next."""

    def __init__(self) -> None:
        self.clouds: dict[tuple[object, ...], Cloud] = {}
        self.bytes = 0

    def load(self, sample: Sample) -> Cloud:
        files = (sample.photo, sample.cloud, sample.depth, sample.mask)
        key = (*files, sample.cloud_is_metric, sample.depth_unit_m, sample.focal_px, sample.frame_width_cm)
        if key in self.clouds:
            return self.clouds[key]
        cloud = _read_cloud(sample)
        if cloud.heights is not None:
            cloud = replace(cloud, heights=cloud.heights.astype(np.float32))
        if self.bytes < _MOST_BYTES:
            self.clouds[key] = cloud
            self.bytes += cloud.points.nbytes + (0 if cloud.heights is None else cloud.heights.nbytes)
        return cloud


_memories: list[_Memory] = []


@contextmanager
def remembering_clouds() -> Iterator[None]:
    """For a job that checks every cloud and then uses it. The files must not change meanwhile."""
    _memories.append(memory := _Memory())
    try:
        yield
    finally:
        _memories.remove(memory)


def load_cloud(sample: Sample) -> Cloud:
    return _memories[-1].load(sample) if _memories else _read_cloud(sample)


def _read_cloud(sample: Sample) -> Cloud:
    """A scan sees all sides, so its points are preferred, unless only the depth map knows their size."""
    scanned = from_scan(sample.cloud, sample.cloud_is_metric) if sample.cloud else None
    seen = from_depth(sample) if sample.depth else None
    if scanned and seen and scanned.metric >= seen.metric:
        return replace(scanned, heights=seen.heights)
    if cloud := seen or scanned:
        return cloud
    raise InputError(f"{sample.ref} has no cloud or depth map.")
