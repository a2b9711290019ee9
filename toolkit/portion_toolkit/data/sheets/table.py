"""A user's sheet, CSV or Excel, as rows under their columns' names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from portion_toolkit.artifact.card import QUANTITIES
from portion_toolkit.data.sheets import workbook
from portion_toolkit.data.sheets.columns import UNITS, Header, read_header
from portion_toolkit.data.sheets.numerals import decimal_marks, readings, without_unit
from portion_toolkit.data.sheets.paths import Finder
from portion_toolkit.data.sheets.text import SEPARATORS, csv_rows, read_csv_text
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note
from portion_toolkit.io.files import from_cell

_HEAD_ROWS, _HEAD_CHARACTERS = 50, 1_000_000  # in which the header is looked for
_TEXTS = ("photo", "name", "food", "group", "split", "cloud", "cloud_is_metric", "depth", "mask")

Rows = Iterable[tuple[int, Sequence[object]]]  # those that are not blank, by their numbers


class NoHeaderError(InputError):
    """The file is not a sheet of photos at all."""


class Table:
    def __init__(self, path: Path, title: str, rows: Rows, names: Collection[str], commas: bool = False) -> None:
        self.title, self.commas, self.finder = title, commas, Finder(path.parent)
        rows = list(rows)
        found = _find_header(rows, names)
        self.width, self.header, self.where = found.width, found.header, f"{path.parent / title}, row {found.number}"
        self.rows = [Row(self, f"row {number}", cells) for number, cells in rows if number > found.number]
        if self.header.twice:
            raise InputError(f"{self.where} has more than one `{self.header.twice[0]}` column.")
        # A plain CSV in the toolkit's own titles says by them which columns it means.
        exact = [column.exact for name, column in self.header.columns.items() if name in QUANTITIES]
        if not (commas and self.header.columns["photo"].exact and (any(exact) or not exact)):
            self.refuse_unclear()
        if self.header.unused:
            hint = "; ".join(self.header.unclear) or f"Quantities are named {', '.join(QUANTITIES)}"
            note(f"{title}, row {found.number}: not using the columns {', '.join(self.header.unused)[:500]}. {hint}.")

    def refuse_unclear(self) -> None:
        if self.header.unclear:
            raise InputError(f"{self.where}: {'; '.join(self.header.unclear)}.")

    @cached_property
    def decimal_mark(self) -> str | None:
        """What the sheet's numbers show it to be."""
        numbers = [column.index for name, column in self.header.columns.items() if name not in _TEXTS]
        cells = (row.cells[index] for row in self.rows for index in numbers if index < len(row.cells))
        marks = decimal_marks(cell for cell in cells if isinstance(cell, str))
        return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True, slots=True)
class Row:
    """Whatever is wrong with a cell is an `InputError` when it is asked for."""

    table: Table
    ref: str
    cells: Sequence[object]

    def text(self, name: str) -> str:
        return unicodedata.normalize("NFC", workbook.as_text(self._cell(name)))

    def number(self, name: str) -> float | None:
        if (cell := self._cell(name)) == "":
            return None
        factor = self.table.header.columns[name].factor
        if type(cell) is float:
            return cell * factor
        written, unit = without_unit(text := workbook.as_text(cell))
        if not (found := readings(written)) or (unit and unit not in UNITS.get(name, ())):
            raise InputError(f'{name} is "{text[:50]}": write a number such as 12.5, or leave the cell empty')
        if len(values := set(found.values())) > 1:
            if not (mark := self.table.decimal_mark or ("." if self.table.commas and "." in written else None)):
                low, high = sorted(values)
                raise InputError(f'{name} is "{text}", which may be {low:g} or {high:g}: write {high:g} or {written}0')
            values = {found[mark]}
        return values.pop() * (UNITS[name][unit] if unit else factor)

    def file(self, name: str) -> Path | None:
        if not (written := workbook.as_text(self._cell(name))):
            return None
        if (path := self.table.finder.find(written)) is None:
            raise InputError(f"there is no {name} at {self.table.finder.folder / written[:500]}")
        return path

    def _cell(self, name: str) -> object:
        if len(self.cells) > self.table.width and any(self.cells[self.table.width :]):
            raise InputError(f"it has {len(self.cells)} cells under {self.table.width} columns")
        column = self.table.header.columns.get(name)
        cell = self.cells[column.index] if column and column.index < len(self.cells) else ""
        if isinstance(cell, workbook.CellError):
            raise InputError(f"{name} is the error {cell.value}: mend its formula, or leave the cell empty")
        return from_cell(cell) if isinstance(cell, str) else cell


