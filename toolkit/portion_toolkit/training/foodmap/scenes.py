"""Scenes staged from the photos, with exact labels: each food's map moves with its pixels, and amounts add.

A scene shows one photo or two, from nearer or farther, on a drawn table, between the black bars of some photo's shape.
Lengths are in half widths of the frame.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.io.photo import Size
from portion_toolkit.training.augment import backgrounds
from portion_toolkit.training.augment.transforms import BatchRandom, relight, saved_again
from portion_toolkit.training.foodmap.bank import CELLS, SIDE, Bank, box_cover, frame_places

_SHAPES = [4 / 3] * 10 + [16 / 9] * 3 + [3 / 2] * 2 + [1.0] * 5 + [3 / 4]  # of users' photos
_QUARTERS = [0] * 11 + [1] * 6 + [2, 3, 3]  # the resize rule gives a portrait photo one quarter turn
_WIDEST_CM = 70  # a photo that is nearly this wide already is not moved much farther
_DRAWN = (144, 112)  # the size at which backgrounds are drawn
# How the scenes with no photo are shared out, as running totals. The rest are bare plates.
_COLLAGES, _IMAGINED, _DEAD = 0.2, 0.55, 0.65
_SAVED_AGAIN = 0.35
_FINE = 4  # a map is read this many times across each patch, so that its sum holds at any zoom


@dataclass(frozen=True, kw_only=True)
class Shares:
    """Of the scenes."""

    near: float = 0.32  # cropped, by up to 1.6
    far: float = 0.28  # seen from up to 2.5 times as far
    joined: float = 0.15  # with another photo beside it
    foodless: float = 0.06  # to learn what to refuse, and that a bare plate weighs nothing


class Labels(NamedTuple):
    """Of scenes. All are floats."""

    amounts: Tensor  # [B, P, Q]: in each patch. NaN where a label is missing
    names: Tensor  # [B, 2K]: rows of the vocabulary, or -1
    grams: Tensor  # [B, 2K]: of each food, in the frame
    boxes: Tensor  # [B, 2K, P]: 1 where each food may lie
    width: Tensor  # [B]: of the frame, in cm; nominal unless `has_width`
    has_width: Tensor
    weighed: Tensor  # [B]: the amounts were measured
    classes: Tensor  # [B]: -1 for none
    real: Tensor  # [B]: shows a photo
    joined: Tensor  # [B]: and another beside it
    refused: Tensor  # [B]: shows neither food nor a dish


class Glimpse(NamedTuple):
    """What each scene shows of one photo, at `_FINE` places across each patch."""

    rows: Tensor
    places: Tensor  # [B, H, W, 2], in the photo, whose edges are at -1 and 1
    cells: Tensor  # [B, 1, H, W]: how many cells of the photo's maps a patch would show, were all of it like this place

    def amounts(self, maps: Tensor) -> Tensor:
        """[B, K, P]: how much of each of the photo's maps [B, K, CELLS, CELLS] lies in each patch."""
        seen = F.grid_sample(maps, self.places, padding_mode="border", align_corners=False)
        return F.avg_pool2d(seen * self.cells, _FINE).flatten(2)

    def values(self, maps: Tensor) -> Tensor:
        """[B, K, P]: the maps' values at each patch's centre."""
        centres = F.avg_pool2d(self.places.permute(0, 3, 1, 2), _FINE).permute(0, 2, 3, 1)
        return F.grid_sample(maps, centres, padding_mode="border", align_corners=False).flatten(2)


class Scenes(NamedTuple):
    images: Tensor  # [B, 3, H, W] on 0..255, in their photos' own light
    window: Tensor  # [B, 1, H, W]: 1 between the black bars
    labels: Labels
    glimpses: list[Glimpse]


