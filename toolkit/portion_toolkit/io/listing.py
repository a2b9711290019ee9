"""A user's own files in a folder, without what systems and network drives keep among them."""

import os
from collections.abc import Collection
from pathlib import Path

from portion_toolkit.io.console import note

# Thumbnails, bins and snapshots whose names do not start with a dot, in lower case.
_SYSTEM_FOLDERS = {
    *("@eadir", "@sharesnap", "#recycle", "#snapshot"),  # Synology; ASUSTOR and TerraMaster name their bins so too
    *("@__thumb", "@recently-snapshot", "@recycle", "@transcode"),  # QNAP
    *("trashbox", "~snapshot", "~snapsht"),  # Buffalo, NetApp
    *("network recycle bin", "network trash folder", "recycle bin", "temporary items"),  # other file servers
    *("$recycle.bin", "recycler", "system volume information"),  # Windows
    *("__macosx", "lost+found", "lost.dir"),  # macOS's zip files, Linux, Android
}


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files in and below a folder that have one of these suffixes, in any case, in name order.

    A dead link with such a suffix is listed, for whoever opens it to report. Any other, a link to a folder and a
    folder that cannot be read are named in a note.
    """

    def unreadable(error: OSError) -> None:
        note(f"Left out {error.filename}: {error.strerror}.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=unreadable) if folder.is_dir() else ():
        folders[:] = [name for name in folders if not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS]
        for path in sorted(Path(parent, name) for name in folders + files if not name.startswith(".")):
            if path.suffix.lower() in suffixes and (path.is_file() or is_dead_link(path)):
                found.append(path)
            elif is_dead_link(path):
                note(f"{why_dead(path)}.")
            elif path.is_symlink() and path.is_dir():
                note(f"Left out {path}: links to folders are not followed.")
    return sorted(found)


def is_dead_link(path: Path) -> bool:
    return path.is_symlink() and not path.exists()


def why_dead(link: Path) -> str:
    return f"{link} is a link to {link.readlink()}, which is not there"
