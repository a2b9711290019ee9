"""The interface that the float model and every exported file answer, so that what uses them is written once."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.card import Card
from portion_toolkit.console import track
from portion_toolkit.data import Sample
from portion_toolkit.photo import Pixels, load_ahead

Outputs = dict[str, NDArray[np.float32]]  # by output name; the first axis is the photo


class Estimator(Protocol):
    card: Card
    runtime: str  # what runs the network, in words

    def __call__(self, pixels: Pixels) -> Outputs:
        """Answer one photo that has been through the resize rule."""
        ...


def answer_samples(estimator: Estimator, samples: Sequence[Sample]) -> Outputs:
    decoding = load_ahead((sample.photo for sample in samples), estimator.card.image_size)
    answers = [estimator(pixels.result()) for pixels in track(decoding, "Estimating", len(samples))]
    return {port.name: np.concatenate([answer[port.name] for answer in answers]) for port in estimator.card.outputs}
