"""USDA's "FNDDS At A Glance" workbooks: fetching them, and reading them once."""

import hashlib
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.errors import InputError
from portion_toolkit.food import NUTRIENTS
from portion_toolkit.io.cache import user_cache
from portion_toolkit.io.files import own_folder, whole_file

FNDDS_URL = "https://www.ars.usda.gov/ARSUserFiles/80400530/apps"
_RELEASE = "2021-2023 FNDDS At A Glance - "
_VALUES, _PORTIONS = "FNDDS Nutrient Values", "Portions and Weights"
_CODE, _DESCRIPTION = "food code", "main food description"
_RENAMED = {
    "total_fat": "fat",
    "carbohydrate": "carb",
    "sugars_total": "sugars",
    "fiber_total_dietary": "fiber",
    "fatty_acids_total_saturated": "saturated_fat",
    "fatty_acids_total_monounsaturated": "monounsaturated_fat",
    "fatty_acids_total_polyunsaturated": "polyunsaturated_fat",
    "choline_total": "choline",
}
_ML = {"cup": 236.588, "fl oz": 29.574, "tablespoon": 14.787, "cubic inch": 16.387}
# What such a measure holds is not the food as it is served.
_NOT_AS_SERVED = re.compile(r"yield|dry(?! type)|melted|with ice|fl oz \(nfs|unpopped|cup ice")
_MARGIN = 0.15  # a heap on a plate is looser or tighter than a level cup


@dataclass(frozen=True)
class Columns:
    nutrients: NDArray[np.str_]  # [K]
    codes: NDArray[np.int64]  # [N]
    descriptions: NDArray[np.str_]  # [N]
    per_100g: NDArray[np.float64]  # [N, K]
    densities: NDArray[np.float64]  # [N, 2], NaN where no volume was weighed


def fetch_fndds(out: Path | None = None, *, url: str | None = None) -> Path:
    """Download the two workbooks into a folder, by default the one that `open_table()` looks in."""
    import requests
    from requests.adapters import HTTPAdapter

    from portion_toolkit.data.fetch import RETRY, get_file

    out, url = out or user_cache("fndds"), url or FNDDS_URL
    values, portions = (out / f"{_RELEASE}{title}.xlsx" for title in (_VALUES, _PORTIONS))
    # The values arrive last, and without them the folder counts as not fetched.
    with own_folder(out, ".portion-fetch", "fndds"), whole_file(values) as first, whole_file(portions) as second:
        with requests.Session() as session:
            session.mount(url, HTTPAdapter(max_retries=RETRY))
            first.write_bytes(get_file(session, url, values.name) or b"")
            second.write_bytes(get_file(session, url, portions.name) or b"")
        try:
            _read(first, second)
        except InputError:
            raise InputError(f"{url} does not serve FNDDS's workbooks. Save them with a browser instead.") from None
    return out


def load(path: Path | None) -> Columns | None:
    """From the workbook of nutrient values, or its folder. None if there is no path and nothing was fetched."""
    values = path if path and path.is_file() else _latest(path or user_cache("fndds"), _VALUES)
    if values is None:
        if path is None:
            return None
        raise InputError(f'{path} is not FNDDS\'s "{_VALUES}" workbook, nor a folder that holds it.')
    portions = values.with_name(values.name.replace(_VALUES, _PORTIONS))
    books = (values, portions if portions != values and portions.is_file() else _latest(values.parent, _PORTIONS))
    digest = hashlib.sha256(Path(__file__).read_bytes())  # another way of reading them is another table
    for book in filter(None, books):
        with book.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    cached = user_cache("tables") / f"{digest.hexdigest()[:32]}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), cached.open("rb") as file:
        return Columns(**np.load(file))
    columns = _read(*books)
    with suppress(OSError):  # a read-only home costs only time
        cached.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(cached) as scratch:
            np.savez(scratch, **vars(columns))
    return columns


def _latest(folder: Path, title: str) -> Path | None:
    """A browser may have put underscores or %20 for the spaces. Excel's own lock file starts with a tilde."""
    pattern = re.compile(rf"(?![.~]).*{title.replace(' ', '(.|%20)')}.*\.xlsx", re.IGNORECASE)
    return max((path for path in folder.glob("*") if pattern.fullmatch(path.name)), default=None)


def _read(values: Path, portions: Path | None) -> Columns:
    from portion_toolkit.data.sheets.workbook import read_rows

    rows = [row for row in read_rows(values, (_CODE, _DESCRIPTION, "energy (kcal)")) if row[_CODE] != ""]
    titles = {key: title for title in rows[0] if (key := _key(title))}
    if missing := [key for key in NUTRIENTS if key not in titles]:
        raise InputError(f"{values} has no column for {', '.join(missing)}.")
    titles = {key: titles[key] for key in (*NUTRIENTS, *titles)}
    for row in rows:
        for title in (_CODE, *titles.values()):
            if not isinstance(cell := row[title], int | float) or cell < 0:
                raise InputError(f"{values}: {row[_DESCRIPTION]} has {cell!r} under {title!r}, not an amount.")
    weighed = defaultdict(list)
    for row in read_rows(portions, (_CODE, "portion description")) if portions else []:
        grams = next((cell for title, cell in row.items() if title.startswith("portion weight")), None)
        if (ml := _volume_ml(str(row["portion description"]))) and isinstance(grams, int | float) and grams > 0:
            weighed[row[_CODE]].append(grams / ml)
    found = [weighed.get(row[_CODE], [np.nan]) for row in rows]
    return Columns(
        nutrients=np.array(list(titles)),
        codes=np.array([row[_CODE] for row in rows], np.int64),
        descriptions=np.array([str(row[_DESCRIPTION]) for row in rows]),
        per_100g=np.array([[row[title] for title in titles.values()] for row in rows], np.float64),
        densities=np.array([(min(each) * (1 - _MARGIN), max(each) * (1 + _MARGIN)) for each in found]).round(3),
    )


def _key(title: str) -> str | None:
    """From "vitamin d (d2 + d3) (mcg)" to "vitamin_d_ug". None for a column that is no nutrient."""
    if not (found := re.fullmatch(r"(.+?)\s*(?:\(.*\)\s*)?\((kcal|g|mg|mcg)(?:_\w+)?\)", title, re.DOTALL)):
        return None
    name = "_".join(re.findall(r"[a-z0-9]+", found[1].replace("b-", "b").replace("n-", "n")))
    name = f"fatty_acid_{name}" if name[:1].isdigit() else _RENAMED.get(name, name)
    return f"{name}_{found[2].replace('mcg', 'ug')}"


def _volume_ml(portion: str) -> float | None:
    found = re.match(rf"1 ({'|'.join(_ML)})\b", portion.lower())
    return _ML[found[1]] if found and not _NOT_AS_SERVED.search(portion.lower()) else None
