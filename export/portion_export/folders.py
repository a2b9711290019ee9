"""The folders that an export replaces. Their hidden files are kept, and any other file of a user's is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from portion_export.gate.report import HTML, JSON, Report
from portion_export.name_table import NAMES
from portion_export.seen import SEEN
from portion_export.targets import TARGETS
from portion_toolkit.errors import InputError
from portion_toolkit.io.files import remove_files, whole_folder

_FILE_BROWSERS = {".DS_Store", "Thumbs.db", "desktop.ini"}  # they leave one in any folder that they show


def report_folder(out: Path, target: str, passed: bool) -> Path:
    return out / (target if passed else f"{target}.failed")


def check_ours(out: Path, target: str) -> None:
    spec = TARGETS[target]
    shipped = {NAMES, SEEN, spec.file, *(f"{spec.file}/{name}" for name in spec.contents)}
    for passed, ours in ((True, {JSON, HTML, *shipped}), (False, {JSON, HTML})):
        folder = report_folder(out, target, passed)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, which an export would replace. Move it, or pick another --out.")
        if found := next(_foreign(folder, ours if _has_report(folder) else set()), None):
            raise InputError(f"{folder} holds {found}, which an export would replace. Move it, or pick another --out.")


@contextmanager
def replacing(out: Path, target: str, passed: bool) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of the target's if the block finishes. A pass clears a failure."""
    with whole_folder(report_folder(out, target, passed), keep=_is_kept) as scratch:
        yield scratch
        check_ours(out, target)  # a conversion can take minutes
    if passed:
        remove_files(report_folder(out, target, passed=False), JSON, HTML)


def _is_kept(path: Path) -> bool:
    """Not within a package, whose every file counts towards its checksum and goes into an app."""
    return path.parts[0].startswith(".")


def _has_report(folder: Path) -> bool:
    try:
        Report.model_validate_json((folder / JSON).read_bytes())
    except (OSError, ValueError):
        return False
    return True


def _foreign(folder: Path, ours: set[str]) -> Iterator[str]:
    parents = {parent for name in ours for parent in Path(name).parents}
    for entry in sorted(folder.rglob("*")):
        path = entry.relative_to(folder)
        if _is_kept(path):
            continue
        expected = path in parents if entry.is_dir() else path.as_posix() in ours or _is_litter(entry)
        if entry.is_symlink() or not expected:
            yield path.as_posix()


def _is_litter(file: Path) -> bool:
    """On a drive that is not Apple's, macOS keeps each file's attributes in one whose name starts with `._`."""
    is_attributes = file.name.startswith("._") and file.with_name(file.name.removeprefix("._") or file.name).exists()
    return is_attributes or file.name in _FILE_BROWSERS
