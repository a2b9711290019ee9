"""A food map on a small random backbone, so that no test downloads one."""

from contextlib import contextmanager

import pytest
import timm
import torch

from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.meals.vocabulary import vocabulary
from portion_toolkit.models.foodmap.model import Architecture, FoodMap
from portion_toolkit.models.foodmap.variants import VARIANTS, Variant

SIZE = (64, 48)
FOODS = ["water", "butter", "white bread"]
MEANS = {"mass_g": 200.0, "energy_kcal": 300.0}


def hub_weights(_=None):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return timm.create_model("test_vit", num_classes=0).state_dict()


SMALL = Variant(architecture="test_vit", hub_name="small", licence="mit", patch=16, image_size=SIZE, read=hub_weights)


@contextmanager
def registered():
    """As the variant "small"."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(VARIANTS, "small", SMALL)
        yield


def random_foodmap(size=SIZE):
    """With its card. It knows `FOODS`."""
    shape = Architecture(variant="small", width=32, layers=1, tuned=False, components=4)
    inputs, outputs = dish_ports(size, list(MEANS), [], uncertainty=True, takes_width=True, patch=16, foods=len(FOODS))
    known = [vocabulary()[name] for name in FOODS]
    card = Card(
        recipe="foodmap", architecture=shape.model_dump(), inputs=inputs, outputs=outputs, means=MEANS, vocabulary=known
    )
    torch.manual_seed(0)
    with registered():
        model = FoodMap(card).eval()
    for tensor in (model.reader.names, model.reader.amounts.weight, model.reader.photo[-1].weight):
        torch.nn.init.normal_(tensor, std=0.1)
    return card, model
