"""`predict`: photos in, one answer each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from portion_toolkit.artifact.card import Card
from portion_toolkit.data.sample import check_frame_width
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference import meal, slots
from portion_toolkit.inference.estimator import Estimator, Outputs, given_width, require_frame_width
from portion_toolkit.inference.food_list import FoodLister
from portion_toolkit.inference.food_queries import with_densities
from portion_toolkit.inference.overlay import SUFFIX, write_overlay, write_ownership
from portion_toolkit.io.console import note
from portion_toolkit.io.files import write_csv
from portion_toolkit.io.photo import Pixels, find_photos, load_photo, upright_size
from portion_toolkit.io.replacing import check_replaceable
from portion_toolkit.io.threads import ahead
from portion_toolkit.meals.queries import read_foods

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector
    from portion_toolkit.meals.nutrients import Table

_REFUSED = "It shows no food, or is too unlike the photos that the model knows."
_NONE_FOUND = "The detector found no food in it."

Finder = Callable[[Path], Sequence[Food]]


@dataclass(frozen=True)
class Prediction:
    photo: str
    status: Literal["ok", "refused", "error"]
    estimate: dict[str, float] | None = None
    food: str | None = None  # the likeliest class, if the model has classes
    reason: str | None = None
    interval: dict[str, tuple[float, float]] | None = None  # 90%, if the model gives one
    overlay: str | None = None  # the picture's path
    foods: list[meal.WeighedFood] | None = None  # from a starter or a per-food model
    nutrients: dict[str, float] | None = None  # of those foods, but for the unmatched ones
    unmatched: list[str] | None = None


def predict(
    photos: str | Path | Iterable[str | Path],
    estimator: Estimator,
    *,
    force: bool = False,
    frame_width_cm: float | None = None,
    overlay: str | Path | None = None,
    foods: str | Path | Sequence[Food] | None = None,
    detector: "Detector | None" = None,
    fndds: str | Path | None = None,
    per_food: str | Path | None = None,
) -> Iterator[Prediction]:
    """Estimate photos, or folders of them, in the order given. A photo that cannot be read gets an error of its own.

    `force` gives the numbers of a refused photo too. `frame_width_cm` is what each photo's long side spans at the
    table. `overlay` is a folder for pictures of where the grams are.

    A starter lists the foods that it finds, unless it is told of `foods` (a list, or a JSON file of one) or has a
    `detector`. A per-food model needs one of those. Nutrients come from `fndds` or the fetched table, and a starter
    has the main four without. `per_food` names a CSV, which is written once the last photo has been answered.
    """
    paths = []
    for path in map(Path, [photos] if isinstance(photos, str | Path) else photos):
        found = [each for each in find_photos(path) if not each.name.endswith(SUFFIX)] if path.is_dir() else []
        paths += found or [path]
    card = estimator.card
    _check_options(card, frame_width_cm, overlay is not None, (foods, detector, fndds, per_food))
    find = _finder(card, foods, detector, len(paths))
    table = _table(fndds, card) if card.foods or card.vocabulary else None
    lister = FoodLister(card, table) if card.vocabulary else None
    nutrients = lister.nutrients if lister else table.nutrients if table else []
    if per_food is not None:
        check_replaceable(Path(per_food), ",".join(meal.COLUMNS), "per-food file")
    if overlay is not None:
        Path(overlay).mkdir(parents=True, exist_ok=True)

    def prepare(path: Path) -> tuple[Pixels, Sequence[Food]]:
        return load_photo(path, card.image_size), find(path)

    def answer(path: Path, picture: Path | None, pixels: Pixels, listed: Sequence[Food]) -> Prediction:
        if detector and not listed and not force:
            return Prediction(str(path), "refused", reason=_NONE_FOUND)
        filled = slots.fill(card, with_densities(listed, table), upright_size(path)) if card.foods else None
        outputs = _finite(estimator(pixels, given_width(card, path, frame_width_cm), filled))
        refused = card.refuses and outputs[card.required("refusal")].item() > 0
        if refused and not force:
            return Prediction(str(path), "refused", reason=_REFUSED)
        found = _read_totals(card, path, outputs, picture)
        if lister:
            found = _list_foods(found, lister, outputs, None if foods is None and not detector else listed)
        elif card.foods:
            found = _read_slots(found, card, outputs, listed, table)
        elif picture:
            port = card.outputs_of_kind("amount_map")[0]
            write_overlay(path, outputs[port.name][0], port.unit, card.image_size, picture)
        if refused:
            return replace(found, status="refused", reason=_REFUSED)
        return replace(found, status="refused", reason=_NONE_FOUND) if detector and not listed else found

    def answers() -> Iterator[Prediction]:
        columns = [*meal.COLUMNS, *nutrients, *(meal.STARTER_COLUMNS if lister else ())]
        rows: list[Sequence[object]] = [columns]
        prepared = ahead(prepare, paths, max(4, detector.connections if detector else 0))
        for count, (path, name, ready) in enumerate(zip(paths, _names(paths), prepared, strict=True), 1):
            try:
                found = answer(path, None if overlay is None else Path(overlay, name + SUFFIX), *ready.result())
            except InputError as error:
                found = Prediction(str(path), "error", reason=f"{path} has no photos." if path.is_dir() else str(error))
            if per_food is not None:
                for cells in meal.rows(found.photo, found.status, found.foods, found.reason, nutrients):
                    rows.append([cells.get(column) for column in columns])
                if count == len(paths):
                    write_csv(Path(per_food), rows)
            yield found

    return answers()


def _check_options(card: Card, frame_width_cm: float | None, overlay: bool, of_foods: Sequence[object]) -> None:
    check_frame_width(frame_width_cm)
    if frame_width_cm:
        require_frame_width(card)
    if overlay and not card.output("amount_map"):
        raise InputError("This model has no map of grams to draw. A mobile model that is trained on mass_g has.")
    if not (card.foods or card.vocabulary) and any(option is not None for option in of_foods):
        raise InputError("This model weighs whole dishes. Foods, an LLM and FNDDS are for a starter or geoportion.")


def _table(fndds: str | Path | None, card: Card) -> "Table | None":
    from portion_toolkit.meals.nutrients import open_table

    if (table := open_table(fndds)) is None and card.foods:
        note("For nutrients too, run `portion-data fetch fndds` once, or pass --fndds.")
    return table


def _finder(card: Card, foods: str | Path | Sequence[Food] | None, detector: "Detector | None", photos: int) -> Finder:
    if card.foods and (foods is None) == (detector is None):
        raise InputError("This model weighs the foods that it is told of. Give either --foods or --llm-url.")
    if detector and foods is not None:
        raise InputError("Give either --foods or --llm-url, not both.")
    if detector:
        return lambda photo: [replace(food, mass_g=None, guess_g=food.mass_g) for food in detector(photo)]
    listed = read_foods(foods) if isinstance(foods, str | Path) else foods or ()
    if card.foods:
        slots.check_count(card, len(listed))
    if photos > 1 and any(food.box for food in listed):
        raise InputError(f"Boxes belong to one photo, and there are {photos}. Give one photo, or foods without boxes.")
    if card.foods and any(food.box for food in listed) and not card.architecture.get("boxes"):
        note("This model trained without boxes, so it goes by the foods' names.")
    return lambda _: listed


def _names(paths: list[Path]) -> Iterator[str]:
    """No two alike, even where a file system ignores case."""
    taken: dict[str, int] = {}
    for path in paths:
        name = path.stem
        while (key := name.casefold()) in taken:
            taken[key] += 1
            name = f"{path.stem}-{taken[key]}"
        taken[key] = 1
        yield name


def _finite(outputs: Outputs) -> Outputs:
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise InputError("The model's answer is not a finite number: its file is damaged.")
    return outputs


def _number(values: np.ndarray) -> float:
    return round(values.item(), 2)


def _amounts(card: Card, outputs: Outputs) -> dict[str, float]:
    return {port.name: _number(outputs[port.name]) for port in card.outputs_of_kind("amount")}


def _intervals(card: Card, outputs: Outputs) -> dict[str, tuple[float, float]] | None:
    ends = card.intervals.items()
    return {name: (_number(outputs[low]), _number(outputs[high])) for name, (low, high) in ends} or None


def _read_totals(card: Card, path: Path, outputs: Outputs, overlay: Path | None) -> Prediction:
    return Prediction(
        photo=str(path),
        status="ok",
        estimate=_amounts(card, outputs),
        food=card.classes[outputs[card.required("class_scores")].argmax()] if card.classes else None,
        interval=_intervals(card, outputs),
        overlay=str(overlay) if overlay else None,
    )


def _list_foods(answer: Prediction, lister: FoodLister, outputs: Outputs, told: Sequence[Food] | None) -> Prediction:
    size = upright_size(Path(answer.photo))
    foods, shares = lister.found(outputs, size) if told is None else lister.told(outputs, size, told)
    _draw_foods(answer, lister.card, outputs, foods, shares)
    summed = totalled(answer, foods, lister.nutrients)
    return replace(summed, estimate=answer.estimate, interval=answer.interval) if told is None and foods else summed


def totalled(answer: Prediction, foods: list[meal.WeighedFood], nutrients: Sequence[str]) -> Prediction:
    """With these foods, and their sums as its estimate. A volume and the intervals change in proportion."""
    assert answer.estimate is not None
    before = answer.estimate
    eaten = meal.meal_nutrients(foods, nutrients) or {}
    sums = eaten | {"mass_g": sum(food.mass_g for food in foods)}
    by_mass = sums["mass_g"] / (before["mass_g"] or 1)
    estimate = {name: round(sums.get(name, by_mass * amount), 2) for name, amount in before.items()}
    interval = {}
    for name, (low, high) in (answer.interval or {}).items():
        was = before[name]
        now = estimate[name]
        # Near zero the upper end is mostly a margin, which must not be multiplied.
        factor = now / was if was else by_mass
        interval[name] = round(low * factor, 2), round(now + (high - was) * min(factor, max(1, by_mass)), 2)
    return replace(answer, estimate=estimate, interval=interval, foods=foods, nutrients=eaten, unmatched=[])


def _read_slots(
    answer: Prediction, card: Card, outputs: Outputs, listed: Sequence[Food], table: "Table | None"
) -> Prediction:
    grams = outputs[card.required("slot_amounts")][0].tolist()
    foods = [meal.weighed(food, mass, table) for food, mass in zip(listed, grams, strict=False)]
    _draw_foods(answer, card, outputs, foods, outputs[card.required("ownership")][0, : len(foods)])
    if table is None:
        return replace(answer, foods=foods)
    nutrients = meal.meal_nutrients(foods, table.nutrients)
    return replace(answer, foods=foods, nutrients=nutrients, unmatched=meal.unmatched(foods))


def _draw_foods(
    answer: Prediction, card: Card, outputs: Outputs, foods: Sequence[meal.WeighedFood], shares: np.ndarray
) -> None:
    if answer.overlay:
        grams = outputs[card.required("amount_map")][0]
        write_ownership(Path(answer.photo), shares, grams, foods, card.image_size, Path(answer.overlay))
