"""Where the food is: what the recipes that cannot find it by themselves ask of another model."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from portion_toolkit.errors import InputError
from portion_toolkit.models.base import Model


class FoodMaps(NamedTuple):
    """[B, 1, h, w] each, over the whole frame, on a grid of the finder's own."""

    grams: Tensor  # in each cell, as a share of the most that a cell of the photo holds
    chances: Tensor  # that each cell shows food


class FoodFinder(Model, ABC):
    @abstractmethod
    def find_food(self, images: Tensor) -> FoodMaps:
        """`images` is [B, 3, H, W] on 0..255, of any size and on any device."""


def as_finder(model: Model) -> FoodFinder:
    if not isinstance(model, FoodFinder):
        raise InputError(f"A {type(model).__name__} model cannot say where the food is.")
    return model