@dataclass(frozen=True)
class _TwinRandom(BatchRandom):
    """Where `twins` [B / 2] says so, a scene of the batch's second half has the draws of that in the first."""

    twins: Tensor

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self._shared(super().between(low, high, channels))

    def factor(self, spread: float, channels: int = 1) -> Tensor:
        return self._shared(super().factor(spread, channels))

    def choice(self, options: int) -> Tensor:
        return self._shared(super().choice(options))

    def _shared(self, draws: Tensor) -> Tensor:
        first, second = draws.chunk(2)
        second[self.twins] = first[self.twins]
        return draws


class _Layer(NamedTuple):
    """Where a photo lies in each scene."""

    rows: Tensor
    centre: Tensor  # [B, 2, 1, 1]
    axes: Tensor  # [B, 2, 2]: from the frame's directions to the photo's, whose edges are at -1 and 1
    feather: Tensor  # [B, 1, 1, 1]: how far its edge fades
    shown: Tensor

    @property
    def area(self) -> Tensor:
        """[B, 1, 1, 1]: how much of the photo's square a unit of the frame's area shows."""
        (a, b), (c, d) = (row.unbind(1) for row in self.axes.unbind(1))
        return (a * d - b * c).abs().view(-1, 1, 1, 1)

    def places(self, frame: Tensor) -> Tensor:
        """[B, H, W, 2]: what the frame's places [1, 2, H, W] show of the photo."""
        across = self.axes[:, :, :1, None] * (frame[:, :1, :1] - self.centre[:, :1])
        down = self.axes[:, :, 1:, None] * (frame[:, 1:, :, :1] - self.centre[:, 1:])
        return (across + down).permute(0, 2, 3, 1)

    def opacity(self, places: Tensor) -> Tensor:
        """A faded edge has round corners too."""
        x, y = places.abs()[:, None].unbind(-1)
        reach = torch.where(self.feather > 0.01, (x**5 + y**5) ** 0.2, torch.maximum(x, y))
        return ((1 - reach) / self.feather).clamp(0, 1) * self.shown

    def read(self, pyramid: list[Tensor], places: Tensor) -> Tensor:
        """From the two of the photos' sizes that are nearest to the frame's, so that a far photo does not alias."""
        level = ((SIDE / places.shape[2] * self.area.sqrt()).log2() - 0.3).clamp(0, len(pyramid) - 1)
        seen = (F.grid_sample(each, places, padding_mode="border", align_corners=False) for each in pyramid)
        images = next(seen)
        for larger, smaller in enumerate(seen):
            images = images.lerp(smaller, (level - larger).clamp(0, 1))
        return images


