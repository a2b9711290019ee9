"""What `train` asks of a recipe, in the order in which it asks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import nn

from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.data import Sample
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.models.base import Model
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.describe import Setup, Splits
from portion_toolkit.training.job import Job

R = TypeVar("R", bound=Recipe)


class Trainer(ABC, Generic[R]):
    model: Model

    @staticmethod
    def select(recipe: R, samples: list[Sample]) -> list[Sample]:
        """The samples that it can use, before they are split."""
        return samples

    @staticmethod
    def prepare(setup: Setup[R]) -> Splits:
        """The splits, with whatever it adds to their samples."""
        return setup.splits

    @staticmethod
    def describe(setup: Setup[R]) -> Card:
        """The card, but for its architecture. Unless overridden: the dish's quantities, from the photo alone."""
        means = setup.means()
        return setup.card(dish_ports(setup.image_size, list(means), []), means)

    @abstractmethod
    def __init__(self, job: Job[R], start: Checkpoint | None, teacher: Checkpoint | None) -> None:
        """Write the architecture into `job.card`, and build `model`.

        Raise for whatever is wrong with the request here: afterwards the run folder is tied to its data and settings.
        """

    @abstractmethod
    def train(self) -> None:
        """Every process calls it, and again on resuming. `loop.fit` and `RowCache` skip what is done."""

    def finish(self, validation: list[Sample]) -> Model:
        """The model to save. Only the main process calls it."""
        return self.model


@torch.no_grad()
def carry_over_classes(new: nn.Module, classes: Sequence[str], old: nn.Module, old_classes: Sequence[str]) -> None:
    """Copy a linear layer's rows, by name, for the classes that both models have."""
    for row, name in enumerate(classes):
        if name in old_classes:
            for parameter, values in zip(new.parameters(), old.parameters(), strict=True):
                parameter[row] = values[old_classes.index(name)]
