"""What teaches the phone model's adapter: a cloud teacher that learns beside it, or a trained run."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import PATCH
from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.inference.checkpoint import Checkpoint, Mfp3dCheckpoint, as_tensors
from portion_toolkit.io.photo import Pixels, load_ahead
from portion_toolkit.models.pointnet import PointNet, mlp
from portion_toolkit.papers.mfp3d.model import MFP3D
from portion_toolkit.papers.portionnet.model import PortionNet
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.geometry import Clouds, distillation_loss
from portion_toolkit.training.job import GRID, Job, weigh
from portion_toolkit.training.recipe import MobileRecipe


class Distillation(nn.Module):
    """It takes row numbers, which of them show one whole photo, and the adapter's features.

    It returns the geometry for the head to go by, and a loss. Two photos spliced together have no cloud.
    """

    def __init__(self, job: Job[MobileRecipe]) -> None:
        super().__init__()
        self.recipe = job.recipe
        size, present = (PATCH * GRID[1], PATCH * GRID[0]), any(sample.has_cloud for sample in job.samples)
        self.clouds = Clouds(job, job.recipe.points, size) if present else None
        self.height = nn.Linear(int(str(job.card.architecture["width"])), 1)


class CloudDistillation(Distillation):
    def __init__(self, job: Job[MobileRecipe]) -> None:
        super().__init__(job)
        self.labels, width = job.labels(), job.recipe.geometry
        self.teacher = PointNet(job.recipe.pointnet, width)
        # The head asks the teacher only for what the photo does not show, which is the part that cannot be distilled.
        self.weigher = mlp(width, 2 * width, self.labels.shape[1])

    def forward(self, rows: Tensor, whole: Tensor, adapted: Tensor) -> tuple[Tensor, Tensor | float]:
        assert self.clouds is not None
        if not (present := self.clouds.present[rows]).any():
            return adapted, 0.0
        taught, wanted = self.teacher(*self.clouds.points(rows[present]))[:, 0], self.labels[rows[present]]
        known, wanted = wanted.isfinite(), wanted.nan_to_num()
        error = weigh((F.softplus(self.weigher(taught)) - wanted).abs(), wanted)
        loss = (error * known).sum() / known.sum().clamp_min(1)
        if (paired := present & whole).any():
            taught = taught[whole[present]]
            loss = loss + self.recipe.distillation * distillation_loss(adapted[paired], taught)
            if torch.rand(()) >= self.recipe.rgb_only:
                adapted = adapted.index_put((paired.to(adapted.device),), taught)
        return adapted, loss


class RunDistillation(Distillation):
    """The run sees each photo once, with its cloud if it has one. Its `amounts` [N, Q] stand in for missing labels."""

    def __init__(self, job: Job[MobileRecipe], run: Checkpoint) -> None:
        super().__init__(job)
        model, means = run.model, job.card.means
        assert isinstance(model, PortionNet | MFP3D)

        @torch.no_grad()
        def look(start: int) -> Iterator[np.ndarray]:
            samples = job.samples[start:]
            model.to(job.device)
            photos = load_ahead((sample.photo for sample in samples), run.card.image_size)
            for sample, pixels in zip(samples, photos, strict=True):
                found, features = _look(run, sample, pixels.result(), job.device)
                amounts = [found[name].item() / means[name] if name in found else np.nan for name in means]
                yield np.concatenate([amounts, features[0].cpu().numpy()])

        shape = (len(job.samples), len(means) + model.width)
        self.rows = RowCache(job.work / "run-teacher.bin", "The teacher run, looking", shape, np.float32, look)
        chunks = torch.arange(len(job.samples)).split(1024)
        self.amounts = torch.cat([self.rows[rows][:, : len(means)].clone() for rows in chunks]).to(job.device)
        self.widen = nn.Linear(job.recipe.geometry, model.width)

    def forward(self, rows: Tensor, whole: Tensor, adapted: Tensor) -> tuple[Tensor, Tensor | float]:
        if not whole.any():
            return adapted, 0.0
        taught = self.rows[rows[whole]][:, self.amounts.shape[1] :].to(adapted.device)
        return adapted, self.recipe.distillation * distillation_loss(self.widen(adapted[whole]), taught)


def _look(run: Checkpoint, sample: Sample, pixels: Pixels, device: torch.device) -> tuple[dict[str, Tensor], Tensor]:
    """Its answers, and the features [1, C] that hold what it knows of the food's shape."""
    if isinstance(run, Mfp3dCheckpoint):
        found, features = run.look(sample, pixels)
        return found, F.layer_norm(features, features.shape[1:])
    assert isinstance(run.model, PortionNet)
    cloud = as_tensors(load_cloud(sample), device) if sample.has_cloud else None
    rgb, geometry = run.model.tokens(torch.from_numpy(pixels)[None].to(device), cloud)
    return run.model.outputs(rgb, geometry), geometry[:, 0]