def stage(bank: Bank, rows: Tensor, shares: Shares, size: Size, grid: Size, twins: Tensor | None = None) -> Scenes:
    """`grid` is the columns and rows of the model's patches.

    With `twins` [B], each row gets two scenes, in the batch's two halves. A twin is the first with its photos mirrored.
    """
    rng = BatchRandom(len(rows), bank.device)
    mirrored = torch.zeros(len(rows), dtype=torch.bool, device=bank.device)
    if twins is not None:
        rows = rows.repeat(2)
        rng = _TwinRandom(len(rows), bank.device, twins)
        mirrored = torch.cat([mirrored, twins])
    window, layers, width = _arrange(rng, bank, rows.to(bank.device), mirrored, shares, size[1] / size[0])
    kind = rng.between(0, 1) / max(shares.foodless, 1e-9)
    real = kind >= 1
    layers = [layer._replace(shown=layer.shown & real) for layer in layers]

    pyramid = [bank.photos(rows)]
    for _ in range(2):
        pyramid.append(F.avg_pool2d(pyramid[-1], 2))
    frame = frame_places(*size, bank.device)
    images = _background(rng, frame_places(*_DRAWN, bank.device) * width / 2, kind)
    images = images.lerp(_tinted(images, pyramid[-1]), (real & rng.chance(0.4)) * rng.between(0.6, 1))
    images = F.interpolate(images, size[::-1], mode="bilinear")
    images = torch.where((kind > _IMAGINED) & (kind < _DEAD), backgrounds.dead_frames(rng, frame).clamp(0, 255), images)
    for layer, photos in zip(layers, (pyramid, [each.roll(1, 0) for each in pyramid]), strict=True):
        places = layer.places(frame)
        images = images.lerp(layer.read(photos, places), layer.opacity(places))

    fine = frame_places(_FINE * grid[0], _FINE * grid[1], bank.device)
    visible = _within(fine, window)
    glimpses, amounts, grams, boxes = [], [], [], []
    for layer in reversed(layers):
        places = layer.places(fine)
        opacity = layer.opacity(places)
        cells = layer.area * (CELLS / grid[0]) ** 2 * (2 * opacity).clamp_max(1) * visible
        glimpses.append(Glimpse(layer.rows, places, cells))
        part = glimpses[-1].amounts(bank.maps[layer.rows])
        visible = visible * (1 - opacity)
        amounts.append(torch.where(layer.shown[..., 0], part.transpose(1, 2) @ bank.amounts[layer.rows], 0))
        grams.append(part.sum(2) * bank.grams[layer.rows])
        cover = box_cover(bank.boxes[layer.rows], places[:, 1::2, 1::2])
        boxes.append(F.max_pool2d(cover, 2).flatten(2))

    first, second = layers
    partner = torch.where(second.shown.flatten(), second.rows, first.rows)
    labels = Labels(
        amounts=amounts[0] + amounts[1],
        names=torch.cat([bank.names[layer.rows] for layer in reversed(layers)], 1),
        grams=torch.cat(grams, 1),
        boxes=torch.cat(boxes, 1),
        width=width.flatten(),
        has_width=bank.has_width[first.rows] & bank.has_width[partner] & real.flatten(),
        weighed=bank.weighed[first.rows] & bank.weighed[partner] & real.flatten(),
        classes=torch.where(real.flatten() & ~second.shown.flatten(), bank.classes[first.rows], -1),
        real=real.flatten(),
        joined=second.shown.flatten(),
        refused=(kind < _DEAD).flatten(),
    )
    return Scenes(images, _within(frame, window), Labels(*(each.float() for each in labels)), glimpses)


def _within(frame: Tensor, window: Tensor) -> Tensor:
    return (frame[:, :1, :1].abs() < window[:, :1]).float() * (frame[:, 1:, :, :1].abs() < window[:, 1:])


