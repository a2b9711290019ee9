"""Which of a large model's weights must stay in 16 bits for the rest to be stored in 8."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_export.gate.synthetic_foods import synthetic_foods
from portion_toolkit.inference import slots
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.papers.geoportion.model import GeoPortion
from portion_toolkit.papers.portionnet.model import PortionNet
from portion_toolkit.quantization.weights import int8_weight
from portion_toolkit.training.augment.backgrounds import imagined_pictures

_PROBES = 8
_DRIFT = 0.006  # that the rounded layers may add up to, as a share of the mean. The gate allows five times as much
_MOST_SPARED = 0.2  # of the weights


def weighted_layers(encoders: nn.Module) -> dict[str, nn.Linear | nn.Conv2d]:
    return {name: layer for name, layer in encoders.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)}


def spared_layers(checkpoint: Checkpoint) -> set[str]:
    """Those that do the most harm for their size, until the rest is harmless. It sees none of the gate's photos."""
    assert isinstance(checkpoint.model, PortionNet | GeoPortion)
    layers = weighted_layers(checkpoint.model.encoders)
    pictures = F.interpolate(imagined_pictures()[:_PROBES].float(), checkpoint.card.image_size[::-1], mode="bilinear")
    harm = dict(zip(layers, harms(checkpoint, pictures.permute(0, 2, 3, 1)).tolist(), strict=True))
    sizes = {name: layer.weight.numel() for name, layer in layers.items()}
    spared, room, left = set(), _MOST_SPARED * sum(sizes.values()), sum(harm.values())
    for name in sorted(layers, key=lambda name: -harm[name] / sizes[name]):
        if left > _DRIFT**2 and sizes[name] <= room:
            spared.add(name)
            room, left = room - sizes[name], left - harm[name]
    return spared


def harms(checkpoint: Checkpoint, pictures: Tensor) -> Tensor:
    """For each layer, the mean square of what rounding it alone does to the answers, to first order."""
    model, card = checkpoint.model, checkpoint.card
    assert isinstance(model, PortionNet | GeoPortion)
    weights, changes = [layer.weight for layer in weighted_layers(model.encoders).values()], []
    for n, picture in enumerate(pictures):
        asked = slots.fill(card, synthetic_foods(card, 1, n), card.image_size) if card.foods else {}
        outputs = model(picture[None], *map(torch.from_numpy, asked.values()))
        answer = torch.stack([outputs[name] / mean for name, mean in card.means.items()]).mean()
        slopes = torch.autograd.grad(answer, weights, materialize_grads=True)
        changes.append([float((slope * _error(weight)).sum()) for slope, weight in zip(slopes, weights, strict=True)])
    return torch.tensor(changes).square().mean(0)


def _error(weight: Tensor) -> Tensor:
    codes, scale = int8_weight(weight, 127)
    return (codes.flatten(1) * scale[:, None]).view_as(weight) - weight.detach()
