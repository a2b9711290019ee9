"""The network of a model that has no int8 ranges. Its weights can be stored in fewer bits; it computes in float."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from portion_export.quantize.network import Network, StoredWeight, Weights, example_inputs
from portion_export.quantize.sensitivity import spared_layers, weighted_layers
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.models.encoders import planar as to_planar
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.papers.geoportion.model import GeoPortion
from portion_toolkit.papers.portionnet.model import PortionNet


class PlainNetwork(nn.Module):
    """As `Network`. The cloud teacher is gone, and all but the encoders stays as it was trained."""

    def __init__(self, checkpoint: Checkpoint, weights: Weights, activations: torch.dtype, planar: bool) -> None:
        super().__init__()
        assert isinstance(checkpoint.model, PortionNet | GeoPortion) and activations.is_floating_point
        self.model, self.planar, self.activations = copy.deepcopy(checkpoint.model), planar, activations
        if isinstance(self.model, PortionNet):
            self.model.teacher = None
        self.model.encoders.to(activations)
        for layer in self.model.encoders.modules():
            if hasattr(layer, "fused_attn"):  # spelt out, every converter sees two matrix products
                vars(layer)["fused_attn"] = False
        spared = spared_layers(checkpoint) if weights in (Weights.INT8, Weights.INT8_EXPANDED) else set()
        for name, layer in weighted_layers(self.model.encoders).items():
            # Core ML stores a float weight in 16 bits by itself.
            form = weights if name not in spared else Weights.FLOAT if planar else Weights.HALF
            if form is not Weights.FLOAT:
                stored = StoredWeight(layer.weight, form, largest=127)
                layer.weight = nn.Parameter(torch.empty(0))
                parametrize.register_parametrization(layer, "weight", stored, unsafe=True)
        self.example = example_inputs(checkpoint.card, planar)
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        encoded = self.model.encoders((image if self.planar else to_planar(image)).to(self.activations))
        return tuple(self.model.answer(encoded.float(), *others).values())


def network_for(
    checkpoint: Checkpoint, weights: Weights, activations: torch.dtype, planar: bool = False
) -> Network | PlainNetwork:
    kind = Network if isinstance(checkpoint.model, Mobile) else PlainNetwork
    return kind(checkpoint, weights, activations, planar)
