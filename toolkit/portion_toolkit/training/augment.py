"""Augmentation that keeps labels exact: the per-patch targets move with the pixels, and amounts add."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.models.mobile import PATCH, PIXEL_ZERO, normalise

_TURNED = 0.7  # share of photos turned by any angle; the rest are only flipped
_SPLICED = 0.5
_SHIFT = 0.15
_ZOOM = 0.06
_TILT = 0.25  # in radians


class Batch(NamedTuple):
    images: Tensor  # [B, 3, H, W], normalised
    targets: Tensor  # [B, T, H/16, W/16]
    whole: Tensor  # [B]: shows one photo, not parts of two


def augment(pixels: Tensor, targets: Tensor, window: tuple[int, int] | None = None) -> Batch:
    """`pixels` is [B, H, W, 3] uint8. Amounts are per unit of area, so a food that is zoomed is a larger portion.

    A `window` (width, height) keeps only that many pixels, around the middle of the first target.
    """
    count, height, width, _ = pixels.shape
    kept_width, kept_height = window or (width, height)
    device, rows, columns = pixels.device, kept_height // PATCH, kept_width // PATCH
    angle = math.pi * torch.where(torch.rand(count) < _TURNED, 2 * torch.rand(count), torch.randint(2, (count,)))
    turn = _turn(angle, (_ZOOM * _uniform(count)).exp(), (kept_width, kept_height), (width, height))
    shift = _SHIFT * _uniform(count, 2).to(device) + (_middle(targets[:, 0]) if window else 0)
    warp = torch.cat([turn.to(device), shift[..., None]], 2)
    images = _resample(pixels.permute(0, 3, 1, 2).float(), warp, kept_height, kept_width)
    targets = F.avg_pool2d(_resample(targets.float(), warp, 2 * rows, 2 * columns), 2)

    images = _relight(images)

    # Right of a cut between two patches, take the neighbouring photo.
    cuts = torch.randint(columns // 3, columns - columns // 3 + 1, (count,))
    cuts = torch.where(torch.rand(count) < _SPLICED, cuts, columns).to(device)
    own = (torch.arange(columns, device=device) < cuts[:, None])[:, None, None]
    images = torch.where(own.repeat_interleave(PATCH, 3), images, images.roll(1, 0))
    targets = torch.where(own, targets, targets.roll(1, 0))
    return Batch(normalise(images).contiguous(memory_format=torch.channels_last), targets, cuts == columns)


def jostle(pixels: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """For a model whose labels are the whole photo's: nothing is zoomed, spliced or turned out of the frame.

    Returns the photos [B, 3, H, W] on 0..255, and the maps moved with them.
    """
    count, height, width, _ = pixels.shape
    angle = math.pi * torch.randint(2, (count,)) + _TILT * _uniform(count)
    turn = _turn(angle, torch.ones(count), (width, height), (width, height))
    warp = torch.cat([turn, _SHIFT / 2 * _uniform(count, 2, 1)], 2).to(pixels.device)
    with torch.autocast(pixels.device.type, enabled=False):
        images = _relight(_resample(pixels.permute(0, 3, 1, 2).float(), warp, height, width))
        maps = F.avg_pool2d(_resample(maps, warp, 2 * height // PATCH, 2 * width // PATCH), 2)
    return images.contiguous(memory_format=torch.channels_last), maps


def _turn(angle: Tensor, zoom: Tensor, kept: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """[B, 2, 2], from places in the result to places in the photo, both on -1..1. Half are mirrored."""
    cos, sin, mirror = angle.cos() / zoom, angle.sin() / zoom, _uniform(len(angle)).sign()
    turn = torch.stack([cos * mirror, -sin, sin * mirror, cos], 1).view(-1, 2, 2)
    return turn * (torch.tensor(kept) / torch.tensor(size)[:, None])


def _relight(images: Tensor) -> Tensor:
    """Another exposure, white balance, contrast and saturation."""
    exposure, contrast, saturation = (0.15 * torch.randn(3, len(images), 1, 1, 1)).exp().to(images.device)
    balance = (0.04 * torch.randn(len(images), 3, 1, 1)).exp().to(images.device)
    images = (images * (exposure * balance)).clamp_(0, 255)
    grey = images.mean(1, keepdim=True)
    return images.sub_(grey).mul_(saturation).add_((grey - PIXEL_ZERO) * contrast + PIXEL_ZERO).clamp_(0, 255)


def _uniform(*shape: int) -> Tensor:
    return 2 * torch.rand(shape) - 1


def _positions(count: int, device: torch.device) -> Tensor:
    return (2 * torch.arange(count, device=device) + 1) / count - 1


def _middle(maps: Tensor) -> Tensor:
    """[B, h, w] to each map's centre of mass [B, 2], as x and y on -1..1."""
    profiles = (maps.sum(1) + 1e-6, maps.sum(2) + 1e-6)
    return torch.stack([each @ _positions(each.shape[1], maps.device) / each.sum(1) for each in profiles], 1)


def _resample(x: Tensor, warp: Tensor, height: int, width: int) -> Tensor:
    """What a turn brings into the frame is mirrored from inside it, in the pixels and the targets alike."""
    ys, xs = _positions(height, x.device), _positions(width, x.device)
    warp = warp[..., None, None]
    grid = warp[:, :, 0] * xs + (warp[:, :, 1] * ys[:, None] + warp[:, :, 2])
    return F.grid_sample(x, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)
