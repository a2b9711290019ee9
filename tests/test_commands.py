import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import TINY, command
from portion_export import predict
from portion_export.gate.photos import CHECK_PICTURES
from portion_export.targets import TARGETS
from portion_toolkit.artifact.starters import STARTERS

PICTURE = CHECK_PICTURES / "plate-03.jpg"


def modules_after(code):
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    report = "import os, sys; print(*sys.modules, *(f'{k}={v}' for k, v in os.environ.items() if 'TELEMETRY' in k))"
    done = subprocess.run([sys.executable, "-c", f"{code}\n{report}"], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.parametrize("target", TARGETS)
def test_every_kind_of_model_predicts_and_evaluates_alike(tiny_exports, plates, target):
    file = tiny_exports / target / TARGETS[target].file
    (reference,) = predict(PICTURE, TINY)
    line = json.loads(command("predict", PICTURE, "--model", file, "--json").stdout)
    assert line.pop("interval")["mass_g"] == pytest.approx(reference.interval["mass_g"], rel=0.1)
    assert line == {"photo": str(PICTURE), "status": "ok", "estimate": pytest.approx(reference.estimate, rel=0.1)}
    ours, theirs = (json.loads(command("eval", model, "--data", plates, "--json").stdout) for model in (TINY, file))
    maes = [scores["quantities"]["mass_g"]["model"]["mae"]["value"] for scores in (ours, theirs)]
    assert theirs["photos"] == 60 and maes[1] == pytest.approx(maes[0], rel=0.1)


def test_one_bad_photo_does_not_stop_the_others(tmp_path):
    shutil.copy(PICTURE, tmp_path / "b [red] 午餐.JPG")
    (tmp_path / "a.jpg").write_text("not a photo")
    result = command("predict", tmp_path, tmp_path / "gone.jpg", PICTURE, "--model", TINY, "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 2 and [line["status"] for line in lines] == ["error", "ok", "error", "ok"]
    assert lines[0]["estimate"] is None and "not a JPEG" in lines[0]["reason"]
    assert "b [red] 午餐.JPG  mass_g" in command("predict", tmp_path, "--model", TINY).stdout


def test_per_photo_file_holds_no_formula_and_replaces_only_its_own(trained, plates, tmp_path):
    for _ in range(2):
        result = command("eval", trained, "--data", plates, "--split", "all", "--per-photo", tmp_path / "rows.csv")
        assert result.exit_code == 0 and "Class accuracy" in result.stdout
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert {row["food"] for row in rows} == {"'=tomato<script>", "peas"}
    assert all(float(row["mass_g_estimate"]) > 0 for row in rows)
    before = plates.read_bytes()
    assert command("eval", trained, "--data", plates, "--per-photo", plates).exit_code == 2
    assert plates.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export", "nowhere", "--target", "onnx"], "no model at nowhere"),
        (["export", "--target", "onnx", "--data", "nowhere"], "no dataset at nowhere"),
        (["export", TINY, "--target", "executorch", "--precision", "w8"], "no w8 form"),
        (["export", "model.onnx", "--target", "onnx"], "already exported"),
        (["eval", "--data", CHECK_PICTURES], "has a label"),
        (["eval", "--data", PICTURE], "not UTF-8 text"),
        (["predict", PICTURE, "--model", "."], "damaged"),
        (["predict", PICTURE, "--model", "model.pte"], "damaged"),
        (["predict", PICTURE, "--model", "model.mlpackage"], "damaged"),
        (["predict", PICTURE, "--model", CHECK_PICTURES], "not a run folder"),
        (["predict", PICTURE, "--frame-width-cm", 0.3], "give it in cm"),
        (["predict", PICTURE, "--frame-width-cm", "nan"], "give it in cm"),
        (["bench", "nowhere"], "no model at nowhere"),
        (["train", "nowhere", "--out", "run"], "no dataset at nowhere"),
    ],
)
def test_mistakes_exit_2_with_their_cause(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for target in TARGETS.values():
        Path(target.file).write_text("something else")
    result = command(*arguments)
    assert result.exit_code == 2 and cause in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("card.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 4'), "format 4"),
        ("card.json", lambda data: data[:200], "damaged model card"),
        ("card.json", lambda data: data.replace(b'"width": 128', b'"width": 64'), "does not hold the model"),
        ("card.json", lambda data: data.replace(b'"encoder": "', b'"encoder": "local-dir:'), "names an encoder"),
        ("model.safetensors", lambda data: data[:9999], "damaged"),
    ],
)
def test_a_damaged_run_folder(tmp_path, name, change, cause):
    shutil.copytree(STARTERS[TINY], run := tmp_path / "run")
    (run / name).write_bytes(change((run / name).read_bytes()))
    result = command("predict", PICTURE, "--model", run)
    assert result.exit_code == 2 and cause in result.stderr


def test_export_is_quiet_and_ends_with_the_next_command(tmp_path):
    program = Path(sys.executable).with_name("portion-export")
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [program, TINY, "--target", "coreml"], cwd=tmp_path, capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0 and "Core ML w8 passed" in done.stdout
    assert done.stderr.splitlines() == [
        "Core ML: converting to w8 and checking on 48 pictures",
        "",
        "Next: portion-predict PHOTO --model exports/coreml/model.mlpackage",
    ]


def test_help_has_an_example_and_loads_no_torch():
    for name in ("train", "export", "predict", "eval", "bench"):
        assert f"Example:\n    portion-{name} " in command(name, "--help").stdout
    code = "from portion_export.cli import bench, evaluate, export, predict; from portion_toolkit.cli import train"
    assert not {"torch", "numpy"} & modules_after(code)


def test_predicting_from_onnx_loads_no_torch_and_turns_telemetry_off(tiny_exports):
    code = f"import portion_export; next(portion_export.predict({str(PICTURE)!r}, {str(tiny_exports / 'onnx')!r}))"
    loaded = modules_after(code)
    assert "torch" not in loaded and {"onnxruntime", "ORT_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_TELEMETRY=1"} <= loaded


def test_training_loads_no_exporter():
    loaded = modules_after("from portion_toolkit.training import train")
    assert "torch" in loaded and not {"executorch", "coremltools", "onnx", "onnxruntime", "portion_export"} & loaded
