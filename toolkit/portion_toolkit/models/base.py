"""What every recipe's network has in common."""

from pkgutil import resolve_name

from torch import Tensor, nn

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

    @property
    def shipped_parameters(self) -> int:
        """How many an exported file holds."""
        return sum(parameter.numel() for parameter in self.parameters())

    def stored_tensors(self) -> dict[str, Tensor]:
        """What its run folder holds."""
        return self.state_dict()

    def load_stored(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict(tensors)


def build_model(card: Card) -> Model:
    model: Model = resolve_name(spec_of(card.recipe).model)(card)
    return model
