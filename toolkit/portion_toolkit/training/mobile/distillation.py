"""What teaches the phone model's adapter: a cloud teacher that learns beside it, or a trained run."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.inference.checkpoint import Teacher
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.models.mobile import PATCH, Architecture
from portion_toolkit.models.pointnet import PointNet, mlp
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.geometry import RGB_ONLY, Clouds, distillation_loss
from portion_toolkit.training.job import GRID, Job, weigh
from portion_toolkit.training.mobile.recipe import MobileRecipe


class Distillation(nn.Module):
    """It takes row numbers, which of them show one whole photo, and the adapter's features.

    It returns the geometry for the head to go by, and a loss. Two photos spliced together have no cloud.
    """

    def __init__(self, job: Job[MobileRecipe]) -> None:
        super().__init__()
        self.recipe = job.recipe
        size = (PATCH * GRID[1], PATCH * GRID[0])
        present = any(sample.has_cloud for sample in job.samples)
        self.clouds = Clouds(job, job.recipe.points, size, PATCH) if present else None
        self.height = nn.Linear(Architecture.model_validate(job.card.architecture).width, 1)


class CloudDistillation(Distillation):
    def __init__(self, job: Job[MobileRecipe]) -> None:
        super().__init__(job)
        self.labels = job.labels()
        width = job.recipe.geometry
        self.teacher = PointNet(job.recipe.pointnet, width)
        # The head asks the teacher only for what the photo does not show, which is the part that cannot be distilled.
        self.weigher = mlp(width, 2 * width, self.labels.shape[1])

    def forward(self, rows: Tensor, whole: Tensor, adapted: Tensor) -> tuple[Tensor, Tensor | float]:
        assert self.clouds is not None
        if not (present := self.clouds.present[rows]).any():
            return adapted, 0.0
        taught = self.teacher(*self.clouds.points(rows[present]))[:, 0]
        wanted = self.labels[rows[present]]
        known = wanted.isfinite()
        wanted = wanted.nan_to_num()
        error = weigh((F.softplus(self.weigher(taught)) - wanted).abs(), wanted)
        loss = (error * known).sum() / known.sum().clamp_min(1)
        if (paired := present & whole).any():
            taught = taught[whole[present]]
            loss = loss + self.recipe.distillation * distillation_loss(adapted[paired], taught)
            if torch.rand(()) >= RGB_ONLY:
                adapted = adapted.index_put((paired.to(adapted.device),), taught)
        return adapted, loss


class RunDistillation(Distillation):
    """The run sees each photo once, with its cloud if it has one. Its `amounts` [N, Q] stand in for missing labels."""

    def __init__(self, job: Job[MobileRecipe], run: Teacher) -> None:
        super().__init__(job)
        means = job.card.means

        @torch.no_grad()
        def look(start: int) -> Iterator[np.ndarray]:
            samples = job.samples[start:]
            run.model.to(job.device)
            photos = load_ahead((sample.photo for sample in samples), run.card.image_size)
            for sample, pixels in zip(samples, photos, strict=True):
                found, features = run.teach(sample, pixels.result())
                amounts = [found[name].item() / means[name] if name in found else np.nan for name in means]
                yield np.concatenate([amounts, features[0].cpu().numpy()])

        shape = (len(job.samples), len(means) + run.feature_width)
        self.rows = RowCache(job.work / "run-teacher.bin", "The teacher run, looking", shape, np.float32, look)
        chunks = torch.arange(len(job.samples)).split(1024)
        self.amounts = torch.cat([self.rows[rows][:, : len(means)].clone() for rows in chunks]).to(job.device)
        self.widen = nn.Linear(job.recipe.geometry, run.feature_width)

    def forward(self, rows: Tensor, whole: Tensor, adapted: Tensor) -> tuple[Tensor, Tensor | float]:
        if not whole.any():
            return adapted, 0.0
        taught = self.rows[rows[whole]][:, self.amounts.shape[1] :].to(adapted.device)
        return adapted, self.recipe.distillation * distillation_loss(self.widen(adapted[whole]), taught)
