"""The sheet beside a label sheet that has a row for each food."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from portion_toolkit.artifact.card import QUANTITIES
from portion_toolkit.data.readers.pieces import one_per_name
from portion_toolkit.data.sample import Dataset, impossible
from portion_toolkit.data.sheets.table import Row, Table
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food

FOODS = "foods.csv"
_BOX = ("x0", "y0", "x1", "y1")
_DENSITY = ("density_low", "density_high")
COLUMNS = ("photo", "name", *QUANTITIES, *_BOX, *_DENSITY)
_DENSEST = 3  # g/mL; more is in another unit


def with_foods(dataset: Dataset, table: Table) -> Dataset:
    """A dish's own labels stay as they are: the foods that are listed need not be all that is on the plate."""
    table.refuse_unclear()
    listed: dict[str, dict[Food, str]] = defaultdict(dict)
    faults, left_out = list(dataset.faults), list(dataset.left_out)
    for row in table.rows:
        ref = f"{table.title}, {row.ref}"
        try:
            if (photo := row.file("photo")) is None:
                raise InputError("it names no photo")
            if (first := listed[_key(photo)].setdefault(_food(row), ref)) != ref:
                raise InputError(f"it repeats {first}. If there are two such pieces, give their total in one row")
        except InputError as fault:
            faults.append(f"{ref}: {fault}")
    samples = [replace(s, foods=one_per_name(listed.get(_key(s.photo), ()))) for s in dataset.samples]
    if not dataset.faults:  # a photo whose own row is at fault is not among the samples either
        photos = {_key(sample.photo) for sample in dataset.samples}
        unlisted = (ref for photo, rows in listed.items() if photo not in photos for ref in rows.values())
        left_out += [f"{ref}: its photo has no row in the label sheet" for ref in unlisted]
    return replace(dataset, samples=samples, faults=faults, left_out=left_out)


def cells(food: Food) -> dict[str, object]:
    box, density = zip(_BOX, food.box or (), strict=False), zip(_DENSITY, food.density or (), strict=False)
    return {"name": food.name, "mass_g": food.mass_g, **dict(box), **dict(density)}


def _key(photo: Path) -> str:
    return os.path.normcase(os.path.normpath(photo.absolute()))


def _food(row: Row) -> Food:
    if not (name := row.text("name")):
        raise InputError("it names no food")
    mass_g, box, density = row.number("mass_g"), None, None
    if mass_g is not None and (reason := impossible({"mass_g": mass_g})):
        raise InputError(reason)
    if corners := _together(row, _BOX):
        x0, y0, x1, y1 = corners
        if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
            raise InputError(
                f"its box is {x0:g}, {y0:g}, {x1:g}, {y1:g}: give left, top, right and bottom as fractions of the "
                "upright photo, from 0 to 1"
            )
        box = (x0, y0, x1, y1)
    if ends := _together(row, _DENSITY):
        low, high = density = (ends[0], ends[1])
        if not 0 < low <= high <= _DENSEST:
            raise InputError(f"its density is {low:g} to {high:g}: give it in g/mL, the lower first")
    return Food(name=name, box=box, density=density, mass_g=mass_g)


def _together(row: Row, names: tuple[str, ...]) -> list[float]:
    found = [value for name in names if (value := row.number(name)) is not None]
    if 0 < len(found) < len(names):
        raise InputError(f"it has only some of {', '.join(names)}: give them all, or none")
    return found
