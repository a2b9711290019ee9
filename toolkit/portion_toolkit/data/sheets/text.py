"""The text files that labels come in."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from portion_toolkit.errors import InputError
from portion_toolkit.io.files import check_size

MAX_BYTES = 200_000_000
MAX_LINES = 2_000_000
MAX_CELLS = 30_000_000
SEPARATORS = ",;\t"


def read_text(path: Path) -> str:
    check_size(path, MAX_BYTES)
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'{path} is not UTF-8 text, from line {line}. Save it as "CSV UTF-8" or .xlsx.') from None


def read_csv_text(path: Path) -> str:
    text = read_text(path)
    if max(map(text.count, "\r\n")) > MAX_LINES or max(map(text.count, SEPARATORS)) > MAX_CELLS:
        raise InputError(f"{path} has more than {MAX_LINES:,} rows or {MAX_CELLS:,} cells. Split it.")
    return text


def csv_rows(path: Path, text: str, separator: str = ",", *, spaced: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, by the number that a spreadsheet shows."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=spaced, strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: a quotation mark is out of place ({error}).") from None


def read_records(path: Path, columns: Sequence[str]) -> list[dict[str, str]]:
    """The rows of a public dataset's CSV, which must have these columns."""
    header, *rows = [cells for _, cells in csv_rows(path, read_csv_text(path))] or [[]]
    if missing := [name for name in columns if name not in header]:
        raise InputError(f"{path} has no `{missing[0]}` column.")
    return [dict.fromkeys(columns, "") | dict(zip(header, cells, strict=False)) for cells in rows]
