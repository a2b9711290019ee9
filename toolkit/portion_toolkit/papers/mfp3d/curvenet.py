"""CurveNet (Xiang et al., Walk in the Cloud, ICCV 2021): a residual network on points, which also walks curves.

Features are [B, N, C]. A cloud must be in the order of `farthest_first`.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.models.pointnet import mlp

NEIGHBOURS = 20
CURVES = 100
CURVE_LENGTH = 5
_SLOPE = 0.2
_THINNING = 4  # each of the last two stages keeps one point in this many


def farthest_first(points: np.ndarray) -> np.ndarray:
    """Reorder [N, 3] so that each point of the first quarter is the farthest from those before it.

    Farthest-point sampling is then a slice, which no turn of the cloud changes.
    """
    order = [0]
    distance = np.full(len(points), np.inf)
    while len(order) < len(points) // _THINNING:
        distance = np.minimum(distance, np.square(points - points[order[-1]]).sum(1))
        distance[order[-1]] = -1
        order.append(int(distance.argmax()))
    return points[[*order, *np.setdiff1d(np.arange(len(points)), order)]]


@torch.no_grad()
def nearest(points: Tensor, count: int) -> Tensor:
    """[B, N, count]: each point's own number, then its neighbours' from the nearest on."""
    apart = torch.stack([(axis[:, :, None] - axis[:, None]).square_() for axis in points.unbind(2)]).sum(0)
    apart.diagonal(dim1=1, dim2=2).fill_(-1)  # a cloud may hold a point twice
    return apart.topk(min(count, points.shape[1]), largest=False).indices


def take(x: Tensor, numbers: Tensor) -> Tensor:
    """Of each cloud's features, those of the points numbered [B, ...]."""
    first = torch.arange(len(x), device=x.device).view(-1, *[1] * (numbers.ndim - 1)) * x.shape[1]
    return x.flatten(0, 1).index_select(0, (numbers + first).flatten()).view(*numbers.shape, -1)


def offsets(points: Tensor, around: Tensor) -> Tensor:
    """[B, N, K, 9]: each point, a neighbour, and the way from one to the other."""
    others = take(points, around)
    return torch.cat([points[:, :, None].expand_as(others), others, others - points[:, :, None]], 3)


class Shared(nn.Module):
    """One normalised linear layer for every point."""

    def __init__(self, inputs: int, outputs: int, active: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.active = active

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.linear(x).flatten(0, -2)).view(*x.shape[:-1], -1)
        return F.leaky_relu(y, _SLOPE) if self.active else y


def suppression(came: Tensor, candidates: Tensor) -> Tensor:
    """What is left of a candidate step's chance: all within a right angle of the way so far, none straight back."""
    return (1 + F.cosine_similarity(came[..., None, :].float(), candidates.float(), -1)).clamp(0, 1)


class Grouping(nn.Module):
    """Curves start at the best-scored points and step from neighbour to neighbour, as a learnt policy chooses."""

    def __init__(self, width: int, curves: int = CURVES, length: int = CURVE_LENGTH) -> None:
        super().__init__()
        self.curves = curves
        self.length = length
        self.score = nn.Linear(width, 1)
        self.momentum = nn.Linear(2 * width, 2)
        self.policy = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def forward(self, x: Tensor, around: Tensor) -> tuple[Tensor, Tensor]:
        """The curves' features [B, curves, length, C] and their points' numbers. `around` is what `nearest` gives."""
        score = self.score(x).sigmoid()
        x = x * score  # a choice of the best has no gradient, so the score gets one from here
        path = [score[..., 0].topk(min(self.curves, x.shape[1])).indices]
        features = [state := take(x, path[0])]
        for step in range(1, self.length):
            here = features[-1]
            numbers = take(around[..., 1:], path[-1])
            candidates = take(x, numbers)
            if step > 1:
                share = self.momentum(torch.cat([state, here], 2)).softmax(2)
                came = here - state
                state = share[..., :1] * state + share[..., 1:] * here
            logits = self.policy(torch.cat([candidates, state[:, :, None].expand_as(candidates)], 3))[..., 0].float()
            if step > 1:
                logits = logits + (suppression(came, candidates - here[:, :, None]).detach() + 1e-9).log()
            chances = logits.softmax(2)
            choice = logits.argmax(2, keepdim=True)
            # One neighbour is taken whole, and the gradient is that of the soft choice.
            weights = torch.zeros_like(chances).scatter_(2, choice, 1) + (chances - chances.detach())
            features.append((weights[..., None] * candidates).sum(2))
            path.append(numbers.gather(2, choice)[..., 0])
        return torch.stack(features, 2), torch.stack(path, 2)


