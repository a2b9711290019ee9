"""Random numbers for a batch, changes of light, and the mild augmentation that the papers' models train with."""

import io
import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.training.device import memory_format

_SHIFT = 0.075
_MID_GREY = 116
_TILT = 0.25  # in radians


@dataclass(frozen=True)
class BatchRandom:
    """Draws for each photo of a batch, as [B, channels, 1, 1] so that they broadcast over its pixels."""

    count: int
    device: torch.device

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def chance(self, share: float) -> Tensor:
        return self.between(0, 1) < share

    def sign(self) -> Tensor:
        return 2.0 * self.chance(0.5) - 1

    def factor(self, spread: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).log_normal_(0, spread)

    def choice(self, options: int) -> Tensor:
        return torch.randint(options, (self.count,), device=self.device)


def shrink(x: Tensor, factor: int) -> Tensor:
    """Average pooling, which torch's own kernel does several times more slowly on a CPU."""
    return x.unflatten(2, (-1, factor)).sum(3).unflatten(3, (-1, factor)).sum(4) / factor**2


def relight(rng: BatchRandom, images: Tensor, strength: float = 1.0) -> Tensor:
    """Another exposure, white balance, contrast and saturation."""
    exposure, contrast, saturation = rng.factor(0.15 * strength, 3).split(1, 1)
    images = (images * (exposure * rng.factor(0.04 * strength, 3))).clamp_(0, 255)
    grey = images.mean(1, keepdim=True)
    return images.sub_(grey).mul_(saturation).add_((grey - _MID_GREY) * contrast + _MID_GREY).clamp_(0, 255)


def saved_again(image: Tensor) -> Tensor:
    """[3, H, W] on 0..255, as if a messenger had sent it on as a small JPEG."""
    photo = Image.fromarray(image.permute(1, 2, 0).round().byte().cpu().numpy())
    scale, quality = (torch.tensor([0.65, 60]) + torch.rand(2) * torch.tensor([0.85, 35])).tolist()
    small = photo.resize((round(scale * photo.width), round(scale * photo.height)), Image.Resampling.BICUBIC)
    small.save(file := io.BytesIO(), "JPEG", quality=round(quality))
    return torch.from_numpy(np.array(Image.open(file).resize(photo.size, Image.Resampling.BILINEAR))).permute(2, 0, 1)


def turned(points: Tensor, kind: str = "scanned") -> Tensor:
    """Clouds [B, N, 3], each turned about the vertical and perhaps mirrored. A normalised one must stay in its cube."""
    rng = BatchRandom(len(points), points.device)
    quarters = rng.between(0, 4)[..., 0, 0]
    angle = (quarters.floor() if kind == "normalised" else quarters) * math.pi / 2
    x, y, z = points.unbind(2)
    x = x * rng.sign()[..., 0, 0]
    return torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), z], 2)


def jitter(pixels: Tensor, maps: Tensor | None = None, outside: str = "reflection") -> tuple[Tensor, Tensor | None]:
    """For a model whose labels are the whole photo's: nothing is zoomed, spliced or turned out of the frame.

    `pixels` is [B, H, W, 3] uint8. Returns the photos [B, 3, H, W] on 0..255, and the maps moved with them.
    `outside` is grid_sample's word for what a turn brings into the frame.
    """
    count, height, width, _ = pixels.shape
    rng = BatchRandom(count, pixels.device)
    angle = math.pi * rng.chance(0.5) + rng.between(-_TILT, _TILT)
    mirror = rng.sign()
    cos = angle.cos()
    sin = angle.sin()
    (x, y) = rng.between(-_SHIFT, _SHIFT, 2).split(1, 1)
    warp = torch.cat([cos * mirror, -sin * height / width, x, sin * mirror * width / height, cos, y], 1).view(-1, 2, 3)

    def moved(values: Tensor, *size: int) -> Tensor:
        grid = F.affine_grid(warp, [count, 1, *size], False)
        return F.grid_sample(values, grid, padding_mode=outside, align_corners=False)

    with torch.autocast(pixels.device.type, enabled=False):
        images = relight(rng, moved(pixels.permute(0, 3, 1, 2).float(), height, width))
        if maps is not None:
            maps = F.avg_pool2d(moved(maps, 2 * maps.shape[2], 2 * maps.shape[3]), 2)
    return images.contiguous(memory_format=memory_format(images.device)), maps
