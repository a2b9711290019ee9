"""What the student learns from: for each training photo, where its food is and how its amounts lie."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds.masks import fitted_mask_share
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.job import GRID, SOURCE, Job

_SIZES = ("mass_g", "volume_ml")  # only a zero of these says that a plate is empty


class Targets(NamedTuple):
    # [N, Q + 4 + C, h, w]: amounts whose mean is the label; how much of each quarter of a patch is food; features.
    maps: RowCache
    weighed: Tensor  # [N]: whether a photo's own labels say how much food it has
    quantities: int
    components: int

    def split(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The amounts, the food [B, 1, 2h, 2w] and the rest."""
        count = self.quantities
        return maps[:, :count], F.pixel_shuffle(maps[:, count : count + 4], 2), maps[:, count + 4 :]


# From a row number on: each photo's amounts [1, Q, h, w] in a frame of the usual width, its food and its features.
Look = Callable[[int], Iterator[tuple[Tensor, Tensor, Tensor]]]


def scale_to_labels(job: Job[Recipe], labels: Tensor, estimates: Tensor) -> Tensor:
    """[N]: what to multiply each photo's estimates [N, Q] by, going by its labels. NaN where they do not say.

    Food can have no fat, or no energy, so such a zero says nothing of the other quantities.
    """
    ratios = labels / estimates
    scales = ratios.where((labels > 0) & ratios.isfinite(), torch.nan).nanmedian(1).values
    sizes = [column for column, name in enumerate(job.card.quantities) if name in _SIZES]
    empty = (labels[:, sizes] == 0).any(1) | (labels == 0).all(1)
    return scales.where(~empty, 0.0)


def weighed_rows(job: Job[Recipe]) -> Tensor:
    """[N]: whether a photo's own labels say how much food it has. A teacher's guesses never do."""
    labels = job.labels()
    return scale_to_labels(job, labels, torch.ones_like(labels)).isfinite()


def with_guesses(job: Job[Recipe], guesses: Tensor) -> Tensor:
    """The labels [N, Q], with a teacher's guesses in their gaps, scaled to the labels that each photo does have."""
    labels = job.labels()
    scales = scale_to_labels(job, labels, guesses).nan_to_num(1.0)
    return labels.where(labels.isfinite(), guesses * scales[:, None])


def gather(job: Job[Recipe], labels: Tensor, look: Look, components: int) -> Targets:
    """Scale a teacher's amounts to the labels. One that has no label is scaled as the photo's others are."""
    areas = job.frame_widths()[0] ** 2
    count, quantities = labels.shape

    def scaled(start: int) -> Iterator[np.ndarray]:
        for row, (amounts, food, features) in enumerate(look(start), start):
            estimates = amounts.mean((2, 3))
            shared = scale_to_labels(job, labels[row, None], estimates)
            ratio = labels[row] / estimates[0]
            ratio = torch.where(ratio.isnan(), shared, ratio)
            amounts = amounts * torch.where(ratio.isnan(), areas[row], ratio).view(-1, 1, 1)
            food = F.pixel_unshuffle(food * (amounts.sum() > 0), 2)  # a plate that weighs nothing is empty
            yield torch.cat([amounts, food, features], 1)[0].cpu().numpy()

    shape = (count, quantities + 4 + components, *GRID)
    maps = RowCache(job.work / "maps.bin", "Teacher, labelling", shape, np.float32, scaled)
    return Targets(maps, weighed_rows(job), quantities, components)


def given_mask(sample: Sample) -> Tensor | None:
    """[1, 1, H, W] on 0..1, fitted as the photo is."""
    if sample.mask is None:
        return None
    return torch.from_numpy(fitted_mask_share(sample, SOURCE))[None, None]
