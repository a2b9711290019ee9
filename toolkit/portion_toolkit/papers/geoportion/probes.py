"""Fit the model's linear probes. Each problem is convex and solved outright, so a short run's are as good as any."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.papers.geoportion.foodless import draw_foodless, erase
from portion_toolkit.papers.geoportion.model import Probe, Screen

_DRAWN = 8  # batches of pictures
_ERASED = 48  # photos
_PATCHES = 3000  # of each kind
_FOOD, _BARE = 0.2, 0.03  # of the grams in the photo's heaviest patch
_PATCH_PENALTY, _PHOTO_PENALTY = 0.03, 0.1
_THRESHOLD = 1.0  # real photos of other things are less plainly foodless than drawn ones, and score about 0
_ACCEPTED = 0.98  # of the training photos, at least
_BIAS_INPUT = 3.0  # so that the penalty bears less on the bias
_NEWTON_STEPS = 10
_RIDGES = (0.1, 1, 10, 100, 1e3, 1e4, 1e6)


@torch.no_grad()
def fit_screen(
    screen: Screen, images: Tensor, tokens: Tensor, maps: Tensor, encode: Callable[[Tensor], Tensor]
) -> None:
    """From photos of food [N, H, W, 3], their tokens and a finder's grams and chances [N, 2, h, w]. All on the CPU."""
    grams, chances = maps.split(1, 1)
    some = torch.randperm(len(images))[:_ERASED]
    holes = ((grams > _FOOD / 2) | (chances > 0.5)).float()
    erased = torch.cat([encode(erase(images[rows].permute(0, 3, 1, 2).float(), holes[rows])) for rows in some.split(8)])
    drawn = torch.cat([encode(draw_foodless((images.shape[2], images.shape[1]))) for _ in range(_DRAWN)])
    bare = tokens[((grams < _BARE) & (chances < 0.3)).flatten(1)]
    others = torch.cat([_sample(each, _PATCHES // 2) for each in (bare, erased.flatten(0, 1), drawn.flatten(0, 1))])
    fit_logistic(screen.patch, _sample(tokens[grams.flatten(1) > _FOOD], _PATCHES), others, _PATCH_PENALTY)

    def pooled(photos: Tensor) -> Tensor:
        return torch.cat([screen.pool(part.float()) for part in photos.split(16)])

    food = pooled(tokens)
    fit_logistic(screen.photo, food, torch.cat([pooled(erased), pooled(drawn)]), _PHOTO_PENALTY)
    screen.threshold.fill_(min(_THRESHOLD, float(screen.photo(food).quantile(1 - _ACCEPTED)) - 0.5))


def _sample(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randperm(len(rows))[:count]].float()


def fit_logistic(probe: Probe, positives: Tensor, negatives: Tensor, penalty: float) -> None:
    """The two sides weigh the same. The penalty draws it to what it was, so fine-tuning keeps what its start knew."""
    x = F.pad(torch.cat([positives, negatives]), (0, 1), value=_BIAS_INPUT)
    signs = torch.cat([torch.ones(len(positives)), -torch.ones(len(negatives))])
    shares = 0.5 / torch.where(signs > 0, len(positives), len(negatives))
    weights = before = torch.cat([probe.weight[0], probe.bias / _BIAS_INPUT])
    lengths = 0.5 ** torch.arange(10.0)
    for _ in range(_NEWTON_STEPS):
        wrong = (-signs * (x @ weights)).sigmoid()
        slope = penalty * (weights - before) - x.T @ (shares * signs * wrong)
        curvature = (x.T * (shares * wrong * (1 - wrong))) @ x + penalty * torch.eye(len(weights))
        tried = weights - lengths[:, None] * torch.linalg.solve(curvature, slope)  # a whole step can overshoot
        losses = F.softplus(-signs * (tried @ x.T)) @ shares + penalty / 2 * (tried - before).square().sum(1)
        weights = tried[losses.argmin()]
    probe.weight.copy_(weights[:-1])
    probe.bias.copy_(_BIAS_INPUT * weights[-1])


def fit_ridge(probe: Probe, x: Tensor, y: Tensor) -> None:
    """With the penalty that does best on rows that are left out one at a time."""
    left, sizes, right = torch.linalg.svd(x - x.mean(0), full_matrices=False)
    along = left.T @ (y - y.mean())

    def left_out_error(ridge: float) -> float:
        kept = sizes**2 / (sizes**2 + ridge)
        leverage = left**2 @ kept + 1 / len(y)
        return float(((y - y.mean() - left @ (kept * along)) / (1 - leverage).clamp_min(1e-6)).square().mean())

    weights = right.T @ (sizes / (sizes**2 + min(_RIDGES, key=left_out_error)) * along)
    probe.weight.copy_(weights)
    probe.bias.copy_(y.mean() - x.mean(0) @ weights)
