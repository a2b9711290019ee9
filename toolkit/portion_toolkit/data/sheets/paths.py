"""Finding the files that a sheet names, though it was written on another system."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from portion_toolkit.errors import InputError


class Finder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._moved: dict[Path, PureWindowsPath] = {}

    def find(self, written: str) -> Path | None:
        """A path from a Windows drive that is not here is looked for by the longest ending that is."""
        if os.path.isfile(path := self.folder / written.replace("\\", "/")):  # noqa: PTH113, which a long name trips
            return path
        foreign = PureWindowsPath(written.strip('"'))  # Explorer's "Copy as path" adds the quotes
        if not foreign.drive:
            return None if foreign.root else self._whatever_the_case(foreign.parts)
        for start in range(1, len(foreign.parts)):
            if found := self._whatever_the_case(foreign.parts[start:]):
                if (other := self._moved.setdefault(found, foreign)) != foreign:
                    raise InputError(f"{foreign} and {other} would both be {found}: give paths relative to the sheet")
                return found
        return None

    def _whatever_the_case(self, parts: tuple[str, ...]) -> Path | None:
        """Windows and macOS ignore case, and macOS stores accents as characters of their own."""
        path = self.folder
        for part in parts:
            names = [part] if part == ".." else self._listing(path).get(_folded(part), [])
            if part not in names and len(names) != 1:
                return None
            path /= part if part in names else names[0]
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for entry in folder.iterdir() if folder.is_dir() else ():
                self._listings[folder][_folded(entry.name)].append(entry.name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
