import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.meals.queries import pair, read_foods

LEFT, RIGHT = (0.0, 0.1, 0.4, 0.9), (0.6, 0.1, 1.0, 0.9)


def named(*names):
    return [Food(name=name) for name in names]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_foods_is_read(tmp_path, encoding):
    items = [
        {"name": " crème\tbrûlée ", "box": [0, 0.2, 1.01, 0.9], "density": [1, 1.1]},
        {"name": "米饭", "box": None},
    ]
    (path := tmp_path / "foods.json").write_text(json.dumps(items, ensure_ascii=False), encoding)
    assert read_foods(path) == [Food(name="crème brûlée", box=(0, 0.2, 1, 0.9), density=(1, 1.1)), Food(name="米饭")]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"name": "rice", "box": [10, 20, 300, 400]}, r"food 2 \(rice\): .*not in pixels"),
        ({"name": "rice", "box": [0.5, 0.5, 0.2, 0.2]}, "box is empty"),
        ({"name": "rice", "box": [0, 0, 1]}, "not a list of 4 numbers"),
        ({"name": "rice", "box": [0, 0, True, "1"]}, "not a list of 4 numbers"),
        ({"name": "rice", "box": [0, 0, 1, 10**400]}, "not a list of 4 numbers"),
        ({"name": "rice", "density": [700, 900]}, "in g/mL"),
        ({"name": "rice", "density": [0.9, 0.7]}, r"\[low, high\]"),
        ({"name": "rice", "bbox": [0, 0, 1, 1]}, "'bbox' is not one of"),
        ({"name": "\n"}, "food 2: it has no name"),
        ({"name": "x" * 121}, "longer than 120"),
        ("rice", "food 2: it must be an object"),
    ],
)
def test_a_bad_item_is_named_with_its_cause(tmp_path, item, cause):
    (path := tmp_path / "foods.json").write_text(json.dumps([{"name": "peas"}, item]))
    with pytest.raises(InputError, match=cause):
        read_foods(path)


BAD_FILES = {
    "cannot be read": None,
    "not JSON.*line 1": "[{'name': 'rice'}]",
    "not JSON": "[" * 100_000,
    "must hold a list": '{"name": "rice"}',
    "65 foods": json.dumps([{"name": "rice"}] * 65),
    "limit for such a file is 1 MB": " " * 1_000_001,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused(tmp_path, cause):
    if BAD_FILES[cause]:
        (tmp_path / "foods.json").write_text(BAD_FILES[cause])
    with pytest.raises(InputError, match=cause):
        read_foods(tmp_path / "foods.json")


@pytest.mark.parametrize(
    ("found", "weighed", "same"),
    [
        ("Grilled chicken breast with herbs", "chicken", True),
        ("cherry tomatoes", "tomato", True),
        ("courgette", "zucchini", True),
        ("cheddar", "cheese", True),
        ("steak", "beef", True),
        ("scrambled eggs", "egg whites", True),
        ("steamed brocoli", "broccoli", True),
        ("fried_dough_twist", "fried dough twist", True),
        ("米饭", "米饭", True),
        ("olive oil", "olives", False),
        ("cherry tomatoes", "cherries", False),
        ("green beans", "green onions", False),
        ("apple juice", "orange juice", False),
        ("salmon", "cod", False),
        ("sweet potato", "potato", False),
        ("chicken", "chicken apple sausage", False),
        ("sliced", "diced", False),
        ("🍎", "🍌", False),
    ],
)
def test_names_pair_when_they_are_the_same_food(found, weighed, same):
    assert pair(named(found), named(weighed)) == pair(named(weighed), named(found)) == [0 if same else None]


def test_the_closest_name_wins_and_each_food_is_used_once():
    assert pair(named("rice", "brown rice", "white rice"), named("white rice", "brown rice")) == [None, 1, 0]
    assert pair([], named("rice")) == [] and pair(named("rice"), []) == [None]


def test_boxes_tell_namesakes_apart_and_gate_a_pair():
    apples = [Food(name="apple", box=LEFT), Food(name="apple", box=RIGHT)]
    assert pair(apples[::-1], apples) == [1, 0]
    assert pair(apples[:1], apples[1:]) == pair([Food(name="pear", box=LEFT)], apples) == [None]
    assert pair(named("apple"), apples[1:]) == [0]
    assert pair([Food(name="apple juice", box=LEFT)], [Food(name="orange juice", box=LEFT)]) == [0]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["rice", "fried rice", "egg", "with", "peas"]) | st.text(), max_size=6), st.randoms())
def test_a_shuffled_list_pairs_wholly_with_itself(names, random):
    order = pair(named(*random.sample(names, len(names))), named(*names))
    assert sorted(order) == list(range(len(names)))
