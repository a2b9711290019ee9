"""A starter's foods, from its map of grams: those that it finds by itself, or those that it is told of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.food_map import LEAST_G, Grams, choose, share_out
from portion_toolkit.food import NUTRIENTS, Box, Food, KnownFood
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.inference.meal import WeighedFood
from portion_toolkit.inference.slots import fitted_box, unfitted_box
from portion_toolkit.io.photo import Size
from portion_toolkit.meals.naming import Names

if TYPE_CHECKING:
    from portion_toolkit.meals.nutrients import Table

UNSURE = "food"  # the name of one whose family is in doubt too
SURE = 0.4  # the share of a food's grams that must be of one name for it to get that name
SURE_OF_FAMILY = 0.25
ALTERNATIVES = 3
IN_BOX = 0.25  # of its fullest patch's grams, for a patch to lie in a food's box
WIDENING = 0.8  # a small part of a meal has an interval that is wider than the whole's by this much, in logs
_UNTOLD = 0.002  # the claim on each patch of the foods that the model is not told of
_SEEN = 0.003  # a food that it is told of is there if its grams are, on average, this likely to be that food
_EVENING = 0.5  # how far the foods that it is told of are evened out, since the most visible takes too much
_OUTSIDE = 0.005  # of its claim, outside its box


class Listed(NamedTuple):
    foods: list[WeighedFood]
    shares: Grams  # [K, rows, columns]: of each patch


class FoodLister:
    """With a `table`, foods get all of FNDDS's nutrients, and not only the four that the card has."""

    def __init__(self, card: Card, table: "Table | None" = None) -> None:
        self.card = card
        self.table = table
        self.names = Names(card.vocabulary)
        self.nutrients = table.nutrients if table else list(NUTRIENTS)
        self._families, self._family_of = np.unique([food.broader for food in card.vocabulary], return_inverse=True)
        self._added = np.array([food.added for food in card.vocabulary])
        entries = ((table and table.by_code(food.fndds_code), food) for food in card.vocabulary)
        known = [(entry.per_100g if entry else {}) | food.per_100g for entry, food in entries]
        self._per_gram = np.array([[each.get(name, np.nan) / 100 for name in self.nutrients] for each in known])

    def found(self, outputs: Outputs, photo: Size) -> Listed:
        """Heaviest first. `photo` is the size of the upright photo."""
        grams, grid = self._grams(outputs)
        rows = choose(grams, self._per_gram[:, 0].astype(np.float32))
        shares = share_out(grams, rows)
        names = [self._name(mix) for mix in shares.T @ grams]
        titles = [name for name, _ in names]
        firsts = [n for n, title in enumerate(titles) if titles.index(title) == n]
        shares = shares @ (np.array(titles)[:, None] == np.array(titles)[firsts])  # those of one name are one food
        mixes = shares.T @ grams
        order = (-mixes.sum(1)).argsort(kind="stable")
        places = (shares * grams.sum(1, keepdims=True)).T.reshape(-1, *grid)
        foods = []
        for n in order:
            name, known = names[firsts[int(n)]]
            food = self._describe(name, known, mixes[n], outputs)
            foods.append(replace(food, box=unfitted_box(_box_around(places[n]), photo, self.card.image_size)))
        return Listed(foods, shares.T[order].reshape(-1, *grid))

    def told(self, outputs: Outputs, photo: Size, foods: Sequence[Food]) -> Listed:
        """In the order given. One that is not there gets 0 g, and what is there and not among them is left out."""
        grams, grid = self._grams(outputs)
        mass = grams.sum(1) + 1e-12
        claims = np.array([grams @ self.names.meaning(food.name) / mass for food in foods]).reshape(-1, len(mass))
        for claim, food in zip(claims, foods, strict=True):
            if food.box:
                claim *= _OUTSIDE + (1 - _OUTSIDE) * _cover(fitted_box(food.box, photo, self.card.image_size), grid)
        shares = _settle(claims, mass)
        weighed = []
        for food, mix in zip(foods, shares @ grams, strict=True):
            seen = self._describe(food.name, None, mix, outputs)
            weighed.append(replace(self.renamed(seen, food.name), box=food.box, llm_mass_g=food.guess_g))
        return Listed(weighed, shares.reshape(-1, *grid))

    def renamed(self, food: WeighedFood, name: str) -> WeighedFood:
        """With the nutrients of that name. If no entry is clearly that food, it keeps those that it has."""
        row = self.names.find(name)
        entry = self.table.match(name) if self.table and row is None else None
        if row is None:
            row = self.names.nearest(name)
        known = None if row is None else self.card.vocabulary[row]
        food = _labelled(food, name, known)
        if entry:
            food = replace(food, fndds_code=entry.code, fndds_description=entry.description)
            return replace(food, nutrients=self._rounded(np.array([*entry.amounts(food.mass_g).values()])))
        return food if row is None else replace(food, nutrients=self._rounded(food.mass_g * self._per_gram[row]))

    def _grams(self, outputs: Outputs) -> tuple[Grams, tuple[int, int]]:
        values = outputs[self.card.required("food_map")][0]
        return values.reshape(-1, values.shape[2]), (values.shape[0], values.shape[1])

    def _name(self, mix: Grams) -> tuple[str, KnownFood | None]:
        """The likeliest name of the likeliest family, or else that family's."""
        families = np.bincount(self._family_of, mix)
        family = families.argmax()
        row = np.where(self._family_of == family, mix, -1).argmax()
        if mix[row] >= SURE * mix.sum():
            return self.card.vocabulary[row].name, self.card.vocabulary[row]
        if families[family] < SURE_OF_FAMILY * mix.sum():
            return UNSURE, None
        name = str(self._families[family])
        general = self.names.find(name)
        return name, None if general is None else self.card.vocabulary[general]

    def _describe(self, name: str, known: KnownFood | None, mix: Grams, outputs: Outputs) -> WeighedFood:
        """`mix` [V] is the food's grams by what they may be, and its nutrients are theirs."""
        mass = float(mix.sum())
        ranked = (-mix).argsort(kind="stable")
        # The network seldom picks a dish that it never trained on, so a user's own is offered wherever its family is.
        own = ranked[(self._added & (self._family_of == np.bincount(self._family_of, mix).argmax()))[ranked]]
        rows = dict.fromkeys([*own[:1], *ranked[: ALTERNATIVES + 1]])
        # A user's own dish has only some nutrients. For the others, it counts as the rest of the mix does.
        listed = mix @ ~np.isnan(self._per_gram)
        amounts = mix @ np.nan_to_num(self._per_gram) * mass / listed.clip(1e-12)
        food = WeighedFood(
            name=name,
            mass_g=round(mass, 2),
            nutrients=self._rounded(np.where(2 * listed >= mass, amounts, np.nan)),
            interval=self._interval(mass, outputs),
            alternatives=[self.card.vocabulary[row].name for row in rows if mix[row]],
        )
        return _labelled(food, name, known)

    def _interval(self, mass: float, outputs: Outputs) -> tuple[float, float]:
        total = max(outputs["mass_g"].item(), mass, 1e-6)
        power = 1 + WIDENING * (1 - mass / total)
        low, high = (mass * (outputs[end].item() / total) ** power for end in self.card.intervals["mass_g"])
        return round(low, 2), round(high, 2)

    def _rounded(self, amounts: Grams) -> dict[str, float]:
        return {name: round(each, 3) for name, each in zip(self.nutrients, amounts.tolist(), strict=True) if each >= 0}


