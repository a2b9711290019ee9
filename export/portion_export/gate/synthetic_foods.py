"""Queries for pictures that have no list of foods. To compare two files, any will do that both are given."""

import numpy as np

from portion_toolkit.artifact.card import Card
from portion_toolkit.food import Food


def synthetic_foods(card: Card, count: int, seed: int) -> tuple[Food, ...]:
    """Names from the model's table, with boxes about the middle of the picture."""
    assert card.foods is not None
    random, names = np.random.default_rng(seed), list(card.foods.names)
    corners = random.uniform([0.15, 0.1, 0.55, 0.55], [0.45, 0.45, 0.85, 0.9], (count, 4)).tolist()
    return tuple(Food(name=names[random.integers(len(names))], box=(x0, y0, x1, y1)) for x0, y0, x1, y1 in corners)
