"""scripts/starter_data.py: from the labeller's grams to the sheets that the starters train on."""

import importlib.util
from pathlib import Path

import pytest
from PIL import Image

from conftest import write_csv
from portion_toolkit.data import Dataset, Sample
from portion_toolkit.food import Food
from portion_toolkit.meals.vocabulary import vocabulary

FOOD_COLUMNS = ["photo", "name", "mass_g", "x0", "y0", "x1", "y1"]


@pytest.fixture
def script():
    spec = importlib.util.spec_from_file_location("starter_data", Path(__file__).parents[1] / "scripts/starter_data.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"white bread": 200}, [300]),
        ({"white bread": 400}, [600]),
        ({"white bread": 100}, [125]),
        ({"white bread": 150, "butter": 50}, [225, 75]),
        ({"white bread": 100, "water": 300, "apple": 150}, [125, 300, 150]),
        ({}, []),
    ],
)
def test_a_heap_gains_more_the_larger_it_is_and_fruit_and_drinks_gain_nothing(script, given, wanted):
    foods = [Food(name=name, mass_g=grams) for name, grams in given.items()]
    assert [food.mass_g for food in script.corrected(foods, 0.5)] == wanted


def test_the_fitted_shortfall_is_the_labellers(script, tmp_path):
    script.LABELS = tmp_path
    heaps = {100: 115, 200: 260, 400: 520}  # as labelled and as weighed
    write_csv(tmp_path / "foods.csv", [FOOD_COLUMNS, *([f"{n}.png", "white bread", n, 0, 0, 1, 1] for n in heaps)])
    weighed = heaps | {"unlabelled": 9000}
    samples = [Sample(photo=tmp_path / f"{n}.png", ref="", labels={"mass_g": grams}) for n, grams in weighed.items()]
    assert script.fit_shortfall(tmp_path, Dataset(script.SOURCES["diary"], samples)) == 0.3


def test_photos_are_marked_as_model_labelled_and_an_unclear_one_has_no_labels(script, tmp_path):
    script.LABELS = tmp_path
    shown = {"food": 30, "none": 1000, "unclear": 30}  # and the width across each, in cm
    (tmp_path / "diary").mkdir()
    for name in shown:
        Image.new("RGB", (30, 40)).save(tmp_path / f"diary/{name}.png")
    rows = [[f"diary/{name}.png", name, width, "", "train"] for name, width in (shown | {"absent": 30}).items()]
    write_csv(tmp_path / "photos.csv", [["photo", "shows", "width_cm", "group", "split"], *rows])
    write_csv(tmp_path / "foods.csv", [FOOD_COLUMNS, ["diary/food.png", "white bread", 200, 0, 0, 1, 1]])
    meal, empty, unclear = script.model_labelled(tmp_path, "diary", 0.5).samples
    assert meal.model_labelled and empty.model_labelled and not unclear.labels
    assert (meal.labels["mass_g"], meal.frame_width_cm) == (300, 40)
    assert meal.labels["energy_kcal"] == pytest.approx(3 * vocabulary()["white bread"].per_100g["energy_kcal"])
    assert set(empty.labels.values()) == {0} and empty.frame_width_cm is None


def test_the_names_in_the_labels_and_the_script_are_the_vocabularys(script):
    assert {row["name"] for row in script.rows("foods.csv")} <= set(vocabulary())
    assert {food.broader for food in vocabulary().values()} >= script.UNCORRECTED
