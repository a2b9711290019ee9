"""How well a starter names the foods, and weighs each, on real photos that it has not seen.

DATA, SHEETS and MODEL are as for starter.py.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from portion_export import open_model
from portion_toolkit.data import Sample
from portion_toolkit.food import Food
from portion_toolkit.inference.estimator import Estimator, Outputs
from portion_toolkit.inference.food_list import UNSURE, FoodLister
from portion_toolkit.inference.food_queries import visible_foods
from portion_toolkit.inference.meal import WeighedFood
from portion_toolkit.inference.metrics import pmae
from portion_toolkit.io.photo import Size, load_photo, upright_size
from starter import row, test_sets

# For each kind of dish: the words of Menu-Match's orders that mean it, and the vocabulary's families that do.
DISHES = {
    "pizza": (("pizza", "combo supreme"), {"pizza"}),
    "rice": (("rice",), {"rice"}),
    "soup": (("soup",), {"soup", "noodle soup"}),
    "salad": (("salad",), {"salad"}),
    "bread": (("bread", "ciabatta"), {"bread", "flatbread"}),
    "pasta": (("lasagna", "alfredo", "noodles"), {"pasta", "noodles"}),
}
# What else counts as right for one of ECUSTFD's classes, beside its own name. Sachima is not in the vocabulary.
ALSO_RIGHT = {
    "bread": {"white bread", "toast", "brioche"},
    "bun": {"steamed bun", "bread roll", "milk bread roll", "sweet bun", "baozi", "bread"},
    "egg": {"boiled egg", "tea egg"},
    "fried dough twist": {"fried dough stick", "churros"},
    "orange": {"mandarin"},
    "peach": {"nectarine"},
}
ABSENT = ("pizza", "banana", "red wine", "sushi roll", "chocolate cake", "hamburger", "tomato soup", "croissant")

Answer = tuple[Sample, Outputs, Size]


def answers(model: Estimator, samples: list[Sample]) -> Iterator[Answer]:
    for sample in samples:
        yield sample, model(load_photo(sample.photo, model.card.image_size)), upright_size(sample.photo)


def dishes(lister: FoodLister, photos: Iterator[Answer], sheet: Path) -> None:
    with sheet.open(encoding="utf-8", newline="") as file:
        ordered = {Path(line["photo"]).name: line["ordered"] for line in csv.DictReader(file)}
    counts: Counter[tuple[str, int, int]] = Counter()
    for sample, outputs, size in photos:
        found = {food.broader for food in lister.found(outputs, size).foods}
        for dish, (words, families) in DISHES.items():
            counts[dish, any(word in ordered[sample.photo.name] for word in words), bool(families & found)] += 1

    def f1(*kinds: str) -> str:
        right, missed, extra = (sum(counts[kind, *case] for kind in kinds) for case in ((1, 1), (1, 0), (0, 1)))
        return f"{200 * right / (2 * right + missed + extra):.0f}"

    row("Menu-Match, F1", f1(*DISHES), *(f"{dish} {f1(dish)}" for dish in DISHES))


def largest(lister: FoodLister, photos: Iterator[Answer]) -> None:
    verdicts: Counter[str] = Counter()
    for sample, outputs, size in photos:
        label = max(sample.foods, key=lambda food: food.mass_g or 0).name
        known = lister.names.find(label)
        right = {*ALSO_RIGHT.get(label, ()), *(() if known is None else [lister.names.foods[known].name])}
        families = {food.broader for food in lister.names.foods if food.name in right}
        name = next((food.name for food in lister.found(outputs, size).foods), UNSURE)
        verdicts["right" if name in right else "broader" if name in {*families, UNSURE} else "wrong"] += 1
    row(
        "ECUSTFD, the largest food", *(f"{key} {100 * n / verdicts.total():.0f}" for key, n in sorted(verdicts.items()))
    )


def partner(lister: FoodLister, label: Food, foods: list[WeighedFood]) -> tuple[str, int | None]:
    """How a labelled food is named, at best, and by which of the foods."""
    if (known := lister.names.nearest(label.name)) is not None:
        entry = lister.names.foods[known]
        for how, fits in (
            ("first", lambda food: food.name == entry.name),
            ("alternative", lambda food: entry.name in food.alternatives),
            ("family", lambda food: food.broader == entry.broader),
        ):
            if (found := next((n for n, food in enumerate(foods) if fits(food)), None)) is not None:
                return how, found
    return "missed", None


def untold(lister: FoodLister, title: str, photos: list[Answer]) -> None:
    """A listed food is scored against the sum of the labelled foods that it stands for."""
    grams: dict[str, float] = defaultdict(float)
    pairs = []
    for sample, outputs, size in photos:
        foods = lister.found(outputs, size).foods
        paired: dict[int, float] = defaultdict(float)
        for label in sample.foods:
            how, found = partner(lister, label, foods)
            grams[how] += label.mass_g or 0
            if found is not None:
                paired[found] += label.mass_g or 0
        pairs += [(mass, foods[n].mass_g, *(foods[n].interval or ())) for n, mass in paired.items()]
    label, estimate, low, high = np.transpose(pairs)
    shares = np.cumsum([100 * grams[how] / sum(grams.values()) for how in ("first", "alternative", "family")])
    row(
        f"{title}, told nothing",
        "grams named first {:.0f}, or as an alternative {:.0f}, or by family {:.0f}".format(*shares),
        f"PMAE of those {pmae(estimate, label):.1f}",
        f"within the interval {100 * np.mean((low <= label) & (label <= high)):.0f}",
    )


def told(lister: FoodLister, title: str, photos: list[Answer]) -> None:
    """Each plate is asked again with one more food, of a family that is not on it."""
    pairs = []
    absent = []
    for n, (sample, outputs, size) in enumerate(photos):
        labels = [replace(food, box=None) for food in visible_foods(sample)]
        foods = lister.told(outputs, size, labels).foods
        pairs += [
            (a.mass_g or 0, b.mass_g, *(b.interval or ()), len(labels)) for a, b in zip(labels, foods, strict=True)
        ]
        extra = lister.told(outputs, size, [*labels, Food(name=ABSENT[n % len(ABSENT)])]).foods[-1]
        absent += [] if extra.broader in {food.broader for food in foods} else [extra.mass_g]
    label, estimate, low, high, count = np.transpose(pairs)
    row(
        f"{title}, told the names",
        f"PMAE of {len(label)} foods {pmae(estimate, label):.1f}",
        f"on plates of several {pmae(estimate[count > 1], label[count > 1]):.1f}",
        f"within the interval {100 * np.mean((low <= label) & (label <= high)):.0f}",
        f"given 0 g {100 * np.mean(estimate == 0):.0f}",
        f"absent foods given 0 g {100 * np.mean(np.equal(absent, 0)):.0f}, and on average {np.mean(absent):.1f} g",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sheets", type=Path)
    parser.add_argument("model")
    arguments = parser.parse_args()
    model = open_model(arguments.model, accelerated=True)
    lister = FoodLister(model.card)
    sets = test_sets(arguments.data, arguments.sheets, model.card)
    print("Figures are in percent.")
    dishes(lister, answers(model, sets["menu-match"]), arguments.data / "menu-match" / "labels.csv")
    largest(lister, answers(model, sets["ecustfd"]))
    for name in ("diary", "nutrition5k"):
        photos = list(answers(model, sets[name]))
        untold(lister, name, photos)
        told(lister, name, photos)
    start = perf_counter()
    for _, outputs, size in photos:
        lister.found(outputs, size)
    print(f"Making the list takes {1000 * (perf_counter() - start) / len(photos):.1f} ms.")


if __name__ == "__main__":
    main()
