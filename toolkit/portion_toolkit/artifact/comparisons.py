"""How far an exported file's values of one output are from the float model's, and how far they may be."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from portion_toolkit.artifact import food_map

Values = NDArray[np.floating]


class Drift(BaseModel):
    """In percent. `mean` and `signed` are of the float model's mean; the others are of each photo's own value."""

    mean: float
    signed: float
    p95: float
    worst: float


DRIFT_LIMITS = Drift(mean=3, signed=1.5, p95=10, worst=25)
DRIFT_NAMES = {"mean": "mean drift", "signed": "signed drift", "p95": "95th-percentile drift", "worst": "worst drift"}
CHANGED_LIMIT = 3.0  # percent of the decisions
MOVED_LIMIT = 10.0  # percent of what a map holds
CLASS_TIE = 0.8  # a class that the float model scores at least this share of its best is a near-tie
NAME_TIE = 0.7  # and so is a name with this share of the likeliest one's grams
FOODS_MOVED_LIMIT = 5.0  # percent: the mean drift of a listed food's grams
LOG_ODDS_TIE = 0.5


class Pair(NamedTuple):
    """One output on the same photos, which are the first axis."""

    reference: Values
    exported: Values
    parent: Values  # the float model's values of the output that this one is `of`, or else its own


class Difference(NamedTuple):
    name: str
    value: float
    limit: float
    unit: str = "%"


def photo_drift(reference: Values, exported: Values) -> Values:
    """Each photo's drift in percent of its float value, or of half the mean, since a small value may move more."""
    return 100 * np.abs(exported - reference) / np.maximum(reference, _mean(reference) / 2)


def drift(reference: Values, exported: Values, scale: Values | None = None) -> Drift:
    """`scale` takes the place of the float values as what drift is a share of."""
    scale = reference if scale is None else scale
    error = 100 * (exported - reference) / _mean(scale)
    each = photo_drift(scale, scale + exported - reference)
    return Drift(mean=np.abs(error).mean(), signed=error.mean(), p95=float(np.percentile(each, 95)), worst=each.max())


def amounts(pair: Pair) -> list[Difference]:
    return _against_limits(drift(pair.reference, pair.exported))


def interval_ends(pair: Pair) -> list[Difference]:
    """A lower end can be near 0, so it is measured against its estimate."""
    return _against_limits(drift(pair.reference, pair.exported, np.maximum(pair.reference, pair.parent)))


def classes(pair: Pair) -> list[Difference]:
    chosen = np.take_along_axis(pair.reference, pair.exported.argmax(-1, keepdims=True), -1)
    changed = chosen < CLASS_TIE * pair.reference.max(-1, keepdims=True)
    return [Difference("photos in another class", 100 * float(changed.mean()), CHANGED_LIMIT)]


def verdicts(pair: Pair) -> list[Difference]:
    """The photos may all lie on one side, so the score has to hold too, and not just its sign."""
    flipped = ((pair.reference > 0) != (pair.exported > 0)) & (np.abs(pair.reference) > LOG_ODDS_TIE)
    return [
        Difference("photos with another verdict", 100 * float(flipped.mean()), CHANGED_LIMIT),
        Difference("mean change", float(np.abs(pair.exported - pair.reference).mean()), LOG_ODDS_TIE, ""),
    ]


def maps(pair: Pair) -> list[Difference]:
    return [Difference("amount in another patch", _moved(pair.reference, pair.exported), MOVED_LIMIT)]


def owners(pair: Pair) -> list[Difference]:
    """Without the background, whose many patches would dilute the rest."""
    moved = _moved(pair.reference[:, :-1], pair.exported[:, :-1])
    return [Difference("patches with another owner", moved, MOVED_LIMIT)]


def foods(pair: Pair) -> list[Difference]:
    """Both are condensed. The foods that the float model lists are looked for, and weighed, in the file's map."""
    count = int(max(side[:, 0].max() for side in (pair.reference, pair.exported))) + 1
    weights: list[Values] = []
    renamed = 0.0
    for sides in zip(pair.reference, pair.exported, strict=True):
        reference, exported = (food_map.expand(side, count) for side in sides)
        if rows := food_map.choose(reference):
            was, now = (food_map.share_out(grams, rows).T @ grams for grams in (reference, exported))
            weights.append(np.stack([was.sum(1), now.sum(1)]))
            renamed += weights[-1][0] @ (was[np.arange(len(rows)), now.argmax(1)] < NAME_TIE * was.max(1))
    if not weights:
        return []
    was, now = np.concatenate(weights, 1)
    return [
        Difference("grams under another name", 100 * renamed / float(was.sum()), CHANGED_LIMIT),
        Difference("grams with another food", _moved(was, now), FOODS_MOVED_LIMIT),
    ]


def _against_limits(found: Drift) -> list[Difference]:
    return [Difference(DRIFT_NAMES[key], abs(getattr(found, key)), limit) for key, limit in DRIFT_LIMITS]


def _moved(reference: Values, exported: Values) -> float:
    return float(100 * np.abs(exported - reference).mean() / _mean(reference))


def _mean(reference: Values) -> float:
    return max(float(reference.mean()), 1e-6)
