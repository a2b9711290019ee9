import csv
from pathlib import Path

import pytest

from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.meals.vocabulary import known_food, vocabulary

LABELS = Path(__file__).parents[3] / "labels"


def rows(name):
    with (LABELS / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("White  Rice", "white rice"),
        ("apples", "apple"),
        ("carrot", "carrots"),
        ("stir_fried greens", "stir-fried greens"),
    ],
)
def test_a_name_is_found_as_people_type_it(typed, name):
    assert known_food(typed).name == name


def test_an_unknown_name_is_not_guessed():
    assert known_food("rice cooker") is None
    assert known_food("") is None


def test_every_food_is_found_by_its_own_name_and_has_a_family():
    assert len(vocabulary()) > 800
    for name, food in vocabulary().items():
        assert known_food(name) is food
        assert food.broader in vocabulary()


def test_the_nutrients_are_those_of_fndds(real_data):
    table = open_table(real_data / "fndds")
    entries = {table[row].code: table[row] for row in range(len(table))}
    for food in vocabulary().values():
        assert food.per_100g.items() <= entries[food.fndds_code].per_100g.items()


def test_the_labels_use_the_vocabulary():
    for row in rows("foods.csv"):
        assert vocabulary()[row["name"]].fndds_code == int(row["fndds_code"])
    assert {row["name"] for row in rows("nutrition5k_names.csv")} <= vocabulary().keys()


def test_no_group_of_labelled_photos_is_in_two_splits():
    photos = [row for row in rows("photos.csv") if row["group"]]
    assert len({(row["group"], row["split"]) for row in photos}) == len({row["group"] for row in photos})
    assert sum(row["split"] == "test" for row in photos) == 400
