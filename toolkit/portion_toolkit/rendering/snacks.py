"""Whole fruit and baked things, one or two to a side plate. They are far thicker than what is spread on a dish."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from portion_toolkit.rendering.dish import Plate, Served, arrange, new_plate
from portion_toolkit.rendering.foods import IN_100_G, Food, amounts
from portion_toolkit.rendering.shapes import Shape, serving

_ONE = (1, 1)
SNACKS = {
    "apple": Food((0.5, 0.08, 0.05), (3.9, 3.9, 3.5), _ONE, 0.82, 0.025, 0.5, 0.9, 0.08),
    "avocado": Food((0.03, 0.04, 0.012), (4.6, 3.1, 3.1), _ONE, 0.98, 0.05, 0.4, 1, 0.07),
    "banana": Food((0.75, 0.55, 0.06), (9.0, 1.9, 1.8), _ONE, 0.95, 0.04, 0.15, 0.8, 0.07),
    "bread": Food((0.72, 0.58, 0.25), (5.0, 4.7, 0.6), _ONE, 0.23, 0.04, 0.12, 0.35, 0.07),
    "brownie": Food((0.08, 0.03, 0.015), (3.0, 2.6, 1.3), _ONE, 0.7, 0.03, 0.6, 0.25),
    "cookie": Food((0.5, 0.27, 0.08), (3.5, 3.5, 0.6), _ONE, 0.65, 0.05, 0.6, 0.8),
    "doughnut": Food((0.55, 0.28, 0.08), (4.5, 4.5, 1.5), _ONE, 0.4, 0.0, 0.35, 1, 0.06),
    "egg": Food((0.62, 0.33, 0.18), (2.85, 2.15, 2.15), _ONE, 1.05, 0.015, 0.05, 1, 0.035),
    "kiwi": Food((0.16, 0.1, 0.035), (3.4, 2.6, 2.4), _ONE, 1.03, 0.02, 0.2, 0.85, 0.07),
    "lemon": Food((0.8, 0.6, 0.04), (3.9, 2.9, 2.9), _ONE, 0.95, 0.03, 0.08, 1.1, 0.07),
    "mango": Food((0.75, 0.4, 0.04), (5.2, 3.5, 2.9), _ONE, 1.0, 0.05, 0.25, 1, 0.13),
    "muffin": Food((0.45, 0.2, 0.05), (3.4, 3.4, 2.2), _ONE, 0.55, 0.06, 0.6, 0.7),
    "orange": Food((0.8, 0.22, 0.01), (3.7, 3.7, 3.5), _ONE, 0.92, 0.015, 0.08, 1, 0.08),
    "peach": Food((0.65, 0.2, 0.08), (3.2, 3.2, 3.0), _ONE, 0.97, 0.03, 0.6, 1, 0.08),
    "pear": Food((0.55, 0.5, 0.13), (4.3, 3.5, 3.5), _ONE, 1.0, 0.06, 0.15, 1, 0.07),
    "plum": Food((0.12, 0.012, 0.025), (2.8, 2.7, 2.6), _ONE, 1.02, 0.02, 0.5, 1, 0.08),
    "potato": Food((0.45, 0.28, 0.11), (4.6, 3.1, 2.5), _ONE, 1.07, 0.07, 0.3, 0.9),
    "roll": Food((0.65, 0.38, 0.13), (4.2, 3.9, 2.2), _ONE, 0.35, 0.04, 0.3, 0.9),
    "strawberry": Food((0.55, 0.025, 0.02), (2.1, 1.7, 1.6), _ONE, 0.9, 0.07, 0.4, 1.1),
    "tomato": Food((0.6, 0.05, 0.02), (3.4, 3.4, 2.8), _ONE, 0.98, 0.03, 0.2, 0.9),
}
# From USDA's FNDDS 2021-2023, under the food code that ends each line.
_IN_100_G = IN_100_G | {
    "avocado": (160, 14.66, 8.53, 2.0),  # 63105010
    "banana": (97, 0.28, 22.71, 0.74),  # 63107010
    "brownie": (405, 16.3, 63.9, 4.8),  # 53204000
    "cookie": (492, 24.72, 65.36, 5.1),  # 53201000
    "doughnut": (426, 22.86, 49.52, 5.52),  # 53520000
    "egg": (143, 9.96, 0.96, 12.4),  # 31103010
    "kiwi": (64, 0.44, 14.0, 1.06),  # 63126500
    "lemon": (29, 0.3, 9.32, 1.1),  # 61113010
    "mango": (60, 0.38, 14.98, 0.82),  # 63129010
    "muffin": (375, 16.07, 53.0, 4.49),  # 52301000
    "orange": (50, 0.14, 11.78, 0.92),  # 61119010
    "peach": (46, 0.27, 10.1, 0.91),  # 63135010
    "pear": (59, 0.15, 15.18, 0.37),  # 63137010
    "plum": (46, 0.28, 11.42, 0.7),  # 63143010
    "potato": (93, 0.1, 21.45, 1.95),  # 71100100
    "roll": (279, 3.91, 50.12, 9.77),  # 51150000
    "strawberry": (36, 0.22, 7.96, 0.64),  # 63223020
    "tomato": IN_100_G["tomatoes"],
}


def _as_it_is(shape: Shape) -> Shape:
    return shape


def _with_crust(shape: Shape) -> Shape:
    out = np.linalg.norm(shape.points[:, :2] / np.abs(shape.points[:, :2]).max(0), 6, axis=1, keepdims=True)
    return replace(shape, colours=shape.colours * np.where(out > 0.88, [0.65, 0.35, 0.2], 1))


def _as_ring(shape: Shape) -> Shape:
    """Each meridian of the ellipsoid is bent into a circle."""
    radii = np.abs(shape.points).max(0)
    x, y, z = (shape.points / radii).T
    around, bearing = 2 * np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    out = 0.62 - 0.38 * np.cos(around)
    return replace(shape, points=radii * np.stack([out * np.cos(bearing), out * np.sin(bearing), np.sin(around)], 1))


_FINISH = {"bread": _with_crust, "doughnut": _as_ring}  # these light ones come up three times as often


def side_plate(random: Generator) -> Plate:
    plate = new_plate(random)
    return replace(plate, radius=plate.radius * random.uniform(0.72, 0.95))


def serve_snacks(random: Generator, plate: Plate, scan: tuple[str, Shape] | None) -> list[Served]:
    """A scan that is named as one of the snacks has that one's density and nutrients."""
    others = [name for name in (*SNACKS, *_FINISH, *_FINISH) if not scan or name != scan[0]]
    names = random.choice(others, random.choice([1, 1, 1, 2]) - (scan is not None))
    foods = {str(name): [_FINISH.get(name, _as_it_is)(*serving(random, SNACKS[name], 1))] for name in names}
    if scan:
        name, shape = scan
        tinted = replace(shape, colours=shape.colours * np.exp(random.normal(0, 0.15, 3)))
        widest = 2 * plate.radius / np.ptp(shape.points, axis=0).max()
        foods = {name: [tinted.turned(0, min(widest, random.uniform(0.85, 1.25)))]} | foods
    served = []
    for name, shape in arrange(random, plate, foods).items():
        known = amounts(shape.volume, SNACKS[name], _IN_100_G[name]) if name in SNACKS else {}
        served.append(Served(name, shape, {"volume_ml": shape.volume} | known))
    return served
