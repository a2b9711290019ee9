import csv
import re
from collections import Counter, defaultdict

import pytest

from portion_toolkit.data.sheets.workbook import as_text, read_rows
from portion_toolkit.meals.vocabulary import TABLE

NUTRIENTS = {
    "energy_kcal": "energy (kcal)",
    "fat_g": "total fat (g)",
    "carb_g": "carbohydrate (g)",
    "protein_g": "protein (g)",
}
FL_OZ_IN_A_CUP = 8
NO_SERVING = re.compile(r"not specified|guideline|inch|yields|\bdry(?! type)", re.IGNORECASE)


@pytest.fixture(scope="module")
def foods():
    with TABLE.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def aliases(food):
    return food["aliases"].split(";") if food["aliases"] else []


def plain(name):
    return name.replace("-", " ")


def workbook(real_data, title, column):
    (path,) = (real_data / "fndds").glob(f"*{title}.xlsx")
    return read_rows(path, ("food code", column))


def test_an_alias_belongs_to_one_food_and_is_no_name(foods):
    spellings = Counter(plain(each) for food in foods for each in (food["name"], *aliases(food)))
    assert len(spellings) > len(foods)
    assert [each for each, times in spellings.items() if times > 1] == []


def test_an_alias_is_not_the_plural_or_singular_of_another_food(foods):
    owners = {plain(each): food["name"] for food in foods for each in (food["name"], *aliases(food))}
    for spelling, owner in owners.items():
        assert {owners.get(spelling + ending, owner) for ending in ("s", "es")} == {owner}, spelling


def test_aliases_are_in_lower_case_with_no_stray_spaces(foods):
    for food in foods:
        for alias in aliases(food):
            assert alias and alias == " ".join(alias.lower().split()), food["name"]


def test_a_serving_has_both_forms_and_a_weight_or_is_absent(foods):
    served = [food for food in foods if food["serving"] or food["servings"] or food["serving_g"]]
    assert len(served) > 0.9 * len(foods)
    for food in served:
        assert food["serving"] and food["servings"] and float(food["serving_g"]) > 0, food["name"]


def test_a_measure_has_one_plural(foods):
    assert len({(food["serving"], food["servings"]) for food in foods}) == len({food["serving"] for food in foods})


def test_descriptions_and_nutrients_are_those_of_fndds(foods, real_data):
    entries = {as_text(row["food code"]): row for row in workbook(real_data, "Nutrient Values", "energy (kcal)")}
    for food in foods:
        entry = entries[food["fndds_code"]]
        assert food["fndds_description"] == entry["main food description"]
        assert [float(food[key]) for key in NUTRIENTS] == [entry[title] for title in NUTRIENTS.values()], food["name"]


def test_a_serving_weighs_what_a_portion_of_fndds_does(foods, real_data):
    portions = defaultdict(dict)
    for row in workbook(real_data, "Portions and Weights", "portion description"):
        if not NO_SERVING.search(row["portion description"]):
            portions[as_text(row["food code"])][row["portion description"]] = row["portion weight\n(g)"]
    for food in filter(lambda food: food["serving"], foods):
        weighed = portions[food["fndds_code"]]
        allowed = set(weighed.values())
        if food["serving"] == "cup":
            allowed |= {FL_OZ_IN_A_CUP * grams for portion, grams in weighed.items() if portion.startswith("1 fl oz")}
        assert float(food["serving_g"]) in allowed, food["name"]
