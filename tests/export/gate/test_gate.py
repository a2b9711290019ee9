"""The gate can fail. A small model is converted for real, and its file or its conversion is damaged."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.backends.xnnpack.partition.config.generic_node_configs import AddConfig
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

from conftest import TINY, SmallBody, command, draw_plates
from portion_export import exporting, open_model
from portion_export.benchmark.timing import Timing
from portion_export.gate import attempt as gate
from portion_export.gate.photos import CHECK_PICTURES, gate_photos
from portion_export.run_source import source_of
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.data import read_dataset
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.io.photo import find_photos, load_photo
from portion_toolkit.models.mobile import Mobile, normalise
from portion_toolkit.quantization.chain import trace
from portion_toolkit.quantization.ranges import fit_ranges, refresh_norms
from portion_toolkit.quantization.weights import int8_weight, settle

CONVERT = gate.convert


@pytest.fixture(scope="module")
def small():
    torch.manual_seed(0)
    means, classes = {"mass_g": 200, "energy_kcal": 300}, ["rice", "soup"]
    inputs, outputs = dish_ports((128, 96), list(means), classes)
    architecture = {"encoder": "mobilenetv4_conv_small", "width": 32}
    card = Card(
        recipe="mobile", architecture=architecture, inputs=inputs, outputs=outputs, means=means, classes=classes
    )
    model = Mobile(card)
    model.body = trace(SmallBody(32))
    pixels = torch.from_numpy(np.stack([load_photo(path, card.image_size) for path in find_photos(CHECK_PICTURES)]))
    images = normalise(pixels.permute(0, 3, 1, 2))
    with torch.no_grad():
        model.head.amount.weight.abs_()
    fit_ranges(model.body, [images])
    settle(model.eval().body, model.body.convs, [images])
    return Checkpoint(card, model)


@pytest.fixture
def run(small, tmp_path, monkeypatch):
    """Runs portion-export on the small model, with `convert` in place of the real conversion."""
    monkeypatch.setattr(exporting, "load_checkpoint", lambda _: small)

    def export(target, precision, convert=CONVERT):
        monkeypatch.setattr(gate, "convert", convert)
        result = command("export", "--target", target, "--precision", precision, "--out", tmp_path, "--json")
        return result.exit_code, json.loads(result.stdout)

    return export


def changed_weight(source, target, precision, folder):
    """Finds one layer's int8 weights in the saved bytes, and overwrites them there."""
    path = CONVERT(source, target, precision, folder)
    if precision != "int8":  # the float file that it is timed beside
        return path
    file = path / "Data/com.apple.CoreML/weights/weight.bin" if target == "coreml" else path
    codes = int8_weight(source.chain.convs[-1].folded()[0])[0].numpy()
    assert codes.tobytes() in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(codes.tobytes(), (codes // 2).tobytes()))
    return path


def swapped_colours(source, *where):
    source = copy.deepcopy(source)
    weight = source.chain.convs[0].conv.weight
    weight.data = weight.data.flip(1)
    return CONVERT(source, *where)


def bad_ranges(source, target, precision, folder):
    """Only int8 gets them, as it would from a faulty quantizer."""
    source = copy.deepcopy(source)
    for link in source.chain.links if precision == "int8" else []:
        link.step.scale /= 8
    return CONVERT(source, target, precision, folder)


def cut_short(*arguments):
    path = CONVERT(*arguments)
    file = path / "Data/com.apple.CoreML/model.mlmodel" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:500])
    return path


def _forms(name, target):
    return [each for each in target.auto + target.on_request if (name, each) != ("executorch", "w8")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("target", "precision"),
    [(name, each) for name, target in TARGETS.items() for each in _forms(name, target)],
)
def test_an_undamaged_file_passes(run, tmp_path, target, precision):
    status, report = run(target, precision)
    assert (status, report["passed"], report["precision"]) == (0, True, precision)
    assert (tmp_path / target / TARGETS[target].file).exists()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("damage", [changed_weight, swapped_colours, bad_ranges, cut_short])
