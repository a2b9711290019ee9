"""Which of a large model's weights must stay in 16 bits for the rest to be stored in 8."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from portion_toolkit.quantization.weights import LARGEST_CODE, int8_weight

WeightedLayer = nn.Linear | nn.Conv2d
_DRIFT = 0.006  # that the rounded layers may add up to, as a share of the mean. The gate allows five times as much
_MOST_SPARED = 0.2  # of the weights


def spared_layers(
    module: nn.Module,
    layers: Mapping[str, WeightedLayer],
    probes: Iterable[tuple[Tensor, ...]],
    means: Mapping[str, float],
) -> set[str]:
    """Those that do the most harm for their size, until the rest is harmless. `means` has the outputs that count."""
    if not (layers and means):
        return set()
    weights = {f"{name}.weight": layer.weight for name, layer in layers.items()}
    harm = dict(zip(layers, _harms(module, weights, probes, means), strict=True))
    sizes = {name: layer.weight.numel() for name, layer in layers.items()}
    spared = set()
    room = _MOST_SPARED * sum(sizes.values())
    left = sum(harm.values())
    for name in sorted(layers, key=lambda name: -harm[name] / sizes[name]):
        if left > _DRIFT**2 and sizes[name] <= room:
            spared.add(name)
            room -= sizes[name]
            left -= harm[name]
    return spared


def _harms(
    module: nn.Module, weights: dict[str, Tensor], probes: Iterable[tuple[Tensor, ...]], means: Mapping[str, float]
) -> list[float]:
    """For each weight, the mean square of what rounding it alone does to the answers, to first order."""
    errors = [_rounding_error(weight) for weight in weights.values()]
    changes = []
    trainable = {name: weight.detach().requires_grad_() for name, weight in weights.items()}  # even if it is frozen
    for inputs in probes:
        outputs = torch.func.functional_call(module, trainable, inputs)
        answer = torch.stack([outputs[name] / mean for name, mean in means.items()]).mean()
        slopes = torch.autograd.grad(answer, list(trainable.values()), materialize_grads=True)
        changes.append([float((slope * error).sum()) for slope, error in zip(slopes, errors, strict=True)])
    return torch.tensor(changes).square().mean(0).tolist()


def _rounding_error(weight: Tensor) -> Tensor:
    codes, scale = int8_weight(weight, LARGEST_CODE)
    return (codes.flatten(1) * scale[:, None]).view_as(weight) - weight.detach()
