"""From the pieces that datasets box and weigh to a plate's foods."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

from portion_toolkit.errors import InputError
from portion_toolkit.food import Box, Food
from portion_toolkit.io.photo import Size, upright_box

Objects = Sequence[tuple[str, Sequence[float]]]  # each one's name, and its left, top, right and bottom in pixels


def one_per_name(pieces: Iterable[Food]) -> tuple[Food, ...]:
    """Pieces of one name are one food, with a box around them all. What is not known of each is not known of it."""
    foods: dict[str, Food] = {}
    for piece in pieces:
        key = piece.name.casefold()
        foods[key] = _joined(foods[key], piece) if key in foods else piece
    return tuple(foods.values())


def _joined(a: Food, b: Food) -> Food:
    box = a.box and b.box and (*map(min, a.box[:2], b.box[:2]), *map(max, a.box[2:], b.box[2:]))
    densities = (*(a.density or ()), *(b.density or ()))
    return Food(
        name=a.name,
        box=cast(Box | None, box),
        density=(min(densities), max(densities)) if densities else None,
        mass_g=None if a.mass_g is None or b.mass_g is None else a.mass_g + b.mass_g,
    )


def box_in(width: float, height: float, corners: Sequence[float]) -> Box | None:
    """From left, top, right and bottom in pixels. None if nothing of it is in the photo."""
    x0, y0, x1, y1 = (min(max(at / side, 0.0), 1.0) for at, side in zip(corners, 2 * (width, height), strict=True))
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def boxed_foods(photo: Path, drawn_on: Size, objects: Objects) -> dict[str, Box | None]:
    """The box around each food in the upright photo. A broken photo has none, and is reported when it is checked."""
    foods = one_per_name(Food(name=name, box=box) for name, corners in objects if (box := box_in(*drawn_on, corners)))
    try:
        return {food.name: food.box and upright_box(photo, food.box, drawn_on) for food in foods}
    except InputError:
        return dict.fromkeys(food.name for food in foods)
