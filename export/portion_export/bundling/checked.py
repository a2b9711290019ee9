"""Find the export that an app runs, and refuse it unless it is the very file that passed the gate."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from portion_export.bundling.apps import APPS, AppName
from portion_export.bundling.folder import Files
from portion_export.gate.report import JSON, Report
from portion_export.opening import open_file
from portion_export.self_test import PICTURE, SelfTest, checked_outputs, record
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import Card
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note
from portion_toolkit.io.files import checksum, is_hidden, parts

_HASHES = re.compile(rb'"seen":\{"train":\[[^]]*\],"val":\[[^]]*\]\}')


@dataclass(frozen=True)
class Checked:
    file: Path
    contents: Files  # the bytes that have the report's checksum, less any hashes of photos
    sha256: str  # of those contents
    precision: str
    card: Card
    self_test: SelfTest


def read_checked(exports: Path, app: AppName) -> Checked:
    target = APPS[app].target
    folder = _find(exports, target)
    report = _read_report(folder / JSON)
    if report.target != target:
        raise InputError(
            f"{folder} is an export for {TARGETS[report.target].title}, and the {app} app runs "
            f"{TARGETS[target].title}. Make one with: portion-export --target {target}"
        )
    if not report.passed or report.failures:
        raise InputError(f"The export in {folder} failed its gate{''.join(f': {f}' for f in report.failures[:1])}.")
    file = folder / TARGETS[target].file
    names = (part.relative_to(folder) for part in parts(file))
    contents = {name.as_posix(): (folder / name).read_bytes() for name in names if not is_hidden(name)}
    if not contents:
        raise InputError(f"{file} is missing. Export it again.")
    if checksum(contents.values()) != report.sha256:
        raise InputError(f"{file} is not the file that passed the gate: its checksum differs from its report's.")
    runner = open_file(target, file)
    if runner.card.kind != "dish":
        raise InputError(f'{file} is a model of kind "{runner.card.kind}". The apps show only whole-dish models.')
    test = report.self_test
    if test is None or test.picture != PICTURE.name:
        note(f"Its report has no answers for this release's self-test, so they are recorded now by {runner.runtime}.")
        test = record(runner)
    if {name: len(values) > 0 for name, values in test.outputs.items()} != dict.fromkeys(
        checked_outputs(runner.card), True
    ):
        raise InputError(f"{folder / JSON} is damaged: its self-test does not have the model's outputs.")
    contents = _without_hashes(contents)
    if (sha256 := checksum(contents.values())) != report.sha256:
        note(f"{file} lists hashes of its training photos. The app's copy does not, so its checksum differs.")
    return Checked(file, contents, sha256, report.precision, runner.card, test)


def _without_hashes(contents: Files) -> Files:
    """Formats 1 and 2 have them in the card. Spaces take their place, so no other byte of the file moves."""

    def blank(found: re.Match[bytes]) -> bytes:
        return found[0] if b'["' not in found[0] else b'"seen":{}'.ljust(len(found[0]))

    return {name: _HASHES.sub(blank, data) for name, data in contents.items()}


def _find(exports: Path, target: str) -> Path:
    if not exports.exists():
        raise InputError(f"There is no export at {exports}.")
    if exports.name in {each.file for each in TARGETS.values()}:
        exports = exports.parent
    found = [each for each in (exports, exports / target, exports / f"{target}.failed") if (each / JSON).is_file()]
    if not found:
        raise InputError(
            f"{exports} holds no {TARGETS[target].title} export with its {JSON}. "
            f"Make one with: portion-export --target {target}"
        )
    if found[0].name == target and (failed := found[0].with_name(f"{target}.failed")).exists():
        note(f"The latest export failed its gate ({failed}). This is the one before it.")
    return found[0]


def _read_report(path: Path) -> Report:
    try:
        return Report.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "report"
        raise InputError(f"{path} is damaged ({field}: {first['msg']}).") from None
