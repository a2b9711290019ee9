"""`evaluate`: a model's error on labelled photos that it has not seen."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from portion_export.runners import open_model
from portion_toolkit.card import CLASS_SCORES, Card
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.splits import Selection, unseen
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import Estimator, Outputs, answer_samples
from portion_toolkit.files import whole_file
from portion_toolkit.metrics import Scores, score

_FIRST_COLUMNS = ["photo", "found_at"]


def evaluate(
    model: str | Path | Estimator | None = None,
    *,
    data: str | Path,
    split: Selection = "test",
    per_photo: str | Path | None = None,
) -> Scores:
    """Score a run folder or an exported file (None: the starter). `per_photo` names a CSV to write as well."""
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


def _write_rows(path: Path, card: Card, samples: Sequence[Sample], outputs: Outputs) -> None:
    names = [*card.quantities, *(["food"] if card.classes else [])]
    with whole_file(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_FIRST_COLUMNS + [column for name in names for column in (name, f"{name}_estimate")])
        for n, sample in enumerate(samples):
            row: list[object] = [_text(str(sample.photo)), _text(sample.ref)]
            for name in card.quantities:
                row += [sample.labels.get(name), round(outputs[name][n].item(), 2)]
            if card.classes:
                row += [_text(sample.food or ""), _text(card.classes[outputs[CLASS_SCORES][n].argmax()])]
            writer.writerow(row)


def _text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
