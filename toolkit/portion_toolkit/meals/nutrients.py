"""From a food's name and grams to its nutrients, by USDA's Food and Nutrient Database for Dietary Studies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from portion_toolkit.meals.fndds import Columns, fetch_fndds, load
from portion_toolkit.meals.matching import Matcher

__all__ = ["Entry", "Table", "fetch_fndds", "open_table"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    code: int
    description: str
    per_100g: dict[str, float]
    density: tuple[float, float] | None  # the plausible range, in g/mL

    def amounts(self, mass_g: float) -> dict[str, float]:
        return {name: amount * mass_g / 100 for name, amount in self.per_100g.items()}


class Table:
    def __init__(self, columns: Columns) -> None:
        self.nutrients: list[str] = columns.nutrients.tolist()
        self._columns = columns
        self._rows = {code: row for row, code in enumerate(columns.codes.tolist())}
        self._matches: dict[str, Entry | None] = {}

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._columns.codes.tolist(), self._columns.descriptions.tolist())

    def match(self, name: str) -> Entry | None:
        """The entry for the food of this name. None if no entry is clearly that food."""
        if name not in self._matches:
            self._matches[name] = next(self.candidates(name), None)
        return self._matches[name]

    def by_code(self, code: int | None) -> Entry | None:
        return self[self._rows[code]] if code in self._rows else None

    def candidates(self, name: str) -> Iterator[Entry]:
        """Every entry that the name could mean, the likeliest first."""
        return (self[row] for row in self._matcher(name))

    def __getitem__(self, row: int) -> Entry:
        low, high = self._columns.densities[row].tolist()
        return Entry(
            code=int(self._columns.codes[row]),
            description=str(self._columns.descriptions[row]),
            per_100g=dict(zip(self.nutrients, self._columns.per_100g[row].tolist(), strict=True)),
            density=None if math.isnan(low) else (low, high),
        )

    def __len__(self) -> int:
        return len(self._columns.codes)


def open_table(path: str | Path | None = None) -> Table | None:
    """`path` is the workbook of nutrient values or its folder. Without one: what `fetch_fndds()` fetched, if it has."""
    columns = load(None if path is None else Path(path))
    return None if columns is None else Table(columns)