class Book:
    """A file's sheets. A CSV file is one sheet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sheets = workbook.read_sheets(path) if workbook.is_workbook(path) else None

    def has(self, sheet: str) -> bool:
        return any(title.strip().lower() == sheet for title in self.sheets or ())

    def table(self, sheet: str, names: Collection[str], besides: str = "") -> Table:
        """The sheet of that title or, if there is none, the only one with a column of photos."""
        if self.sheets is None:
            return self._csv(names)
        titles = [title for title in self.sheets if title.strip().lower() == sheet] or list(self.sheets)
        found = [title for title in titles if _find_header(self.sheets[title].items(), names).number]
        found = [title for title in found if title.strip().lower() != besides] or found
        if len(found) > 1:
            raise InputError(
                f'{self.path} lists photos in the sheets {", ".join(found)}. Name the one to use "{sheet}".'
            )
        if not found:
            first = next((cells for title in titles for cells in self.sheets[title].values()), [])
            raise self._no_header(",".join(map(workbook.as_text, first)))
        title = self.path.name if len(self.sheets) == 1 else f"{self.path.name}, sheet {found[0]}"
        return Table(self.path, title, self.sheets[found[0]].items(), names)

    def _csv(self, names: Collection[str]) -> Table:
        """The separator is the one that gives the best header."""
        text = read_csv_text(self.path)
        head = text[:_HEAD_CHARACTERS]
        headers = {each: _find_header(self._readable(head, each), names) for each in SEPARATORS}
        separator = max(SEPARATORS, key=lambda each: headers[each].rank)
        if not headers[separator].number:
            list(islice(csv_rows(self.path, head), 1))  # a stray quotation mark is the likelier cause
            raise self._no_header(head.strip().partition("\n")[0].strip())
        # Only so can a quoted cell hold the separator, in a file that has a space after each.
        spaced = bool(re.search(rf'{separator} +"[^"\r\n{separator}]*{separator}[^"\r\n]*"({separator}|\r|\n|$)', text))
        rows = csv_rows(self.path, text, separator, spaced=spaced)
        return Table(self.path, self.path.name, rows, names, commas=separator == ",")

    def _readable(self, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
        with suppress(InputError):
            yield from csv_rows(self.path, text, separator)

    def _no_header(self, first: str) -> NoHeaderError:
        return NoHeaderError(
            f"{self.path} has no `photo` column. A row near its top must name the columns, "
            + (f"and its first reads: {first[:100]}" if first else "and it is empty.")
        )


class _Found(NamedTuple):
    rank: tuple[bool, int]
    number: int  # 0 if there is none
    width: int
    header: Header


def _find_header(rows: Rows, names: Collection[str]) -> _Found:
    """The first row if it has `photo` among other titles, or else the one that names photos and the most besides."""
    best = _Found((False, 0), 0, 0, Header())
    for n, (number, cells) in enumerate(islice(rows, _HEAD_ROWS)):
        header = read_header([workbook.as_text(cell) for cell in cells], names)
        if photo := header.columns.get("photo"):
            rank = (n == 0 and photo.exact and len(header.columns) + len(header.unused) > 1, len(header.columns))
            best = _Found(rank, number, len(cells), header) if rank > best.rank else best
    return best
