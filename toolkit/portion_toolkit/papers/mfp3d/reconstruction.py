"""MFP3D's first stage: from a photo to the food's masked picture and its cloud."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from portion_toolkit.artifact.card import Card
from portion_toolkit.clouds.estimate import MEDIAN, DepthEstimator
from portion_toolkit.clouds.segment import Segmenter
from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.data.point_clouds.cloud import POINTS, Floats
from portion_toolkit.data.point_clouds.masks import fitted_mask
from portion_toolkit.data.point_clouds.scan import from_scan
from portion_toolkit.errors import InputError
from portion_toolkit.io import hub
from portion_toolkit.io.cache import user_cache
from portion_toolkit.io.files import whole_file
from portion_toolkit.io.photo import Pixels
from portion_toolkit.papers.mfp3d.curvenet import farthest_first
from portion_toolkit.papers.mfp3d.model import MFP3D, SHRINK
from portion_toolkit.papers.mfp3d.recipe import CloudKind

Mask = NDArray[np.bool_]
_METHOD = 1  # in every cached file's name: raise it when masks or clouds would come out otherwise
_SCAN_UNIT_M = 0.1
_NEEDS = {"scanned": "a metric scan or depth map", "normalised": "a scan or depth map", "mesh": "a mesh"}


class Reconstruction:
    """What SAM and ZoeDepth find for a dataset's photos is kept in the user's cache, for every later run."""

    def __init__(self, card: Card, model: MFP3D) -> None:
        self.card = card
        self.shape = model.shape
        self.finder = model.finder

    def __call__(self, pixels: Pixels, sample: Sample | None = None) -> tuple[Pixels, Floats]:
        """A sample's own mask is used, if it has one."""
        kind = self.shape.cloud
        if kind != "depth" and not (sample and has_cloud(sample, kind)):
            raise InputError(
                f"This model needs {_NEEDS[kind]} with each photo. "
                + (f"{sample.ref} has none." if sample else "One trained with --cloud depth needs only the photo.")
            )
        mask = np.zeros(pixels.shape[:2], bool)
        if kind == "depth" or self.shape.encoder:
            mask = fitted_mask(sample, self.card.image_size) if sample and sample.mask else self._mask(pixels, sample)
        points = given_cloud(sample, kind) if sample and kind != "depth" else self._lifted(pixels, mask, sample)
        masked = Image.fromarray(pixels * mask[..., None]).reduce(SHRINK)
        return np.array(masked), farthest_first(points[: self.shape.points]).astype(np.float32)

    def uses(self, samples: Sequence[Sample]) -> list[str]:
        masks = (self.shape.cloud == "depth" or self.shape.encoder) and any(sample.mask for sample in samples)
        return ["the dataset's masks"] * bool(masks) + ["the dataset's clouds"] * (self.shape.cloud != "depth")

    @cached_property
    def segmenter(self) -> Segmenter:
        name = self.card.pretrained_model("masks", "The photo has no mask")
        return Segmenter(name, self.finder, self.card.image_size[0])

    @cached_property
    def depth(self) -> DepthEstimator:
        return DepthEstimator(self.card.pretrained_model("depth", "The photo has no cloud"), self.card.image_size[0])

    @cached_property
    def _segmenter_identity(self) -> list[str]:
        weights = b"".join(each.detach().cpu().numpy().tobytes() for each in self.finder.parameters())
        return [*hub.identity(self.segmenter.name), hashlib.sha256(weights).hexdigest()]

    def _mask(self, pixels: Pixels, sample: Sample | None) -> Mask:
        place = _place("mask", self._segmenter_identity, pixels) if sample else None
        return _kept(place, lambda: self.segmenter(pixels))

    def _lifted(self, pixels: Pixels, mask: Mask, sample: Sample | None) -> Floats:
        place = _place("cloud", self.depth.identity, pixels, mask) if sample else None
        return _kept(place, lambda: lifted(np.asarray(self.depth.of_image(Image.fromarray(pixels))), mask))


def has_cloud(sample: Sample, kind: CloudKind) -> bool:
    return kind == "depth" or bool(sample.cloud if kind == "mesh" else sample.has_cloud)


def given_cloud(sample: Sample, kind: CloudKind) -> Floats:
    metric = sample.cloud_is_metric and kind != "mesh"
    # `load_cloud` would also find the table in a depth map, which takes longer than all the rest.
    cloud = from_scan(sample.cloud, metric) if sample.cloud and (metric or kind == "mesh") else load_cloud(sample)
    if kind == "scanned" and not cloud.metric:
        raise InputError(f"The cloud of {sample.ref} is not metric. Set cloud_is_metric, or pick another --cloud.")
    if kind == "normalised":  # each axis by itself, as in the paper
        return cloud.points / np.ptp(cloud.points, axis=0).clip(1e-6)
    return cloud.points / _SCAN_UNIT_M if kind == "scanned" else cloud.points


def lifted(depth: NDArray[np.uint16], mask: Mask) -> Floats:
    """Some of the food's pixels, with their place in the frame as x and y. No food at all is a cloud with no size."""
    rows, columns = np.nonzero(mask & (depth > 0))
    if not len(rows):
        return np.zeros((POINTS, 3))
    some = np.resize(np.random.default_rng(0).permutation(len(rows)), POINTS)
    rows = rows[some]
    columns = columns[some]
    long_side = max(depth.shape)
    points = np.stack([columns / long_side, -rows / long_side, depth[rows, columns] / -MEDIAN], 1)
    return 4 * (points - (points.min(0) + points.max(0)) / 2)


def _place(kind: str, identity: object, *arrays: np.ndarray) -> Path:
    digest = hashlib.sha256(repr((_METHOD, identity, [array.shape for array in arrays])).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return user_cache("reconstructions") / f"{digest.hexdigest()[:32]}.{kind}.npz"


def _kept(path: Path | None, make: Callable[[], np.ndarray]) -> np.ndarray:
    if path and path.is_file():
        with np.load(path, allow_pickle=False) as file:
            return file["found"]
    found = make()
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with whole_file(path) as scratch:
            np.savez_compressed(scratch, found=found)
    return found
