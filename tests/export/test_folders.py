"""An export replaces an earlier export, and loses nothing else."""

import shutil
import sys

import pytest

from conftest import TINY, command
from portion_export.gate import attempt as gate
from portion_export.targets import TARGETS
from portion_toolkit.io.files import checksum, parts


@pytest.fixture
def out(tiny_exports, tmp_path, monkeypatch):
    """With earlier exports. Converting again only copies them, and every file passes."""

    def attempt(_, target, precision, folder):
        copy = shutil.copytree if target == "coreml" else shutil.copy
        copy(tiny_exports / target / TARGETS[target].file, folder / TARGETS[target].file)
        report = gate.Report.model_validate_json((tiny_exports / target / "report.json").read_bytes())
        return report.model_copy(update={"drift": {}}), {}

    monkeypatch.setattr(gate.Gate, "attempt", attempt)
    monkeypatch.setattr(gate, "answer_samples", lambda *_: {})
    monkeypatch.setattr(gate, "answer_with_widths", lambda *_: {})
    return shutil.copytree(tiny_exports, tmp_path / "exports")


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_hidden_files_outlive_an_export(out):
    put(out / "onnx.failed/report.json", (out / "onnx/report.json").read_text())
    names = (".env", ".git/objects/1", ".DS_Store")
    mine = [put(out / folder / name) for folder in ("onnx", "onnx.failed") for name in names]
    assert command("export", TINY, "--target", "onnx", "--out", out).exit_code == 0
    assert [path.read_text() for path in mine] == ["mine"] * 6 and not (out / "onnx.failed/report.json").exists()


@pytest.mark.parametrize(
    "name",
    ["coreml/model.mlpackage/notes.txt", "coreml/model.mlpackage/Data/.env", "coreml/a/b", "coreml.failed/report.json"],
)
def test_any_other_file_stops_it(out, name):
    mine = put(out / name)
    done = command("export", TINY, "--target", "coreml", "--out", out)
    assert done.exit_code == 2 and "which an export would replace" in done.stderr and mine.read_text() == "mine"


def test_finders_file_in_a_package_neither_stops_it_nor_stays_in_it(out):
    package = out / "coreml/model.mlpackage"
    put(package / "Data/.DS_Store")
    assert command("export", TINY, "--target", "coreml", "--out", out).exit_code == 0
    assert not (package / "Data/.DS_Store").exists()
    assert checksum(part.read_bytes() for part in parts(package)) in (out / "coreml/report.json").read_text()


def test_a_file_that_is_saved_during_the_conversion_stops_it(out, monkeypatch):
    attempt = gate.Gate.attempt
    monkeypatch.setattr(gate.Gate, "attempt", lambda *given: put(out / "onnx/notes.txt") and attempt(*given))
    done = command("export", TINY, "--target", "onnx", "--out", out)
    assert done.exit_code == 2 and "notes.txt" in done.stderr and (out / "onnx/notes.txt").exists()


def test_where_core_ml_has_no_tools_the_other_targets_ship(out, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "coremltools.libmilstoragepython", None)
    done = command("export", TINY, "--target", "all", "--out", tmp_path / "new")
    assert done.exit_code == 0 and "Core ML is not available on this machine" in done.stderr
    assert {path.name for path in (tmp_path / "new").glob("[!.]*")} == {"executorch", "onnx"}
    for arguments in (
        ["export", TINY, "--target", "coreml", "--out", out],
        ["predict", "x.jpg", "--model", out / "coreml"],
    ):
        done = command(*arguments)
        assert done.exit_code == 2 and "only on macOS and x86-64 Linux" in done.stderr
