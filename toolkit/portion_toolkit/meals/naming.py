"""Which entries of a model's vocabulary a name means, as a person or an LLM writes it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.food import KnownFood
from portion_toolkit.meals import words

_FAMILY = 0.06  # how much a food of the same family counts as the one that is named
_NEAREST = 8  # entries that stand for a name with no words in common with any
_SHARPNESS = 12.0


class Names:
    def __init__(self, foods: Sequence[KnownFood]) -> None:
        self.foods = foods
        self._families = np.array([food.broader for food in foods])

    def find(self, name: str) -> int | None:
        """The row of the food that has this name or alias, whatever its case, number and spelling."""
        row = self._rows.get(plain_name(name))
        return self._by_words.get(words.name_words(name)) if row is None else row

    def nearest(self, name: str) -> int | None:
        """Or else of the one that it names with more words, as "sliced ripe banana" does a banana."""
        if (row := self.find(name)) is not None:
            return row
        said = words.before_link(words.name_words(name))
        head = words.nouns(said)[-1:]
        fitting = [known for known in self._by_words if set(known) <= set(said) and words.nouns(known)[-1:] == head]
        return self._by_words[max(fitting, key=len)] if head and fitting else None

    def meaning(self, name: str) -> NDArray[np.float32]:
        """[V]: how much each entry counts as this food, from 0 to 1. Only a name in unknown words needs the encoder."""
        if (row := self.nearest(name)) is None:
            alike = self.likeness([name])[0]
            weights = np.exp(_SHARPNESS * (alike - alike.max())) * (alike >= np.sort(alike)[-_NEAREST:][0])
            return np.maximum(weights, _FAMILY * (self._families == self._families[alike.argmax()]), dtype=np.float32)
        food = self.foods[row]
        weights = (self._families == food.broader) * np.float32(1 if food.name == food.broader else _FAMILY)
        weights[row] = 1
        return weights

    def likeness(self, names: list[str]) -> NDArray[np.float32]:
        """[N, V]: the cosines between these names and the entries', by the encoder that a starter was trained with."""
        from portion_toolkit.meals.name_encoder import place_names

        vectors = place_names([*names, *(food.name for food in self.foods)])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors[: len(names)] @ vectors[len(names) :].T

    @cached_property
    def _rows(self) -> dict[str, int]:
        aliases = {plain_name(alias): row for row, food in enumerate(self.foods) for alias in food.aliases}
        return aliases | {plain_name(food.name): row for row, food in enumerate(self.foods)}

    @cached_property
    def _by_words(self) -> dict[words.Words, int]:
        """A food's own name goes before another's alias."""
        named = [(food.name, row) for row, food in enumerate(self.foods)]
        return {said: row for name, row in (*self._rows.items(), *named[::-1]) if (said := words.words(name))}


def plain_name(name: str) -> str:
    return " ".join(name.replace("_", " ").replace("-", " ").casefold().split())
