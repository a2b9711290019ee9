"""What an exported file answers for one rendered picture, for an app to compare its own answers with."""

from pathlib import Path

from pydantic import BaseModel

from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.kinds import KINDS
from portion_toolkit.inference.estimator import Estimator, given_width
from portion_toolkit.io.photo import load_photo

# Stored on its side, at 3:2 and large enough to be decoded at half size, so that it needs most of the resize rule.
PICTURE = Path(__file__).with_name("self_test.jpg")
PIXEL_LIMIT = 2.0  # the mean difference of an app's input from Python's, in levels of 255
_PICTURE_WIDTH_CM = 40.0


class SelfTest(BaseModel):
    picture: str
    frame_width_cm: float = 0.0  # what the picture's long side was said to span
    outputs: dict[str, list[float]]


def checked_outputs(card: Card) -> dict[str, float]:
    """The outputs that a self-test has, each with its kind's tolerance."""
    return {port.name: tolerance for port in card.outputs if (tolerance := KINDS[port.kind].tolerance) is not None}


def record(estimator: Estimator) -> SelfTest:
    card = estimator.card
    width = _PICTURE_WIDTH_CM if card.takes_frame_width else 0.0
    outputs = estimator(load_photo(PICTURE, card.image_size), given_width(card, PICTURE, width))
    answers = {name: outputs[name].ravel().tolist() for name in checked_outputs(card)}
    return SelfTest(picture=PICTURE.name, frame_width_cm=width, outputs=answers)


def tolerances(card: Card, test: SelfTest) -> dict[str, float]:
    """For each output, the most that its values' absolute differences may add up to."""
    limits = checked_outputs(card)
    for port in card.outputs:
        if port.name in limits and not KINDS[port.kind].unit:
            amount = port.of or port.name
            size = max(sum(test.outputs[port.name]), sum(test.outputs[amount]), card.means.get(amount, 0) / 2)
            limits[port.name] *= size
    return limits
