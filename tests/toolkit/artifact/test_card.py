import json

import pytest

from portion_toolkit.artifact.card import QUANTITIES, Card, Foods, Name, dish_ports, food_ports, parse_card
from portion_toolkit.errors import InputError

SIZE = (224, 168)


def dish():
    inputs, outputs = dish_ports(SIZE, list(QUANTITIES), ["a", "b"], uncertainty=True, takes_width=True, patch=14)
    means = dict.fromkeys(QUANTITIES, 1)
    return Card(recipe="any", architecture={}, inputs=inputs, outputs=outputs, means=means, classes=["a", "b"])


def per_food():
    inputs, outputs = food_ports(SIZE, 3, 2, patch=14)
    foods = Foods(trained_on="", mean_g=1, names={"rice": Name(embedding=[0, 1])})
    ports = {"inputs": inputs, "outputs": outputs}
    return Card(kind="foods", recipe="any", architecture={}, means={"mass_g": 1}, foods=foods, **ports)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("make", [dish, per_food])
def test_an_old_card_gets_the_kinds_that_a_new_one_declares(make, version):
    stored = make().model_dump(mode="json") | {"format_version": version}
    stored["outputs"] = [{key: port[key] for key in ("name", "dtype", "shape")} for port in stored["outputs"]]
    assert parse_card(json.dumps(stored), "it") == make()


def test_outputs_are_found_by_kind():
    card = dish()
    assert card.intervals["energy_kcal"] == ("energy_kcal_low", "energy_kcal_high") and len(card.intervals) == 6
    (grams,) = card.outputs_of_kind("amount_map")
    assert (grams.shape, grams.unit, grams.of) == ([1, 12, 16], "g", "mass_g")
    assert card.output("amount_map", of="fat_g") is None and card.output("refusal") == "refusal"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kind": "smell"}, "does not know"),
        ({"shape": [1, 4]}, "has 2 axes"),
        ({"of": "refusal"}, "must belong to an output of kind amount"),
        ({"name": "mass_g"}, "one name"),
    ],
)
def test_an_output_that_does_not_fit_its_kind_is_refused(change, cause):
    stored = dish().model_dump(mode="json")
    stored["outputs"][-1] |= change
    with pytest.raises(InputError, match=cause):
        parse_card(json.dumps(stored), "it")


@pytest.mark.parametrize("change", [{"outputs": 3}, {"outputs": [{}]}, {"means": None}, {"means": {"fat_g": 1}}])
def test_a_damaged_old_card_is_named(change):
    stored = dish().model_dump(mode="json") | {"format_version": 2}
    stored["outputs"] = [{"name": port["name"], "shape": port["shape"]} for port in stored["outputs"]]
    with pytest.raises(InputError, match="damaged model card"):
        parse_card(json.dumps(stored | change), "it")
