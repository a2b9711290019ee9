"""onnxruntime-web's files, which the web app serves itself. They are pinned here and fetched by `npm`."""

import shutil
import subprocess
import tarfile
import tempfile
import zlib
from pathlib import Path

from portion_export.bundling.folder import Files, digest
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note

PACKAGE = "onnxruntime-web@1.31.1"
# The name in the app, then that in the package's dist/ and its SHA-256. Some hosts serve .mjs as no script.
PINNED = {
    "runtime/ort.js": ("ort.wasm.min.mjs", "c21d9c326d453a4a61398270c804d5979e118540597cb0c07f7b3d64e6098234"),
    "runtime/ort-wasm.js": (
        "ort-wasm-simd-threaded.mjs",
        "30ed0b5cd1182ede931fea448afb567d4dc705ec957af09f108a2be5f770dac3",
    ),
    "runtime/ort-wasm.wasm": (
        "ort-wasm-simd-threaded.wasm",
        "4b884c203b0fa48d057be3332c65513ff85aa3c5bddd6946acc0fab7ecda001d",
    ),
}
_BY_HAND = f"Run `npm pack {PACKAGE}` on any machine, and give its .tgz as --runtime."
_PATIENCE_S = 600


def runtime_files(copy: Path | None, app: Path) -> Files:
    """From a local copy of the package, else from the last bundle in `app`, else from npm."""
    if copy is not None:
        return _read(copy)
    earlier = {name: (app / name).read_bytes() for name in PINNED if (app / name).is_file()}
    if all(digest(earlier.get(name, b"")) == sha256 for name, (_, sha256) in PINNED.items()):
        return earlier
    with tempfile.TemporaryDirectory() as folder:
        return _read(_fetch(Path(folder)))


def _fetch(folder: Path) -> Path:
    if not (npm := shutil.which("npm")):
        raise InputError(f"The web app needs {PACKAGE}, and there is no npm here to fetch it. {_BY_HAND}")
    note(f"Fetching {PACKAGE} with npm")
    command = [npm, "pack", PACKAGE, "--ignore-scripts", "--prefer-offline", "--loglevel=error", "--no-update-notifier"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", timeout=_PATIENCE_S)
    except subprocess.TimeoutExpired:
        raise InputError(f"npm did not fetch {PACKAGE} in {_PATIENCE_S} seconds. {_BY_HAND}") from None
    if done.returncode or not (archives := list(folder.glob("*.tgz"))):
        cause = next(iter(done.stderr.strip().splitlines()), "it gave no reason")
        raise InputError(f"npm could not fetch {PACKAGE} ({cause}). {_BY_HAND}")
    return archives[0]


def _read(copy: Path) -> Files:
    sources = {source for source, _ in PINNED.values()}
    try:
        if copy.is_dir():
            found = {source: (copy / "dist" / source).read_bytes() for source in sources}
        else:
            with tarfile.open(copy) as archive:
                wanted = ((entry.name.removeprefix("package/dist/"), entry) for entry in archive if entry.isfile())
                files = ((name, archive.extractfile(entry)) for name, entry in wanted if name in sources)
                found = {name: file.read() for name, file in files if file}
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "not a whole .tgz"
        raise InputError(f"{copy} is no copy of {PACKAGE} ({cause}). {_BY_HAND}") from None
    for source, sha256 in PINNED.values():
        if digest(found.get(source, b"")) != sha256:
            raise InputError(f"{copy} is not {PACKAGE}: dist/{source} is missing or has another checksum.")
    return {name: found[source] for name, (source, _) in PINNED.items()}
