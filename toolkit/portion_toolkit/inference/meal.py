"""A per-food answer: each food's grams, the nutrients that go with them, and the rows of a researcher's CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from portion_toolkit.food import Box, Food

if TYPE_CHECKING:
    from portion_toolkit.meals.nutrients import Table

COLUMNS = ("photo", "status", "row", "name", "mass_g", "llm_mass_g", "fndds_code", "fndds_description", "note")
STARTER_COLUMNS = ("mass_g_low", "mass_g_high", "serving", "alternatives")  # after the nutrients


@dataclass(frozen=True, kw_only=True)
class WeighedFood:
    name: str
    mass_g: float
    box: Box | None = None
    llm_mass_g: float | None = None  # the detector's own guess, if it was asked for one
    fndds_code: int | None = None  # this and the rest are None for a food that is unmatched
    fndds_description: str | None = None
    nutrients: dict[str, float] | None = None
    interval: tuple[float, float] | None = None  # of its grams. This and the rest are from a starter alone
    serving: str | None = None
    broader: str | None = None  # its family
    alternatives: list[str] | None = None


def weighed(food: Food, grams: float, table: "Table | None") -> WeighedFood:
    found = WeighedFood(name=food.name, mass_g=round(grams, 2), box=food.box, llm_mass_g=food.guess_g)
    if not (table and (entry := table.match(food.name))):
        return found
    nutrients = {name: round(amount, 3) for name, amount in entry.amounts(grams).items()}
    return replace(found, fndds_code=entry.code, fndds_description=entry.description, nutrients=nutrients)


def unmatched(foods: Sequence[WeighedFood]) -> list[str]:
    return [food.name for food in foods if food.nutrients is None]


def meal_nutrients(foods: Sequence[WeighedFood], nutrients: Sequence[str]) -> dict[str, float] | None:
    """Of the matched foods, as far as all of them have each. None if there are foods, and none of them is."""
    matched = [food.nutrients for food in foods if food.nutrients]
    if foods and not matched:
        return None
    complete = [name for name in nutrients if all(name in each for each in matched)]
    return {name: round(sum((each[name] for each in matched), 0.0), 3) for name in complete}


def rows(
    photo: str, status: str, foods: Sequence[WeighedFood] | None, reason: str | None, nutrients: Sequence[str]
) -> Iterator[dict[str, object]]:
    """One for each food, then one for the meal, by column. What is not known is left out, and never zero."""
    common = {"photo": photo, "status": status}
    for food in foods or ():
        low, high = food.interval or (None, None)
        cells = {"mass_g_low": low, "mass_g_high": high, "alternatives": "; ".join(food.alternatives or ())}
        note = "unmatched" if nutrients and not food.nutrients else None
        yield {**common, **vars(food), **cells, **(food.nutrients or {}), "row": "food", "note": note}
    if foods is None:
        yield {**common, "row": "meal", "note": reason}
        return
    lacking = f"nutrients leave out: {'; '.join(names)}" if nutrients and (names := unmatched(foods)) else None
    total = round(sum(food.mass_g for food in foods), 2)
    yield {**common, **(meal_nutrients(foods, nutrients) or {}), "row": "meal", "mass_g": total, "note": lacking}
