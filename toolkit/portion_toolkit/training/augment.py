"""Augmentation that keeps labels exact: the per-patch targets move with the pixels, and amounts add."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.models.mobile import PATCH, normalise

_TURNED = 0.7  # share of photos turned by any angle; the rest are only flipped
_SPLICED = 0.5
_SHIFT = 0.15
_ZOOM = 0.06


class Batch(NamedTuple):
    images: Tensor  # [B, 3, H, W], normalised
    targets: Tensor  # [B, T, H/16, W/16]
    whole: Tensor  # [B]: shows one photo, not parts of two


def augment(pixels: Tensor, targets: Tensor) -> Batch:
    """`pixels` is [B, H, W, 3] uint8. Amounts are per unit of area, so a food that is zoomed is a larger portion."""
    count, height, width, _ = pixels.shape
    device, rows, columns = pixels.device, height // PATCH, width // PATCH
    angle = math.pi * torch.where(torch.rand(count) < _TURNED, 2 * torch.rand(count), torch.randint(2, (count,)))
    zoom, mirror = (_ZOOM * _uniform(count)).exp(), _uniform(count).sign()
    cos, sin, aspect = angle.cos() / zoom, angle.sin() / zoom, height / width
    dx, dy = _SHIFT * _uniform(2, count)
    warp = torch.stack([cos * mirror, -sin * aspect, dx, sin * mirror / aspect, cos, dy], 1).view(-1, 2, 3).to(device)
    images = _resample(pixels.permute(0, 3, 1, 2).float(), warp, height, width)
    targets = F.avg_pool2d(_resample(targets.float(), warp, 2 * rows, 2 * columns), 2)

    light = (0.15 * torch.randn(count, 1, 1, 1) + 0.04 * torch.randn(count, 3, 1, 1)).exp()
    images = (images * light.to(device)).clamp_(0, 255)

    # Right of a cut between two patches, take the neighbouring photo.
    cuts = torch.randint(columns // 3, columns - columns // 3 + 1, (count,))
    cuts = torch.where(torch.rand(count) < _SPLICED, cuts, columns).to(device)
    own = (torch.arange(columns, device=device) < cuts[:, None])[:, None, None]
    images = torch.where(own.repeat_interleave(PATCH, 3), images, images.roll(1, 0))
    targets = torch.where(own, targets, targets.roll(1, 0))
    return Batch(normalise(images).contiguous(memory_format=torch.channels_last), targets, cuts == columns)


def _uniform(*shape: int) -> Tensor:
    return 2 * torch.rand(shape) - 1


def _resample(x: Tensor, warp: Tensor, height: int, width: int) -> Tensor:
    """What a turn brings into the frame is mirrored from inside it, in the pixels and the targets alike."""
    ys, xs = ((2 * torch.arange(size, device=x.device) + 1) / size - 1 for size in (height, width))
    warp = warp[..., None, None]
    grid = warp[:, :, 0] * xs + (warp[:, :, 1] * ys[:, None] + warp[:, :, 2])
    return F.grid_sample(x, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)
