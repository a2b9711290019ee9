"""Clouds from depth maps: find the table, and keep what stands on it."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from portion_toolkit.data.point_clouds.cloud import FEWEST, Cloud, Floats, make_cloud
from portion_toolkit.data.sample import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import FORMATS, Size, opened, upright, upright_size

_LONG_SIDE = 320  # of the depth that is used, at most
_PHONE_FOCAL = 0.75  # a phone's main camera, in long sides
_DISTANCES_M = (0.08, 3.0)
_ANGLES = (8, 130)  # of view, in degrees
_FLAT = 0.008  # how far a point of the table may lie off its plane, as a share of the distance


def from_depth(sample: Sample) -> Cloud:
    """The cloud is metric if the map has a unit or, failing that, if the frame's width is known."""
    assert sample.depth is not None
    size = upright_size(sample.photo)
    depth = _read_depth(sample.depth, size)
    valid = depth > 0
    food = read_mask(sample.mask, size, depth.shape) if sample.mask else None
    around = valid if food is None else valid & ~food
    if around.sum() < FEWEST:
        raise InputError(f"{sample.depth} has no valid depth{'' if food is None else ' outside the mask'}.")

    # Lengths across the frame are in long sides for now. A plane stays a plane when the focal length is put in.
    rows, columns = (np.arange(count) + (1 - count) / 2 for count in depth.shape)
    points = np.stack([columns * depth / max(depth.shape), rows[:, None] * depth / max(depth.shape), depth], -1)
    slope = _table(points[around])
    distance = 1 / slope[2] if slope[2] > 0 else math.nan  # to the table, through the middle of the frame
    if not distance > 0:
        raise InputError(f"{sample.depth} shows no table under the middle of the frame.")
    focal, unit = _camera(sample, max(size), distance)
    stretch = np.array([1 / focal, 1 / focal, 1]) * (unit or 1)
    points, slope = points * stretch, slope / stretch
    up = -slope / np.linalg.norm(slope)
    across = np.cross(up, [0, 1, 0])
    across /= np.linalg.norm(across)
    points = points @ np.stack([across, np.cross(up, across), up], 1) + [0, 0, 1 / np.linalg.norm(slope)]

    food = valid & (_standing(valid & (points[..., 2] > 2 * _FLAT / slope[2])) if food is None else food)
    return make_cloud(points[food], unit is not None, sample.depth, np.where(food, points[..., 2], 0).clip(0))


def _camera(sample: Sample, long_side: int, distance: float) -> tuple[float, float | None]:
    """The focal length in long sides, and the depth's unit in metres if that can be known."""
    unit, width = sample.depth_unit_m, sample.frame_width_cm and sample.frame_width_cm / 100
    if unit and not _DISTANCES_M[0] <= distance * unit <= _DISTANCES_M[1]:
        raise InputError(f"{sample.depth} puts the table {distance * unit:.3g} m away. Is depth_unit_m {unit:g}?")
    if sample.focal_px:
        focal = sample.focal_px / long_side
    elif unit and width:
        focal = distance * unit / width
    elif unit:
        raise InputError(f"{sample.depth} has a unit, so it needs focal_px or frame_width_cm too.")
    else:
        focal = _PHONE_FOCAL
    if not _ANGLES[0] <= (angle := math.degrees(2 * math.atan(0.5 / focal))) <= _ANGLES[1]:
        raise InputError(f"{sample.depth} would span {angle:.0f} degrees. focal_px is in the pixels of the photo.")
    return focal, unit or (width and width * focal / distance)


def _table(points: Floats) -> Floats:
    """The plane `point @ slope == 1` that the most points lie on and the fewest lie behind, by RANSAC."""
    random = np.random.default_rng(0)
    points = points[random.integers(len(points), size=1500)]
    slopes = np.linalg.pinv(points[random.integers(len(points), size=(200, 3))]).sum(2)
    behind = np.einsum("nd,kd->nk", points, slopes) - 1
    on = np.abs(behind) < _FLAT
    # In a cluttered scene some steep plane always clears everything, so a tilt has to earn its place.
    tilt = 1 - slopes[:, 2] ** 2 / (np.square(slopes).sum(1) + 1e-30)
    best = (on.mean(0) - 0.4 * (behind > _FLAT).mean(0) - 0.4 * tilt).argmax()
    return np.linalg.lstsq(points[on[:, best]], np.ones(on[:, best].sum()))[0]


def _standing(raised: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """With no mask, the dish is whatever is raised and reaches the middle half of the frame, its plate included."""
    from scipy import ndimage

    things, _ = ndimage.label(ndimage.binary_opening(raised, iterations=2))
    middle = things[tuple(slice(side // 4, side - side // 4) for side in things.shape)]
    return np.isin(things, np.unique(middle[middle > 0]))


def _read_depth(path: Path, photo: Size) -> Floats:
    """0 where there is no reading."""
    with opened(path, ("PNG", "TIFF")) as file:
        if not file.mode.startswith(("I", "F")):
            raise InputError(f"{path} is a picture, not a depth map: that has one channel, of 16 bits or of floats.")
        image = _aligned(file, path, photo)
        shrink = min(1, _LONG_SIDE / max(image.size))
        size = (max(1, round(image.width * shrink)), max(1, round(image.height * shrink)))
        depth = np.asarray(image.resize(size, Image.Resampling.NEAREST), np.float64)
    return np.where(np.isfinite(depth) & (depth > 0) & (depth != 65535), depth, 0)


def read_mask(path: Path, photo: Size, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    with opened(path, FORMATS) as file:
        image = _aligned(file, path, photo).resize((shape[1], shape[0]), Image.Resampling.NEAREST)
        if image.has_transparency_data and (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() < 255:
            return alpha > 127
        levels = np.atleast_3d(np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB")))
        return levels.max(2) > (127 if file.format == "JPEG" else 0)  # JPEG leaves ripples in the black


def _aligned(file: Image.Image, path: Path, photo: Size) -> Image.Image:
    image = upright(file)
    if abs(math.log(image.width * photo[1] / (image.height * photo[0]))) > 0.02:
        raise InputError(
            f"{path} is {image.width} x {image.height}, and cannot cover its upright photo of {photo[0]} x {photo[1]}."
        )
    return image
