"""The interface that the float model and every exported file answer, so that what uses them is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.artifact.card import FRAME_WIDTH, Card
from portion_toolkit.artifact.kinds import KINDS
from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.inference import slots
from portion_toolkit.io.console import track
from portion_toolkit.io.photo import Pixels, fitted_width_cm, load_ahead, upright_size

Inputs = dict[str, np.ndarray]  # by input name, in the card's order
Outputs = dict[str, NDArray[np.float32]]  # by output name; the first axis is the photo


class Estimator(Protocol):
    card: Card
    runtime: str  # what runs the network, in words

    def __call__(self, pixels: Pixels, frame_width_cm: float = 0.0, foods: slots.Slots | None = None) -> Outputs:
        """Answer one photo that has been through the resize rule. The width is that of `pixels`, or 0 for unknown.

        `foods` is what `slots.fill` gives for a per-food model.
        """
        ...


class NetworkEstimator(ABC):
    """An estimator that is one network with the card's ports."""

    card: Card
    runtime: str

    @abstractmethod
    def run(self, inputs: Inputs) -> Outputs: ...

    def __call__(self, pixels: Pixels, frame_width_cm: float = 0.0, foods: slots.Slots | None = None) -> Outputs:
        return self.run(feed(self.card, pixels, frame_width_cm, foods))


@runtime_checkable
class ReadsSamples(Protocol):
    """An estimator that uses more of a dataset than its photos."""

    def answer_sample(self, sample: Sample, pixels: Pixels) -> Outputs: ...

    def uses(self, samples: Sequence[Sample]) -> list[str]:
        """What of them, in words."""
        ...


def feed(card: Card, pixels: Pixels, frame_width_cm: float, foods: slots.Slots | None) -> Inputs:
    width = {FRAME_WIDTH: np.array([frame_width_cm], np.float32)} if card.takes_frame_width else {}
    return {"image": pixels[None]} | width | (foods or slots.empty(card))


def require_frame_width(card: Card) -> None:
    if not card.takes_frame_width:
        raise InputError(
            "This model takes no frame width. A mobile or geoportion model does if its data has frame_width_cm."
        )


def given_width(card: Card, photo: Path, frame_width_cm: float | None) -> float:
    """What to give the model, for a photo whose long side spans this much."""
    if not (frame_width_cm and card.takes_frame_width):
        return 0.0
    return fitted_width_cm(photo, card.image_size, frame_width_cm)


def answer_samples(
    estimator: Estimator, samples: Sequence[Sample], ask: Callable[[Sample, Pixels], Outputs] | None = None
) -> Outputs:
    """A per-food model is asked about each sample's `foods`. `ask` takes the place of calling the estimator."""
    card = estimator.card
    if card.foods:
        slots.learn(card, (food for sample in samples for food in sample.foods))

    def as_usual(sample: Sample, pixels: Pixels) -> Outputs:
        return estimator(pixels, foods=_slots_of(card, sample))

    ask = ask or (estimator.answer_sample if isinstance(estimator, ReadsSamples) else as_usual)
    decoding = track(load_ahead((s.photo for s in samples), card.image_size), "Estimating", len(samples))
    answers = []
    for sample, pixels in zip(samples, decoding, strict=True):
        outputs = ask(sample, pixels.result())
        answers.append({port.name: KINDS[port.kind].condense(outputs[port.name]) for port in card.outputs})
    return {port.name: np.concatenate([answer[port.name] for answer in answers]) for port in card.outputs}


def answer_with_widths(estimator: Estimator, samples: Sequence[Sample]) -> Outputs:
    def ask(sample: Sample, pixels: Pixels) -> Outputs:
        card = estimator.card
        return estimator(pixels, given_width(card, sample.photo, sample.frame_width_cm), _slots_of(card, sample))

    return answer_samples(estimator, samples, ask)


def _slots_of(card: Card, sample: Sample) -> slots.Slots | None:
    return slots.fill(card, sample.foods, upright_size(sample.photo)) if card.foods else None
