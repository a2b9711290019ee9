"""`predict`: photos in, one answer each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from portion_export.overlay import SUFFIX, write_overlay
from portion_export.runners import open_model
from portion_toolkit.card import CLASS_SCORES, MASS_MAP, REFUSAL, Card, bounds
from portion_toolkit.data.sample import check_frame_width
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import Estimator, Outputs, given_width
from portion_toolkit.photo import find_photos, load_ahead

_REFUSED = "It shows no food, or is too unlike the photos that the model knows."


@dataclass(frozen=True)
class Prediction:
    photo: str
    status: Literal["ok", "refused", "error"]
    estimate: dict[str, float] | None = None
    food: str | None = None  # the likeliest class, if the model has classes
    reason: str | None = None
    interval: dict[str, tuple[float, float]] | None = None  # 90%, if the model gives one
    overlay: str | None = None  # the picture's path


def predict(
    photos: str | Path | Iterable[str | Path],
    model: str | Path | Estimator | None = None,
    *,
    force: bool = False,
    frame_width_cm: float | None = None,
    overlay: str | Path | None = None,
) -> Iterator[Prediction]:
    """Estimate photos, or folders of them, in the order given. A photo that cannot be read gets an error of its own.

    `model` is a run folder, an exported file, what `open_model` returned, or None for the starter. `force` gives the
    numbers of a refused photo too. `frame_width_cm` is what each photo's long side spans at the table. `overlay` is a
    folder for pictures of where the grams are.
    """
    paths = []
    for path in map(Path, [photos] if isinstance(photos, str | Path) else photos):
        found = [each for each in find_photos(path) if not each.name.endswith(SUFFIX)] if path.is_dir() else []
        paths += found or [path]
    estimator = open_model(model) if isinstance(model, str | Path | None) else model
    card = estimator.card
    _check_options(card, frame_width_cm, overlay is not None)
    if overlay is not None:
        Path(overlay).mkdir(parents=True, exist_ok=True)

    def answers() -> Iterator[Prediction]:
        for path, name, pixels in zip(paths, _names(paths), load_ahead(paths, card.image_size), strict=True):
            try:
                outputs = estimator(pixels.result(), given_width(card, path, frame_width_cm))
                yield _read(card, path, outputs, force, None if overlay is None else Path(overlay, name + SUFFIX))
            except InputError as error:
                yield Prediction(str(path), "error", reason=f"{path} has no photos." if path.is_dir() else str(error))

    return answers()


def _check_options(card: Card, frame_width_cm: float | None, overlay: bool) -> None:
    check_frame_width(frame_width_cm)
    if frame_width_cm and not card.takes_frame_width:
        raise InputError("This model takes no frame width. A mobile model does if its data has frame_width_cm.")
    if overlay and all(port.name != MASS_MAP for port in card.outputs):
        raise InputError("This model has no map of grams to draw. A mobile model that is trained on mass_g has.")


def _names(paths: list[Path]) -> Iterator[str]:
    """No two alike, even where a file system ignores case."""
    taken: dict[str, int] = {}
    for path in paths:
        name = path.stem
        while (key := name.casefold()) in taken:
            taken[key] += 1
            name = f"{path.stem}-{taken[key]}"
        taken[key] = 1
        yield name


def _read(card: Card, path: Path, outputs: Outputs, force: bool, overlay: Path | None) -> Prediction:
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise InputError("The model's answer is not a finite number: its file is damaged.")
    refused = card.judges and outputs[REFUSAL].item() > 0
    if refused and not force:
        return Prediction(str(path), "refused", reason=_REFUSED)

    def number(name: str) -> float:
        return round(outputs[name].item(), 2)

    if overlay:
        write_overlay(path, outputs[MASS_MAP][0], card.image_size, overlay)
    ends = {name: bounds(name) for name in card.quantities if card.judges}
    return Prediction(
        photo=str(path),
        status="refused" if refused else "ok",
        estimate={name: number(name) for name in card.quantities},
        food=card.classes[outputs[CLASS_SCORES].argmax()] if card.classes else None,
        reason=_REFUSED if refused else None,
        interval={name: (number(low), number(high)) for name, (low, high) in ends.items()} or None,
        overlay=str(overlay) if overlay else None,
    )
