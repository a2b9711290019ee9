"""Point clouds of the food, from scans and from depth maps. Points are only ever measured ones."""

from dataclasses import replace

from portion_toolkit.data.point_clouds.cloud import POINTS, Cloud
from portion_toolkit.data.point_clouds.depth import from_depth
from portion_toolkit.data.point_clouds.scan import from_scan
from portion_toolkit.data.sample import Sample
from portion_toolkit.errors import InputError

__all__ = ["POINTS", "Cloud", "load_cloud"]


def load_cloud(sample: Sample) -> Cloud:
    """A scan sees all sides, so its points are preferred, unless only the depth map knows their size."""
    scanned = from_scan(sample.cloud, sample.cloud_is_metric) if sample.cloud else None
    seen = from_depth(sample) if sample.depth else None
    if scanned and seen and scanned.metric >= seen.metric:
        return replace(scanned, heights=seen.heights)
    if cloud := seen or scanned:
        return cloud
    raise InputError(f"{sample.ref} has no cloud or depth map.")
