"""Error against labels, with confidence intervals from resampling whole groups."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.comparisons import Values
from portion_toolkit.data import Sample, label_column
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.inference.slots import key

_RESAMPLES, _AT_ONCE = 1000, 100


class Figure(BaseModel):
    """A value and its 95% confidence interval. What the photos cannot define is None."""

    value: float | None
    low: float | None
    high: float | None


class SizeBand(BaseModel):
    """The error on photos whose label lies from `low` to `high`."""

    low: float
    high: float
    photos: int
    mae: float
    bias: float


class QuantityError(BaseModel):
    photos: int
    model: dict[str, Figure]
    guessing_the_mean: dict[str, Figure]
    by_size: list[SizeBand]
    interval: dict[str, Figure] = {}  # `coverage` and `width` of the model's own, in percent, on the photos it accepts


class FoodError(BaseModel):
    """Of the foods that were both asked about and weighed."""

    foods: int
    model: dict[str, Figure]
    name_means: dict[str, Figure]  # guessing the mean training portion of each name
    shared_out: dict[str, Figure]  # the model's dish total, shared out in proportion to those means
    detector: dict[str, Figure] | None = None  # its own guesses, if it was asked for grams


class Scores(BaseModel):
    photos: int
    rendered: int  # how many of them
    groups: int
    quantities: dict[str, QuantityError]
    class_accuracy: Figure | None
    refused: int | None = None  # how many photos, if the model can refuse
    given: list[str] = []  # what the model was given beside each photo, in words
    per_food: dict[str, FoodError] = {}  # on "all" plates, and on those of "one" food and of "several"
    food_coverage: float | None = None  # the percentage of the weighed grams that `per_food` is about
    may_include_seen: bool = False  # an exported file has been parted from its list of seen photos
    model_labelled: bool = False  # these figures are against a model's labels, not against weighed ones
    against_model_labels: "Scores | None" = None  # the model-labelled photos of a set that has both kinds


def pmae(estimate: Values, label: Values) -> float:
    """Mean absolute error as a percentage of the mean label."""
    return float(100 * np.abs(estimate - label).mean() / label.mean()) if label.any() else np.nan


def mean_of(values: NDArray[np.floating | np.bool_], counts: Values) -> Values:
    """`counts` is how often each value is drawn: [N], or [draws, N] for a mean in each draw."""
    return counts @ values / counts.sum(-1)


@np.errstate(invalid="ignore", divide="ignore")
def errors(estimate: Values, label: Values, counts: Values | None = None) -> dict[str, Values]:
    """What is undefined is not finite."""
    counts = np.ones(len(label)) if counts is None else counts
    error, positive, mean, size = estimate - label, label > 0, partial(mean_of, counts=counts), counts.sum(-1)

    def variance(values: Values) -> Values:
        squares = mean(np.square(values := values - values.mean()))
        found = squares - np.square(mean(values))
        return np.where(found > 1e-12 * squares, found, 0)

    mae, bias, spread = mean(np.abs(error)), mean(error), 1.96 * np.sqrt(variance(error) * size / (size - 1))
    return {
        "mae": mae,
        "pmae": 100 * mae / mean(label),
        "mape": 100 * mean_of(np.abs(error[positive] / label[positive]), counts[..., positive]),
        "r2": 1 - mean(np.square(error)) / np.where(variance(label) > 0, variance(label), np.nan),
        "bias": bias,
        "agreement_low": bias - spread,
        "agreement_high": bias + spread,
    }


def bootstrap(measure: Callable[[Values], dict[str, Values]], groups: NDArray[np.str_]) -> dict[str, Figure]:
    """`measure` takes counts, as `mean_of` does. One plate's photos are not independent, so they are drawn together."""
    names, group_of = np.unique(groups, return_inverse=True)
    count, random, draws = len(names), np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _AT_ONCE if count > 1 else 0):
        drawn = [np.bincount(each, minlength=count) for each in random.integers(count, size=(_AT_ONCE, count))]
        draws.append(measure(np.array(drawn, float)[:, group_of]))
    figures = {}
    for name, value in measure(np.ones(len(groups))).items():
        found = np.array([draw[name] for draw in draws])
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined := found[np.isfinite(found)]) else (None, None)
        figures[name] = Figure(value=float(value) if np.isfinite(value) else None, low=low, high=high)
    return figures


