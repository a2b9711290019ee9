"""Pictures with no food in them. They are [B, 3, H, W] on 0..255, on the CPU."""

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.io.photo import Size
from portion_toolkit.training.augment import backgrounds
from portion_toolkit.training.augment.transforms import BatchRandom, relight
from portion_toolkit.training.foodmap.bank import frame_places

_WIDTHS_CM = (14, 45)
_SQUARE = 0.3  # the share that lie between black bars


def draw_foodless(size: Size) -> Tensor:
    """Sixteen: bare plates, things and landscapes, walls and screens, and a dead frame."""
    cpu = torch.device("cpu")
    width, height = size
    frame = frame_places(width + -width % 8, height + -height % 8, cpu)  # plates are drawn in blocks of 8 pixels
    counts = {_plates: 5, backgrounds.imagined: 7, backgrounds.collages: 3, backgrounds.dead_frames: 1}
    pictures = []
    for draw, count in counts.items():
        rng = BatchRandom(count, cpu)
        pictures.append(draw(rng, frame * rng.between(*_WIDTHS_CM) / 2))
    rng = BatchRandom(sum(counts.values()), cpu)
    shown = (frame[:, :1].abs() < height / width) | ~rng.chance(_SQUARE)
    return (relight(rng, torch.cat(pictures).clamp(0, 255)) * shown)[..., :height, :width]


def erase(images: Tensor, food: Tensor) -> Tensor:
    """The photos' own plates, bare: the colours around the food [B, 1, h, w] are spread over it."""
    hole = (3 * F.interpolate(food, images.shape[2:], mode="bilinear")).clamp(0, 1)
    levels = [torch.cat([images, torch.ones_like(hole)], 1) * (1 - hole)]
    while min(levels[-1].shape[2:]) > 1:
        levels.append(F.avg_pool2d(levels[-1], 2, ceil_mode=True))
    filled = levels[-1][:, :3] / (levels[-1][:, 3:] + 1e-6)
    for level in reversed(levels[1:]):
        colour = level[:, :3] / (level[:, 3:] + 1e-6)
        filled = F.interpolate(filled, level.shape[2:], mode="bilinear").lerp(colour, (4 * level[:, 3:]).clamp_max(1))
    return images.lerp(F.interpolate(filled, images.shape[2:], mode="bilinear"), hole)


def _plates(rng: BatchRandom, places: Tensor) -> Tensor:
    table = backgrounds.tables(rng, places)
    return backgrounds.lay_plates(rng, places, table, torch.zeros_like(table[:, :1]))
