"""The error that a trained model's card states."""

from collections.abc import Sequence

import numpy as np

from portion_toolkit.artifact.card import FOOD_MASS, MeasuredError
from portion_toolkit.data import Sample, label_column
from portion_toolkit.data.sample import rows_by_kind_of_label
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.inference.estimator import Outputs, answer_samples, answer_with_widths
from portion_toolkit.inference.metrics import pmae, score_foods


def measure(checkpoint: Checkpoint, samples: Sequence[Sample]) -> MeasuredError:
    """With no frame width given. Weighed and model-labelled photos are measured apart."""
    samples = [sample for sample in samples if sample.labels or checkpoint.card.foods] or samples
    error, *others = (_measure(checkpoint, [samples[n] for n in rows]) for rows in rows_by_kind_of_label(samples))
    error.against_model_labels = others[0] if others else None
    return error


def _measure(checkpoint: Checkpoint, samples: Sequence[Sample]) -> MeasuredError:
    card = checkpoint.card
    outputs = answer_samples(checkpoint, samples)
    guesses = {name: np.full(len(samples), mean) for name, mean in card.means.items()}
    error = MeasuredError(
        photos=len(samples),
        rendered=sum(sample.rendered for sample in samples),
        model_labelled=samples[0].model_labelled,
        pmae=_errors(card.quantities, samples, outputs),
        pmae_of_guessing_the_mean=_errors(card.quantities, samples, guesses),
    )
    if card.foods and (per_food := score_foods(card, samples, outputs).get("all")):
        error.pmae[FOOD_MASS] = round(per_food.model["pmae"].value or 0, 2)
        error.pmae_of_guessing_the_mean[FOOD_MASS] = round(per_food.name_means["pmae"].value or 0, 2)
    return error


def measure_with_widths(checkpoint: Checkpoint, samples: Sequence[Sample]) -> dict[str, float]:
    """Each quantity's PMAE on the photos that have a frame width, if the model takes one."""
    card = checkpoint.card
    samples = [sample for sample in samples if (sample.labels or card.foods) and sample.frame_width_cm]
    if not (samples and card.takes_frame_width):
        return {}
    outputs = answer_with_widths(checkpoint, samples)
    errors = _errors(card.quantities, samples, outputs)
    if card.foods and (per_food := score_foods(card, samples, outputs).get("all")):
        errors[FOOD_MASS] = round(per_food.model["pmae"].value or 0, 2)
    return errors


def _errors(quantities: list[str], samples: Sequence[Sample], outputs: Outputs) -> dict[str, float]:
    errors = {}
    for name in quantities:
        labels = label_column(samples, name)
        known = ~np.isnan(labels)
        if labels[known].any():
            errors[name] = round(pmae(outputs[name][known], labels[known]), 2)
    return errors
