"""The kinds of output that a model can declare. The gate, the report, predict and the apps go by these."""

from collections.abc import Callable
from dataclasses import dataclass

from portion_toolkit.artifact import comparisons, food_map
from portion_toolkit.artifact.comparisons import DRIFT_LIMITS, LOG_ODDS_TIE, MOVED_LIMIT, Difference, Pair, Values


@dataclass(frozen=True)
class Kind:
    rank: int  # how many axes it has, with the photo's
    compare: Callable[[Pair], list[Difference]]  # for the gate, on many photos
    # For a self-test, on one photo: the most that the absolute differences of its values may add up to.
    tolerance: float | None  # None: it is too large for one
    unit: str | None = None  # None: each output has its own, and the tolerance is a share of the amount
    of: str | None = None  # the kind of the output that it belongs to
    estimates: bool = False  # each value estimates a label, so reports show its drift and its error
    per_slot: bool = False  # its second axis has a value for each slot of the inputs, filled or not
    condense: Callable[[Values], Values] = lambda values: values  # to what is kept of it for each of many photos


_DRIFT = DRIFT_LIMITS.mean / 100
KINDS = {
    # A number of zero or more.
    "amount": Kind(1, comparisons.amounts, _DRIFT, estimates=True),
    # The ends of an amount's 90% interval.
    "lower_bound": Kind(1, comparisons.interval_ends, _DRIFT, of="amount"),
    "upper_bound": Kind(1, comparisons.interval_ends, _DRIFT, of="amount"),
    # [1, rows, columns]: the part of an amount that lies in each patch. The patches tile the whole image.
    "amount_map": Kind(3, comparisons.maps, MOVED_LIMIT / 100, of="amount"),
    # [1, rows, columns, foods]: the same, split by which food of the card's vocabulary it may be.
    "food_map": Kind(4, comparisons.foods, None, of="amount", condense=food_map.condense),
    # [1, slots]: the part of an amount that each slot has.
    "slot_amounts": Kind(2, comparisons.amounts, _DRIFT, of="amount", estimates=True, per_slot=True),
    # [1, slots + 1, rows, columns]: each slot's share of each patch. The background's is last.
    "ownership": Kind(4, comparisons.owners, MOVED_LIMIT / 100),
    # [1, classes], in the order of the card's classes.
    "class_scores": Kind(2, comparisons.classes, 0.2, unit="probability"),
    # Above 0, the model's other answers are not to be shown.
    "refusal": Kind(1, comparisons.verdicts, LOG_ODDS_TIE, unit="log odds"),
}
