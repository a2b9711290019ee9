"""A user's label sheet: a CSV or a workbook with one row per photo."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

from pydantic import BaseModel, ValidationError

from portion_toolkit.artifact.card import QUANTITIES, Source
from portion_toolkit.data.sample import FILES, Dataset, Sample, Split, check_frame_width, impossible
from portion_toolkit.data.sheets import foods_sheet
from portion_toolkit.data.sheets.foods_sheet import FOODS
from portion_toolkit.data.sheets.paths import Finder
from portion_toolkit.data.sheets.table import Book, NoHeaderError, Row, Table
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note
from portion_toolkit.io.files import whole_file, write_csv, write_text
from portion_toolkit.io.photo import fingerprint

SOURCE = Source(name="A private CSV dataset", licence="not stated")
LABELS = "labels.csv"
ORIGIN = "portion-source.json"
_WRITTEN = ".labels-fingerprint"
_MEASURES = ("frame_width_cm", "depth_unit_m", "focal_px")
_GEOMETRY = ("cloud", "cloud_is_metric", "depth", "mask", *_MEASURES)
_COLUMNS = ("photo", *QUANTITIES, "food", "group", "split", *_GEOMETRY, "model_labelled")
_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0", "")
_SPLITS: dict[str, Split | None] = {"": None, "train": "train", "val": "val", "validation": "val", "test": "test"}


class _Origin(BaseModel):
    source: Source
    rendered: bool = False


def matches(path: Path) -> bool:
    return path.is_file() or bool(_named(path, "labels"))


def read(path: Path) -> Dataset:
    book = Book(_first(_named(path, "labels")) if path.is_dir() else path)
    origin, samples, faults = _origin(book.path.with_name(ORIGIN)), [], []
    table = book.table("labels", _COLUMNS, besides="foods")
    for row in table.rows:
        try:
            samples.append(_sample(row, origin.rendered))
        except InputError as fault:
            faults.append(f"{row.ref}: {fault}")
    dataset, foods = Dataset(origin.source, samples, faults), _foods(book)
    return foods_sheet.with_foods(dataset, foods) if foods and foods.title != table.title else dataset


def _named(folder: Path, stem: str) -> list[Path]:
    return [path for suffix in ("csv", "xlsx") if (path := Finder(folder).find(f"{stem}.{suffix}"))]


def _first(paths: list[Path]) -> Path:
    if len(paths) > 1:
        note(f"Reading {paths[0].name}, not {paths[1].name}.")
    return paths[0]


def _foods(labels: Book) -> Table | None:
    beside = [path for path in _named(labels.path.parent, "foods") if not path.samefile(labels.path)]
    if not (paths := [labels.path, *beside] if labels.has("foods") else beside):
        return None
    path = _first(paths)
    try:
        return (labels if path == labels.path else Book(path)).table("foods", foods_sheet.COLUMNS)
    except NoHeaderError as error:  # a table of nutrients, say
        note(f"Not reading any foods: {error}")
        return None


def _sample(row: Row, rendered: bool) -> Sample:
    photo, cloud, depth, mask = map(row.file, FILES)
    if photo is None:
        raise InputError("it names no photo")
    labels = {name: value for name in QUANTITIES if (value := row.number(name)) is not None}
    if reason := impossible(labels):
        raise InputError(reason)
    if (split := row.text("split").lower()) not in _SPLITS:
        raise InputError(f'split is "{row.text("split")}": write train, val or test, or leave the cell empty')
    measures = [row.number(name) for name in _MEASURES]
    for name, value in zip(_MEASURES, measures, strict=True):
        if value is not None and not 0 < value < 1e6:
            raise InputError(f"{name} is {value:g}: leave the cell empty if it is not known")
    frame_width_cm, depth_unit_m, focal_px = measures
    check_frame_width(frame_width_cm)
    return Sample(
        photo=photo,
        ref=row.ref,
        labels=labels,
        food=row.text("food") or None,
        group=row.text("group"),
        split=_SPLITS[split],
        rendered=rendered,
        model_labelled=_flag(row, "model_labelled"),
        frame_width_cm=frame_width_cm,
        cloud=cloud,
        cloud_is_metric=_flag(row, "cloud_is_metric"),
        depth=depth,
        depth_unit_m=depth_unit_m,
        focal_px=focal_px,
        mask=mask,
    )


def _flag(row: Row, column: str) -> bool:
    if (word := row.text(column).lower()) not in (*_TRUE, *_FALSE):
        raise InputError(f'{column} is "{row.text(column)}": write true or false')
    return word in _TRUE


def write(folder: Path, dataset: Dataset, amounts: Mapping[tuple[Path, str], Mapping[str, float]] = {}) -> Path:
    """Write a dataset as sheets that `read` gives back, with the credit that its source is due.

    `amounts` has further quantities of foods, by photo and name.
    """
    any_by_model = any(sample.model_labelled for sample in dataset.samples)

    def cells(sample: Sample) -> dict[str, object]:
        files = {name: _relative(path, folder) for name in FILES if (path := getattr(sample, name))}
        group = None if sample.group_is_guessed else sample.group
        flags = {
            "cloud_is_metric": str(sample.cloud_is_metric).lower() if sample.cloud else None,
            "model_labelled": str(sample.model_labelled).lower() if any_by_model else None,
        }
        return vars(sample) | dict(sample.labels) | files | flags | {"group": group}

    rows = [cells(sample) for sample in dataset.samples]
    foods = {
        (sample.photo, food.name): {"photo": row["photo"], **amounts.get((sample.photo, food.name), {})}
        | foods_sheet.cells(food)
        for sample, row in zip(dataset.samples, rows, strict=True)
        for food in sample.foods
    }
    origin = _Origin(source=dataset.source, rendered=any(sample.rendered for sample in dataset.samples))
    write_text(folder / ORIGIN, origin.model_dump_json(indent=1) + "\n")
    with ExitStack() as stack:  # neither sheet takes its place until both are whole
        scratches = [stack.enter_context(whole_file(folder / LABELS))]
        _write_rows(scratches[0], _COLUMNS, rows)
        if foods:
            scratches.append(stack.enter_context(whole_file(folder / FOODS)))
            _write_rows(scratches[1], foods_sheet.COLUMNS, list(foods.values()))
        # The old and the new are both on record, so that an edit is known for one wherever the process dies.
        versions = zip_longest(_fingerprints(folder).values(), map(fingerprint, scratches), fillvalue="")
        write_text(folder / _WRITTEN, "\n".join(map(" ".join, versions)))
        if not foods:
            (folder / FOODS).unlink(missing_ok=True)
    return folder / LABELS


def _write_rows(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, object]]) -> None:
    header = [name for name in columns if any(row.get(name) is not None for row in rows)]
    write_csv(path, [header, *([row.get(name) for name in header] for row in rows)])


def refuse_if_edited(folder: Path) -> None:
    """Call this before work that will end in another `write`."""
    written = (folder / _WRITTEN).read_text(encoding="ascii").split("\n") if (folder / _WRITTEN).exists() else []
    for (path, now), then in zip(_fingerprints(folder).items(), written, strict=False):
        if now and now not in then.split():
            raise InputError(f"{path} has been edited, and would be replaced. Rename it, or pick another --out.")


def _fingerprints(folder: Path) -> dict[Path, str]:
    return {path: fingerprint(path) if path.exists() else "" for path in (folder / LABELS, folder / FOODS)}


def _relative(path: Path, folder: Path) -> str:
    """So that the two folders can move together. On Windows, no relative path leads to another drive."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _origin(path: Path) -> _Origin:
    try:
        return _Origin.model_validate_json(path.read_bytes()) if path.is_file() else _Origin(source=SOURCE)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from None
