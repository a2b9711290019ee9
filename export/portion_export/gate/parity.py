"""The gate: an exported file's answers against the float model's, photo by photo."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from portion_export.benchmark.timing import Timing
from portion_toolkit.artifact.card import CLASS_SCORES, FOOD_MASS, MASS_MAP, OWNERSHIP, REFUSAL, Card, bounds
from portion_toolkit.data import Sample, label_column
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.inference.metrics import Values, pmae


class Drift(BaseModel):
    """In percent. `mean` and `signed` are of the float model's mean; the others are of each photo's own value."""

    mean: float
    signed: float
    p95: float
    worst: float


DRIFT_LIMITS = Drift(mean=3, signed=1.5, p95=10, worst=25)
PMAE_LIMIT = 1.0  # points worse than float
CLASS_LIMIT = 3.0  # percent of photos
NEAR_TIE = 0.8  # a class that the float model scores at least this share of its best
REFUSAL_TIE = 0.5  # in log odds
MAP_LIMIT = 10.0  # percent of the mass
DRIFT_NAMES = {"mean": "mean drift", "signed": "signed drift", "p95": "95th-percentile drift", "worst": "worst drift"}


class Check(BaseModel):
    name: str
    passed: bool
    detail: str
    output: str | None = None
    value: float | None = None
    limit: float | None = None

    def __str__(self) -> str:
        return f"{self.output or ''} {self.name}: {self.detail}".strip()


def photo_drift(reference: Values, exported: Values) -> Values:
    """Each photo's drift in percent of its float value, or of half the mean: a gram matters little on a bare plate."""
    return 100 * np.abs(exported - reference) / np.maximum(reference, _mean(reference) / 2)


def drift(reference: Values, exported: Values, scale: Values | None = None) -> Drift:
    """`scale` takes the place of the float values as what drift is a share of."""
    scale = reference if scale is None else scale
    error, each = 100 * (exported - reference) / _mean(scale), photo_drift(scale, scale + exported - reference)
    return Drift(mean=np.abs(error).mean(), signed=error.mean(), p95=float(np.percentile(each, 95)), worst=each.max())


@np.errstate(invalid="ignore", over="ignore")
def compare(
    card: Card, samples: Sequence[Sample], reference: Outputs, exported: Outputs
) -> tuple[dict[str, Drift], list[Check]]:
    broken = sum(int((~np.isfinite(values)).sum()) for values in exported.values())
    checks = [_at_most("values that are not finite", None, broken, 0, "")]
    drifts, reference, exported = {}, by_food(samples, reference), by_food(samples, exported)
    labels = {name: label_column(samples, name) for name in card.quantities}
    if card.foods:
        labels[FOOD_MASS] = np.array([food.mass_g for sample in samples for food in sample.foods], float)
    for name, label in labels.items():
        drifts[name] = drift(reference[name], exported[name])
        checks += _within_limits(name, drifts[name])
        for bound in bounds(name) if card.refuses else ():  # a lower end near 0 is measured by its estimate
            scale = np.maximum(reference[bound], reference[name])
            checks += _within_limits(bound, drift(reference[bound], exported[bound], scale))
        if label[known := ~np.isnan(label)].any():
            cost = pmae(exported[name][known], label[known]) - pmae(reference[name][known], label[known])
            checks.append(_at_most("PMAE above float", name, cost, PMAE_LIMIT, " points"))
    if card.classes:
        scores = reference[CLASS_SCORES]
        chosen = scores[np.arange(len(scores)), exported[CLASS_SCORES].argmax(1)]
        changed = 100 * float((chosen < NEAR_TIE * scores.max(1)).mean())
        checks.append(_at_most("photos in another class", CLASS_SCORES, changed, CLASS_LIMIT, "%"))
    if card.refuses:
        was, now = reference[REFUSAL], exported[REFUSAL]
        flipped = 100 * float((((was > 0) != (now > 0)) & (np.abs(was) > REFUSAL_TIE)).mean())
        checks.append(_at_most("photos with another verdict", REFUSAL, flipped, CLASS_LIMIT, "%"))
        # The gate's photos may all be food, so the score has to hold too, and not just its sign.
        checks.append(_at_most("mean change", REFUSAL, float(np.abs(now - was).mean()), REFUSAL_TIE, ""))
    if MASS_MAP in reference:
        moved = 100 * np.abs(exported[MASS_MAP] - reference[MASS_MAP]).mean() / _mean(reference[MASS_MAP])
        checks.append(_at_most("grams in another patch", MASS_MAP, float(moved), MAP_LIMIT, "%"))
    if card.foods:
        was, now = reference[OWNERSHIP][:, :-1], exported[OWNERSHIP][:, :-1]
        moved = 100 * np.abs(now - was).sum() / max(was.sum(), 1e-6)
        checks.append(_at_most("patches with another owner", OWNERSHIP, float(moved), MAP_LIMIT, "%"))
    return drifts, checks


def by_food(samples: Sequence[Sample], outputs: Outputs) -> Outputs:
    """With one value of a per-food model's grams for each food that was asked about, and none for an empty slot."""
    if FOOD_MASS not in outputs:
        return outputs
    grams = [row[: len(sample.foods)] for sample, row in zip(samples, outputs[FOOD_MASS], strict=True)]
    return outputs | {FOOD_MASS: np.concatenate(grams)}


def _within_limits(output: str, found: Drift) -> list[Check]:
    return [_at_most(DRIFT_NAMES[key], output, abs(getattr(found, key)), limit, "%") for key, limit in DRIFT_LIMITS]


def compare_latency(exported: Timing, reference: Timing) -> Check:
    """Slower means that three calls in four take longer than the float file's median. Equal speeds pass."""
    return Check(
        name="latency",
        passed=exported.lower_quartile_ms <= reference.median_ms,
        detail=f"{exported.median_ms:.2f} ms (float {reference.median_ms:.2f} ms)",
        value=exported.lower_quartile_ms,
        limit=reference.median_ms,
    )


def _at_most(name: str, output: str | None, value: float, limit: float, unit: str) -> Check:
    detail = f"{round(value, 2):g}{unit} (limit {limit:g}{unit})"
    return Check(name=name, output=output, passed=value <= limit, detail=detail, value=value, limit=limit)  # NaN fails


def _mean(reference: Values) -> float:
    return max(float(reference.mean()), 1e-6)
