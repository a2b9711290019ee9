"""How far a food map trusts itself: whether to refuse a photo, and how wide its intervals are."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FLOOR = 0.05  # of a quantity's mean: errors are relative to the amount plus this, as crumbs are not weighed to 10%
CUES = 3
_TYPICAL = -2.0  # about the log of a food photo's residual
_STRANGENESS = 4.0  # its weight in a refusal
_NO_FOOD = 0.5  # and that of the learnt log odds of no food


def describe(tokens: Tensor, density: Tensor) -> Tensor:
    """[B, C], of unit length: what each photo looks like as a whole, and where its grams [B, P] lie."""
    shares = density / density.sum(1, keepdim=True)
    return _unit(_unit(tokens[:, 0]) + _unit((shares[..., None] * tokens[:, 1:]).sum(1)))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors * vectors).sum(1, keepdim=True).rsqrt()


class Confidence(nn.Module):
    """`training.foodmap.calibration` sets it, once the other weights are final."""

    centre: Tensor
    components: Tensor
    threshold: Tensor
    slopes: Tensor
    spread: Tensor

    def __init__(self, components: int, channels: int, quantities: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))  # of the training photos' descriptors
        self.register_buffer("components", torch.zeros(components, channels))  # their principal ones
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("slopes", torch.zeros(quantities, CUES))
        self.register_buffer("spread", torch.ones(2, quantities))  # with a guessed frame width, and with a given one

    def strangeness(self, descriptors: Tensor) -> Tensor:
        """[B]: how much of each lies outside the directions in which photos of food differ.

        The distance to the nearest photo of food would refuse new dishes and wide views along with other things.
        """
        offsets = descriptors - self.centre
        inside = F.linear(offsets, self.components)
        return ((offsets * offsets).sum(1) - (inside * inside).sum(1)).clamp(1e-4, 100.0).log() - _TYPICAL

    def refusal(self, strangeness: Tensor, no_food: Tensor) -> Tensor:
        return _NO_FOOD * no_food + _STRANGENESS * strangeness - self.threshold

    @staticmethod
    def cues(totals: Tensor, doubt: Tensor, strangeness: Tensor) -> Tensor:
        """[B, Q, CUES]: how much there is, how much that depends on which food it is, and how unfamiliar it looks.

        `totals` and `doubt` are [B, Q], in means.
        """
        parts = ((totals + FLOOR).log(), doubt / (totals + doubt + FLOOR), strangeness[:, None] + 0 * totals)
        return torch.stack(parts, 2)

    def widening(self, cues: Tensor) -> Tensor:
        return (cues * self.slopes).sum(2).clamp(-1.0, 1.0).exp()

    def interval(self, totals: Tensor, cues: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """Around `totals` [B, Q], in means. `given` [B, 1] is 1 where the frame's width is known, else 0."""
        factor = ((self.spread[0] + given * (self.spread[1] - self.spread[0])) * self.widening(cues)).exp()
        return ((totals + FLOOR) / factor - FLOOR).relu(), (totals + FLOOR) * factor - FLOOR
