"""Make scenes from the photo bank, with exact labels: each photo's amounts move with its pixels, and amounts add.

A scene is seen from another distance and angle. Its food may be cut out and served on a new plate and table, or joined
by another photo's. Some scenes have no food. Lengths are in half widths of the frame until they are said to be in cm.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.io.photo import Size
from portion_toolkit.models.uncertainty import USUAL_WIDTH_CM
from portion_toolkit.recipes.settings import Recipe, Staging
from portion_toolkit.training.augment import backgrounds
from portion_toolkit.training.augment.photo_bank import PhotoBank
from portion_toolkit.training.augment.transforms import BatchRandom, relight, shrink
from portion_toolkit.training.device import memory_format
from portion_toolkit.training.job import SOURCE, Job

_ZOOMS = (0.53, 1.9)
_CLOSE_UPS = (2.0, 4.0)  # away from the food, so that some show only a real table or stove
_SHAPES = [4 / 3] * 7 + [16 / 9, 3 / 2, 1.0]  # of users' photos, which the resize rule sets between black bars
_SIZES = 0.14  # the spread of a cut-out's log size
_TILT = 0.7  # in radians, at most
_FINE = 4  # a map is read this many times across each patch, so that its sum holds at any zoom
# How the scenes with no food are shared out. The last two keep a photo, so that looking real is no reason to accept.
_FOODLESS = {"bare": 0.12, "dead": 0.08, "imagined": 0.33, "collage": 0.27, "stuffed": 0.1, "blue": 0.1}
_ESTIMATED = 0.3  # the weight of amounts that only the teacher gave
_MODEL_LABELLED = 0.5  # and of those that a multimodal model gave
_SOME_FOOD, _NO_FOOD = 0.004, 0.0003  # shares of the frame; between them, either verdict will do


class Scenes(NamedTuple):
    images: Tensor  # [B, 3, H, W] on 0..255
    amounts: Tensor  # [B, Q, h, w]: their mean over patches is what the frame holds, in the training set's means
    food: Tensor  # [B, h, w]: the share of each patch
    rest: Tensor  # [B, C, h, w]: the photo bank's other maps, and `extra`
    width: Tensor  # [B]: of the frame, in usual widths; nominal unless `has_width`
    has_width: Tensor
    weighed: Tensor  # [B]: whether the amounts come from labels
    trust: Tensor  # [B]: the weight of the maps
    has_food: Tensor  # [B]: 1, 0, or NaN for a trace
    whole: Tensor  # [B]: shows all of one photo's food, and no other


def stage(
    bank: PhotoBank, rows: Tensor, staging: Staging, size: Size, patch: int, extra: Tensor | None = None
) -> Scenes:
    """The maps have a cell for each `patch` pixels. `extra` [B, C, h, w] has further maps to move with the photos."""
    rng = BatchRandom(len(rows), bank.device)
    here = rows.to(bank.device)
    own, food, rest = bank.targets.split(bank.targets.maps[rows].to(bank.device))
    rest = rest if extra is None else torch.cat([rest, extra], 1)
    weighed = bank.targets.weighed[here].view(-1, 1, 1, 1)
    has_width = bank.has_width[here].view(-1, 1, 1, 1)
    partner = (torch.arange(len(rows), device=bank.device) ^ 1).clamp_max(len(rows) - 1)
    view = _View(rng, bank.widths[here].view(-1, 1, 1, 1), partner, food, staging.zoomed)
    cut_out = weighed & rng.chance(staging.cut_out) & ~view.close
    mirrored = rng.chance(0.35) & ~cut_out
    extents = bank.extents[here][..., None, None]

    def read_at(columns: int) -> tuple[Tensor, Tensor, Tensor]:
        """Places on the table, the same folded into the photo for `grid_sample`, and how far inside it they are."""
        places = view.places(columns, columns * size[1] // size[0])
        folded = extents - ((places + extents).remainder(4 * extents) - 2 * extents).abs()
        inside = (extents - places.abs()).amin(1, keepdim=True) + 9 * mirrored
        grid = torch.where(mirrored, folded, places.clamp(-0.99 * extents, 0.99 * extents))
        return places, grid.permute(0, 2, 3, 1) * grid.new_tensor([1, SOURCE[0] / SOURCE[1]]), inside

    def pooled(maps: Tensor, cells: int) -> Tensor:
        """To so many cells across each patch."""
        if patch % cells:
            return F.adaptive_avg_pool2d(maps, (cells * size[1] // patch, cells * size[0] // patch))
        return shrink(maps, patch // cells)

    places, grid, inside = read_at(size[0])
    images, outline = bank.sample(rows, grid, (size[0] * view.zoom).flatten()).split([3, 1], 1)
    outline = outline / 255 * (inside > 0)
    places = places * view.own_width * (USUAL_WIDTH_CM / 2)
    _, grid, within = read_at(_FINE * size[0] // patch)
    amounts = F.grid_sample(own, grid, padding_mode="border", align_corners=False)
    amounts = amounts * (within > 0) * view.area * (size[1] * SOURCE[0] / (size[0] * SOURCE[1]))
    rest = rest if rest.shape[1] else own  # resampling needs a channel
    rest = F.grid_sample(rest, read_at(2 * size[0] // patch)[1], align_corners=False)

    # Two photos are joined only if as much is known about each.
    joined = rng.chance(staging.joined) & (weighed == weighed[partner]) & (has_width == has_width[partner])
    joined &= (partner != torch.arange(len(rows), device=bank.device)).view(-1, 1, 1, 1) & ~view.close
    joined &= cut_out | ~cut_out[partner]
    beyond = (2 * torch.arange(size[0], device=bank.device) / size[0] - 1 > rng.between(-0.3, 0.3)).float()
    over = joined * torch.where(cut_out, outline[partner], beyond)
    images = torch.where(cut_out, images * outline, images).lerp(images[partner], over)
    outline = outline.lerp(torch.where(cut_out, 1.0, outline[partner]), over)
    cover = pooled(over, _FINE)
    amounts = amounts * (1 - cover) + amounts[partner] * torch.where(cut_out, joined, cover)
    rest = rest.lerp(rest[partner], pooled(over, 2))

    # A cut-out may be a larger or a smaller one of its kind, so that size is read from the plate and not remembered.
    grown = torch.where(cut_out, rng.factor(_SIZES), 1.0)
    places = places * grown
    kept = (inside / rng.between(1e-3, 0.08)).clamp(0, 1)
    kept = torch.maximum(kept.lerp(kept[partner], over), outline).clamp_min(rng.chance(0.1))
    kind = torch.bucketize(rng.between(0, 1) / staging.foodless, images.new_tensor(list(_FOODLESS.values())).cumsum(0))
    foodless = {name: kind == n for n, name in enumerate(_FOODLESS)}
    real = kind == len(_FOODLESS)
    images = _furnish(rng, places, images, outline, kept, cut_out, foodless)
    images = _paint(foodless["dead"], _expose(rng, images, places, staging.light), backgrounds.dead_frames, places)
    outline = outline * real
    amounts = amounts * real

    shown = _between_bars(rng, size)
    amounts = F.avg_pool2d(amounts * pooled(shown, _FINE), _FINE).clamp_min(0)  # rounding
    food = shrink(outline * shown, patch)
    seen = amounts.mean((1, 2, 3), keepdim=True) / own.mean((1, 2, 3), keepdim=True)
    share = (food * (food > 0.05)).mean((1, 2, 3), keepdim=True)
    has_food = torch.where((share > _SOME_FOOD) & (seen > 0.04), 1.0, torch.where(share < _NO_FOOD, 0.0, torch.nan))
    by_model = bank.model_labelled[here].view(-1, 1, 1, 1)
    trust = torch.where(by_model | (joined & by_model[partner]), _MODEL_LABELLED, 1.0).where(weighed, _ESTIMATED)
    return Scenes(
        images=(images.clamp_(0, 255) * shown).contiguous(memory_format=memory_format(bank.device)),
        amounts=amounts * grown**2.5,  # between a slice, which keeps its thickness, and a fruit
        food=food[:, 0],
        rest=F.avg_pool2d(rest, 2),
        width=(view.width * grown).flatten(),
        has_width=(has_width & real).flatten(),
        weighed=(weighed & real).flatten(),
        trust=(trust.where(real, 1.0) * ~(foodless["blue"] | foodless["stuffed"])).flatten(),
        has_food=has_food.flatten(),
        whole=(~joined & ((seen - 1).abs() < 0.2)).flatten(),
    )


def some_images(job: Job[Recipe], bank: PhotoBank, staging: Staging, patch: int, count: int) -> Iterator[Tensor]:
    """Batches to measure a network on. Their light and framing vary more than the originals' do."""
    torch.manual_seed(job.recipe.seed)
    count = max(job.recipe.batch, min(count, 4 * len(bank)))
    for rows in torch.randint(len(bank), (count,)).split(job.recipe.batch):
        yield stage(bank, rows, staging, job.card.image_size, patch).images


