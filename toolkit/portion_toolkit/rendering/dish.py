"""Serve food on a plate. Pieces rest on one another and never pass through, so their volumes add."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from portion_toolkit.data.point_clouds.scan import on_surface
from portion_toolkit.rendering.foods import FOODS, IN_100_G, amounts
from portion_toolkit.rendering.shapes import Shape, joined, serving, sphere

_CELL = 0.3  # of the map of heights
_REACH = 40.0  # of that map, from the middle
_SPOTS = 10  # that are tried for each piece
_PLATES = [(0.75, 0.75, 0.73)] * 4 + [(0.05, 0.05, 0.06), (0.15, 0.25, 0.45), (0.5, 0.15, 0.1), (0.4, 0.48, 0.35)]


@dataclass(frozen=True)
class Plate:
    radius: float
    rim: float  # its height
    well: float  # the flat share of the radius
    power: float  # 2 is round; more, a rounded square
    colour: np.ndarray

    def height(self, places: np.ndarray) -> np.ndarray:
        out = np.linalg.norm(places, self.power, axis=-1) / self.radius
        return 0.3 + self.rim * np.clip((out - self.well) / (1 - self.well), 0, 1) ** 1.5

    def shape(self) -> Shape:
        unit, faces = sphere(32)
        outline = unit[:, :2] / np.linalg.norm(unit[:, :2], self.power, axis=1, keepdims=True)
        places = outline * self.radius * np.arccos(unit[:, 2:]) / np.pi
        return Shape(np.column_stack([places, self.height(places)]), faces, np.tile(self.colour, (len(places), 1)))


@dataclass(frozen=True)
class Served:
    name: str
    shape: Shape
    labels: dict[str, float]


def new_plate(random: Generator) -> Plate:
    colour = np.array(_PLATES[random.integers(len(_PLATES))]) * np.exp(random.normal(0, 0.03, 3))
    if random.random() < 0.15:
        return Plate(random.uniform(9.5, 11.5), random.uniform(3, 4.5), 0.5, 2, colour)
    return Plate(random.uniform(10.5, 13.5), random.uniform(1, 2), 0.7, random.choice([2, 2, 2, 5]), colour)


def serve(random: Generator, plate: Plate, scan: tuple[str, Shape] | None) -> list[Served]:
    """One to four foods. A scan is one of them, at a size of its own; only its volume is known."""
    count = random.choice([1, 1, 2, 2, 3, 4])
    names = [str(name) for name in random.choice(list(FOODS), count - (scan is not None), replace=False)]
    foods = {name: serving(random, FOODS[name], count**-0.5) for name in names}
    if scan:
        name, shape = scan
        widest = 1.6 * plate.radius / np.ptp(shape.points, axis=0).max()
        foods = {name: [shape.turned(0, min(widest, 1) * random.uniform(0.75, 1.25))]} | {
            other: pieces for other, pieces in foods.items() if other != name
        }
    served = []
    for name, shape in arrange(random, plate, foods).items():
        known = {} if scan and name == scan[0] else amounts(shape.volume, FOODS[name], IN_100_G[name])
        served.append(Served(name, shape, {"volume_ml": shape.volume} | known))
    return served


def arrange(random: Generator, plate: Plate, foods: dict[str, list[Shape]]) -> dict[str, Shape]:
    """Each food's pieces, heaped on its own part of the plate."""
    places = np.arange(-_REACH, _REACH, _CELL) + _CELL / 2
    heights = plate.height(np.stack(np.meshgrid(places, places, indexing="ij"), -1))
    first, heaps = random.uniform(0, 7), {}
    for n, (name, pieces) in enumerate(foods.items()):
        bearing = first + 2 * np.pi * n / len(foods)
        centre = (
            plate.radius
            * (0.1 if len(foods) == 1 else 0.52 * plate.well)
            * np.array([np.cos(bearing), np.sin(bearing)])
        )
        spread = random.uniform(0.35, 0.75) * np.sqrt(sum(np.ptp(p.points[:, :2], axis=0).prod() for p in pieces))
        heaps[name] = joined([_drop(random, piece, heights, centre, min(spread, plate.radius / 2)) for piece in pieces])
    return heaps


def _drop(random: Generator, piece: Shape, heights: np.ndarray, centre: np.ndarray, spread: float) -> Shape:
    """Lower a piece onto `heights` at the lowest of a few spots near `centre`, and raise them to its top."""
    piece = piece.turned(random.uniform(0, 7))
    skin = on_surface(piece.triangles, int(12 * np.ptp(piece.points, axis=0).max() ** 2 / _CELL**2))
    bearing, distance = random.uniform(0, 7, _SPOTS), spread * np.sqrt(random.random(_SPOTS))
    spots = np.round((centre + (distance * [np.cos(bearing), np.sin(bearing)]).T) / _CELL).astype(int)
    cells = ((skin[:, :2] + _REACH) / _CELL).astype(int) @ [len(heights), 1] + (spots @ [len(heights), 1])[:, None]
    rest = (heights.take(cells) - skin[:, 2]).max(1)
    best = (rest + 0.1 * distance).argmin()
    np.maximum.at(heights.reshape(-1), cells[best], skin[:, 2] + rest[best])
    return replace(piece, points=piece.points + np.array([*(_CELL * spots[best]), rest[best]]))
