"""Set a trained model's intervals and its threshold for refusal, on photos that it did not train on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from portion_toolkit.artifact.card import REFUSAL, Card
from portion_toolkit.data import Sample, label_column
from portion_toolkit.data.sample import weighed
from portion_toolkit.inference.estimator import given_width
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.models.mobile import Mobile, normalise
from portion_toolkit.models.uncertainty import FLOOR
from portion_toolkit.training.conformal import conformal_bound

_FAMILIAR_PHOTOS = 1024
_UNCHECKED_SPREAD = 1.0  # where no validation photo has the label: from a third of the estimate to three times it
_ACCEPTED = 0.88  # share of validation's unlabelled photos, some of which show no food
_STRICTEST = -7.0  # a few easy photos are no reason to go below where non-food begins
_MARGIN = 2.0  # above the most doubtful of its weighed dishes, which are all food


@torch.no_grad()
def calibrate(model: Mobile, card: Card, training: Sequence[Sample], validation: Sequence[Sample]) -> None:
    uncertainty = model.head.uncertainty
    checked = weighed(validation) or validation
    seen: dict[Path, Tensor] = {}

    def features(samples: Sequence[Sample]) -> Tensor:
        new = [sample.photo for sample in samples if sample.photo not in seen]
        for photo, pixels in zip(new, load_ahead(new, card.image_size), strict=True):
            seen[photo] = model.body(normalise(torch.from_numpy(pixels.result()).permute(2, 0, 1)[None]))
        return torch.cat([seen[sample.photo] for sample in samples])

    def pooled(samples: Sequence[Sample]) -> Tensor:
        return features(samples[:: -(-len(samples) // _FAMILIAR_PHOTOS)]).mean((2, 3))

    def dishes(samples: Sequence[Sample]) -> Sequence[Sample]:
        return [sample for sample in samples if not sample.labels or any(sample.labels.values())] or samples

    held_out = dishes(validation)
    uncertainty.unlike_food.fit(pooled([s for s in dishes(training) if not s.rendered] or training), pooled(held_out))
    uncertainty.threshold.zero_()
    thresholds = [torch.tensor(_STRICTEST)]
    for labelled, share, margin in ((True, 0.98, _MARGIN), (False, _ACCEPTED, 0.0)):
        if some := [sample for sample in held_out if bool(sample.labels) == labelled]:
            scores = model.head(features(some))[REFUSAL]
            thresholds.append(scores.quantile(share) + margin)
    uncertainty.threshold.copy_(max(thresholds))

    found = features(checked)
    uncertainty.unlike_weighed.fit(pooled(weighed(training) or training), found.mean((2, 3)))
    widths = torch.tensor([given_width(card, sample.photo, sample.frame_width_cm) for sample in checked])
    uncertainty.spread[0] = uncertainty.spread[1] = _spread(model, checked, found, 0 * widths)
    if (given := widths > 0).any():
        measured = [sample for sample, has in zip(checked, given, strict=True) if has]
        uncertainty.spread[1] = _spread(model, measured, found[given], widths[given])


def _spread(model: Mobile, samples: Sequence[Sample], features: Tensor, widths: Tensor) -> Tensor:
    outputs = model.head(features, widths)
    widening = model.head.uncertainty.widening(features.mean((2, 3)))[:, 0].numpy()
    spreads = []
    for name, mean in model.head.means.items():
        label = label_column(samples, name)
        errors = np.abs(np.log((label / mean + FLOOR) / (outputs[name].numpy() / mean + FLOOR))) / widening
        bound = conformal_bound(errors, samples)
        spreads.append(_UNCHECKED_SPREAD if bound is None else bound)
    return torch.tensor(spreads)