def _furnish(
    rng: BatchRandom,
    places: Tensor,
    images: Tensor,
    food: Tensor,
    kept: Tensor,
    cut_out: Tensor,
    foodless: dict[str, Tensor],
) -> Tensor:
    """Put a table beyond what is `kept` of each photo, and a plate under each cut-out, which is black all round."""
    bare = foodless["bare"]
    pictured = foodless["imagined"] | foodless["collage"]
    served = cut_out | bare
    busy = rng.chance(0.12)
    needed = served | (kept.amin((2, 3), keepdim=True) < 1)
    table = _paint(needed & ~busy & ~pictured, torch.zeros_like(images), backgrounds.tables, places)
    collage = (needed & busy & rng.chance(0.4) & ~pictured) | foodless["collage"]
    table = _paint(((needed & busy) | pictured) & ~collage, table, backgrounds.imagined, places)
    table = _paint(collage, table, backgrounds.collages, places)
    table = _paint(served & ~pictured, table, backgrounds.lay_plates, places, table, food * ~bare)
    images = torch.where(cut_out, table * (1 - food) + images, table.lerp(images, kept))
    images = torch.where(bare | pictured, table, torch.where(foodless["blue"], images.flip(1), images))

    def stuff(rng: BatchRandom, places: Tensor, images: Tensor, food: Tensor) -> Tensor:
        return images.lerp(backgrounds.imagined(rng, places), F.max_pool2d(food, 5, 1, 2))

    return _paint(foodless["stuffed"], images, stuff, places, images, food)


