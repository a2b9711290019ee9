"""The network of a model without static int8 ranges: the model itself, with its body's layers in fewer bits."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.utils._pytree import tree_map_only

from portion_export.quantize.form import Form, Network, StoredWeight, Weights
from portion_export.source import ExportSource
from portion_toolkit.quantization.weights import LARGEST_CODE


class PlainNetwork(Network):
    def __init__(self, source: ExportSource, form: Form) -> None:
        super().__init__(source, form)
        self.model = copy.deepcopy(source.module)
        self.body_paths = tuple(f"model.{part}" for part in source.plan.body)
        for part in source.plan.dropped:
            self.model.set_submodule(part, nn.Identity())
        for layer in self.model.modules():
            if hasattr(layer, "fused_attn"):  # timm's attention: spelt out, every converter sees two matrix products
                vars(layer)["fused_attn"] = False
        if form.activations is torch.float16:
            for part in source.plan.body:
                _run_in_half(self.model.get_submodule(part))
        largest = None if source.plan.scheme == "dynamic" else LARGEST_CODE  # None: the codes that it was trained on
        for name in source.layers:
            self._store(name, form.weights.is_int8 and name not in source.int8_layers, largest)

    def _store(self, name: str, spared: bool, largest: int | None) -> None:
        layer = self.model.get_submodule(name)
        assert isinstance(layer, nn.Linear | nn.Conv2d)
        dynamic = self.form.dynamic_linear
        if spared or (dynamic and not isinstance(layer, nn.Linear)):
            stored = StoredWeight(layer.weight, self.form.spared)
        else:
            stored = StoredWeight(layer.weight, self.form.weights, largest)
        if dynamic and stored.stored.is_int8:
            self.model.set_submodule(name, dynamic(stored, layer.bias))
        elif stored.stored is not Weights.FLOAT:
            layer.weight = nn.Parameter(torch.empty(0))
            parametrize.register_parametrization(layer, "weight", stored, unsafe=True)

    def outputs(self, image: Tensor, *others: Tensor) -> dict[str, Tensor]:
        """Converters cancel this permutation against the model's own."""
        return self.model(image.permute(0, 2, 3, 1) if self.form.planar else image, *others)


def _run_in_half(part: nn.Module) -> None:
    part.half()
    part.register_forward_pre_hook(lambda _, inputs: tree_map_only(Tensor, Tensor.half, inputs))
    part.register_forward_hook(lambda _, inputs, output: tree_map_only(Tensor, Tensor.float, output))
