"""The phone model as a finder of food, for the models that cannot find it by themselves."""

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.io.photo import Size
from portion_toolkit.models.mobile import Mobile, normalise


@torch.no_grad()
def look_for_food(finder: Mobile, size: Size, images: Tensor) -> tuple[Tensor, Tensor]:
    """[B, 1, h, w] each: a patch's grams as a share of its photo's most, and the judge's chance that it shows food.

    `images` is [B, 3, H, W] on 0..255, and `size` is what the finder takes.
    """
    assert finder.head.judge is not None
    images = normalise(images.to(next(finder.parameters()).device))
    features = finder.body(F.interpolate(images, size[::-1], mode="bilinear", antialias=True))
    grams, odds = finder.head.shares(features)[:, :1], finder.head.judge.food(features.permute(0, 2, 3, 1))
    return grams / grams.amax((2, 3), keepdim=True), odds.permute(0, 3, 1, 2).sigmoid()
