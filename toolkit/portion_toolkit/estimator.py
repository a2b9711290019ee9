"""The interface that the float model and every exported file answer, so that what uses them is written once."""

from collections.abc import Callable, Sequence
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


def answer_samples(
    estimator: Estimator, samples: Sequence[Sample], ask: Callable[[Sample, Pixels], Outputs] | None = None
) -> Outputs:
    """`ask` takes the place of calling the estimator with the pixels alone."""
    decoding = track(load_ahead((s.photo for s in samples), estimator.card.image_size), "Estimating", len(samples))
    photos = zip(samples, (pixels.result() for pixels in decoding), strict=True)
    answers = [ask(sample, pixels) if ask else estimator(pixels) for sample, pixels in photos]
    return {port.name: np.concatenate([answer[port.name] for answer in answers]) for port in estimator.card.outputs}
