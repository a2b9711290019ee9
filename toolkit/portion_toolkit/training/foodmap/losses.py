"""What a food map learns from labels, from a teacher and from its other scenes of a photo. Each loss is [B]."""

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.models.foodmap.model import Estimate, FoodMap
from portion_toolkit.training.foodmap.bank import chances_of
from portion_toolkit.training.foodmap.lessons import Lesson
from portion_toolkit.training.foodmap.scenes import Labels
from portion_toolkit.training.job import weigh

_IMPORTANCE = {"mass_g": 1.0, "volume_ml": 1.0, "energy_kcal": 1.5}
_MACRO_IMPORTANCE = 0.3
_GIVEN = 0.5  # the share of the amounts' loss that is taken at the true frame width, where that was measured
_GIVEN_BY_MODEL = 0.15  # and where a model guessed it
_TILT = 0.18  # absolute error alone aims at the median, which is some 6% below the mean, so a day would add up short
_WIDTH = 0.7
_NOMINAL_WIDTH = 0.1
_NAMES = 0.3
_PLACES = 0.3
_CLASSES = 0.3
_REFUSAL = 0.2
_SMOOTHING = 0.002  # keeps the log odds of no food within about 6, so that they do not drown the other evidence
_MODEL_LABELLED = 0.6  # the weight of a scene whose labels a model gave, beside a weighed one
_DRAWN = 0.3  # and of one with no photo in it
_TAUGHT = 0.35  # the weight of a teacher's amounts, where nothing was weighed
_TAUGHT_PLACES = 0.15
_TAUGHT_NAMES = 0.4
_TAUGHT_LIKENESS = 0.3
_TWIN = 0.8  # the weight of erring alike on a scene and on its twin
_RESTAGED = 0.25  # and on another scene of its photo


class Losses:
    def __init__(self, model: FoodMap) -> None:
        self.model = model
        importance = model.units.new_tensor([_IMPORTANCE.get(name, _MACRO_IMPORTANCE) for name in model.quantities])
        self.importance = importance / importance.sum()

    def supervised(self, estimate: Estimate, labels: Labels, located: bool) -> Tensor:
        """`located` says that the amounts lie where the food does, and are not just spread over its box."""
        wanted = labels.amounts.sum(1)
        given = (_GIVEN_BY_MODEL + (_GIVEN - _GIVEN_BY_MODEL) * labels.weighed) * labels.has_width
        loss = (1 - given) * self._error(estimate.totals(), wanted, _TILT)
        loss = loss + given * self._error(estimate.totals(labels.width), wanted, _TILT)
        off = (estimate.width / labels.width).log().abs()
        loss = loss + off * labels.real * (_NOMINAL_WIDTH + (_WIDTH - _NOMINAL_WIDTH) * labels.has_width)

        # A gram drawn at random from the estimate should be each listed food, in its box, as often as the list says.
        shares = _shares(estimate.reading.density)
        found = shares[..., None] * chances_of(labels.names, estimate.chances) * (labels.boxes.transpose(1, 2) + 1e-3)
        loss = loss + _NAMES * _cross_entropy(found.sum(1), labels.grams)
        if located:
            loss = loss + _PLACES * _cross_entropy(shares, labels.amounts[..., 0].nan_to_num())
        if self.model.classify:
            logits = self.model.classify(estimate.reading.pooled)
            wrong = F.cross_entropy(logits, labels.classes.long(), ignore_index=-1, reduction="none")
            loss = loss + _CLASSES * wrong
        trust = torch.where(labels.real > 0, _MODEL_LABELLED + (1 - _MODEL_LABELLED) * labels.weighed, _DRAWN)
        verdict = labels.refused * (1 - 2 * _SMOOTHING) + _SMOOTHING
        refusal = F.binary_cross_entropy_with_logits(estimate.reading.no_food, verdict, reduction="none")
        return trust * loss + _REFUSAL * refusal

    def distilled(self, estimate: Estimate, lesson: Lesson, labels: Labels) -> Tensor:
        unknown = torch.nan * estimate.width.detach()
        wanted = torch.stack([lesson.totals.get(name, unknown) for name in self.model.quantities], 1)
        loss = _TAUGHT * self._error(estimate.totals(), wanted, _TILT) * (1 - labels.weighed)
        loss = loss + _TAUGHT_PLACES * _cross_entropy(_shares(estimate.reading.density), lesson.grams)
        names = -(lesson.chances * (estimate.chances + 1e-9).log()).sum(2)
        # The likeness to every name, and not only to the likely ones, carries over to foods that no photo shows.
        likeness = self.model.reader.likeness(estimate.reading.embedding - lesson.embedding).var(2)
        weights = _shares(lesson.grams**0.75)
        return (loss + (weights * (_TAUGHT_NAMES * names + _TAUGHT_LIKENESS * likeness)).sum(1)) * labels.real

    def consistency(self, estimate: Estimate, labels: Labels, twins: Tensor) -> Tensor:
        """[B / 2]: between the batch's halves, which show the same photos. What a crop leaves out is allowed for."""
        wanted = labels.amounts.sum(1)
        estimated, labelled = ((each / self.model.units + 0.05).log() for each in (estimate.totals(), wanted))
        first, second = (estimated - labelled.nan_to_num()).chunk(2)
        comparable = (labels.real * (1 - labels.joined) * wanted.isfinite().any(1)).view(2, -1).prod(0)
        weight = torch.where(twins, _TWIN * labels.real[: len(twins)], _RESTAGED * comparable)
        return weight * ((first - second).abs() @ self.importance)

    def _error(self, totals: Tensor, wanted: Tensor, tilt: float = 0.0) -> Tensor:
        """It is weighed by the estimate. Weighed by the label, the small ones would pull every estimate down."""
        known = wanted.isfinite()
        totals = totals / self.model.units
        short = wanted.nan_to_num() / self.model.units - totals
        error = weigh(short.abs() + tilt * short, totals.detach()) * known
        return error @ self.importance / (known.float() @ self.importance).clamp_min(1e-6)


def _shares(amounts: Tensor) -> Tensor:
    return amounts / (amounts.sum(1, keepdim=True) + 1e-6)


def _cross_entropy(shares: Tensor, wanted: Tensor) -> Tensor:
    """Zero where nothing is wanted."""
    return -(_shares(wanted) * (shares + 1e-7).log()).sum(1)
