"""`predict`: photos in, one answer each."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from portion_export.runners import open_model
from portion_toolkit.card import CLASS_SCORES
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import Estimator
from portion_toolkit.photo import Pixels, find_photos, load_ahead


@dataclass(frozen=True)
class Prediction:
    photo: str
    status: Literal["ok", "error"]
    estimate: dict[str, float] | None = None
    food: str | None = None  # the likeliest class, if the model has classes
    reason: str | None = None


def predict(
    photos: str | Path | Iterable[str | Path], model: str | Path | Estimator | None = None
) -> Iterator[Prediction]:
    """Estimate photos, or folders of them, in the order given. A photo that cannot be read gets an error of its own.

    `model` is a run folder, an exported file, what `open_model` returned, or None for the starter.
    """
    paths = []
    for path in map(Path, [photos] if isinstance(photos, str | Path) else photos):
        found = find_photos(path) if path.is_dir() else []
        paths += found or [path]
    estimator = open_model(model) if isinstance(model, str | Path | None) else model
    decoding = load_ahead(paths, estimator.card.image_size)
    return (_predict_one(estimator, path, pixels) for path, pixels in zip(paths, decoding, strict=True))


def _predict_one(estimator: Estimator, path: Path, decoding: Future[Pixels]) -> Prediction:
    try:
        pixels = decoding.result()
    except InputError as error:
        return Prediction(str(path), "error", reason=f"{path} has no photos." if path.is_dir() else str(error))
    card, outputs = estimator.card, estimator(pixels)
    estimate = {name: round(outputs[name].item(), 2) for name in card.quantities}
    if not all(map(math.isfinite, estimate.values())):
        return Prediction(str(path), "error", reason="The model's answer is not a finite number: its file is damaged.")
    food = card.classes[outputs[CLASS_SCORES].argmax()] if card.classes else None
    return Prediction(str(path), "ok", estimate, food)
