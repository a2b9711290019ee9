"""Set a trained food map's idea of a familiar photo, its threshold for refusal and its intervals."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from portion_toolkit.artifact.card import Card
from portion_toolkit.data import Sample, label_column
from portion_toolkit.inference.estimator import given_width
from portion_toolkit.io.console import track
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.models.foodmap.confidence import FLOOR, describe
from portion_toolkit.models.foodmap.model import FoodMap
from portion_toolkit.training.conformal import COVERAGE, conformal_bound
from portion_toolkit.training.foodmap.bank import Bank
from portion_toolkit.training.foodmap.objective import encode, narrowed
from portion_toolkit.training.foodmap.scenes import Shares, photograph, stage

_SCENES = 10  # for each component, at most
_FAMILIAR = Shares(near=0.1, far=0.1, joined=0, foodless=0.08)
_ACCEPTED = 0.97  # of the validation photos, at least
_ENOUGH_FOR_SLOPES = 200  # labels. With fewer, the intervals keep their shape and change only their width
_RIDGE = 1e-3


@torch.no_grad()
def fit_components(model: FoodMap, bank: Bank, first: int) -> None:
    """Those from row `first` on take up what the earlier ones leave of the bank's photos, and of bare plates."""
    confidence = model.confidence
    count = len(confidence.components) - first
    found = []
    for rows in torch.randperm(len(bank))[: _SCENES * count].split(32):
        scenes = stage(bank, rows, _FAMILIAR, model.size, model.grid)
        tokens = encode(model, photograph(scenes)).float()
        density = model.estimate(narrowed(model, tokens)).reading.density
        found.append(describe(tokens, density)[scenes.labels.refused == 0])
    points = torch.cat(found)
    if not first:
        confidence.centre.copy_(points.mean(0))
    known = confidence.components[:first]
    left = points - confidence.centre
    left = left - left @ known.T @ known
    _, spreads, axes = torch.linalg.svd(left.cpu(), full_matrices=False)
    axes = axes[spreads > 1e-4][:count]
    confidence.components[first : first + len(axes)] = axes


def calibrate(model: FoodMap, card: Card, validation: Sequence[Sample], least_threshold: float) -> None:
    """On photos that it did not train on. What has no label there keeps the intervals that it had."""
    confidence = model.confidence
    scores, totals, cues = _answers(model, card, validation)
    confidence.threshold.fill_(max(least_threshold, float((scores + confidence.threshold).quantile(_ACCEPTED))))
    labels = torch.from_numpy(np.stack([label_column(validation, name) for name in card.quantities], 1)).to(totals)
    errors = ((labels / model.units + FLOOR) / (totals / model.units + FLOOR)).log().abs()
    for column in range(len(card.quantities)):
        if (known := errors[0, :, column].isfinite()).sum() >= _ENOUGH_FOR_SLOPES:
            confidence.slopes[column] = _slopes(cues[0, known, column], errors[0, known, column])
    # A model's guess at the frame's width errs as its guess at the grams does, so it cannot check a given width.
    measured = [sample.is_weighed and sample.frame_width_cm is not None for sample in validation]
    errors[1, ~torch.tensor(measured)] = torch.nan
    scaled = (errors / torch.stack([confidence.widening(each) for each in cues])).cpu().numpy()
    for column in range(len(card.quantities)):
        guessed, given = (conformal_bound(each[:, column], validation) for each in scaled)
        if guessed is not None:
            confidence.spread[:, column] = torch.tensor([guessed, given or guessed])


@torch.no_grad()
def _answers(model: FoodMap, card: Card, samples: Sequence[Sample]) -> tuple[Tensor, Tensor, Tensor]:
    """The refusal scores [N], and totals [2, N, Q] and cues [2, N, Q, C] with the width guessed and given."""
    scores, totals, cues = [], [], []
    photos = track(load_ahead((sample.photo for sample in samples), model.size), "Calibrating", len(samples))
    for sample, pixels in zip(samples, photos, strict=True):
        image = torch.from_numpy(pixels.result()).to(model.units).permute(2, 0, 1)
        estimate, strangeness = model.look(image[None])
        given = given_width(card, sample.photo, sample.frame_width_cm)
        widths = (estimate.width, torch.full_like(estimate.width, given) if given else estimate.width)
        scores.append(model.confidence.refusal(strangeness, estimate.reading.no_food))
        totals.append(torch.stack([estimate.totals(width) for width in widths]))
        cues.append(torch.stack([model.cues(estimate, strangeness, width) for width in widths]))
    return torch.cat(scores), torch.cat(totals, 1), torch.cat(cues, 1)


def _slopes(cues: Tensor, errors: Tensor) -> Tensor:
    """Quantile regression: the log of an interval's width is linear in the cues."""
    cues, errors = cues.cpu(), errors.cpu()
    fitted = torch.zeros(1 + cues.shape[1], requires_grad=True)
    optimiser = torch.optim.Adam([fitted], lr=0.03)
    for _ in range(500):
        over = errors - (fitted[0] + cues @ fitted[1:]).exp()
        optimiser.zero_grad()
        (torch.maximum(COVERAGE * over, (COVERAGE - 1) * over).mean() + _RIDGE * fitted[1:].square().sum()).backward()
        optimiser.step()
    return fitted[1:].detach()
