"""From a map of grams to a list of foods, on maps whose right answer is known."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from portion_export import predict
from portion_export.gate.parity import compare
from portion_toolkit.artifact.card import Card, parse_card
from portion_toolkit.artifact.food_map import condense
from portion_toolkit.artifact.run_folder import STARTER, read_card
from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.food import NUTRIENTS, Food, Serving
from portion_toolkit.inference.corrections import correct
from portion_toolkit.inference.food_list import FoodLister
from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.meals.vocabulary import vocabulary
from tiny_fndds import write_fndds

CARD = read_card(STARTER)
GOLDEN = json.loads((Path(__file__).parents[2] / "golden_foods.json").read_text())
LEFT, RIGHT, CORNER = np.s_[3:9, 2:7], np.s_[3:9, 9:14], np.s_[0:1, 14:16]
LUNCH = [(LEFT, 180, {"white rice": 0.9, "couscous": 0.1}), (RIGHT, 90, {"broccoli": 1})]


class Painted:
    """Stands in for a starter. It sees, in each place, these grams of a food that has these chances of each name."""

    runtime = "none"

    def __init__(self, places, card=CARD):
        self.card = card
        rows = {food.name: row for row, food in enumerate(card.vocabulary)}
        self.grams = np.zeros(card.outputs_of_kind("food_map")[0].shape, np.float32)
        for place, grams, chances in places:
            for name, chance in chances.items():
                cells = self.grams[0, ..., rows[name]][place]
                cells += grams * chance / cells.size

    def __call__(self, *_, **__):
        outputs = {"food_map": self.grams, "mass_map": self.grams.sum(3), "refusal": np.float32([-3])}
        for name in self.card.quantities:
            per_gram = [food.per_100g.get(name, 100) / 100 for food in self.card.vocabulary]
            total = np.float32([self.grams.sum((0, 1, 2)) @ per_gram])
            outputs |= {name: total, f"{name}_low": total / 1.5, f"{name}_high": total * 1.5}
        return outputs


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (400, 300), "grey").save(tmp_path / "lunch.png")
    return tmp_path / "lunch.png"


def answer(photo, places=LUNCH, **options):
    return next(predict(photo, Painted(places), **options))


def kcal(name, grams):
    return vocabulary()[name].amounts(grams)["energy_kcal"]


def adds_up(found):
    sums = {name: sum(food.nutrients[name] for food in found.foods) for name in NUTRIENTS}
    return found.estimate == pytest.approx(sums | {"mass_g": sum(food.mass_g for food in found.foods)}, abs=0.05)


def test_each_food_has_its_grams_place_serving_and_other_names(photo):
    found = answer(photo)
    rice, broccoli = found.foods
    assert (rice.name, rice.broader, rice.serving, rice.alternatives[0]) == ("white rice", "rice", "1 cup", "couscous")
    assert (rice.mass_g, broccoli.mass_g) == pytest.approx((180, 90), abs=0.5) and adds_up(found)
    assert rice.box == pytest.approx((2 / 16, 3 / 12, 7 / 16, 9 / 12), abs=1e-3)
    assert rice.fndds_code == vocabulary()["white rice"].fndds_code
    assert broccoli.nutrients["energy_kcal"] == pytest.approx(kcal("broccoli", 90), rel=0.02)
    spreads = [food.interval[1] / food.mass_g for food in found.foods]
    assert rice.interval[0] < 180 / 1.5 and 1.5 < spreads[0] < spreads[1]


def test_a_box_is_in_the_upright_photo_without_the_black_bars(tmp_path):
    """A portrait is turned clockwise, so the model's left is the photo's bottom."""
    Image.new("RGB", (300, 400)).save(tmp_path / "tall.png")
    Image.new("RGB", (300, 300)).save(tmp_path / "square.png")
    assert answer(tmp_path / "tall.png").foods[0].box == pytest.approx((3 / 12, 9 / 16, 9 / 12, 14 / 16), abs=1e-3)
    assert answer(tmp_path / "square.png").foods[0].box == pytest.approx((0, 3 / 12, 5 / 12, 9 / 12), abs=1e-3)


@pytest.mark.parametrize(
    ("chances", "name"),
    [
        ({"pumpkin soup": 0.7, "carrot soup": 0.3}, "pumpkin soup"),
        ({"pumpkin soup": 0.25, "carrot soup": 0.25, "tomato soup": 0.2, "orange juice": 0.3}, "soup"),
        (dict.fromkeys(["pumpkin soup", "orange juice", "dal", "flan", "hummus"], 0.2), "food"),
    ],
)
def test_doubt_gives_a_broader_name(photo, chances, name):
    (food,) = answer(photo, [(LEFT, 200, chances)]).foods
    assert food.name == name and set(food.alternatives) & set(chances) and name not in food.alternatives


def test_a_users_own_dish_is_offered_for_a_food_of_its_family(photo):
    known = [replace(food, added=food.name == "paella") for food in CARD.vocabulary]
    places = [(LEFT, 180, {"white rice": 0.7, "couscous": 0.2, "bulgur": 0.099, "paella": 0.001}), LUNCH[1]]
    rice, broccoli = next(predict(photo, Painted(places, CARD.model_copy(update={"vocabulary": known})))).foods
    assert rice.alternatives == ["paella", "couscous", "bulgur"] and broccoli.alternatives[0] != "paella"


def test_a_crumb_is_not_listed_but_a_little_butter_is(photo):
    coffee = (LEFT, 300, {"black coffee": 1})
    crumb, butter = (answer(photo, [coffee, (CORNER, 6, {name: 1})]) for name in ("lettuce", "butter"))
    assert [food.name for food in crumb.foods] == ["black coffee"] and adds_up(crumb)
    assert [food.name for food in butter.foods] == ["black coffee", "butter"] and adds_up(butter)


def test_an_empty_plate_has_no_foods_and_weighs_nothing(photo, tmp_path):
    found = answer(photo, [(LEFT, 0.4, {"bread": 1})], overlay=tmp_path / "pictures")
    assert (found.status, found.foods, set(found.estimate.values())) == ("ok", [], {0})
    assert Path(found.overlay).is_file()


@pytest.mark.parametrize("name", ["couscous", "Steamed Rice", "rice", "brown rice", "a bowl of plain boiled rice"])
def test_a_food_that_it_is_told_of_takes_what_may_be_that_food(photo, name):
    found = answer(photo, foods=[Food(name="pizza"), Food(name=name), Food(name="broccoli")])
    assert [food.name for food in found.foods] == ["pizza", name, "broccoli"] and adds_up(found)
    assert [food.mass_g for food in found.foods] == pytest.approx([0, 180, 90], rel=0.2)


def test_what_it_is_not_told_of_is_left_out_and_nutrients_are_of_the_name_given(photo):
    found = answer(photo, foods=[Food(name="couscous")])
    assert found.estimate["energy_kcal"] == pytest.approx(kcal("couscous", found.foods[0].mass_g), abs=0.05)
    assert found.interval["mass_g"][0] < found.estimate["mass_g"] < 181 < found.interval["mass_g"][1]
    for foods in ([], [Food(name="pizza")]):
        assert set(answer(photo, foods=foods).estimate.values()) == {0}


def test_boxes_tell_two_helpings_of_one_food_apart(photo):
    places = [(LEFT, 180, {"white rice": 1}), (RIGHT, 60, {"white rice": 1})]
    foods = [Food(name="rice", box=(0.5, 0, 1, 1)), Food(name="rice", box=(0, 0, 0.5, 1))]
    assert [food.mass_g for food in answer(photo, places, foods=foods).foods] == pytest.approx([60, 180], rel=0.06)


def test_an_llm_names_the_foods_and_a_list_as_well_is_refused(photo):
    def detector(_):
        return [Food(name="broccoli", mass_g=70)]

    detector.connections = 1
    (food,) = answer(photo, detector=detector).foods
    assert (food.name, food.llm_mass_g, food.mass_g) == ("broccoli", 70, pytest.approx(90, rel=0.05))
    with pytest.raises(InputError, match="not both"):
        answer(photo, detector=detector, foods=[])


def test_corrections_give_new_totals_from_the_table(photo):
    first = answer(photo)
    renamed = correct(first, CARD, 0, name="Mashed potato")
    assert renamed.foods[0].nutrients["energy_kcal"] == pytest.approx(kcal("mashed potatoes", 180), rel=0.01)
    assert renamed.foods[0].broader == "potatoes" and renamed.foods[1] == first.foods[1]
    halved = correct(first, CARD, 0, mass_g=90)
    assert halved.foods[0].serving == "1/2 cup" and halved.estimate["mass_g"] == pytest.approx(180, abs=0.5)
    assert halved.foods[0].nutrients["carb_g"] == pytest.approx(first.foods[0].nutrients["carb_g"] / 2, rel=0.01)
    added = correct(correct(first, CARD, 1, mass_g=0), CARD, None, name="butter", mass_g=10)
    assert [food.name for food in added.foods] == ["white rice", "butter"]
    for each in (renamed, halved, added):
        assert adds_up(each)
        assert all(low <= each.estimate[name] <= high for name, (low, high) in each.interval.items())


@pytest.mark.parametrize(
    ("food", "change", "cause"),
    [
        (2, {"mass_g": 5}, "no food 2"),
        (0, {"mass_g": -5}, "from 0 to"),
        (0, {"name": " "}, "no name"),
        (0, {"name": "rice cooker"}, "No nutrients are known"),
        (None, {"name": "butter"}, "both a name and mass_g"),
    ],
)
def test_a_correction_that_cannot_be_made_says_why(photo, food, change, cause):
    with pytest.raises(InputError, match=cause):
        correct(answer(photo), CARD, food, **change)


def test_fndds_adds_its_other_nutrients_by_code(photo, tmp_path):
    fndds = write_fndds(tmp_path / "fndds")
    entry = open_table(fndds)[0]
    known = [replace(food, fndds_code=entry.code if food.name == "broccoli" else 1) for food in CARD.vocabulary]
    found = next(predict(photo, Painted(LUNCH, CARD.model_copy(update={"vocabulary": known})), fndds=fndds))
    assert found.foods[1].nutrients["iron_mg"] == pytest.approx(entry.amounts(90)["iron_mg"], rel=0.01)
    assert "iron_mg" not in found.foods[0].nutrients and "iron_mg" not in found.nutrients and adds_up(found)


def test_the_csv_and_the_overlay_have_each_food(photo, tmp_path):
    found = answer(photo, per_food=tmp_path / "foods.csv", overlay=tmp_path / "pictures")
    rice, _, meal = csv.DictReader((tmp_path / "foods.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (rice["name"], rice["serving"], float(rice["mass_g_low"])) == (
        "white rice",
        "1 cup",
        found.foods[0].interval[0],
    )
    assert float(meal["energy_kcal"]) == pytest.approx(found.estimate["energy_kcal"], abs=0.05)
    picture = Image.open(found.overlay)
    left, right, table = (picture.getpixel((x, y)) for x, y in ((200, 240), (640, 240), (40, 40)))
    assert left[0] > left[1] + 40 and right[1] > right[0] + 40 and max(table) - min(table) < 5


@pytest.mark.parametrize(
    ("grams", "words"),
    [(3, None), (8, "1/4 slice"), (22, "3/4 slice"), (31, "1 slice"), (44, "1 1/2 slices"), (128, "4 slices")],
)
def test_servings_are_rounded_as_people_say_them(grams, words):
    assert Serving(one="slice", several="slices", mass_g=30).describe(grams) == words


def failures(places):
    def outputs(painted):
        return painted() | {"food_map": condense(painted.grams)}

    same = outputs(Painted(LUNCH))
    changed = same | {"food_map": outputs(Painted(places))["food_map"]}
    return {check.name for check in compare(CARD, [Sample(photo=Path(), ref="")], same, changed)[1] if not check.passed}


def test_the_gate_fails_other_names_and_other_grams_though_the_totals_hold():
    rice, broccoli = (chances for _, _, chances in LUNCH)
    assert not failures([(LEFT, 182, {"white rice": 0.85, "couscous": 0.15}), (RIGHT, 88, broccoli)])
    assert failures([(LEFT, 180, {"white rice": 0.4, "couscous": 0.6}), LUNCH[1]]) == {"grams under another name"}
    assert failures([(LEFT, 160, rice), (RIGHT, 110, broccoli)]) == {"grams with another food"}
    assert "values that are not finite" in failures([(LEFT, np.nan, rice), LUNCH[1]])


def test_a_card_whose_vocabulary_does_not_fit_is_damaged():
    with pytest.raises(InputError, match="does not fit its food map"):
        parse_card(CARD.model_copy(update={"vocabulary": CARD.vocabulary[1:]}).model_dump_json(), "it")


@pytest.mark.parametrize("case", GOLDEN["cases"], ids=lambda case: case["about"])
def test_golden_cases(case):
    card = Card.model_validate(GOLDEN["card"])
    outputs = {port.name: np.float32(case["outputs"][port.name]).reshape(port.shape) for port in card.outputs}
    foods = FoodLister(card).found(outputs, tuple(case["photo_size"])).foods
    assert len(foods) == len(case["foods"])
    for food, wanted in zip(foods, case["foods"], strict=True):
        for key, value in wanted.items():
            assert getattr(food, key) == (pytest.approx(value, abs=0.02) if key in GOLDEN["numbers"] else value)