def test_a_damaged_file_ships_nothing(run, tmp_path, target, damage):
    status, report = run(target, "int8", damage)
    failed = {check["name"] for check in report["checks"] if not check["passed"]}
    assert status == 1 and not report["passed"]
    assert ("converts and runs" if damage is cut_short else "mean drift") in failed
    written = {path.relative_to(tmp_path): data for path, data in contents(tmp_path).items() if path.name != ".lock"}
    assert set(written) == {Path(f"{target}.failed", name) for name in ("report.json", "report.html")}
    assert not any(str(tmp_path).encode() in data for data in written.values())
    page = written[Path(f"{target}.failed/report.html")].decode()
    assert ("was checked" in page, "none of its answers were compared" in page) == (
        damage is not cut_short,
        damage is cut_short,
    )
    assert 0 < page.split("<dl>")[0].count("<li>") <= len({name.partition(",")[0] for name in failed})
    assert (report["latency"] is None) == (damage is cut_short or target == "coreml")


def test_a_failure_leaves_the_earlier_export_and_a_pass_clears_the_failure(run, tmp_path):
    run("onnx", "int8")
    before = contents(tmp_path / "onnx")
    assert run("onnx", "int8", bad_ranges)[0] == 1
    assert len(before) == 4 and contents(tmp_path / "onnx") == before
    run("onnx", "int8")
    assert not (tmp_path / "onnx.failed").exists()


def test_auto_falls_back_and_says_why(run, tmp_path):
    status, report = run("onnx", "auto", bad_ranges)
    assert (status, report["precision"], list(report["rejected"])) == (0, "w8", ["int8"])
    assert "mean drift" in report["rejected"]["int8"][0]
    top = (tmp_path / "onnx/report.html").read_text().split("<dl>")[0]
    assert "mean drift" in top.split("int8 failed first, so this file is w8")[1]


def test_far_slower_than_float_fails(run, monkeypatch):
    times = [Timing(median_ms=ms, lower_quartile_ms=ms, p95_ms=ms) for ms in (3.1, 2)]
    monkeypatch.setattr(gate, "time_together", lambda *_, **__: times)
    status, report = run("onnx", "int8")
    assert status == 1 and [check["name"] for check in report["checks"] if not check["passed"]] == ["latency"]


def test_convolutions_off_the_delegate_fail(run, monkeypatch):
    monkeypatch.setattr("portion_export.targets.executorch.XnnpackPartitioner", lambda: XnnpackPartitioner([AddConfig]))
    status, report = run("executorch", "fp32")
    assert status == 1 and "aten::convolution run outside XNNPACK" in " ".join(report["operators"]["faults"])


def test_an_int8_file_with_float_convolutions_fails(run):
    def mislabelled(source, target, _, folder):
        path = CONVERT(source, target, "fp32", folder)
        path.write_bytes(path.read_bytes().replace(b'"precision":"fp32"', b'"precision":"int8"'))
        return path

    status, report = run("onnx", "int8", mislabelled)
    assert status == 1 and report["operators"]["faults"] == ["5 convolutions run in float"]


def test_softplus_never_ships_to_core_ml(run, monkeypatch):
    monkeypatch.setattr("portion_toolkit.models.mobile.softplus", torch.nn.functional.softplus)
    status, report = run("coreml", "auto")
    assert status == 1 and "softplus returns 0" in report["operators"]["faults"][0]


@pytest.mark.parametrize(("precision", "bytes_each"), [("w8", 1), ("fp16", 2)])
def test_onnx_weights_are_stored_small(tmp_path, precision, bytes_each):
    starter = open_model(TINY)
    weights = sum(weight.numel() for weight in starter.model.parameters())
    assert CONVERT(source_of(starter), "onnx", precision, tmp_path).stat().st_size < (bytes_each + 0.5) * weights


