"""What portion-bench reports, and not how fast anything is."""

import json
import os

import coremltools as ct
import numpy as np
import pytest

from conftest import TINY, command
from portion_export import open_model
from portion_export.benchmark import measure as benching
from portion_export.gate.photos import CHECK_PICTURES
from portion_toolkit.errors import InputError

PICTURE = CHECK_PICTURES / "plate-03.jpg"


def test_onnx_by_thread_count_with_no_torch(tiny_exports, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('a small board has no torch')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]))
    result = command("bench", tiny_exports / "onnx", "--threads", 1, "--threads", 2, "--out", tmp_path / "b.json")
    assert result.exit_code == 0 and "2 threads" in result.stdout and "4032 x 3024" in result.stdout
    found = json.loads((tmp_path / "b.json").read_text())
    assert found["cpu"] and [row["threads"] for row in found["results"]] == [1, 2]
    for row in found["results"]:
        assert row["size_bytes"] == (tiny_exports / "onnx/model.onnx").stat().st_size
        assert min(row["load_ms"], row["first_call_ms"]) > 0 and 30e6 < row["peak_memory_bytes"] < 200e6
        assert all(0 < row[key]["median_ms"] <= row[key]["p95_ms"] for key in ("network", "photo_to_answer"))


def test_executorch_gets_its_threads_and_core_ml_says_that_it_needs_a_mac(tiny_exports):
    models = [tiny_exports / target for target in ("executorch", "coreml")]
    first, second = json.loads(command("bench", *models, "--threads", 2, "--photo", PICTURE, "--json").stdout)[
        "results"
    ]
    assert "XNNPACK" in first["runtime"] and first["threads"] == 2 and first["network"]
    assert second["network"] is None and "only a Mac" in second["note"] and second["size_bytes"] > 1e6


def test_a_mac_times_each_compute_unit(tiny_exports, monkeypatch):
    asked, ports = [], open_model(TINY).card.outputs

    class FakeRuntime:
        def __init__(self, path, compute_units):
            asked.append(compute_units)

        def predict(self, inputs):
            return {port.name: np.ones(port.shape) for port in ports}

    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(ct.models, "MLModel", FakeRuntime)
    monkeypatch.setattr(benching, "_in_new_process", benching.measure)
    results = benching.bench(tiny_exports / "coreml", photo=PICTURE).results
    assert set(asked) == set(ct.ComputeUnit) and all(result.network for result in results)


def test_mistakes(tmp_path):
    (tmp_path / "model.onnx").write_text("something else")
    with pytest.raises(InputError, match=r"cannot be timed: .* is damaged"):
        benching.bench(tmp_path / "model.onnx", threads=[1], photo=PICTURE)
    result = command("bench", "starter", "--out", tmp_path / "model.onnx")
    assert result.exit_code == 2 and (tmp_path / "model.onnx").read_text() == "something else"
