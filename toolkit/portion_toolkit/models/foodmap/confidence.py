"""How far a food map trusts itself: whether to refuse a photo, and how wide its intervals are."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FLOOR = 0.1  # of a quantity's mean: errors are relative to the amount plus this, since crumbs are not weighed to 10%
CUES = 3
_STRANGENESS = 25.0  # what a cosine distance from the known photos weighs in a refusal, beside the log odds of no food


def describe(tokens: Tensor, density: Tensor) -> Tensor:
    """[B, C], of unit length: what each photo looks like as a whole, and where its grams [B, P] lie."""
    shares = density / density.sum(1, keepdim=True)
    return _unit(_unit(tokens[:, 0]) + _unit((shares[..., None] * tokens[:, 1:]).sum(1)))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors * vectors).sum(1, keepdim=True).rsqrt()


class Confidence(nn.Module):
    """`training.foodmap.calibration` sets it, once the other weights are final."""

    prototypes: Tensor
    threshold: Tensor
    slopes: Tensor
    spread: Tensor

    def __init__(self, prototypes: int, channels: int, quantities: int) -> None:
        super().__init__()
        self.register_buffer("prototypes", torch.zeros(prototypes, channels))  # typical photos' descriptors
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("slopes", torch.zeros(quantities, CUES))
        self.register_buffer("spread", torch.ones(2, quantities))  # with a guessed frame width, and with a given one

    def strangeness(self, descriptors: Tensor) -> Tensor:
        """[B]: the cosine distance to the nearest prototype."""
        return 1 - F.linear(descriptors, self.prototypes).amax(1)

    def refusal(self, strangeness: Tensor, no_food: Tensor) -> Tensor:
        return no_food + _STRANGENESS * strangeness - self.threshold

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
