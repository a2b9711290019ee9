"""The interface that the float model and every exported file answer, so that what uses them is written once."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.card import FRAME_WIDTH, Card
from portion_toolkit.console import track
from portion_toolkit.data import Sample
from portion_toolkit.photo import Pixels, fitted_width_cm, load_ahead

Outputs = dict[str, NDArray[np.float32]]  # by output name; the first axis is the photo


class Estimator(Protocol):
    card: Card
    runtime: str  # what runs the network, in words

    def __call__(self, pixels: Pixels, frame_width_cm: float = 0.0) -> Outputs:
        """Answer one photo that has been through the resize rule. The width is that of `pixels`, or 0 for unknown."""
        ...


def feed(card: Card, pixels: Pixels, frame_width_cm: float) -> dict[str, np.ndarray]:
    """The card's inputs, in its order."""
    width = {FRAME_WIDTH: np.array([frame_width_cm], np.float32)} if card.takes_frame_width else {}
    return {"image": pixels[None]} | width


def given_width(card: Card, photo: Path, frame_width_cm: float | None) -> float:
    """What to give the model, for a photo whose long side spans this much."""
    if not (frame_width_cm and card.takes_frame_width):
        return 0.0
    return fitted_width_cm(photo, card.image_size, frame_width_cm)


def answer_samples(
    estimator: Estimator, samples: Sequence[Sample], ask: Callable[[Sample, Pixels], Outputs] | None = None
) -> Outputs:
    """`ask` takes the place of calling the estimator with the pixels alone."""
    decoding = track(load_ahead((s.photo for s in samples), estimator.card.image_size), "Estimating", len(samples))
    photos = zip(samples, (pixels.result() for pixels in decoding), strict=True)
    answers = [ask(sample, pixels) if ask else estimator(pixels) for sample, pixels in photos]
    return {port.name: np.concatenate([answer[port.name] for answer in answers]) for port in estimator.card.outputs}


def answer_with_widths(estimator: Estimator, samples: Sequence[Sample]) -> Outputs:
    def ask(sample: Sample, pixels: Pixels) -> Outputs:
        return estimator(pixels, given_width(estimator.card, sample.photo, sample.frame_width_cm))

    return answer_samples(estimator, samples, ask)
