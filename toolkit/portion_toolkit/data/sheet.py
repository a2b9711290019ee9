"""A user's label sheet: a CSV with one row per photo."""

import csv
import os
import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from portion_toolkit.card import QUANTITIES, Source
from portion_toolkit.console import note
from portion_toolkit.data.sample import FILES, Dataset, Sample, Split, check_frame_width, impossible
from portion_toolkit.errors import InputError
from portion_toolkit.files import from_cell, write_csv, write_text
from portion_toolkit.photo import fingerprint

SOURCE = Source(name="A private CSV dataset", licence="not stated")
LABELS = "labels.csv"
ORIGIN = "portion-source.json"
_WRITTEN = ".labels-fingerprint"
_MEASURES = ("frame_width_cm", "depth_unit_m", "focal_px")
_COLUMNS = ("photo", *QUANTITIES, "food", "group", "split", "cloud", "cloud_is_metric", "depth", "mask", *_MEASURES)
_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0", "")
_SPLITS: dict[str, Split | None] = {"": None, "train": "train", "val": "val", "validation": "val", "test": "test"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class _Origin(BaseModel):
    source: Source
    rendered: bool = False


def matches(path: Path) -> bool:
    return path.is_file() or (path / LABELS).is_file()


def read(path: Path) -> Dataset:
    path = path / LABELS if path.is_dir() else path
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
    origin, samples, faults = _origin(path.with_name(ORIGIN)), [], []
    for number, cells in rows.items():
        try:
            if any(cells[len(header) :]):
                raise InputError(f"it has {len(cells)} cells under {len(header)} columns")
            row = dict(zip(header, map(from_cell, cells), strict=False))
            samples.append(_sample(row, path.parent, f"row {number}", origin.rendered))
        except InputError as fault:
            faults.append(f"row {number}: {fault}")
    return Dataset(origin.source, samples, faults)


def _rows(path: Path) -> dict[int, list[str]]:
    """The rows that are not blank, by the number that a spreadsheet shows."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [[cell.strip() for cell in row] for row in csv.reader(file, strict=True)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{path} is not a UTF-8 CSV file ({error}). Save it as "CSV UTF-8".') from None
    return {number: row for number, row in enumerate(rows, 1) if any(row)}


def _sample(row: dict[str, str], folder: Path, ref: str, rendered: bool) -> Sample:
    photo, cloud, depth, mask = (_file(row, name, folder) for name in FILES)
    if photo is None:
        raise InputError("it names no photo")
    labels = {name: value for name in QUANTITIES if (value := _number(row, name)) is not None}
    if reason := impossible(labels):
        raise InputError(reason)
    if (split := row.get("split", "").lower()) not in _SPLITS:
        raise InputError(f'split is "{row["split"]}": write train, val or test, or leave the cell empty')
    if (metric := row.get("cloud_is_metric", "").lower()) not in (*_TRUE, *_FALSE):
        raise InputError(f'cloud_is_metric is "{row["cloud_is_metric"]}": write true or false')
    measures = [_number(row, name) for name in _MEASURES]
    for name, value in zip(_MEASURES, measures, strict=True):
        if value is not None and not 0 < value < 1e6:
            raise InputError(f"{name} is {value:g}: leave the cell empty if it is not known")
    frame_width_cm, depth_unit_m, focal_px = measures
    check_frame_width(frame_width_cm)
    return Sample(
        photo=photo,
        ref=ref,
        labels=labels,
        food=row.get("food") or None,
        group=row.get("group", ""),
        split=_SPLITS[split],
        rendered=rendered,
        frame_width_cm=frame_width_cm,
        cloud=cloud,
        cloud_is_metric=metric in _TRUE,
        depth=depth,
        depth_unit_m=depth_unit_m,
        focal_px=focal_px,
        mask=mask,
    )


def _file(row: dict[str, str], name: str, folder: Path) -> Path | None:
    if not row.get(name):
        return None
    if not (path := folder / row[name].replace("\\", "/")).is_file():
        raise InputError(f"there is no {name} at {path}")
    return path


def _number(row: dict[str, str], name: str) -> float | None:
    if (cell := row.get(name)) and not _NUMBER.fullmatch(cell):
        raise InputError(f'{name} is "{cell}": write a number such as 12.5, or leave the cell empty')
    return float(cell) if cell else None


def write(folder: Path, dataset: Dataset) -> Path:
    """Write a dataset as a sheet that `read` gives back, with the credit that its source is due."""

    def cells(sample: Sample) -> dict[str, object]:
        files = {name: _relative(path, folder) for name in FILES if (path := getattr(sample, name))}
        group = None if sample.group_is_guessed else sample.group
        metric = str(sample.cloud_is_metric).lower() if sample.cloud else None
        return vars(sample) | dict(sample.labels) | files | {"group": group, "cloud_is_metric": metric}

    rows = [cells(sample) for sample in dataset.samples]
    header = [name for name in _COLUMNS if any(row.get(name) is not None for row in rows)]
    origin = _Origin(source=dataset.source, rendered=any(sample.rendered for sample in dataset.samples))
    write_text(folder / ORIGIN, origin.model_dump_json(indent=1) + "\n")
    (folder / _WRITTEN).unlink(missing_ok=True)
    write_csv(folder / LABELS, [header, *([row.get(name) for name in header] for row in rows)])
    write_text(folder / _WRITTEN, fingerprint(folder / LABELS))
    return folder / LABELS


def refuse_if_edited(folder: Path) -> None:
    """Call this before work that will end in another `write`."""
    path, written = folder / LABELS, folder / _WRITTEN
    if path.exists() and written.exists() and fingerprint(path) != written.read_text(encoding="ascii"):
        raise InputError(f"{path} has been edited, and would be replaced. Rename it, or pick another --out.")


def _relative(path: Path, folder: Path) -> str:
    """So that the two folders can move together. On Windows, no relative path leads to another drive."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _origin(path: Path) -> _Origin:
    try:
        return _Origin.model_validate_json(path.read_bytes()) if path.is_file() else _Origin(source=SOURCE)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from None
