"""`evaluate`: a model's error on labelled photos that it has not seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from portion_toolkit.artifact.card import Card
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.sample import rows_by_kind_of_label
from portion_toolkit.data.splits import Selection, unseen
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import (
    Estimator,
    Outputs,
    ReadsSamples,
    answer_samples,
    answer_with_widths,
    require_frame_width,
)
from portion_toolkit.inference.food_queries import asked, labelled_foods, source_of, with_weighed_foods
from portion_toolkit.inference.metrics import Scores, score
from portion_toolkit.io.console import note
from portion_toolkit.io.files import write_csv
from portion_toolkit.io.replacing import check_replaceable
from portion_toolkit.meals.nutrients import open_table

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector

_FIRST_COLUMNS = ["photo", "found_at"]


def evaluate(
    estimator: Estimator,
    *,
    data: str | Path,
    split: Selection = "test",
    per_photo: str | Path | None = None,
    clouds: bool = False,
    frame_width: bool = False,
    detector: "Detector | None" = None,
    fndds: str | Path | None = None,
) -> Scores:
    """Score a model on the photos of a split that it has not seen. `per_photo` names a CSV to write as well.

    With `clouds`, a `portionnet` run sees each photo's cloud too, and photos without one are left out. With
    `frame_width`, a model is told each photo's `frame_width_cm`, likewise. Errors count refused photos too. A per-food
    model is asked about what `detector` finds, or else about the dataset's own foods. Weighed and model-labelled photos
    are scored apart.
    """
    if per_photo is not None:
        check_replaceable(Path(per_photo), ",".join(_FIRST_COLUMNS), "per-photo file")
    everything = read_dataset(data).samples
    card = estimator.card
    if (detector or fndds) and not card.foods:
        raise InputError("This model weighs whole dishes. An LLM and FNDDS are for a geoportion model.")
    samples = unseen(everything, card.seen, split)
    if not samples:
        raise InputError(
            f"{data} has no {split} photos that are new to the model. `--split all` takes every plate that is."
        )
    if not card.foods:
        samples = [s for s in samples if s.labels.keys() & card.means.keys() or (s.food and card.classes)]
    if not samples:
        raise InputError(f"No {split} photo in {data} has a label for {', '.join(card.quantities)}.")
    given = estimator.uses(samples) if isinstance(estimator, ReadsSamples) else []
    if frame_width:
        samples = _with_widths(card, samples)
    if card.foods:
        labelled = with_weighed_foods(samples)
        samples = asked(labelled, card.slots, detector, open_table(fndds))
        given = [source_of(samples, detector)]
    if clouds:
        samples, outputs = _answer_with_clouds(estimator, samples)
    else:
        outputs = (answer_with_widths if frame_width else answer_samples)(estimator, samples)
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise InputError("Some of the model's answers are not finite numbers: its file is damaged.")
    if per_photo is not None:
        write_csv(Path(per_photo), (_food_rows if card.foods else _dish_rows)(card, samples, outputs))

    def scored(rows: list[int]) -> Scores:
        some = [samples[n] for n in rows]
        scores = score(card, some, {name: values[rows] for name, values in outputs.items()})
        coverage = _food_coverage(some, [labelled[n] for n in rows]) if card.foods else None
        return scores.model_copy(update={"given": given, "food_coverage": coverage})

    scores, *others = map(scored, rows_by_kind_of_label(samples))
    scores.against_model_labels = others[0] if others else None
    return scores


def _food_coverage(queries: Sequence[Sample], labelled: Sequence[Sample]) -> float | None:
    covered = sum(food.mass_g or 0 for sample in queries for food in sample.foods)
    total = sum(food.mass_g or 0 for sample in labelled for food in labelled_foods(sample))
    return 100 * covered / total if total else None


def _with_widths(card: Card, samples: Sequence[Sample]) -> list[Sample]:
    require_frame_width(card)
    if not (kept := [sample for sample in samples if sample.frame_width_cm]):
        raise InputError("None of these photos has a frame_width_cm.")
    if len(kept) < len(samples):
        note(f"Left out {len(samples) - len(kept)} photos that have no frame_width_cm.")
    return kept


def _answer_with_clouds(estimator: Estimator, samples: Sequence[Sample]) -> tuple[list[Sample], Outputs]:
    from portion_toolkit.data.check import usable
    from portion_toolkit.data.point_clouds import load_cloud
    from portion_toolkit.inference.checkpoint import Checkpoint

    if not (isinstance(estimator, Checkpoint) and estimator.takes_clouds):
        raise InputError("Only the run folder of a portionnet model that trained with clouds can be given them.")
    if not (kept := [sample for sample in usable(samples) if sample.has_cloud]):
        raise InputError("None of these photos has a cloud. `portion-data clouds` adds them.")
    if len(kept) < len(samples):
        note(f"Left out {len(samples) - len(kept)} photos that have no cloud.")
    return kept, answer_samples(estimator, kept, lambda sample, pixels: estimator(pixels, cloud=load_cloud(sample)))


def _food_rows(card: Card, samples: Sequence[Sample], outputs: Outputs) -> list[list[object]]:
    rows: list[list[object]] = [[*_FIRST_COLUMNS, "name", "mass_g", "mass_g_estimate", "llm_mass_g"]]
    for sample, grams in zip(samples, outputs[card.required("slot_amounts")].tolist(), strict=True):
        for food, estimate in zip(sample.foods, grams, strict=False):
            rows.append([str(sample.photo), sample.ref, food.name, food.mass_g, round(estimate, 2), food.guess_g])
    if card.refuses:
        scores = zip(samples, outputs[card.required("refusal")], strict=True)
        column = ["status", *("refused" if score > 0 else "ok" for sample, score in scores for _ in sample.foods)]
        rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
    return _marked(rows, [sample.model_labelled for sample in samples for _ in sample.foods])


def _dish_rows(card: Card, samples: Sequence[Sample], outputs: Outputs) -> list[list[object]]:
    names = [*card.quantities, *(["food"] if card.classes else [])]
    rows: list[list[object]] = [[*_FIRST_COLUMNS, *(column for name in names for column in (name, f"{name}_estimate"))]]
    ends = [bound for both in card.intervals.values() for bound in both]
    rows[0] += [*ends, *(["status"] if card.refuses else [])]
    for n, sample in enumerate(samples):
        row: list[object] = [str(sample.photo), sample.ref]
        rows.append(row)
        for name in card.quantities:
            row += [sample.labels.get(name), round(outputs[name][n].item(), 2)]
        if card.classes:
            row += [sample.food, card.classes[outputs[card.required("class_scores")][n].argmax()]]
        row += [round(outputs[bound][n].item(), 2) for bound in ends]
        if card.refuses:
            row.append("refused" if outputs[card.required("refusal")][n] > 0 else "ok")
    return _marked(rows, [sample.model_labelled for sample in samples])


def _marked(rows: list[list[object]], model_labelled: Sequence[bool]) -> list[list[object]]:
    """With a last column that says which rows are model-labelled, if any is."""
    column = ["model_labelled", *(str(mark).lower() for mark in model_labelled)]
    return [[*row, cell] for row, cell in zip(rows, column, strict=True)] if any(model_labelled) else rows
