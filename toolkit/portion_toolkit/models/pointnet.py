"""The point-cloud teacher: PointNet, with an embedding of the metric bounding box and pooling at four scales."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_REGION_SIZES = (2, 4, 8, 16)  # of 1,024 points, these make the paper's 512, 256, 128 and 64 regions
_SIZE_WIDTH = 64
_FEWEST_FOR_STATISTICS = 4


def mlp(*widths: int) -> nn.Sequential:
    *hidden, last = (nn.Linear(*pair) for pair in pairwise(widths))
    for layer in hidden:  # torch's own start shrinks the signal at every layer, and these come several in a row
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU())), last)


def in_regions(points: Tensor) -> Tensor:
    """Order [B, N, 3] as the leaves of a k-d tree, so that every aligned run of 2, 4, 8... points is a compact region.

    The result does not depend on the order that the points came in.
    """

    def sorted_by(x: Tensor, key: Tensor) -> Tensor:
        return x.gather(1, key.argsort(dim=1, stable=True)[..., None].expand_as(x))

    cells = points
    for axis in range(3):  # settles ties
        cells = sorted_by(cells, cells[..., axis])
    while (count := cells.shape[1]) > _REGION_SIZES[0]:
        longest = (cells.amax(1) - cells.amin(1)).argmax(1)
        key = cells.gather(2, longest.view(-1, 1, 1).expand(-1, count, 1))[..., 0]
        cells = sorted_by(cells, key).reshape(-1, count // 2, 3)
    return cells.reshape(points.shape)


class PointNet(nn.Module):
    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        layers = [(nn.Linear(a, b), nn.LayerNorm(b), nn.ReLU()) for a, b in pairwise([3, *widths])]
        self.per_point = nn.Sequential(*(part for layer in layers for part in layer))
        self.size = mlp(3, _SIZE_WIDTH, _SIZE_WIDTH)
        self.no_size = nn.Parameter(torch.zeros(_SIZE_WIDTH))
        self.whole = mlp((len(_REGION_SIZES) + 1) * widths[-1] + _SIZE_WIDTH, 2 * width, width)
        self.region = nn.Linear(widths[-1], width)
        # Left as they are, all clouds' features are nearly one vector, which an adapter matches without learning.
        self.spread = nn.BatchNorm1d(width, affine=False)

    def pooled(self, shape: Tensor) -> list[Tensor]:
        """Each region's strongest features, [B, regions, C] for each scale, from the finest to the whole cloud."""
        x = self.per_point(in_regions(shape))
        scales = []
        for _ in _REGION_SIZES:
            scales.append(x := torch.maximum(*x.unflatten(1, (-1, 2)).unbind(2)))
        return [*scales, x.amax(1, keepdim=True)]

    def forward(self, points: Tensor, metric: Tensor) -> Tensor:
        """Points [B, N, 3], in metres where `metric` [B] holds, to tokens: the whole cloud's, then each region's.

        Size enters through the bounding box alone, and only a metric cloud's box is looked at.
        """
        low = points.amin(1)
        high = points.amax(1)
        box = (high - low).clamp_min(1e-4)
        scales = self.pooled(2 * (points - (low + high)[:, None] / 2) / box.amax(1).view(-1, 1, 1))
        size = torch.where(metric[:, None], self.size(3 * (box / 0.08).log()), self.no_size)
        # The mean of the regions' maxima. A second maximum would make every scale the same.
        whole = self.whole(torch.cat([*(scale.mean(1) for scale in scales), size], 1))
        spread = self.spread
        enough = self.training and len(whole) >= _FEWEST_FOR_STATISTICS
        whole = F.batch_norm(whole.float(), spread.running_mean, spread.running_var, training=enough)
        return torch.cat([whole[:, None], self.region(scales[-2]).float()], 1)


def adapter(inputs: int, width: int) -> nn.Sequential:
    """From RGB features to the teacher's, which it stands in for when there is no cloud."""
    return mlp(inputs, 2 * width, width)
