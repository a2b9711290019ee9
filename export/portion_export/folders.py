"""The folders that an export replaces. They may hold an earlier export, and nothing of anyone else's."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from portion_export.gate.report import HTML, JSON, Report
from portion_export.name_table import NAMES
from portion_export.seen import SEEN
from portion_export.targets import TARGETS
from portion_toolkit.errors import InputError
from portion_toolkit.io.files import whole_folder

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
    with whole_folder(report_folder(out, target, passed).resolve()) as scratch:  # a link stays a link
        yield scratch
        check_ours(out, target)  # a conversion can take minutes
    failed = report_folder(out, target, passed=False)
    if passed and failed.is_symlink():
        for name in (JSON, HTML):
            (failed / name).unlink(missing_ok=True)
    elif passed and failed.exists():
        shutil.rmtree(failed)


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
        if entry.is_symlink():
            yield path.as_posix()
        elif entry.is_dir():
            if path not in parents:
                yield path.as_posix()
        elif path.as_posix() not in ours and not _is_litter(entry):
            yield path.as_posix()


def _is_litter(file: Path) -> bool:
    """On a drive that is not Apple's, macOS keeps each file's attributes in one whose name starts with `._`."""
    is_attributes = file.name.startswith("._") and file.with_name(file.name.removeprefix("._") or file.name).exists()
    return is_attributes or file.name in _FILE_BROWSERS
