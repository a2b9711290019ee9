"""The everyday foods that the starters know, each tied to an entry of USDA's FNDDS. It needs no download."""

import csv
from functools import cache
from pathlib import Path

from portion_toolkit.food import NUTRIENTS, KnownFood, Serving
from portion_toolkit.meals.naming import Names

TABLE = Path(__file__).with_suffix(".csv")
EMBEDDINGS = Path(__file__).with_suffix(".safetensors")  # of the names, in the table's order
ENCODER = "google/siglip2-base-patch16-224"  # that made them


@cache
def vocabulary() -> dict[str, KnownFood]:
    """By name, in the table's order."""
    with TABLE.open(encoding="utf-8", newline="") as file:
        return {row["name"]: _food(row) for row in csv.DictReader(file)}


def known_food(name: str) -> KnownFood | None:
    """The food of this name or alias, whatever its case and spacing, in the singular or the plural."""
    row = _names().find(name)
    return None if row is None else _names().foods[row]


@cache
def _names() -> Names:
    return Names(list(vocabulary().values()))


def _food(row: dict[str, str]) -> KnownFood:
    grams = row["serving_g"]
    return KnownFood(
        name=row["name"],
        broader=row["broader"],
        per_100g={name: float(row[name]) for name in NUTRIENTS},
        fndds_code=int(row["fndds_code"]),
        fndds_description=row["fndds_description"],
        stand_in=row["stand_in"] == "true",
        serving=Serving(one=row["serving"], several=row["servings"], mass_g=float(grams)) if grams else None,
        aliases=tuple(filter(None, row["aliases"].split(";"))),
    )
