"""What users stored in format 1 opens, whole, and answers as it did."""

import json
from pathlib import Path

import numpy as np
import pytest

from conftest import draw_plates
from portion_export import export, open_model
from portion_toolkit.training import MobileRecipe, train

STORED = Path(__file__).parent / "format-1"
PIXELS = (np.indices((96, 128, 3)).T @ [2, 1, 90] % 256).T.astype(np.uint8).copy()


@pytest.mark.parametrize(("name", "tolerance"), [("run", 1e-3), ("model.onnx", 0.03)])
def test_it_answers_as_it_did(name, tolerance):
    model = open_model(STORED / name)
    assert model.card.classes == ["=tomato<script>", "peas"] and len(model.card.seen.train) == 49
    found = {key: value.ravel().tolist() for key, value in model(PIXELS).items()}
    expected = json.loads((STORED / "answers.json").read_text())[name]
    assert found == {key: pytest.approx(values, rel=tolerance, abs=tolerance) for key, values in expected.items()}


def test_the_run_still_exports(tmp_path):
    (report,) = export(STORED / "run", target="coreml", out=tmp_path)
    assert report.passed and report.precision == "w8"


def test_the_run_is_a_start_for_a_model_with_intervals(tiny_teacher, tmp_path):
    recipe = MobileRecipe(epochs=1, teacher_epochs=1, image_teacher=tiny_teacher)
    card = train(draw_plates(tmp_path / "data", 10, seed=4), tmp_path / "run", init=STORED / "run", recipe=recipe)
    assert card.architecture == open_model(STORED / "run").card.architecture
    assert open_model(tmp_path / "run")(PIXELS)["mass_g_high"] > 0
