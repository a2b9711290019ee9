"""`bundle`: an app project with a checked model inside."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from portion_export.bundling.apps import APPS, AppName
from portion_export.bundling.checked import Checked, read_checked
from portion_export.bundling.folder import Files, rewriting
from portion_export.bundling.web_runtime import runtime_files
from portion_export.self_test import PICTURE, PIXEL_LIMIT, tolerances
from portion_toolkit.errors import InputError
from portion_toolkit.io.files import parts
from portion_toolkit.io.photo import load_photo

# What an IDE leaves in a checkout's copy of an app.
_LITTER = {".DS_Store", ".build", ".gradle", ".idea", ".kotlin", ".swiftpm", "build", "local.properties", "xcuserdata"}


@dataclass(frozen=True)
class Bundle:
    app: AppName
    folder: str
    model: str  # its path within the folder
    precision: str
    sha256: str
    kept: list[str]  # files of the app that were edited since the last bundle, and stay so
    restored: list[str]  # and those that were deleted, and are back


def bundle(exports: str | Path, *, app: AppName, out: str | Path, runtime: str | Path | None = None) -> Bundle:
    """Write the project of an app to `out`, with the model that `export` left in `exports` or `exports/<target>`.

    Bundling into the same folder again changes the model and keeps what was edited or added there. `runtime` is a local
    copy of onnxruntime-web, as a .tgz or a folder; without one, `npm` fetches it for the web app.
    """
    if app not in APPS:
        raise InputError(f"There is no app {app}. Choose from {', '.join(APPS)}.")
    if runtime is not None and app != "web":
        raise InputError("--runtime is a copy of onnxruntime-web, which only the web app uses.")
    checked, spec = read_checked(Path(exports), app), APPS[app]
    if Path(out).resolve().is_relative_to(checked.file.parent.resolve()):
        raise InputError(f"{out} is within the export, which the next export replaces. Pick another --out.")
    model = {f"{spec.assets}/{name}": data for name, data in (checked.contents | _self_test(checked)).items()}
    if app == "android":
        model["estimator/executorch.version"] = _executorch_version(checked)
    with rewriting(Path(out), app) as folder:
        if app == "web":
            model |= runtime_files(None if runtime is None else Path(runtime), folder.path)
        kept, restored = folder.write(editable=_template(app), exact=model)
    path = f"{spec.assets}/{checked.file.name}"
    return Bundle(app, str(out), path, checked.precision, checked.sha256, kept, restored)


def _template(app: AppName) -> Files:
    """A wheel has the apps in this package. A checkout has them at its root."""
    here = Path(__file__).parent
    root = here / "templates" / app if (here / "templates").is_dir() else here.parents[2] / f"{app}_demo"
    files = {part.relative_to(root): part for part in parts(root)}
    if not files:
        raise InputError(f"This install of portion-toolkit lacks the {app} app. Install it again.")
    return {name.as_posix(): part.read_bytes() for name, part in files.items() if _LITTER.isdisjoint(name.parts)}


def _self_test(checked: Checked) -> Files:
    test, limits = checked.self_test, tolerances(checked.card, checked.self_test)
    expected = {
        "sha256": checked.sha256,
        "frame_width_cm": test.frame_width_cm,
        "pixel_tolerance": PIXEL_LIMIT,
        "outputs": [{"name": name, "values": test.outputs[name], "tolerance": limit} for name, limit in limits.items()],
    }
    return {
        "self_test.json": json.dumps(expected).encode(),
        "self_test.jpg": PICTURE.read_bytes(),
        "self_test.bin": load_photo(PICTURE, checked.card.image_size).tobytes(),
    }


def _executorch_version(checked: Checked) -> bytes:
    """A .pte may not load in an earlier runtime, and a later one may lack its kernels."""
    release = re.fullmatch(r"(\d+\.\d+\.\d+)(\+\w+)?", checked.card.tools.get("executorch", ""))
    if not release:
        raise InputError(f"{checked.file} names no release of ExecuTorch for the app to use. Export it again.")
    return f"{release[1]}\n".encode()