def score(card: Card, samples: Sequence[Sample], outputs: Outputs) -> Scores:
    """Score each quantity on the photos that have its label."""
    groups = np.array([sample.group for sample in samples])
    refusal = card.output("refusal")
    accepted = outputs[refusal] <= 0 if refusal else np.ones(len(samples), bool)
    quantities = {}
    for name, mean in card.means.items():
        label = label_column(samples, name)
        if (known := ~np.isnan(label)).any():
            quantities[name] = _score_quantity(outputs[name][known].astype(float), label[known], mean, groups[known])
        if name in card.intervals and (kept := known & accepted).any():
            low, high = (outputs[bound][kept] for bound in card.intervals[name])
            quantities[name].interval = _score_interval(low, high, label[kept], groups[kept])
    accuracy = None
    foods = np.array([sample.food or "" for sample in samples])
    if (scores := card.output("class_scores")) and (named := foods != "").any():
        right = (np.array(card.classes)[outputs[scores].argmax(1)] == foods)[named]
        accuracy = bootstrap(lambda counts: {"percent": 100 * mean_of(right, counts)}, groups[named])["percent"]
    return Scores(
        photos=len(samples),
        rendered=sum(sample.rendered for sample in samples),
        model_labelled=any(sample.model_labelled for sample in samples),
        groups=len(set(groups)),
        quantities=quantities,
        class_accuracy=accuracy,
        refused=int((~accepted).sum()) if refusal else None,
        per_food=score_foods(card, samples, outputs) if card.foods else {},
        may_include_seen=card.lacks_seen,
    )


def score_foods(card: Card, samples: Sequence[Sample], outputs: Outputs) -> dict[str, FoodError]:
    """Each sample's `foods` are what the model was asked about, in the order of its slots."""
    assert card.foods is not None
    rows, groups, table = [], [], card.foods
    for sample, grams in zip(samples, outputs[card.required("slot_amounts")], strict=True):
        means = [table.names[key(food.name)].mean_g or table.mean_g for food in sample.foods]
        for food, estimate, mean in zip(sample.foods, grams, means, strict=False):
            if food.mass_g is not None:
                rows.append((food.mass_g, len(means), estimate, mean, grams.sum() * mean / sum(means), food.guess_g))
                groups.append(sample.group)
    label, count, *estimates = np.array(rows, float).reshape(-1, 6).T

    def figures(estimate: Values, chosen: NDArray[np.bool_]) -> dict[str, Figure]:
        return bootstrap(partial(errors, estimate[chosen], label[chosen]), np.array(groups)[chosen])

    methods = dict(zip(("model", "name_means", "shared_out", "detector"), estimates, strict=True))
    methods = {name: values for name, values in methods.items() if name == "model" or not np.isnan(values).any()}
    return {
        plates: FoodError(foods=chosen.sum(), **{name: figures(values, chosen) for name, values in methods.items()})
        for plates, chosen in {"all": count > 0, "one": count == 1, "several": count > 1}.items()
        if chosen.any()
    }


def _score_interval(low: Values, high: Values, label: Values, groups: NDArray[np.str_]) -> dict[str, Figure]:
    @np.errstate(invalid="ignore", divide="ignore")
    def measure(counts: Values) -> dict[str, Values]:
        width = 100 * mean_of(high - low, counts) / mean_of(label, counts)
        return {"coverage": 100 * mean_of((low <= label) & (label <= high), counts), "width": width}

    return bootstrap(measure, groups)


def _score_quantity(estimate: Values, label: Values, mean: float, groups: NDArray[np.str_]) -> QuantityError:
    error = estimate - label
    thirds = [rows for rows in np.array_split(label.argsort(kind="stable"), 3) if len(rows)]
    return QuantityError(
        photos=len(label),
        model=bootstrap(partial(errors, estimate, label), groups),
        guessing_the_mean=bootstrap(partial(errors, np.full(len(label), mean), label), groups),
        by_size=[
            SizeBand(
                low=label[rows[0]],
                high=label[rows[-1]],
                photos=len(rows),
                mae=np.abs(error[rows]).mean(),
                bias=error[rows].mean(),
            )
            for rows in thirds
        ],
    )
