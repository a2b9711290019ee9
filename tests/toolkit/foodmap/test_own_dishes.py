"""`portion-export --names`, for a food map."""

import numpy as np
import pytest
import torch
from openpyxl import Workbook

from conftest import command
from portion_export import open_model, predict
from portion_export.gate.photos import CHECK_PICTURES
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food, Serving
from portion_toolkit.inference.checkpoint import as_checkpoint, save_checkpoint
from portion_toolkit.meals import name_encoder
from portion_toolkit.meals.dishes import Dish, read_dishes, with_dishes
from portion_toolkit.meals.naming import Names
from portion_toolkit.meals.vocabulary import vocabulary
from small_foodmap import FOODS, random_foodmap, registered

KNOWN = list(vocabulary().values())
LIKE = {"kesme": "noodles", "Zopf": "white bread", "fermented mare's brew": "yogurt drink"}
SHEET = [["name", "energy_kcal", "fat_g", "serving", "serving_g"], ["Bánh xèo, small", 210.5, 12, "crêpe/crêpes", 90]]


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    """Each new name lies where a known one does."""
    place = name_encoder.place_names
    monkeypatch.setattr(name_encoder, "place_names", lambda names: place([LIKE.get(name, name) for name in names]))
    monkeypatch.setattr(name_encoder, "embed", None)


@pytest.mark.parametrize(
    "text",
    [
        'name,energy_kcal,fat_g,serving,serving_g\n"Bánh xèo, small",210.5,12,crêpe/crêpes,90\n',
        "\ufeffName;Energy kcal per 100g;fat_g;serving;serving_g;\r\n\r\nBánh xèo, small;210,5;12;crêpe/crêpes;90;\r\n",
        "serving_g\tserving\tname\tfat_g\tenergy_kcal\n90\tcrêpe/crêpes\t Bánh xèo, small \t12\t210.5",
        None,
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(text, tmp_path):
    path = tmp_path / "dishes.csv"
    if text:
        path.write_bytes(text.encode())
    else:
        book = Workbook()
        for row in SHEET:
            book.active.append(row)
        book.save(path := tmp_path / "dishes.xlsx")
    serving = Serving(one="crêpe", several="crêpes", mass_g=90)
    assert read_dishes(path) == [Dish("Bánh xèo, small", {"energy_kcal": 210.5, "fat_g": 12}, serving)]


def test_a_list_has_a_name_on_each_line_commas_and_all(tmp_path):
    (tmp_path / "names.txt").write_text("rice, fried\n\nkesme\nKesme\n")
    assert read_dishes(tmp_path / "names.txt") == [Dish("rice, fried"), Dish("kesme")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "0 names"),
        ("kesme,150", "needs a first row"),
        ("name,calories\nkesme,150", "column `calories`"),
        ("name,energy_kcal\nkesme,1200", "row 2: .* from 0 to 902, per 100 g"),
        ("name,energy_kcal\nkesme,lots", 'row 2: energy_kcal is "lots"'),
        ("name,energy_kcal\nkesme,1,5", "3 cells under 2 columns"),
        ("name,fat_g,carb_g\nkesme,60,70", "more than 100 g"),
        ("name,energy_kcal,fat_g\nkesme,100,40", "far more than its energy"),
        ("name,energy_kcal\n,150", "no name"),
        ("name,energy_kcal\nkesme,150\nKesme,160", "row 3: Kesme is listed already"),
        ("name,serving\nkesme,bowl", "needs serving_g"),
    ],
)
def test_a_sheet_that_would_give_wrong_nutrients_is_refused(text, cause, tmp_path):
    (tmp_path / "dishes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_dishes(tmp_path / "dishes.csv")


def test_a_dish_borrows_what_it_lacks_and_says_so(monkeypatch):
    monkeypatch.setattr("portion_toolkit.meals.dishes.note", (notes := []).append)
    dishes = [Dish("kesme"), Dish("Zopf", {"energy_kcal": 330, "fat_g": 10}), Dish("Butter", {"energy_kcal": 500})]
    foods = with_dishes(KNOWN, dishes, None)
    kesme, zopf = foods[len(KNOWN) :]
    assert (kesme.per_100g, kesme.broader, kesme.stand_in) == (vocabulary()["noodles"].per_100g, "noodles", True)
    assert "kesme: noodles" in notes[0]
    assert zopf.per_100g["fat_g"] == 10 and zopf.fndds_code is None
    assert 4 * (zopf.per_100g["carb_g"] + zopf.per_100g["protein_g"]) == pytest.approx(330 - 90, abs=0.1)
    assert [food.name for food in foods if food.added] == ["butter", "kesme", "Zopf"]
    assert foods[list(vocabulary()).index("butter")].per_100g["energy_kcal"] == 500


def test_a_name_in_unknown_words_means_the_foods_that_the_encoder_puts_near_it():
    names = Names(KNOWN)
    meaning = dict(zip(vocabulary(), names.meaning("fermented mare's brew"), strict=True))
    assert names.nearest("fermented mare's brew") is None
    assert meaning["yogurt drink"] == pytest.approx(1) and meaning["pizza"] == 0


def test_an_exported_file_names_a_users_dish_with_its_own_nutrients(tmp_path):
    """The dish looks like white bread, which is all that this model sees."""
    (tmp_path / "run").mkdir()
    (tmp_path / "dishes.csv").write_text("name,energy_kcal,fat_g,carb_g,protein_g\nZopf,330,10,50,10\n")
    card, model = random_foodmap()
    with torch.no_grad():
        places = torch.from_numpy(name_encoder.place_names(FOODS))
        model.reader.names.copy_(torch.nn.functional.normalize(places))
        model.reader.query.weight.zero_()
        model.reader.query.bias.copy_(3 * model.reader.names[FOODS.index("white bread")])
    with registered():
        save_checkpoint(as_checkpoint(card, model), tmp_path / "run")
        options = ["--target", "onnx", "--precision", "fp32", "--out", tmp_path]
        assert command("export", tmp_path / "run", "--names", tmp_path / "dishes.csv", *options).exit_code == 0
        assert [food.name for food in open_model(tmp_path / "run").card.vocabulary] == FOODS
    exported = open_model(tmp_path / "onnx")
    found, told = (
        next(predict(CHECK_PICTURES / "plate-03.jpg", exported, force=True, foods=foods))
        for foods in (None, [Food(name="zopf")])
    )
    assert (found.foods[0].name, found.foods[0].alternatives[0]) == ("Zopf", "white bread")
    assert np.isclose(found.estimate["energy_kcal"], found.nutrients["energy_kcal"], rtol=1e-3)
    assert told.estimate["energy_kcal"] == pytest.approx(3.3 * told.estimate["mass_g"], rel=1e-3)
