"""A user's label sheet: a CSV with one row per photo."""

import csv
import re
from pathlib import Path

from portion_toolkit.card import QUANTITIES, Source
from portion_toolkit.console import note
from portion_toolkit.data.sample import Dataset, Sample, Split, impossible
from portion_toolkit.errors import InputError

SOURCE = Source(name="A private CSV dataset", licence="not stated")
_COLUMNS = {"photo", "food", "group", "split", *QUANTITIES}
_SPLITS: dict[str, Split | None] = {"": None, "train": "train", "val": "val", "validation": "val", "test": "test"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FAULTS_SHOWN = 10


def matches(path: Path) -> bool:
    return path.is_file() or (path / "labels.csv").is_file()


def read(path: Path) -> Dataset:
    path = path / "labels.csv" if path.is_dir() else path
    rows = _rows(path)
    header = [name.lower() for name in rows.pop(min(rows))] if rows else []
    if "photo" not in header:
        raise InputError(
            f"{path} has no `photo` column. Its first row must name the columns, with commas between them, "
            f"and it reads: {','.join(header)[:100]}"
        )
    if twice := sorted(name for name in _COLUMNS if header.count(name) > 1):
        raise InputError(f"{path} has more than one `{twice[0]}` column.")
    if unused := [name for name in header if name and name not in _COLUMNS]:
        note(f"{path.name}: not using the columns {', '.join(unused)}. Quantities are named {', '.join(QUANTITIES)}.")
    samples, faults = [], []
    for number, cells in rows.items():
        try:
            if any(cells[len(header) :]):
                raise InputError(f"it has {len(cells)} cells under {len(header)} columns")
            samples.append(_sample(dict(zip(header, cells, strict=False)), path.parent, f"row {number}"))
        except InputError as fault:
            faults.append(f"  row {number}: {fault}")
    if faults:
        more = [f"  and {len(faults) - _FAULTS_SHOWN} more rows"] if len(faults) > _FAULTS_SHOWN else []
        raise InputError("\n".join([f"{path} needs mending:", *faults[:_FAULTS_SHOWN], *more]))
    return Dataset(SOURCE, samples)


def _rows(path: Path) -> dict[int, list[str]]:
    """The rows that are not blank, by the number that a spreadsheet shows."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [[cell.strip() for cell in row] for row in csv.reader(file, strict=True)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{path} is not a UTF-8 CSV file ({error}). Save it as "CSV UTF-8".') from None
    return {number: row for number, row in enumerate(rows, 1) if any(row)}


def _sample(row: dict[str, str], folder: Path, ref: str) -> Sample:
    if not row.get("photo"):
        raise InputError("it names no photo")
    photo = folder / row["photo"].replace("\\", "/")
    if not photo.is_file():
        raise InputError(f"there is no photo at {photo}")
    labels = {}
    for name in QUANTITIES:
        if cell := row.get(name):
            if not _NUMBER.fullmatch(cell):
                raise InputError(f'{name} is "{cell}": write a number such as 12.5, or leave the cell empty')
            labels[name] = float(cell)
    if reason := impossible(labels):
        raise InputError(reason)
    if (split := row.get("split", "").lower()) not in _SPLITS:
        raise InputError(f'split is "{row["split"]}": write train, val or test, or leave the cell empty')
    food, group = row.get("food") or None, row.get("group", "")
    return Sample(photo=photo, ref=ref, labels=labels, food=food, group=group, split=_SPLITS[split])