def test_a_folder_of_the_users_is_never_replaced(tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").write_text("mine")
    result = command("export", TINY, "--target", "onnx", "--out", tmp_path)
    assert result.exit_code == 2 and "would replace" in result.stderr
    assert (tmp_path / "onnx/model.onnx").read_text() == "mine"


def test_a_model_of_one_quantity_converts_to_core_ml(small, tmp_path):
    inputs, outputs = dish_ports(small.card.image_size, ["mass_g"], [])
    card = small.card.model_copy(update={"inputs": inputs, "outputs": outputs, "means": {"mass_g": 200}, "classes": []})
    model = Mobile(card).eval()
    model.body = small.model.body
    checkpoint, pixels = Checkpoint(card, model), load_photo(find_photos(CHECK_PICTURES)[0], card.image_size)
    answer = open_model(CONVERT(source_of(checkpoint), "coreml", "w8", tmp_path))(pixels)
    assert answer["mass_g"] == pytest.approx(checkpoint(pixels)["mass_g"], rel=0.01)


def test_a_file_that_misreads_the_frames_width_fails(tmp_path, monkeypatch):
    def other_unit(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("portion_toolkit.models.mobile.USUAL_WIDTH_CM", 38.0)
            return CONVERT(*arguments)

    monkeypatch.setattr(gate, "convert", other_unit)
    (report,) = exporting.export(TINY, target="coreml", precision="w8", out=tmp_path)
    assert report.failures and all("given the frame's width" in failure for failure in report.failures)


def test_ranges_that_are_fitted_after_training_keep_the_answers_and_pass_in_int8(small, run, monkeypatch):
    torch.manual_seed(0)
    inputs, outputs = dish_ports(
        small.card.image_size, small.card.quantities, small.card.classes, uncertainty=True, patch=16
    )
    card = small.card.model_copy(update={"inputs": inputs, "outputs": outputs})
    model = Mobile(card)
    model.body = body = trace(SmallBody(32))
    pixels = torch.from_numpy(np.stack([load_photo(path, card.image_size) for path in find_photos(CHECK_PICTURES)]))
    images = normalise(pixels.permute(0, 3, 1, 2))
    refresh_norms(body, [images])
    body.convs[-1].norm.weight.data *= (0.5 * torch.randn(32)).exp()  # channels as uneven as float leaves them
    model.head.amount.weight.data.abs_()
    monkeypatch.setattr(exporting, "load_checkpoint", lambda _: Checkpoint(card, model.eval()))
    assert "no int8 form" in command("export", "--target", "onnx", "--precision", "int8").stderr
    before = model(pixels)
    model.head.expect(fit_ranges(body, [images]))
    settle(body, body.convs, [images])
    for name in ("mass_g", "class_scores"):
        torch.testing.assert_close(model(pixels)[name], before[name], rtol=0.02, atol=0)
    assert run("onnx", "int8")[0] == 0


def test_five_real_photos_that_drift_fail_among_the_rendered_ones(small, tmp_path):
    real = read_dataset(draw_plates(tmp_path / "plates", 5)).samples
    samples = [replace(sample, labels={}) for sample in real] + gate_photos(tmp_path, small.card, None)
    checker = gate.Gate(source_of(small), small, samples)
    checker.reference["mass_g"][:5] /= 1.08
    report, _ = checker.attempt("onnx", "fp32", tmp_path)
    assert (report.real_photos, report.rendered_photos) == (5, 48)
    assert report.failures and all("on the real photos alone" in failure for failure in report.failures)


def test_a_file_that_is_a_little_slower_than_float_ships_and_reads_as_passed(run, tmp_path, monkeypatch):
    times = [Timing(median_ms=ms, lower_quartile_ms=ms, p95_ms=ms) for ms in (299, 283)]
    monkeypatch.setattr(gate, "time_together", lambda *_, **__: times)
    status, report = run("onnx", "auto")
    assert (status, report["precision"], report["latency"]["exported"]["median_ms"]) == (0, "int8", 299)
    assert "Passed:</span>\n1.06 times the float export" in (tmp_path / "onnx/report.html").read_text()
