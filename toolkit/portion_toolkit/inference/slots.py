"""From the foods on a plate to a per-food model's inputs. Names in its table need no torch."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.artifact.card import FOOD_INPUTS, Card, Name
from portion_toolkit.errors import InputError
from portion_toolkit.food import Box, Food
from portion_toolkit.io.photo import Size, fitted_size

Slots = dict[str, NDArray[np.float32]]  # by input name
_SAME_ENCODER = 0.99  # the cosine between a name's vector now and in the table


def key(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split())


def learn(card: Card, foods: Iterable[Food]) -> None:
    """Add their names to the card's table, in memory."""
    assert card.foods is not None
    table = card.foods.names
    if not (new := {key(food.name): food for food in foods if key(food.name) not in table}):
        return
    from portion_toolkit.meals.name_encoder import embed

    known, encoder = list(table)[:1], card.pretrained_model("names", f'"{next(iter(new))}" is not among its names')
    vectors = embed(encoder, known + list(new))
    for name, now in zip(known, vectors, strict=False):
        if len(now) != len(was := table[name].embedding) or np.dot(now, was) < _SAME_ENCODER:
            raise OSError(f"{encoder} is no longer the name encoder that this model was trained with.")
    for (name, food), vector in zip(new.items(), vectors[len(known) :], strict=True):
        table[name] = Name(embedding=vector, density=food.density)


def check_count(card: Card, count: int) -> None:
    if count > card.slots:
        raise InputError(f"There are {count} foods, and the model weighs at most {card.slots} at once.")


def empty(card: Card) -> Slots:
    return {port.name: np.zeros(port.shape, np.float32) for port in card.inputs if port.name in FOOD_INPUTS}


def fill(card: Card, foods: Sequence[Food], photo: Size) -> Slots:
    """`photo` is the size of the upright photo, which their boxes are fractions of."""
    assert card.foods is not None
    check_count(card, len(foods))
    learn(card, (Food(name=food.name) for food in foods))  # one plate's density is not the name's
    slots = empty(card)
    names, boxes, densities, present = (slots[port][0] for port in FOOD_INPUTS)
    for n, food in enumerate(foods):
        known = card.foods.names[key(food.name)]
        names[n], densities[n], present[n] = known.embedding, food.density or known.density or 0, 1
        boxes[n] = fitted_box(food.box, photo, card.image_size) if food.box else 0
    return slots


def fitted_box(box: Box, photo: Size, size: Size) -> Box:
    """Where the resize rule takes a box, as fractions of the model's input."""
    x0, y0, x1, y1 = (1 - box[3], box[0], 1 - box[1], box[2]) if photo[1] > photo[0] else box
    inner = fitted_size(photo, size)

    def moved(share: float, axis: int) -> float:
        return ((size[axis] - inner[axis]) // 2 + share * inner[axis]) / size[axis]

    return moved(x0, 0), moved(y0, 1), moved(x1, 0), moved(y1, 1)


def unfitted_box(box: Box, photo: Size, size: Size) -> Box:
    """The other way. What lies on the black bars is cut off."""
    inner = fitted_size(photo, size)

    def moved(share: float, axis: int) -> float:
        return min(max((float(share) * size[axis] - (size[axis] - inner[axis]) // 2) / inner[axis], 0.0), 1.0)

    x0, y0, x1, y1 = (moved(share, n % 2) for n, share in enumerate(box))
    x0, y0, x1, y1 = (
        round(side, 3) for side in ((y0, 1 - x1, y1, 1 - x0) if photo[1] > photo[0] else (x0, y0, x1, y1))
    )
    return x0, y0, x1, y1