class Aggregation(nn.Module):
    """Every point attends to each curve as a whole, and to each step of all curves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = max(1, width // 2)
        self.pool = nn.Linear(width, 1, bias=False)
        self.query = nn.Linear(width, half, bias=False)
        self.keys = nn.ModuleList(nn.Linear(width, half, bias=False) for _ in range(2))
        self.values = nn.ModuleList(nn.Linear(half, half, bias=False) for _ in range(2))
        self.out = Shared(2 * half, width, active=False)

    def forward(self, x: Tensor, curves: Tensor) -> Tensor:
        weights = self.pool(curves)
        query = self.query(x)
        read = []
        for axis, to_key, to_value in zip((2, 1), self.keys, self.values, strict=True):
            keys = to_key((curves * weights.softmax(axis)).sum(axis))
            read.append((query @ keys.mT).softmax(2) @ to_value(keys))
        return F.leaky_relu(x + self.out(torch.cat(read, 2)), _SLOPE)


class Block(nn.Module):
    """A bottleneck around the curves, if it has any, and around each point's differences from its neighbours."""

    def __init__(self, inputs: int, outputs: int, curves: bool) -> None:
        super().__init__()
        inner = outputs // 4
        self.narrow = Shared(inputs, inner)
        self.widen = Shared(inner, outputs, active=False)
        self.walk = nn.ModuleList([Grouping(inner), Aggregation(inner)] if curves else [])
        self.place = Shared(9, inner, active=False)
        self.local = Shared(inner, inner)
        self.skip = Shared(inputs, outputs, active=False) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, around: Tensor, places: Tensor) -> Tensor:
        y = self.narrow(x)
        if self.walk:
            y = self.walk[1](y, self.walk[0](y, around)[0]).to(y.dtype)
        y = self.local(F.leaky_relu(take(y, around) - y[:, :, None] + self.place(places), _SLOPE)).mean(2)
        return F.leaky_relu(self.widen(y) + self.skip(x), _SLOPE)


class CurveNet(nn.Module):
    """Points [B, N, 3] to features [B, 16 * width]. The paper's width is 32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Shared(9, width)
        widths = [width * 2**stage for stage in range(5)]
        self.stages = nn.ModuleList(
            nn.ModuleList(Block(inputs, widths[n + 1], curves=n < 2) for inputs in widths[n : n + 2]) for n in range(4)
        )
        self.last = Shared(16 * width, 32 * width)
        self.out = mlp(64 * width, 16 * width)

    def forward(self, points: Tensor) -> Tensor:
        places = offsets(points, around := nearest(points, NEIGHBOURS))
        x = self.first(places).amax(2)
        for n, stage in enumerate(self.stages):
            if n >= 2:
                points = points[:, : points.shape[1] // _THINNING]
                x = take(x, around[:, : points.shape[1]]).amax(2)
                places = offsets(points, around := nearest(points, NEIGHBOURS))
            for block in stage.children():
                x = block(x, around, places)
        x = self.last(x)
        return F.leaky_relu(self.out(torch.cat([x.amax(1), x.mean(1)], 1)), _SLOPE)