def _paint(chosen: Tensor, images: Tensor, draw: Callable[..., Tensor], *given: Tensor) -> Tensor:
    """Replace the chosen images, spending nothing on the others."""
    if len(some := chosen.flatten().nonzero()[:, 0]):
        images[some] = draw(BatchRandom(len(some), images.device), *(each[some] for each in given))
    return images


class _View:
    """Where each scene's camera is. Partners see the same width of table, so that their food can be joined."""

    def __init__(self, rng: BatchRandom, own_width: Tensor, partner: Tensor, food: Tensor, zoomed: float) -> None:
        first = torch.minimum(partner, partner[partner])
        far = rng.between(math.log(_ZOOMS[0]), math.log(_ZOOMS[1])).exp()
        zoom = torch.where(rng.chance(zoomed), far, rng.factor(0.05))[first]
        self.close = rng.chance(0.14 * zoomed)[first]
        zoom = torch.where(self.close, rng.between(*_CLOSE_UPS)[first], zoom)
        self.own_width = own_width
        self.width = (own_width * own_width[partner]).sqrt() / zoom
        self.zoom = own_width / self.width
        aim = _middle(food[:, 0]) * (1 - 1 / self.zoom).relu() + rng.between(-0.15, 0.15, 2) / self.zoom
        self.aim = torch.where(self.close, _barest(rng, food), aim)
        self.angle = math.pi * torch.where(rng.chance(0.7), rng.between(0, 2), rng.chance(0.5))
        self.mirror = rng.sign()
        # A tilt shortens the table along the frame's short side or, in a portrait photo, its long one.
        stretch = 1 / (rng.between(0, _TILT) * rng.chance(0.4 * zoomed)).cos()
        portrait = rng.chance(0.3)
        self.across, self.down = (torch.where(each, stretch, 1.0) / self.zoom for each in (portrait, ~portrait))
        self.area = self.across * self.down

    def places(self, columns: int, rows: int) -> Tensor:
        """[B, 2, rows, columns]: what the scene's pixels show, in half widths of the photo from its middle."""
        x, y = ((2 * torch.arange(count, device=self.aim.device) + 1 - count) / columns for count in (columns, rows))
        cos = self.angle.cos()
        sin = self.angle.sin()
        right = torch.cat([cos, sin], 1) * self.across * self.mirror
        down = torch.cat([-sin, cos], 1) * self.down
        return right * x + (down * y[:, None] + self.aim)


def _middle(maps: Tensor) -> Tensor:
    """[B, h, w] to each map's centre of mass [B, 2, 1, 1]."""
    middles = []
    for profile in (maps.sum(1) + 1e-6, maps.sum(2) + 1e-6):
        count = profile.shape[1]
        middles.append(profile @ (2.0 * torch.arange(count, device=maps.device) + 1 - count) / profile.sum(1))
    return torch.stack(middles, 1)[..., None, None] / maps.shape[2]


def _barest(rng: BatchRandom, food: Tensor) -> Tensor:
    """[B, 2, 1, 1]: of a few places in each photo, the one with the least food around it."""
    places = rng.between(-0.8, 0.8, 6).view(-1, 3, 1, 2)
    around = F.grid_sample(shrink(food, 8), places, align_corners=False).flatten(1)
    best = places[torch.arange(rng.count), around.argmin(1)]
    return (best * best.new_tensor([1, SOURCE[1] / SOURCE[0]])).view(-1, 2, 1, 1)


def _expose(rng: BatchRandom, images: Tensor, places: Tensor, strength: float) -> Tensor:
    """Uneven or dim light, then what a camera does: another colour, sharpness and noise."""
    uneven = 1 + (places * rng.between(-0.012, 0.012, 2) * rng.chance(0.5)).sum(1, keepdim=True).clamp(-0.5, 0.5)
    images = relight(rng, images * uneven * torch.where(rng.chance(0.1), rng.between(0.3, 1), 1.0), strength)
    around = images[..., :-2, 1:-1] + images[..., 2:, 1:-1] + images[..., 1:-1, :-2] + images[..., 1:-1, 2:]
    images[..., 1:-1, 1:-1].lerp_(around.mul_(0.25), rng.between(-0.6, 0.7))
    return images.addcmul_(torch.randn_like(images[:, :1]), rng.between(-4, 4).relu()).clamp_(0, 255)


def _between_bars(rng: BatchRandom, size: Size) -> Tensor:
    shape = torch.tensor(_SHAPES, device=rng.device)[rng.choice(len(_SHAPES))].view(-1, 1, 1, 1)
    x, y = ((2 * torch.arange(side, device=rng.device) + 1 - side).abs() for side in size)
    return ((x < size[1] * shape) & (y[:, None] < size[0] / shape)).float()
