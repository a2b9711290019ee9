"""A result file takes the place of an earlier one of its kind, and of nothing else."""

from pathlib import Path

from portion_toolkit.errors import InputError

_HEAD = 4096


def check_replaceable(path: Path, mark: str, kind: str) -> None:
    """`mark` stands near the start of every file of this kind."""
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
    if path.exists():
        with path.open("rb") as file:
            if mark.encode() not in file.read(_HEAD):
                raise InputError(f"{path} exists and is not an earlier {kind}. Pick another name.")
