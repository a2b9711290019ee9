"""The default starter on real photos that it has not seen."""

import csv
from pathlib import Path

import numpy as np
import pytest

from portion_export import evaluate, open_model, predict
from portion_toolkit.io.photo import find_photos

LABELS = Path(__file__).parents[3] / "labels"


@pytest.fixture(scope="module")
def starter():
    return open_model()


def test_it_knows_restaurant_meals(starter, real_data):
    scores = evaluate(starter, data=real_data / "menu-match")
    energy = scores.quantities["energy_kcal"]
    assert scores.photos == 194 and scores.refused <= 0.03 * scores.photos
    assert energy.model["pmae"].value <= 32
    assert energy.interval["coverage"].value >= 85


def test_water_and_tea_have_next_to_no_energy(starter, real_data):
    with (LABELS / "photos.csv").open() as photos, (LABELS / "foods.csv").open() as foods:
        tested = {row["photo"] for row in csv.DictReader(photos) if row["split"] == "test"}
        rows = [row for row in csv.DictReader(foods) if row["photo"] in tested]
    drinks = tested - {row["photo"] for row in rows if row["name"] not in ("water", "tea", "black coffee")}
    answers = list(predict([real_data / photo for photo in sorted(drinks)[:15]], starter))
    assert len(answers) == 15 and all(answer.status == "ok" for answer in answers)
    assert np.median([answer.estimate["energy_kcal"] for answer in answers]) < 10
    assert np.median([answer.estimate["mass_g"] for answer in answers]) > 100


def test_it_refuses_what_is_not_food(starter, real_data):
    assert {answer.status for answer in predict(find_photos(real_data / "photos/nonfood"), starter)} == {"refused"}
