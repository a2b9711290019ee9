"""What the phone model makes of the photo as a whole: its scale, whether to refuse it, and how far to trust itself."""

import math

import torch
from torch import Tensor, nn

from portion_toolkit.models.pointnet import mlp

USUAL_WIDTH_CM = 40.0
FLOOR = 0.2  # of a quantity's mean: errors are relative to the amount plus this, since crumbs are not weighed to 10%
_WIDEST = 2.5  # times as wide as on a familiar photo
_WIDTH_UNIT = 0.25
# What strangeness and the likeliest patch of food weigh in a refusal, beside the log odds of no food.
_STRANGENESS, _BEST_PATCH = 2.0, 1.5
_SHRINKAGE = 0.3  # of the mean variance: without it, int8's rounding of a quiet feature would look like news


class Novelty(nn.Linear):
    """The squared Mahalanobis distance [B, 1] of pooled features from those that it was fitted to."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width)
        self.requires_grad_(False)

    def fit(self, familiar: Tensor, typical: Tensor) -> None:
        """The median of `typical`, from photos that training did not see, becomes 1."""
        covariance = familiar.T.cov(correction=0)
        covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-6) * torch.eye(len(covariance))
        whiten = torch.linalg.cholesky(covariance).inverse()
        centre = familiar.mean(0)
        whiten = whiten / (((typical - centre) @ whiten.T).square().mean(1).median() + 1e-6).sqrt()
        self.load_state_dict({"weight": whiten, "bias": -whiten @ centre})

    def forward(self, pooled: Tensor) -> Tensor:
        z = super().forward(pooled)
        return (z * z).mean(1, keepdim=True) + 1e-3


class Uncertainty(nn.Module):
    """`training.mobile.calibration` sets the novelties and the buffers, once the other weights are final."""

    spread: Tensor
    threshold: Tensor

    def __init__(self, width: int, quantities: int) -> None:
        super().__init__()
        self.whole = mlp(width, 64, 2)
        self.food = nn.Linear(width, 1)  # the log odds of each patch
        self.log_gain = nn.Parameter(torch.zeros(quantities))  # lets a later run change the means, and not the grams
        self.unlike_food = Novelty(width)
        self.unlike_weighed = Novelty(width)
        self.register_buffer("spread", torch.zeros(2, quantities))  # with a guessed frame width, and with a given one
        self.register_buffer("threshold", torch.zeros(()))

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """[B, 1] each: the log of the frame's width as a multiple of the usual one, and the log odds of no food."""
        found = self.whole(pooled)
        return _WIDTH_UNIT * found[:, :1], found[:, 1:]

    @torch.no_grad()
    def widen(self, factor: float) -> None:
        """For an input that is so many times as wide in pixels."""
        self.whole.get_parameter("2.bias")[0] += math.log(factor) / _WIDTH_UNIT

    def refusal(self, features: Tensor, pooled: Tensor, no_food: Tensor) -> Tensor:
        best = self.food(features.permute(0, 2, 3, 1)).amax((1, 2))
        return no_food + _STRANGENESS * self.unlike_food(pooled).log() - _BEST_PATCH * best - self.threshold

    def widening(self, pooled: Tensor) -> Tensor:
        """The fourth root of the distance, which is what holds coverage near 90% on hand-held photos."""
        return self.unlike_weighed(pooled).sqrt().sqrt().sqrt().clamp(1.0, _WIDEST)

    def interval(self, totals: Tensor, pooled: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """Around `totals` [B, Q], in means. `given` [B, 1] is 1 where the frame's width is known, else 0."""
        factor = ((self.spread[0] + given * (self.spread[1] - self.spread[0])) * self.widening(pooled)).exp()
        return ((totals + FLOOR) / factor - FLOOR).relu(), (totals + FLOOR) * factor - FLOOR
