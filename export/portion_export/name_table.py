"""The names that go with an exported model, so that an app can weigh them with no name encoder."""

from pathlib import Path

import torch
from pydantic import TypeAdapter

from portion_toolkit.artifact.card import Card, Name
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference.checkpoint import Checkpoint, as_checkpoint
from portion_toolkit.inference.food_queries import with_densities
from portion_toolkit.inference.slots import learn
from portion_toolkit.meals import name_encoder
from portion_toolkit.meals.dishes import Dish, with_dishes
from portion_toolkit.meals.nutrients import Table
from portion_toolkit.models.foodmap.model import FoodMap

NAMES = "names.json"


def with_names(checkpoint: Checkpoint, dishes: list[Dish], table: Table | None) -> Checkpoint:
    """A food map gets them in its vocabulary, and a per-food model in its table of names."""
    model = checkpoint.model
    if not isinstance(model, FoodMap):
        if any(dish.per_100g or dish.serving for dish in dishes):
            raise InputError("This model gives grams only, so --names takes no nutrients or servings.")
        learn(checkpoint.card, with_densities((Food(name=dish.name) for dish in dishes), table))
        return checkpoint
    card = checkpoint.card.model_copy(deep=True)
    card.vocabulary = with_dishes(card.vocabulary, dishes, table)
    card.outputs_of_kind("food_map")[0].shape[3] = len(card.vocabulary)
    names = torch.from_numpy(name_encoder.place_names([food.name for food in card.vocabulary]))
    return as_checkpoint(card, model.extended(card, names[len(model.foods) :]))


def write_names(card: Card, folder: Path) -> None:
    assert card.foods is not None
    (folder / NAMES).write_bytes(TypeAdapter(dict[str, Name]).dump_json(card.foods.names))
