"""What users stored in formats 1 and 2 opens, whole, and answers as it did.

Each folder was written by the release that had that format, from drawn pictures and with the smallest encoders, and so
were its answers. Never write them again with later code.
"""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from conftest import draw_plates
from portion_export import evaluate, export, open_model, predict
from portion_toolkit.food import Food
from portion_toolkit.training import MobileRecipe, train

FORMAT_1 = Path(__file__).parent / "format-1"
FORMAT_2 = Path(__file__).parent / "format-2"
PHOTO = FORMAT_2 / "photos/plate-0.jpg"
FOODS = [Food(name="tomato", box=(0.2, 0.2, 0.6, 0.7), density=(0.8, 1.1)), Food(name="peas")]
# Rounded activations differ a little from one CPU to another, and Core ML's 16-bit floats more.
TOLERANCES = {
    "mobile/run": 1e-3,
    "mobile/onnx": 0.03,
    "mobile/executorch": 0.03,
    "portionnet/run": 1e-3,
    "portionnet/onnx": 0.01,
    "portionnet/coreml": 0.02,
    "geoportion/run": 1e-3,
    "geoportion/onnx": 0.01,
}


def stripes(width, height):
    return (np.indices((height, width, 3)).T @ [2, 1, 90] % 256).T.astype(np.uint8).copy()


def listed(outputs):
    return {name: values.ravel().tolist() for name, values in outputs.items()}


def network_outputs(model):
    """With a frame width, or two foods, where the model takes them."""
    card = model.card
    pixels = stripes(*card.image_size)
    if not card.foods:
        return listed(model(pixels, 30.0) if card.takes_frame_width else model(pixels))
    slots = {port.name: np.zeros(port.shape, np.float32) for port in card.inputs[1:]}
    for n, food in enumerate(FOODS):
        slots["food_names"][0, n] = card.foods.names[food.name].embedding
        slots["food_boxes"][0, n] = food.box or 0
        slots["food_densities"][0, n] = food.density or 0
        slots["food_present"][0, n] = 1
    return listed(model(pixels, foods=slots))


def prediction(model):
    (answer,) = predict(PHOTO, model, force=True, foods=FOODS if model.card.foods else None)
    numbers = {name: [value, *(answer.interval or {}).get(name, ())] for name, value in answer.estimate.items()}
    numbers |= {food.name: [food.mass_g] for food in answer.foods or ()}
    return {"status": answer.status, "food": answer.food, "numbers": numbers}


def estimates_from_clouds(run, scratch):
    evaluate(run, data=FORMAT_2 / "photos/labels.csv", split="all", per_photo=scratch / "rows.csv")
    with (scratch / "rows.csv").open(encoding="utf-8-sig") as file:
        return [float(row[3]) for row in list(csv.reader(file))[1:]]


def stored_answers(folder, name):
    return json.loads((folder / "answers.json").read_text())[name]


def close_to(expected, tolerance, least):
    return {name: pytest.approx(values, rel=tolerance, abs=least) for name, values in expected.items()}


@pytest.mark.parametrize(("name", "tolerance"), [("run", 1e-3), ("model.onnx", 0.03)])
def test_format_1_answers_as_it_did(name, tolerance):
    model = open_model(FORMAT_1 / name)
    assert model.card.classes == ["=tomato<script>", "peas"] and len(model.card.seen.train) == 49
    assert listed(model(stripes(128, 96))) == close_to(stored_answers(FORMAT_1, name), tolerance, tolerance)


@pytest.mark.parametrize(("name", "tolerance"), TOLERANCES.items())
def test_format_2_answers_as_it_did(name, tolerance):
    model = open_model(FORMAT_2 / name)
    expected = stored_answers(FORMAT_2, name)
    assert len(model.card.seen.train) == expected["seen"] > 0
    assert network_outputs(model) == close_to(expected["outputs"], tolerance, tolerance)
    numbers = close_to(expected["prediction"]["numbers"], tolerance, 0.011)  # they are rounded to hundredths
    assert prediction(model) == expected["prediction"] | {"numbers": numbers}


def test_an_mfp3d_run_of_format_2_answers_as_it_did(tmp_path):
    expected = stored_answers(FORMAT_2, "mfp3d/run")
    assert estimates_from_clouds(FORMAT_2 / "mfp3d/run", tmp_path) == pytest.approx(expected, rel=1e-3, abs=0.011)


def test_a_run_of_format_1_still_exports(tmp_path):
    (report,) = export(FORMAT_1 / "run", target="coreml", out=tmp_path)
    assert report.passed and report.precision == "w8"


def test_a_run_of_format_1_is_a_start_for_a_model_with_intervals(tiny_teacher, tmp_path):
    recipe = MobileRecipe(epochs=1, teacher_epochs=1, image_teacher=tiny_teacher)
    card = train(draw_plates(tmp_path / "data", 10, seed=4), tmp_path / "run", init=FORMAT_1 / "run", recipe=recipe)
    assert card.architecture == open_model(FORMAT_1 / "run").card.architecture
    assert open_model(tmp_path / "run")(stripes(128, 96))["mass_g_high"] > 0
