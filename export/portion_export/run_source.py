"""A trained run, as a source to export."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional as F

from portion_export.gate.synthetic_foods import synthetic_foods
from portion_export.source import ExportSource, Inputs
from portion_toolkit.artifact.card import FRAME_WIDTH, Card
from portion_toolkit.inference import slots
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.inference.estimator import feed

_PROBES = 8
_INPUTS = {
    "image": "Upright, landscape, the whole frame fitted and centred on black.",
    FRAME_WIDTH: "What the image's width spans at the table, in cm. 0 for unknown.",
}


def source_of(checkpoint: Checkpoint) -> ExportSource:
    card = checkpoint.card
    whose = "each food's" if card.foods else "a dish's"
    return ExportSource(
        module=checkpoint.model,
        plan=checkpoint.model.export_plan(),
        card=card,
        probes=partial(_probes, card),
        summary=f"Estimates {whose} portion from one photo.",
        input_descriptions=_INPUTS,
    )


def _probes(card: Card) -> Iterator[Inputs]:
    from portion_toolkit.training.augment.backgrounds import imagined_pictures  # loads all of training

    pictures = F.interpolate(imagined_pictures()[:_PROBES].float(), card.image_size[::-1], mode="bilinear")
    for n, pixels in enumerate(pictures.permute(0, 2, 3, 1).numpy()):
        foods = slots.fill(card, synthetic_foods(card, 1, n), card.image_size) if card.foods else None
        yield tuple(map(torch.from_numpy, feed(card, pixels, 0.0, foods).values()))
