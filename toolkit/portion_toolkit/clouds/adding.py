"""`add_clouds`: a copy of a dataset's sheet in which every photo that can have a cloud has one, ready made."""

import hashlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from portion_toolkit.clouds.meshes import with_meshes
from portion_toolkit.constants import ZOEDEPTH
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.data.point_clouds.scan import as_ply
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import track
from portion_toolkit.io.files import own_folder, whole_file
from portion_toolkit.io.photo import fingerprint


class Added(BaseModel):
    sheet: Path
    metric: int = 0
    scale_free: int = 0
    without: int = 0
    cached: int = 0  # of the clouds, those that an earlier call had made
    broken: list[str] = []


def add_clouds(
    data: str | Path,
    out: str | Path | None = None,
    *,
    estimate: bool = False,
    depth_model: str = ZOEDEPTH,
    depth_size: int = 512,
    meshes: str | Path | None = None,
) -> Added:
    """`estimate` gives the photos with no scan or depth map a depth from `depth_model`, run `depth_size` pixels wide.

    `meshes` is a folder of an image-to-3D tool's meshes, which take the place of the dataset's own scans and depth.
    A broken scan or map is named in the result, and its photo is left without a cloud. `out` is `with-clouds` in the
    dataset's folder unless given.
    """
    data = Path(data)
    out = Path(out or (data if data.is_dir() else data.parent) / "with-clouds")
    dataset = read_dataset(data)
    result = Added(sheet=out / sheet.LABELS)
    samples = []
    if meshes:
        dataset = replace(dataset, samples=with_meshes(dataset.samples, Path(meshes)))
    if estimate:
        from portion_toolkit.clouds.estimate import DepthEstimator

        estimator = DepthEstimator(depth_model, depth_size)
    elif not any(sample.has_cloud for sample in dataset.samples):
        raise InputError(f"{data} names no scans or depth maps. Add --estimate to estimate depth from its photos.")
    with own_folder(out, ".portion-clouds", "clouds"):
        sheet.refuse_if_edited(out)
        for sample in track(dataset.samples, "Making clouds", len(dataset.samples)):
            try:
                if estimate and not sample.has_cloud:
                    # As a PNG, it would pass for another photo when `out` is in a folder of photos.
                    depth = _cached(out / "depth", (sample.fingerprint, estimator.identity), "tiff")
                    if not depth.exists():
                        with whole_file(depth) as scratch:
                            estimator(sample.photo).save(scratch, compression="tiff_adobe_deflate")
                    sample = replace(sample, depth=depth, depth_unit_m=None)
                sample = _with_cloud(sample, out, result) if sample.has_cloud else sample
            except InputError as error:
                result.broken.append(f"{sample.ref}: {error}")
                sample = replace(sample, cloud=None, depth=None)
            samples.append(sample)
        sheet.write(out, replace(dataset, samples=samples))
    result.without = len(samples) - result.metric - result.scale_free
    return result


def cloud_identity(sample: Sample) -> tuple[object, ...]:
    """All that a sample's cloud depends on."""
    files = [
        path and _fingerprint(path, path.stat().st_ctime_ns)
        for path in (sample.cloud, sample.depth, sample.depth and sample.mask)
    ]
    camera = (sample.fingerprint, sample.depth_unit_m, sample.focal_px, sample.frame_width_cm) if sample.depth else ()
    return (*files, sample.cloud_is_metric, *camera)


@lru_cache(256)
def _fingerprint(path: Path, _changed: int) -> str:
    """Many photos can share one scan."""
    return fingerprint(path)


def _with_cloud(sample: Sample, out: Path, result: Added) -> Sample:
    identity = cloud_identity(sample)
    paths = {
        metric: _cached(out / "clouds", identity, "metres.ply" if metric else "free.ply") for metric in (True, False)
    }
    metric = next((metric for metric, path in paths.items() if path.exists()), None)
    result.cached += metric is not None
    if metric is None:
        cloud = load_cloud(sample)
        with whole_file(paths[metric := cloud.metric]) as scratch:
            scratch.write_bytes(as_ply(cloud.points))
    result.metric += metric
    result.scale_free += not metric
    return replace(sample, cloud=paths[metric], cloud_is_metric=metric)


def _cached(folder: Path, identity: tuple[object, ...], suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    return folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}.{suffix}"
