"""`predict` and `evaluate` for a model in any form. The toolkit's own take one that is already open."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from portion_export.opening import open_model
from portion_toolkit.data.splits import Selection
from portion_toolkit.food import Food
from portion_toolkit.inference import evaluation, prediction
from portion_toolkit.inference.estimator import Estimator
from portion_toolkit.inference.metrics import Scores

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector

AnyModel = str | Path | Estimator | None


def predict(
    photos: str | Path | Iterable[str | Path],
    model: AnyModel = None,
    *,
    force: bool = False,
    frame_width_cm: float | None = None,
    overlay: str | Path | None = None,
    foods: str | Path | Sequence[Food] | None = None,
    detector: "Detector | None" = None,
    fndds: str | Path | None = None,
    per_food: str | Path | None = None,
) -> Iterator[prediction.Prediction]:
    """Estimate photos with a run folder, an exported file, what `open_model` returned, or None for the starter.

    The options are those of `portion_toolkit.inference.prediction.predict`.
    """
    return prediction.predict(
        photos,
        _opened(model),
        force=force,
        frame_width_cm=frame_width_cm,
        overlay=overlay,
        foods=foods,
        detector=detector,
        fndds=fndds,
        per_food=per_food,
    )


def evaluate(
    model: AnyModel = None,
    *,
    data: str | Path,
    split: Selection = "test",
    per_photo: str | Path | None = None,
    clouds: bool = False,
    frame_width: bool = False,
    detector: "Detector | None" = None,
    fndds: str | Path | None = None,
) -> Scores:
    """Score a run folder, an exported file, what `open_model` returned, or None for the starter.

    The options are those of `portion_toolkit.inference.evaluation.evaluate`.
    """
    return evaluation.evaluate(
        _opened(model, accelerated=True),
        data=data,
        split=split,
        per_photo=per_photo,
        clouds=clouds,
        frame_width=frame_width,
        detector=detector,
        fndds=fndds,
    )


def _opened(model: AnyModel, accelerated: bool = False) -> Estimator:
    return open_model(model, accelerated=accelerated) if isinstance(model, str | Path | None) else model
