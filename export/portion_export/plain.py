"""The network of a model that has no int8 ranges. Its weights can be stored in fewer bits; it computes in float."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from portion_export.quantize import Network, StoredWeight, Weights, example_image
from portion_toolkit.checkpoint import Checkpoint
from portion_toolkit.models.portionnet import PortionNet


class PlainNetwork(nn.Module):
    """As `Network`. The cloud teacher is gone, and all but the encoders stays as it was trained."""

    def __init__(self, checkpoint: Checkpoint, weights: Weights, activations: torch.dtype, planar: bool) -> None:
        super().__init__()
        assert isinstance(checkpoint.model, PortionNet) and activations.is_floating_point
        self.model, self.planar, self.activations = copy.deepcopy(checkpoint.model), planar, activations
        self.model.teacher = None
        self.model.encoders.to(activations)
        for layer in list(self.model.encoders.modules()):
            if hasattr(layer, "fused_attn"):  # spelt out, every converter sees two matrix products
                vars(layer)["fused_attn"] = False
            if isinstance(layer, nn.Linear | nn.Conv2d) and weights is not Weights.FLOAT:
                stored = StoredWeight(layer.weight, weights, largest=127)
                layer.weight = nn.Parameter(torch.empty(0))
                parametrize.register_parametrization(layer, "weight", stored, unsafe=True)
        self.example = example_image(checkpoint.card, planar)
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        pixels = image if self.planar else image.float().permute(0, 3, 1, 2).contiguous()
        rgb = self.model.project(self.model.encode(pixels.to(self.activations)).float())
        return tuple(self.model.outputs(rgb, self.model.adapter(rgb)).values())


def network_for(
    checkpoint: Checkpoint, weights: Weights, activations: torch.dtype, planar: bool = False
) -> Network | PlainNetwork:
    kind = PlainNetwork if isinstance(checkpoint.model, PortionNet) else Network
    return kind(checkpoint, weights, activations, planar)
