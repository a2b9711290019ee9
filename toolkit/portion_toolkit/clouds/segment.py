"""Where the food is, to the pixel. SAM outlines things and cannot say which are food; a `FoodFinder` can."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.errors import require
from portion_toolkit.io import hub
from portion_toolkit.io.photo import Pixels
from portion_toolkit.models.encoders import planar
from portion_toolkit.models.finder import FoodFinder

_MEAN, _STD = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]).view(2, 3, 1, 1)
_MOST_PROMPTS = 32
_STABILITY = 0.7  # of an outline, that is left when its threshold moves: a ragged one is a guess
_PURITY = 0.45  # the mean chance of food within an outline. A whole plate has far less


class Segmenter:
    def __init__(self, name: str, finder: FoodFinder, side: int) -> None:
        """`side` is the long side that SAM sees, in pixels."""
        self.name = name
        self.finder = finder
        self.side = side

    @cached_property
    def network(self) -> Any:
        require("transformers", "depth")
        sam = hub.load_network("SamModel", self.name, "segmenter")
        # It was trained at 1,024 pixels, where it takes several times as long as at 512.
        vision = sam.vision_encoder
        prompts = sam.prompt_encoder
        grid = self.side // sam.config.vision_config.patch_size
        positions = F.interpolate(vision.pos_embed.detach().permute(0, 3, 1, 2), (grid, grid), mode="bicubic")
        vision.pos_embed.data = positions.permute(0, 2, 3, 1)
        vision.patch_embed.image_size = (self.side, self.side)
        prompts.input_image_size = self.side
        prompts.image_embedding_size = (grid, grid)
        sam.config.prompt_encoder_config.image_embedding_size = grid
        return sam

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> NDArray[np.bool_]:
        """SAM is prompted with each patch of food, and its outlines that hold little else are joined."""
        image = planar(torch.from_numpy(pixels)[None])
        food = food_chances(self.finder, image)
        return joined(self.outlines(image, prompts_for(food)), food, pixels.shape[:2]).numpy()

    def outlines(self, image: Tensor, prompts: Tensor) -> Tensor:
        """Logits [outlines, h, w] of a landscape image, for points (x, y) in long sides."""
        side = self.side
        device = self.network.device
        height = round(side * image.shape[2] / image.shape[3])
        square = F.pad(F.interpolate((image - _MEAN) / _STD, (height, side), mode="bilinear"), (0, 0, 0, side - height))
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            found = self.network(square.to(device), input_points=side * prompts[None, :, None].to(device)).pred_masks
        return found[0].flatten(0, 1)[:, : found.shape[3] * height // side].float().cpu()


def food_chances(finder: FoodFinder, image: Tensor) -> Tensor:
    """[h, w]: that each patch of one image shows food. The chances have sharp edges; the grams, few strays."""
    grams, chances = finder.find_food(image)
    food = (chances * (10 * grams).clamp(0, 1))[0, 0]
    return (food / food.max().clamp_min(1e-6)).cpu()


def prompts_for(food: Tensor) -> Tensor:
    """Points (x, y), in long sides, spread over the food."""
    fine = F.interpolate(food[None, None], scale_factor=2, mode="bilinear")[0, 0]
    rows, columns = (fine >= 0.4 * fine.max()).nonzero().T
    some = torch.linspace(0, len(rows) - 1, min(len(rows), _MOST_PROMPTS)).long()
    return (torch.stack([columns[some], rows[some]], 1) + 0.5) / fine.shape[1]


def joined(outlines: Tensor, food: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The union of the outlines that are food, at this shape. If none is, the one that comes nearest."""
    chances = F.interpolate(food[None, None], outlines.shape[1:], mode="bilinear")[0]
    inside = outlines > 0
    purity = (inside * chances).sum((1, 2)) / inside.sum((1, 2)).clamp_min(1)
    purity *= (outlines > 1).sum((1, 2)) >= _STABILITY * (outlines > -1).sum((1, 2))
    kept = outlines[purity >= _PURITY] if purity.max() >= _PURITY else outlines[purity.argmax()][None]
    union = (F.interpolate(kept.amax(0)[None, None], shape, mode="bilinear") > 0).float()
    return F.max_pool2d(-F.max_pool2d(-union, 5, 1, 2), 5, 1, 2)[0, 0] > 0  # without specks
