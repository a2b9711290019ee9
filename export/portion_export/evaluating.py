"""`evaluate`: a model's error on labelled photos that it has not seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from portion_export.runners import open_model
from portion_toolkit.card import CLASS_SCORES, REFUSAL, Card, bounds
from portion_toolkit.console import note
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.splits import Selection, unseen
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import Estimator, Outputs, answer_samples, answer_with_widths
from portion_toolkit.files import write_csv
from portion_toolkit.metrics import Scores, score

_FIRST_COLUMNS = ["photo", "found_at"]


def evaluate(
    model: str | Path | Estimator | None = None,
    *,
    data: str | Path,
    split: Selection = "test",
    per_photo: str | Path | None = None,
    clouds: bool = False,
    frame_width: bool = False,
) -> Scores:
    """Score a run folder or an exported file (None: the starter). `per_photo` names a CSV to write as well.

    With `clouds`, a `portionnet` run sees each photo's cloud too, and photos without one are left out. With
    `frame_width`, a model is told each photo's `frame_width_cm`, likewise. Errors count refused photos too.
    """
    if per_photo is not None:
        _check_replaceable(Path(per_photo))
    everything = read_dataset(data).samples
    estimator = open_model(model) if isinstance(model, str | Path | None) else model
    card = estimator.card
    samples = unseen(everything, card.seen, split)
    if not samples:
        raise InputError(
            f"{data} has no {split} photos that are new to the model. `--split all` takes every plate that is."
        )
    samples = [s for s in samples if s.labels.keys() & card.means.keys() or (s.food and card.classes)]
    if not samples:
        raise InputError(f"No {split} photo in {data} has a label for {', '.join(card.quantities)}.")
    if frame_width:
        samples, outputs = _answer_with_widths(estimator, samples)
    if clouds:
        samples, outputs = _answer_with_clouds(estimator, samples)
    if not (frame_width or clouds):
        outputs = answer_samples(estimator, samples)
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise InputError("Some of the model's answers are not finite numbers: its file is damaged.")
    if per_photo is not None:
        _write_rows(Path(per_photo), card, samples, outputs)
    return score(card, samples, outputs)


def _check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
    if path.exists() and not path.read_bytes().startswith(",".join(_FIRST_COLUMNS).encode("utf-8-sig")):
        raise InputError(f"{path} exists and is not an earlier per-photo file. Pick another name.")


def _answer_with_widths(estimator: Estimator, samples: Sequence[Sample]) -> tuple[list[Sample], Outputs]:
    if not estimator.card.takes_frame_width:
        raise InputError("This model takes no frame width. A mobile model does if its data has frame_width_cm.")
    if not (kept := [sample for sample in samples if sample.frame_width_cm]):
        raise InputError("None of these photos has a frame_width_cm.")
    if len(kept) < len(samples):
        note(f"Left out {len(samples) - len(kept)} photos that have no frame_width_cm.")
    return kept, answer_with_widths(estimator, kept)


def _answer_with_clouds(estimator: Estimator, samples: Sequence[Sample]) -> tuple[list[Sample], Outputs]:
    from portion_toolkit.checkpoint import Checkpoint
    from portion_toolkit.clouds import load_cloud
    from portion_toolkit.data.check import usable

    if not (isinstance(estimator, Checkpoint) and estimator.takes_clouds):
        raise InputError("Only the run folder of a portionnet model that trained with clouds can be given them.")
    if not (kept := [sample for sample in usable(samples) if sample.has_cloud]):
        raise InputError("None of these photos has a cloud. `portion-data clouds` adds them.")
    if len(kept) < len(samples):
        note(f"Left out {len(samples) - len(kept)} photos that have no cloud.")
    return kept, answer_samples(estimator, kept, lambda sample, pixels: estimator(pixels, cloud=load_cloud(sample)))


def _write_rows(path: Path, card: Card, samples: Sequence[Sample], outputs: Outputs) -> None:
    names = [*card.quantities, *(["food"] if card.classes else [])]
    rows: list[list[object]] = [[*_FIRST_COLUMNS, *(column for name in names for column in (name, f"{name}_estimate"))]]
    ends = [bound for name in card.quantities for bound in bounds(name) if card.judges]
    rows[0] += [*ends, *(["status"] if card.judges else [])]
    for n, sample in enumerate(samples):
        row: list[object] = [str(sample.photo), sample.ref]
        rows.append(row)
        for name in card.quantities:
            row += [sample.labels.get(name), round(outputs[name][n].item(), 2)]
        if card.classes:
            row += [sample.food, card.classes[outputs[CLASS_SCORES][n].argmax()]]
        row += [round(outputs[bound][n].item(), 2) for bound in ends]
        if card.judges:
            row.append("refused" if outputs[REFUSAL][n] > 0 else "ok")
    write_csv(path, rows)
