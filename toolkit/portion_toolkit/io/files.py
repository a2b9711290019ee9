"""Writes that are whole or absent, whenever the process dies."""

import csv
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from portion_toolkit.errors import InputError

_FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts with one
_SCRATCH = ".portion-partial-"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write. It takes the place of `path` only if the block finishes."""
    scratch = path.with_name(f"{_SCRATCH}{uuid.uuid4().hex[:8]}.{path.name[-50:]}")  # writers go by its suffix
    try:
        yield scratch
        _flush(scratch)
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Text stays text when a spreadsheet opens the file."""
    with whole_file(path) as scratch, scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(
            [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA) else c for c in row] for row in rows
        )


def from_cell(cell: str) -> str:
    """The text that `write_csv` was given."""
    return cell.removeprefix("'") if cell[1:].startswith(_FORMULA) else cell


def is_hidden(relative: Path) -> bool:
    """Whether it is a dot file, or lies in a dot folder."""
    return any(part.startswith(".") for part in relative.parts)


@contextmanager
def whole_folder(path: Path, keep: Callable[[Path], bool] = is_hidden) -> Iterator[Path]:
    """Yield an empty scratch folder. It takes the place of `path` only if the block finishes. Hold `exclusive`.

    What `keep` accepts of the old folder, by its path within it, is carried over unless the block wrote the same path.
    """
    path = path.resolve()  # a link goes on leading to the folder
    scratch = path.with_name(f".portion-new-{path.name}")
    old = path.with_name(f".portion-old-{path.name}")

    def put_back() -> None:
        if old.exists() and not path.exists():
            old.rename(path)

    put_back()  # an earlier process may have died between the two renames below
    for leftover in (scratch, old):
        shutil.rmtree(leftover, ignore_errors=True)
    scratch.mkdir()
    try:
        yield scratch
        for file in parts(scratch):
            _flush(file)
        if path.exists():
            _carry_over(path, scratch, keep)
            path.rename(old)
        scratch.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        put_back()
        shutil.rmtree(scratch, ignore_errors=True)


def _carry_over(old: Path, new: Path, keep: Callable[[Path], bool], within: Path = Path()) -> None:
    """A folder that cannot be listed is an error, since its files would be left behind."""
    for name in (within / entry.name for entry in (old / within).iterdir()):
        source = old / name
        target = new / name
        if source.is_dir() and not source.is_symlink():
            if keep(name):
                target.mkdir(parents=True, exist_ok=True)
            _carry_over(old, new, keep, name)
        elif keep(name) and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            _link(source, target)
    if (new / within).is_dir():
        (new / within).chmod((old / within).stat().st_mode | stat.S_IRWXU)  # a private folder stays private


def _link(source: Path, target: Path) -> None:
    """A hard link takes no time or space, and the file stays the one that an editor has open."""
    if source.is_symlink():
        target.symlink_to(source.readlink())
        return
    try:
        target.hardlink_to(source)
    except OSError:  # FAT and many network drives have none
        shutil.copyfile(source, target)
        _flush(target)
        shutil.copystat(source, target)


def remove_files(folder: Path, *patterns: str) -> None:
    """Remove the files in `folder` that match, hidden ones aside, and then the folder if nothing else is in it."""
    for pattern in patterns:
        for file in folder.glob(pattern):
            if file.is_file() and not file.name.startswith("."):
                file.unlink()
    _sweep(folder.glob(f"{_SCRATCH}*"))
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other processes from writing it. The lock dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", folder):
        _sweep(folder.glob(f"{_SCRATCH}*"))
        yield


@contextmanager
def locked(lock: Path, folder: Path) -> Iterator[None]:
    """Hold the lock file that stands for `folder`, or refuse at once."""
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is being written by another process. Wait for it, or pick another --out.") from None
    with held:
        yield


@contextmanager
def own_folder(folder: Path, marker: str, settings: str) -> Iterator[None]:
    """Write in a folder that is new, or that the same command began with the same settings."""

    def is_begun() -> bool:
        if (folder / marker).is_file():
            if (begun := (folder / marker).read_text(encoding="utf-8")) != settings:
                raise InputError(
                    f"{folder} was begun with other settings: {begun}. Repeat them, or pick another --out."
                )
            return True
        if found := visible(folder):
            raise InputError(f"{folder} already holds {min(found)}. Pick a new or empty folder for --out.")
        return False

    is_begun()  # before a lock file is left in someone else's folder
    with exclusive(folder):
        if not is_begun():  # another process may have come and gone since
            write_text(folder / marker, settings)
        _sweep(folder.rglob(f"{_SCRATCH}*"))
        yield


def _sweep(leftovers: Iterable[Path]) -> None:
    """What a killed process was writing."""
    for path in leftovers:
        path.unlink(missing_ok=True)


def check_size(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path} is {size / 1e6:,.0f} MB, and the limit for such a file is {limit // 10**6:,} MB.")


def visible(folder: Path) -> set[str]:
    """The names in a folder, dot files aside. A folder that does not exist has none."""
    return {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")} if folder.exists() else set()


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def parts(path: Path) -> list[Path]:
    """A file, or the files of a package, in path order."""
    return sorted(part for part in (path, *path.rglob("*")) if part.is_file())


def checksum(contents: Iterable[bytes]) -> str:
    """Of a model's `parts`, as its report holds it."""
    return hashlib.sha256(b"".join(contents)).hexdigest()


def size_bytes(path: Path) -> int:
    return sum(part.stat().st_size for part in parts(path))
