"""What recipes learn from clouds: the teacher's features, and each patch's height."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds import POINTS, load_cloud
from portion_toolkit.io.photo import Size, fit
from portion_toolkit.io.threads import ahead
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.augment.transforms import turned
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.job import Job

RGB_ONLY = 0.3  # the share of passes in which the adapter stands in for the cloud teacher
_TEMPERATURE = 4
_TYPICAL_HEIGHT_M = 0.02


class Clouds:
    """The training photos' clouds, made once. The row of a photo without one is never read as a cloud."""

    def __init__(self, job: Job[Recipe], count: int, size: Size, patch: int) -> None:
        """`count` points are drawn from each. The heights fit a frame of `size`, in patches of `patch` pixels."""
        self.device = job.device
        self.count = count
        self.present = torch.tensor([sample.has_cloud for sample in job.samples])
        self.grid = (size[1] // patch, size[0] // patch)
        self.parts = [3 * POINTS, 1, math.prod(self.grid)]

        def row(sample: Sample) -> np.ndarray:
            heights = np.full(self.grid, np.nan)
            if not sample.has_cloud:
                return np.full(sum(self.parts), np.nan)
            cloud = load_cloud(sample)
            if cloud.heights is not None:
                fitted = fit(Image.fromarray(cloud.heights.astype(np.float32)), size)
                heights = fitted.reshape(self.grid[0], patch, -1, patch).mean((1, 3)) / _TYPICAL_HEIGHT_M
            return np.concatenate([cloud.points.ravel(), [cloud.metric], heights.ravel()])

        def rows(start: int) -> Iterator[np.ndarray]:
            return (done.result() for done in ahead(row, job.samples[start:]))

        self.rows = RowCache(
            job.work / "clouds.bin", "Making clouds", (len(job.samples), sum(self.parts)), np.float32, rows
        )

    def points(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """What the teacher takes: some of each cloud's points, turned about the vertical and perhaps mirrored."""
        points, metric, _ = self.rows[rows].to(self.device).split(self.parts, 1)
        return turned(points.reshape(-1, POINTS, 3)[:, torch.randperm(POINTS)[: self.count]]), metric[:, 0] > 0

    def heights(self, rows: Tensor) -> Tensor:
        """[B, 2, h, w]: each patch's mean height as a multiple of a typical one, and 1 where that is known."""
        heights = self.rows[rows].to(self.device).split(self.parts, 1)[2].unflatten(1, self.grid)
        return torch.stack([heights.nan_to_num(), heights.isfinite().float()], 1)


def distillation_loss(adapted: Tensor, taught: Tensor) -> Tensor:
    """The paper's mix of squared error, cosine distance and KL divergence, of features [B, C]. The teacher is fixed."""
    adapted = adapted.float()
    taught = taught.detach().float()
    cosine = 1 - F.cosine_similarity(adapted, taught).mean()
    logits = [(each / _TEMPERATURE).log_softmax(1) for each in (adapted, taught)]
    divergence = F.kl_div(logits[0], logits[1], reduction="batchmean", log_target=True)
    return 0.7 * F.mse_loss(adapted, taught) + 0.2 * cosine + 0.1 * divergence


def deviance(estimate: Tensor, wanted: Tensor) -> Tensor:
    """Poisson deviance aims at a patch's mean. Absolute error aims at its median, and medians add up to too little."""
    return 2 * (estimate - wanted + torch.xlogy(wanted, wanted / (estimate + 1e-4) + 1e-9))


def height_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """`logits` is [B, h, w], and `wanted` is what `Clouds.heights` gave, moved with the pixels."""
    heights, known = wanted.unbind(1)
    return (deviance(F.softplus(logits.float() - 2), heights) * known).sum() / known.sum().clamp_min(1)
