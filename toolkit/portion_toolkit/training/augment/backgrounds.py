"""Tables, plates and frames with no food in them, drawn afresh for each batch. Pictures are [B, 3, H, W] on 0..255.

`places` [B, 2, H, W] says where on the table each pixel lies, in cm.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.io.photo import opened
from portion_toolkit.training.augment.transforms import BatchRandom, shrink

IMAGINED = Path(__file__).parent / "imagined.webp"  # see scripts/imagine_pictures.py
IMAGINED_SIDE = 128
_WOODS = [(205, 150, 75), (150, 95, 50), (215, 185, 140), (95, 55, 35), (185, 120, 45)]
_TOPS = [*_WOODS, (215, 212, 205), (150, 150, 148), (40, 40, 42)]
_PLATE_RADIUS_CM = 10.7  # unless the food needs more
_THINGS = 3
_LAYERS = 5


def tables(rng: BatchRandom, places: Tensor) -> Tensor:
    """Grained, striped or checked, with a few things lying about."""
    colour = torch.tensor(_TOPS, device=rng.device)[rng.choice(len(_TOPS))][..., None, None]
    colour = torch.where(rng.chance(0.2), rng.between(20, 235, 3), colour * rng.factor(0.08, 3))
    along, across = _turned(places, rng.between(0, math.pi)).split(1, 1)
    stretch = rng.between(0, 3).exp()
    pattern = torch.zeros_like(along)
    for cm in (1.5, 8.0):
        at = torch.cat([along / stretch, across], 1) / (16 * cm * rng.factor(0.6))
        noise = torch.randn(len(places), 1, 48, 48, device=rng.device)
        grain = F.grid_sample(noise, at.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)
        pattern += grain * 0.07 * rng.factor(0.7)
    period = rng.between(0.3, 3)
    checks = (across / period).sin().clamp(0, 0.3) + rng.chance(0.6) * (along / period).sin().clamp(0, 0.3)
    table = colour * (1 + pattern) * (1 - checks * (rng.chance(0.2) * rng.between(0, 1.5, 3)))
    for _ in range(_THINGS):
        size = rng.between(0, 1.6).exp()
        length = size * (rng.chance(0.6) * rng.between(0, 2.5)).exp()
        x, y = _turned(places - rng.between(-22, 22, 2), rng.between(0, math.pi)).split(1, 1)
        outside = ((x / length).square() + (y * length / size**2).square()).sqrt() - 1
        paint = rng.between(10, 240) * rng.factor(0.2, 3) * (1 + 0.3 * y.clamp(-1, 1))
        table = table.lerp(paint, (-8 * outside).clamp(0, 1) * rng.chance(0.4))
    return table


def lay_plates(rng: BatchRandom, places: Tensor, table: Tensor, food: Tensor) -> Tensor:
    """Under most foods [B, 1, H, W], a plate that is large enough, and the shadows of both."""
    weight = (food + 1e-7) / (food + 1e-7).sum((2, 3), keepdim=True)
    middle = (places * weight).sum((2, 3), keepdim=True)
    reach = 1.6 * ((places - middle).square() * weight).sum((1, 2, 3), keepdim=True).sqrt()
    reach = reach * (food.amax((2, 3), keepdim=True) > 0)
    radius = torch.maximum(_PLATE_RADIUS_CM * rng.factor(0.09), reach * rng.between(1.0, 1.3))
    x, y = ((places - middle + (radius - reach) * rng.between(-0.4, 0.4, 2)) / radius).split(1, 1)
    out = torch.where(rng.chance(0.15), (x**4 + y**4).sqrt(), x * x + y * y).sqrt() + 10 * rng.chance(0.1)
    lit = (rng.between(-1, 1) * x + rng.between(-1, 1) * y).clamp(-1, 1)
    well = rng.between(0.55, 0.85)
    slope = rng.between(0, 0.2)
    shade = 1 + 0.06 * lit + slope * (lit - 0.4) * (1 - ((out - well) / rng.between(0.04, 0.2)).square()).relu()
    white = rng.between(150, 235) * rng.factor(0.02, 3)
    colour = torch.where(rng.chance(0.7), white, rng.between(15, 200) * rng.factor(0.4, 3))
    plate = torch.where((out > rng.between(0.8, 0.97)) & rng.chance(0.12), rng.between(0, 220, 3), colour) * shade
    dark = rng.between(0.1, 0.6)
    table = table * (1 - dark * (10 * (1.08 + 0.1 * lit - out)).clamp(0, 1))
    scene = table.lerp(plate, (50 * (1 - out)).clamp(0, 1))
    cast = torch.cat([torch.eye(2, device=rng.device).expand(len(food), 2, 2), rng.between(-0.08, 0.08, 2)[..., 0]], 2)
    soft = shrink(food, 8)
    return scene * (1 - dark * F.grid_sample(soft, F.affine_grid(cast, list(food.shape), False), align_corners=False))


def dead_frames(rng: BatchRandom, places: Tensor) -> Tensor:
    """One colour, or noise."""
    colour = rng.between(-30, 285) + rng.between(-120, 120, 3) * rng.chance(0.6)
    noise = torch.randn(rng.count, 3, *places.shape[2:], device=rng.device)
    noise = torch.where(rng.chance(0.3), noise[:, :1], noise)
    return colour + noise * rng.between(0, 110) * rng.chance(0.55)


def imagined(rng: BatchRandom, places: Tensor) -> Tensor:
    """Parts of the package's pictures of animals, things and landscapes."""
    sheet = imagined_pictures(rng.device)
    grid = _turned(places / _span(places) * rng.between(0.8, 2), rng.between(0, 7)) + rng.between(-0.3, 0.3, 2)
    pictures = sheet[rng.choice(len(sheet))].float()
    return F.grid_sample(pictures, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)


def collages(rng: BatchRandom, places: Tensor) -> Tensor:
    """Panels, stripes and rows of boxes over such a picture, as buildings, signs and screens have."""
    picture = imagined(rng, places)
    places = _turned(places / _span(places), rng.between(0, 7))
    for _ in range(_LAYERS):
        at = _turned(places - rng.between(-0.9, 0.9, 2), rng.between(-0.3, 0.3))
        panel = (at.abs() / rng.between(0.15, 1.2, 2)).amax(1, keepdim=True)
        boxes = (at * rng.between(1, 4.2, 2).exp()).cos().sub_(rng.between(-2, 0.6, 2)).amin(1, keepdim=True)
        cover = (40 * (1 - panel)).clamp(0, 1) * (3 * boxes).clamp(0, 1) * rng.between(0.6, 1.5).clamp_max(1)
        picture = picture.lerp(rng.between(10, 245) + rng.between(-110, 110, 3) * rng.between(0, 1), cover)
    return picture


def _span(places: Tensor) -> Tensor:
    return (places[..., :1, -1:] - places[..., :1, :1]).norm(dim=1, keepdim=True) / 2


@cache
def imagined_pictures(device: torch.device | None = None) -> Tensor:
    """[N, 3, side, side] uint8."""
    with opened(IMAGINED) as image:
        pixels = torch.from_numpy(np.array(image.convert("RGB")))
    tiles = pixels.unfold(0, IMAGINED_SIDE, IMAGINED_SIDE).unfold(1, IMAGINED_SIDE, IMAGINED_SIDE)
    return tiles.flatten(0, 1).to(device)


def _turned(places: Tensor, angle: Tensor) -> Tensor:
    x, y = places.split(1, 1)
    return torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 1)
