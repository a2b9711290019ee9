"""A person's corrections to a starter's list of foods. The totals follow from the table, with no second pass."""

from dataclasses import replace
from pathlib import Path

from portion_toolkit.artifact.card import Card
from portion_toolkit.errors import InputError
from portion_toolkit.inference.food_list import FoodLister
from portion_toolkit.inference.meal import WeighedFood
from portion_toolkit.inference.prediction import Prediction, totalled
from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.meals.queries import checked_mass, checked_name


def correct(
    answer: Prediction,
    card: Card,
    food: int | None,
    *,
    name: str | None = None,
    mass_g: float | None = None,
    fndds: str | Path | None = None,
) -> Prediction:
    """The answer with another name or other grams for the food at this index. 0 g removes it, and None adds one."""
    if not card.vocabulary or answer.foods is None:
        raise InputError("Only a list of foods from a starter, or from a model tuned from one, can be corrected.")
    foods = list(answer.foods)
    if food is None and (name is None or mass_g is None):
        raise InputError("A food that is added needs both a name and mass_g.")
    if food is not None and food not in range(len(foods)):
        raise InputError(f"There is no food {food}: the answer has {len(foods)}, counted from 0.")
    try:
        name = None if name is None else checked_name(name)
        mass_g = None if mass_g is None else checked_mass(mass_g)
    except ValueError as error:
        raise InputError(f"The correction cannot be used: {error}.") from None

    lister = FoodLister(card, open_table(fndds))
    old = WeighedFood(name="", mass_g=0) if food is None else foods[food]
    new = old if mass_g is None else replace(old, mass_g=mass_g, interval=(mass_g, mass_g))
    if name is not None or not old.mass_g:
        new = lister.renamed(replace(new, nutrients=None), name or old.name)
        if new.nutrients is None:
            raise InputError(f'No nutrients are known for "{new.name}". Add it with `portion-export --names`.')
    elif mass_g is not None:
        amounts = {key: round(amount * mass_g / old.mass_g, 3) for key, amount in (old.nutrients or {}).items()}
        new = replace(new, nutrients=amounts, serving=lister.renamed(new, old.name).serving)
    at = len(foods) if food is None else food
    foods[at : at + 1] = [] if mass_g == 0 else [new]
    return totalled(answer, foods, lister.nutrients)