def _arrange(
    rng: BatchRandom, bank: Bank, rows: Tensor, mirrored: Tensor, shares: Shares, height: float
) -> tuple[Tensor, list[_Layer], Tensor]:
    """The half sides of what shows between the bars, the two layers, and the frame's width in cm."""

    def drawn(options: list[float] | list[int]) -> Tensor:
        return torch.tensor(options, device=rng.device)[rng.choice(len(options))].view(-1, 1, 1, 1)

    def between(low: float, high: float) -> Tensor:
        return rng.between(math.log(low), math.log(high)).exp()

    way = rng.between(0, 1)
    near = way < shares.near
    far = ~near & (way < shares.near + shares.far)
    joined = way > 1 - shares.joined
    plain = ~(near | far | joined)

    quarters = drawn(_QUARTERS)
    extents = bank.extents[rows][..., None, None]
    portrait = extents[:, 1:] > extents[:, :1]
    quarters = torch.where(plain & (extents.amin(1, keepdim=True) < 0.9), portrait + 2 * rng.chance(0.15), quarters)
    turned = quarters % 2 == 1
    lying = torch.where(turned, extents.flip(1), extents)

    shape = torch.where(plain, lying[:, :1] / lying[:, 1:], drawn(_SHAPES))
    window = torch.cat([(height * shape).clamp_max(1), (1 / shape).clamp_max(height)], 1)
    window = window * torch.where(rng.chance(0.07), between(0.45, 1), 1.0)  # a screenshot has bars all round
    fitted = (window / lying).amin(1, keepdim=True)
    own, other = (bank.widths[each].view(-1, 1, 1, 1) for each in (rows, rows.roll(1)))
    farthest = (own / fitted / _WIDEST_CM).clamp(0.35, 0.75)
    scale = fitted * torch.where(
        near, between(1, 1.6), torch.where(far, farthest ** rng.between(0, 1), between(1, 1.08))
    )
    joined = joined & ((own / other).log().abs() < 1.2)
    scale = torch.where(joined, torch.minimum(window[:, :1] * own / (own + other) * between(0.85, 1.2), fitted), scale)

    slack = (window - scale * lying).abs() * rng.between(-0.7, 0.7, 2)
    side = rng.sign() * window[:, :1] * torch.tensor([1.0, 0.0], device=rng.device).view(2, 1, 1)
    across = torch.tensor([0.0, 1.0], device=rng.device).view(2, 1, 1)
    centres = (
        torch.where(joined, side * other / (own + other) + slack * across, slack),
        -side * own / (own + other) + rng.between(-0.2, 0.2) * across,
    )
    layers = []
    for each, cm, centre, shown in zip((rows, rows.roll(1)), (own, other), centres, (way >= 0, joined), strict=True):
        angle = quarters * math.pi / 2 + ~plain * rng.between(-1, 1) * drawn([0, 0.1, 0.25, 0.25, 0.5, math.pi])
        cos, sin = angle.cos(), angle.sin()
        mirror = rng.sign() * torch.where(mirrored, -1, 1).view(-1, 1, 1, 1)
        half = bank.extents[each][..., None, None] * (scale * cm / own) * rng.factor(0.03, 2)
        axes = torch.cat([cos * mirror, sin * mirror, -sin, cos], 1).view(-1, 2, 2) / half[..., 0]
        feather = torch.where(plain | (rng.chance(0.15) & ~joined), 1e-3, rng.between(0.04, 0.25))
        layers.append(_Layer(each, centre, axes, torch.where(near & rng.chance(0.7), 1e-3, feather), shown))
    return window, layers, own / scale


def _background(rng: BatchRandom, places: Tensor, kind: Tensor) -> Tensor:
    """Below 1, `kind` says which scene without food this is. `places` is in cm."""
    pictured = torch.where(
        (kind < _COLLAGES) | rng.chance(0.25), backgrounds.collages(rng, places), backgrounds.imagined(rng, places)
    )
    table = backgrounds.tables(rng, places)
    bare = backgrounds.lay_plates(rng, places, table, torch.zeros_like(table[:, :1]))
    behind = torch.where(rng.chance(0.25), pictured, table) * torch.where(rng.chance(0.2), rng.between(0.1, 0.6), 1.0)
    foodless = torch.where(kind < _IMAGINED, pictured, bare)
    return torch.where(kind < 1, foodless, behind).clamp(0, 255)


def _tinted(background: Tensor, photos: Tensor) -> Tensor:
    """In the colour of each photo's corners, so that the table seems to go on."""
    corners = F.avg_pool2d(photos, photos.shape[2] // 8)[..., ::7, ::7].mean((2, 3), keepdim=True)
    return (background * corners / (background.mean((2, 3), keepdim=True) + 1)).clamp(0, 255)


def photograph(scenes: Scenes) -> Tensor:
    """In some light, by some camera: [B, 3, H, W] on 0..255."""
    rng = BatchRandom(len(scenes.images), scenes.images.device)
    images = 255 * (scenes.images / 255).pow(rng.factor(0.1))
    images = relight(rng, images * torch.where(rng.chance(0.1), rng.between(0.25, 1), 1.0), 0.7)
    blurred = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images.lerp(blurred, rng.between(-0.5, 1) * rng.chance(0.7))
    noise = torch.randn_like(images[:, :1]) * rng.between(-5, 5).relu()
    images = (images + noise).clamp(0, 255)
    for row in rng.chance(_SAVED_AGAIN).flatten().nonzero().flatten().tolist():
        images[row] = saved_again(images[row])
    return images * scenes.window
