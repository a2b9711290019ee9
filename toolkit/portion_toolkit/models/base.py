"""What every recipe's network has in common."""

from pkgutil import resolve_name

from torch import nn

from portion_toolkit.artifact.card import Card
from portion_toolkit.quantization.plan import ExportPlan
from portion_toolkit.recipes.table import spec_of


class Model(nn.Module):
    """Built from a card alone, with random weights. It takes the card's inputs and returns a dict of its outputs."""

    gains_from_gpu = True  # when it answers one photo at a time

    def export_plan(self) -> ExportPlan:
        """Which of its parts may be quantized, and how. Left as it is, none may."""
        return ExportPlan()

    @property
    def takes_clouds(self) -> bool:
        """Whether it can be given a point cloud after the card's inputs."""
        return False


def build_model(card: Card) -> Model:
    model: Model = resolve_name(spec_of(card.recipe).model)(card)
    return model
