"""Excel files: users' sheets, and those that public datasets keep their labels in."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from portion_toolkit.data.sheets.text import MAX_BYTES
from portion_toolkit.errors import InputError
from portion_toolkit.io.files import check_size

__all__ = ["CellError", "as_text", "is_workbook", "read_rows", "read_sheets", "totals"]

MAX_CELLS = 10_000_000
_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>(?!</)""")
_SHARED = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})<""")
_NEVER_CALCULATED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')

Sheet = dict[int, list[object]]  # the rows that are not blank, by the number that a spreadsheet shows


def is_workbook(path: Path) -> bool:
    return _signature(path) in (_XLSX, _XLS)


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Those that are not hidden. A cell that is merged down several rows is in each of them."""
    try:
        check_size(path, MAX_BYTES)
        if _signature(path) == _XLSX:
            _check_parts(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return {
                sheet.name: _rows(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None


def read_rows(path: Path, columns: Sequence[str]) -> list[dict[str, object]]:
    """The rows of every sheet that has these columns, which are named in lower case. A title may stand above them."""
    rows: list[dict[str, object]] = []
    for sheet in read_sheets(path).values():
        remaining = iter(sheet.values())
        for cells in remaining:
            if set(columns) <= set(header := [as_text(cell).lower() for cell in cells]):
                rows += [dict(zip(header, row, strict=True)) for row in remaining]
    if not rows:
        raise InputError(f"{path} has no sheet with rows under the columns {', '.join(columns)}.")
    return rows


def totals(rows: Sequence[dict[str, object]], quantities: dict[str, str]) -> dict[str, float]:
    """`quantities` has each one's column. One that any of the rows lacks a number for is left out."""
    columns = {name: [row[column] for row in rows] for name, column in quantities.items()}
    numbers = {name: [cell for cell in cells if isinstance(cell, int | float)] for name, cells in columns.items()}
    return {name: float(sum(found)) for name, found in numbers.items() if len(found) == len(rows)}


def as_text(cell: object) -> str:
    """As the spreadsheet shows it: plate 7 is not plate 7.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _rows(sheet: CalamineSheet) -> Sheet:
    rows: list[list[object]] = [
        [cell.strip() if isinstance(cell, str) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    filled = {n + 1: row for n, row in enumerate(rows) if row.count("") < len(row)}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return filled


def _check_parts(path: Path) -> None:
    """The reader allocates all of a sheet, from A1 to its farthest cell, and aborts the process if it cannot."""
    too_large = InputError(f"{path} unpacks to more than {MAX_BYTES // 10**6} MB. Split it, or take out its pictures.")
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f'{path} is not an Excel workbook. Save it as .xlsx or "CSV UTF-8".')
        if (size := sum(part.file_size for part in archive.infolist())) > MAX_BYTES:
            raise too_large
        shared, used, cells = list[int](), list[int](), 0
        for part in archive.infolist():
            with archive.open(part) as file:
                content = file.read(part.file_size + 1)  # with no length, a part that lies about it is unpacked whole
            if part.filename.lower().endswith("sharedstrings.xml"):
                shared = [len(text) for text in re.split(rb"</(?:\w+:)?si>|<si/>", content)]
            elif b"sheetData" in content:
                if formula := _NEVER_CALCULATED.search(content):
                    raise InputError(
                        f"{path}: the formula in cell {formula[1].decode()} has never been calculated. "
                        "Open the file in a spreadsheet and save it."
                    )
                height, width = _extent(content)
                if (cells := cells + height * width) > MAX_CELLS:
                    raise InputError(
                        f"{path} has more than {MAX_CELLS:,} cells: a sheet reaches row {height} and column {width}."
                    )
                used += map(int, _SHARED.findall(content))
    if size + sum(shared[index] for index in used if index < len(shared)) > MAX_BYTES:
        raise too_large


def _extent(sheet: bytes) -> tuple[int, int]:
    height, columns = 0, set()
    for cell in _FILLED.finditer(sheet):
        height = max(height, int(cell[2]))
        columns.add(cell[1])
    widths = (sum((letter - 64) * 26**n for n, letter in enumerate(name.upper()[::-1])) for name in columns)
    return height, max(widths, default=0)