def _settle(claims: Grams, mass: Grams) -> Grams:
    """[K, P]: the share of each patch that each food gets, from its claims [K, P] on them and their grams [P]."""
    shares = claims / (claims.sum(0) + _UNTOLD)
    grams = shares @ mass
    claims = claims * ((grams >= LEAST_G) & ((shares * claims) @ mass >= _SEEN * grams))[:, None]
    shares = claims / (claims.sum(0) + _UNTOLD)
    evened = shares * (shares @ mass + 1e-6)[:, None] ** -_EVENING
    return evened * shares.sum(0) / (evened.sum(0) + 1e-12)


def _labelled(food: WeighedFood, name: str, known: KnownFood | None) -> WeighedFood:
    return replace(
        food,
        name=name,
        broader=known.broader if known else None,
        fndds_code=known.fndds_code if known else None,
        fndds_description=known.fndds_description if known else None,
        serving=known.serving.describe(food.mass_g) if known and known.serving else None,
        alternatives=[each for each in food.alternatives or () if each != (known.name if known else name)][
            :ALTERNATIVES
        ],
    )


def _box_around(grams: Grams) -> Box:
    ys, xs = np.nonzero(grams >= IN_BOX * grams.max())
    rows, columns = grams.shape
    return xs.min() / columns, ys.min() / rows, (xs.max() + 1) / columns, (ys.max() + 1) / rows


def _cover(box: Box, grid: tuple[int, int]) -> Grams:
    """[P]: 1 for the patches that the box touches."""
    y, x = ((np.arange(count) + np.array([[0], [1]])) / count for count in grid)
    return np.outer((y[1] > box[1]) & (y[0] < box[3]), (x[1] > box[0]) & (x[0] < box[2])).ravel().astype(np.float32)
