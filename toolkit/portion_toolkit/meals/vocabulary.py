"""The everyday foods that the starters know, each tied to an entry of USDA's FNDDS. It needs no download."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from portion_toolkit.meals.fndds import MAIN

TABLE = Path(__file__).with_suffix(".csv")
EMBEDDINGS = Path(__file__).with_suffix(".safetensors")  # of the names, in the table's order
ENCODER = "google/siglip2-base-patch16-224"  # that made them


@dataclass(frozen=True, kw_only=True)
class KnownFood:
    name: str
    broader: str  # the name of its family, such as "soup"
    fndds_code: int
    stand_in: bool  # FNDDS has no fitting entry, so the code is that of a similar food
    per_100g: dict[str, float]  # energy and the three macronutrients

    def amounts(self, mass_g: float) -> dict[str, float]:
        return {name: amount * mass_g / 100 for name, amount in self.per_100g.items()}


@cache
def vocabulary() -> dict[str, KnownFood]:
    """By name, in the table's order."""
    with TABLE.open(encoding="utf-8", newline="") as file:
        return {
            row["name"]: KnownFood(
                name=row["name"],
                broader=row["broader"],
                fndds_code=int(row["fndds_code"]),
                stand_in=row["stand_in"] == "true",
                per_100g={name: float(row[name]) for name in MAIN},
            )
            for row in csv.DictReader(file)
        }


def known_food(name: str) -> KnownFood | None:
    """The food of this name, whatever its case and spacing, in the singular or the plural."""
    name = _plain(name)
    forms = (name, f"{name}s", f"{name}es", name.removesuffix("s"), name.removesuffix("es"))
    return next(filter(None, map(_by_plain_name().get, forms)), None)


@cache
def _by_plain_name() -> dict[str, KnownFood]:
    return {_plain(name): food for name, food in vocabulary().items()}


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").replace("-", " ").casefold().split())
