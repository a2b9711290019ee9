"""An app's folder: replaced whole or not at all, and with its owner's work kept."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from portion_toolkit.errors import InputError
from portion_toolkit.io.files import locked, whole_folder

Files = dict[str, bytes]  # by path within a folder
MANIFEST = ".portion-bundle.json"


class Manifest(BaseModel):
    app: str
    files: dict[str, str] = {}  # the SHA-256 of each file as the last bundle had it


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class AppFolder:
    path: Path
    scratch: Path
    last: Manifest
    dropped: set[Path]  # files of the last bundle that this one lacks

    def write(self, editable: Files, exact: Files) -> tuple[list[str], list[str]]:
        """Returns the edited files that were kept and the deleted ones that were restored.

        An edit stays if the file is `editable` and the bundle has no new version of it. Any other edit is an error.
        """
        files = editable | exact
        old = self.last.files
        new = {name: digest(data) for name, data in files.items()}
        # Names come from the folder and not from its manifest, so that none can lead out of it.
        present = {part.relative_to(self.path).as_posix(): part for part in self.path.rglob("*")}
        found = {
            name: digest(part.read_bytes()) if part.is_file() and not part.is_symlink() else "no file"
            for name, part in present.items()
            if name in new or name in old
        }
        edited = {name for name, now in found.items() if now not in (old.get(name), new.get(name))}
        kept = {name for name in edited & editable.keys() if old.get(name) == new[name]}
        folders = {parent.as_posix() for name in files for parent in Path(name).parents}
        in_the_way = {n for n in folders & present.keys() if present[n].is_symlink() or not present[n].is_dir()}
        if clashes := sorted(edited - kept | in_the_way):
            raise InputError(
                f"Bundling would lose your changes to these in {self.path}: {', '.join(clashes)}. "
                "Move them away and merge them afterwards, or pick another --out."
            )
        self.dropped.update(map(Path, found.keys() - new.keys()))
        for name in files.keys() - kept:
            if found.get(name) != new[name]:  # an untouched file keeps its time, and is not built again
                (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (self.scratch / name).write_bytes(files[name])
        manifest = Manifest(app=self.last.app, files=new)
        (self.scratch / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        return sorted(kept), sorted(old.keys() & new.keys() - found.keys())


@contextmanager
def rewriting(out: Path, app: str) -> Iterator[AppFolder]:
    path = out.resolve()
    if Path.cwd().is_relative_to(path):
        raise InputError(f"{out} holds the current folder, so it cannot be replaced. Run this from outside it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".portion-lock-{path.name}")  # beside the folder, which is about to be replaced
    dropped: set[Path] = set()
    with locked(lock, out), whole_folder(path, keep=lambda name: name not in dropped) as scratch:
        yield AppFolder(path, scratch, _last_bundle(path, app), dropped)


def _last_bundle(path: Path, app: str) -> Manifest:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return Manifest(app=app)
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} exists, and portion-bundle did not make it. Pick a new or empty folder for --out.")
    try:
        last = Manifest.model_validate_json((path / MANIFEST).read_bytes())
    except ValidationError:
        raise InputError(f"{path / MANIFEST} is damaged, so edits cannot be told apart. Pick another --out.") from None
    if last.app != app:
        raise InputError(f"{path} holds the {last.app} app. Pick another --out for the {app} app.")
    return last
