"""What the student learns from: for each training photo, where its food is and how its amounts lie."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.data import Sample
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.models.mobile import Mobile, normalise
from portion_toolkit.papers.mfp3d.reconstruction import fitted_mask_share
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.job import GRID, SOURCE, Job
from portion_toolkit.training.recipe import Recipe


class Targets(NamedTuple):
    # [N, Q + 4 + C, h, w]: amounts whose mean is the label; how much of each quarter of a patch is food; features.
    maps: RowCache
    weighed: Tensor  # [N]: whether a photo has any label
    quantities: int
    components: int

    def split(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The amounts, the food [B, 1, 2h, 2w] and the rest."""
        count = self.quantities
        return maps[:, :count], F.pixel_shuffle(maps[:, count : count + 4], 2), maps[:, count + 4 :]


# From a row number on: each photo's amounts [1, Q, h, w] in a frame of the usual width, its food and its features.
Look = Callable[[int], Iterator[tuple[Tensor, Tensor, Tensor]]]


def gather(job: Job[Recipe], labels: Tensor, look: Look, components: int) -> Targets:
    """Scale a teacher's amounts to the labels. One that has no label is scaled as the photo's others are."""
    areas, (count, quantities) = job.frame_widths()[0] ** 2, labels.shape

    def scaled(start: int) -> Iterator[np.ndarray]:
        for row, (amounts, food, features) in enumerate(look(start), start):
            ratio = labels[row] / amounts.mean((2, 3))[0]
            ratio = torch.where(ratio.isnan(), ratio.nanmedian(), ratio)
            amounts = amounts * torch.where(ratio.isnan(), areas[row], ratio).view(-1, 1, 1)
            food = F.pixel_unshuffle(food * (amounts.sum() > 0), 2)  # a plate that weighs nothing is empty
            yield torch.cat([amounts, food, features], 1)[0].cpu().numpy()

    shape = (count, quantities + 4 + components, *GRID)
    maps = RowCache(job.work / "maps.bin", "Teacher, labelling", shape, np.float32, scaled)
    return Targets(maps, labels.isfinite().any(1), quantities, components)


def from_start(job: Job[Recipe], model: Mobile, labels: Tensor) -> Targets:
    """The model that a run starts from already knows what food looks like, so nothing has to be downloaded."""

    @torch.no_grad()
    def look(start: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        assert model.head.judge is not None
        for row, pixels in enumerate(load_ahead((s.photo for s in job.samples[start:]), SOURCE), start):
            image = normalise(torch.from_numpy(pixels.result()).to(job.device).permute(2, 0, 1)[None])
            features = model.eval().body(
                F.interpolate(image, job.card.image_size[::-1], mode="bilinear", antialias=True)
            )
            odds = model.head.judge.food(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            if labels[row].isfinite().any():  # there is food, even if it sees none
                odds = odds - (odds.amax() - 2).clamp_max(0)
            amounts = F.interpolate((model.head.shares(features) + 0.2) * odds.sigmoid(), GRID, mode="bilinear")
            yield amounts, F.interpolate(odds, [2 * side for side in GRID], mode="bilinear").sigmoid(), amounts[:, :0]

    return gather(job, labels, look, 0)


def given_mask(sample: Sample) -> Tensor | None:
    """[1, 1, H, W] on 0..1, fitted as the photo is."""
    if sample.mask is None:
        return None
    return torch.from_numpy(fitted_mask_share(sample, SOURCE))[None, None]
