"""The foods that a per-food model is asked about: a dataset's own, or a detector's paired with the dataset's grams."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError, listed
from portion_toolkit.food import Food
from portion_toolkit.io.console import note, track
from portion_toolkit.io.threads import ahead
from portion_toolkit.meals.queries import pair

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector
    from portion_toolkit.meals.nutrients import Table

LIGHTEST_G = 5  # salt, herbs and other foods of this much or less cannot be seen, so they are not asked about


def labelled_foods(sample: Sample) -> tuple[Food, ...]:
    """A photo that has a class and no list of foods shows that one food."""
    if not sample.foods and sample.food:
        return (Food(name=sample.food, mass_g=sample.labels.get("mass_g")),)
    return sample.foods


def visible_foods(sample: Sample) -> list[Food]:
    return [food for food in labelled_foods(sample) if food.mass_g is None or food.mass_g > LIGHTEST_G]


def with_weighed_foods(samples: Sequence[Sample]) -> list[Sample]:
    kept = [sample for sample in samples if any(food.mass_g is not None for food in labelled_foods(sample))]
    if not kept:
        raise InputError("No photo has a weighed food. Add a foods.csv, or the columns food and mass_g.")
    if len(kept) < len(samples):
        note(f"Left out {len(samples) - len(kept)} photos that have no weighed food.")
    return kept


def with_densities(foods: Iterable[Food], table: "Table | None") -> tuple[Food, ...]:
    """A food that has no range gets that of its entry in the table, if it has one."""
    return tuple(
        replace(food, density=entry.density)
        if table and not food.density and (entry := table.match(food.name))
        else food
        for food in foods
    )


def asked(
    samples: Sequence[Sample], slots: int, detector: "Detector | None" = None, table: "Table | None" = None
) -> list[Sample]:
    """Each sample with the queries as its `foods`. A detection that is none of the weighed foods has no `mass_g`."""
    queries = _detected(samples, detector) if detector else [visible_foods(sample) for sample in samples]
    if crowded := sum(len(foods) > slots for foods in queries):
        note(f"{crowded} photos have more than {slots} foods. Their lightest are left out.")
    return [
        replace(sample, foods=with_densities(_heaviest(foods, slots), table))
        for sample, foods in zip(samples, queries, strict=True)
    ]


def source_of(samples: Sequence[Sample], detector: "Detector | None") -> str:
    """In words, for whatever reports a result."""
    if detector:
        return f"detections by {PureWindowsPath(detector.model).name}"  # a local server may name a model by its path
    return f"the dataset's own names{' and boxes' * any(food.box for sample in samples for food in sample.foods)}"


def _heaviest(foods: list[Food], slots: int) -> list[Food]:
    return foods if len(foods) <= slots else sorted(foods, key=lambda food: -(food.mass_g or 0))[:slots]


def _detected(samples: Sequence[Sample], detector: "Detector") -> list[list[Food]]:
    queries, faults = [], []
    replies = ahead(detector, (sample.photo for sample in samples), detector.connections)
    for sample, reply in zip(samples, track(replies, "Detecting foods", len(samples)), strict=True):
        try:
            found = reply.result()
        except InputError as error:
            found = []
            faults.append(str(error))
        weighed = visible_foods(sample)
        grams = [None if n is None else weighed[n].mass_g for n in pair(found, weighed)]
        queries.append([replace(f, mass_g=label, guess_g=f.mass_g) for f, label in zip(found, grams, strict=True)])
    if len(faults) == len(samples):
        raise InputError(listed("The detector answered for no photo:", faults))
    if faults:
        note(listed(f"The detector gave no answer for {len(faults)} photos, whose foods count as missed:", faults))
    return queries
