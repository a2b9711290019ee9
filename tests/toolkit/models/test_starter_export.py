"""What a user gets from `portion-export` with no model named."""

import json
import os

import pytest

from conftest import command
from portion_export import open_model, predict
from portion_export.gate.photos import CHECK_PICTURES

PICTURE = CHECK_PICTURES / "plate-03.jpg"
SLOW = pytest.mark.skipif(not os.environ.get("PORTION_TEST_SLOW"), reason="PORTION_TEST_SLOW is not set")


@SLOW
@pytest.mark.parametrize("target", ["coreml", "executorch", "onnx"])
def test_the_default_starter_passes_the_gate_in_8_bits(target, tmp_path):
    done = command("export", "--target", target, "--out", tmp_path, "--json")
    report = json.loads(done.stdout)
    assert done.exit_code == 0 and report["passed"] and report["precision"] in ("int8", "w8")
    assert report["size_bytes"] <= 30_000_000
    starter, exported = open_model(), open_model(tmp_path / target)
    assert exported.card.recipe == "foodmap" and exported.card.error == starter.card.error
    wanted, found = (next(predict(PICTURE, model, force=True)).estimate for model in (starter, exported))
    assert found["mass_g"] == pytest.approx(wanted["mass_g"], rel=0.1)
