"""A per-food answer: each food's grams, the nutrients that go with them, and the rows of a researcher's CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from portion_toolkit.food import Box, Food

if TYPE_CHECKING:
    from portion_toolkit.meals.nutrients import Table

COLUMNS = ("photo", "status", "row", "name", "mass_g", "llm_mass_g", "fndds_code", "fndds_description", "note")


@dataclass(frozen=True, kw_only=True)
class WeighedFood:
    name: str
    mass_g: float
    box: Box | None = None
    llm_mass_g: float | None = None  # the detector's own guess, if it was asked for one
    fndds_code: int | None = None  # this and the rest are None for a food that is unmatched
    fndds_description: str | None = None
    nutrients: dict[str, float] | None = None


def weighed(food: Food, grams: float, table: "Table | None") -> WeighedFood:
    found = WeighedFood(name=food.name, mass_g=round(grams, 2), box=food.box, llm_mass_g=food.guess_g)
    if not (table and (entry := table.match(food.name))):
        return found
    nutrients = {name: round(amount, 3) for name, amount in entry.amounts(grams).items()}
    return replace(found, fndds_code=entry.code, fndds_description=entry.description, nutrients=nutrients)


def unmatched(foods: Sequence[WeighedFood]) -> list[str]:
    return [food.name for food in foods if food.nutrients is None]


def meal_nutrients(foods: Sequence[WeighedFood], table: "Table") -> dict[str, float] | None:
    """Of the matched foods. None if there are foods, and none of them is."""
    matched = [food.nutrients for food in foods if food.nutrients]
    if foods and not matched:
        return None
    return {name: round(sum((each[name] for each in matched), 0.0), 3) for name in table.nutrients}


def rows(
    photo: str, status: str, foods: Sequence[WeighedFood] | None, reason: str | None, table: "Table | None"
) -> Iterator[list[object]]:
    """One for each food, then one for the meal. What is not known is an empty cell, never zero."""

    def row(nutrients: dict[str, float] | None, **cells: object) -> list[object]:
        known = {"photo": photo, "status": status, **cells, **(nutrients or {})}
        return [known.get(column) for column in header(table)]

    for food in foods or ():
        cells = {column: getattr(food, column) for column in COLUMNS if hasattr(food, column)}
        yield row(food.nutrients, row="food", note="unmatched" if table and not food.nutrients else None, **cells)
    if foods is None:
        yield row(None, row="meal", note=reason)
        return
    lacking = f"nutrients leave out: {'; '.join(names)}" if table and (names := unmatched(foods)) else None
    total = round(sum(food.mass_g for food in foods), 2)
    yield row(meal_nutrients(foods, table) if table else None, row="meal", mass_g=total, note=lacking)


def header(table: "Table | None") -> list[str]:
    return [*COLUMNS, *(table.nutrients if table else ())]
