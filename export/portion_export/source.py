"""What can be exported."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from portion_export.sensitivity import WeightedLayer, spared_layers
from portion_toolkit.artifact.card import Card
from portion_toolkit.quantization.chain import Chain
from portion_toolkit.quantization.plan import ExportPlan

Inputs = tuple[Tensor, ...]


@dataclass(frozen=True, kw_only=True)
class ExportSource:
    """`module` takes the card's inputs in their order, and returns a dict that has the card's outputs.

    The first input is the image: [1, H, W, 3] on 0..255, as uint8 or as floats.
    """

    module: nn.Module
    plan: ExportPlan
    card: Card  # its ports, and the metadata that goes into the file
    probes: Callable[[], Iterable[Inputs]]  # inputs like real ones, which must not be the gate's
    summary: str = ""
    input_descriptions: Mapping[str, str] = field(default_factory=dict)

    def example(self, planar: bool = False) -> Inputs:
        """If `planar`, the image is [1, 3, H, W] floats."""
        image, *others = (torch.zeros(port.shape, dtype=getattr(torch, port.dtype)) for port in self.card.inputs)
        return image.float().permute(0, 3, 1, 2).contiguous() if planar else image, *others

    @property
    def parameters(self) -> int:
        """How many a file holds."""
        dropped = tuple(f"{part}." for part in self.plan.dropped)
        return sum(each.numel() for name, each in self.module.named_parameters() if not name.startswith(dropped))

    @property
    def computes_in_int8(self) -> bool:
        if self.plan.scheme == "static":
            return self.chain.has_ranges
        return self.plan.scheme == "dynamic"

    @property
    def chain(self) -> Chain:
        (chain,) = map(self.module.get_submodule, self.plan.body)
        assert isinstance(chain, Chain)
        return chain

    @property
    def layers(self) -> dict[str, WeightedLayer]:
        """The body's convolutions and linear layers."""
        parts = (self.module.get_submodule(part).named_modules(prefix=part) for part in self.plan.body)
        return {name: layer for part in parts for name, layer in part if isinstance(layer, WeightedLayer)}

    @cached_property
    def int8_layers(self) -> set[str]:
        """Those whose weights can be stored in 8 bits. Finding them can take a while, so every target shares it."""
        layers = {name: layer for name, layer in self.layers.items() if name not in self.plan.spared}
        if self.plan.scheme == "dynamic":
            return {name for name, layer in layers.items() if isinstance(layer, nn.Linear)}
        return layers.keys() - spared_layers(self.module, layers, self.probes(), self.card.means)
