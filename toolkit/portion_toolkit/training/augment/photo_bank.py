"""The training photos as scenes are made from them: at three sizes, with their food's outline, scale and targets."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.io.photo import fitted_size, load_ahead, upright_size
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.job import SOURCE, Job
from portion_toolkit.training.targets import Targets, given_mask

_SIZES = 3  # each half the one before, so that zooming out neither blurs nor aliases, which would give the zoom away
_REACH = 8  # in pixels of the second size: how far around a place its food's and its plate's colours are looked for


class PhotoBank:
    def __init__(self, job: Job[Recipe], targets: Targets) -> None:
        self.device = job.device
        self.targets = targets
        self.widths, self.has_width = job.frame_widths()
        self.model_labelled = torch.tensor([sample.model_labelled for sample in job.samples], device=job.device)
        sizes = [fitted_size(upright_size(sample.photo), SOURCE) for sample in job.samples]
        self.extents = torch.tensor(sizes, device=job.device) / SOURCE[0]  # of each photo, within its black bars

        def largest(start: int) -> Iterator[np.ndarray]:
            decoding = load_ahead((sample.photo for sample in job.samples[start:]), SOURCE)
            for row, pixels in enumerate(decoding, start):
                photo = torch.from_numpy(pixels.result()).to(job.device).permute(2, 0, 1)[None].float()
                if (food := given_mask(job.samples[row])) is None:
                    food = _outline(photo, targets.split(targets.maps[torch.tensor([row])].to(job.device))[1])
                yield torch.cat([photo, 255 * food.to(photo)], 1)[0].round().cpu().numpy()

        def halved(larger: RowCache, start: int) -> Iterator[np.ndarray]:
            for rows in torch.arange(start, len(larger)).split(1):
                yield F.avg_pool2d(larger[rows].float(), 2)[0].round().numpy()

        self.sizes: list[RowCache] = []
        for n in range(_SIZES):
            shape = (len(job.samples), 4, SOURCE[1] >> n, SOURCE[0] >> n)
            make = partial(halved, self.sizes[-1]) if n else largest
            self.sizes.append(RowCache(job.work / f"bank{n}.bin", "Decoding photos", shape, np.uint8, make))
        for rows in (targets.maps, *self.sizes):
            rows.keep_on(job.device)

    def __len__(self) -> int:
        return len(self.widths)

    def sample(self, rows: Tensor, grid: Tensor, pixels_across: Tensor) -> Tensor:
        """[B, 4, H, W]: colours and outline at `grid`, from the smallest size with `pixels_across` [B], or nearly."""
        chosen = (1.15 * SOURCE[0] / pixels_across).log2().floor().clamp(0, _SIZES - 1).cpu()
        found = grid.new_empty(len(rows), 4, *grid.shape[1:3])
        for n, size in enumerate(self.sizes):
            if len(some := (chosen == n).nonzero()[:, 0]):
                photos = size[rows[some]].to(self.device).float()
                here = some.to(self.device)
                found[here] = F.grid_sample(photos, grid[here], padding_mode="border", align_corners=False)
        return found


def _outline(photo: Tensor, coarse: Tensor) -> Tensor:
    """Near the edge of a teacher's coarse mask, a pixel goes with the side whose colour it is nearer to."""
    image = F.avg_pool2d(photo, 2) / 255
    coarse = coarse.lerp(F.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False), 0.5)
    mask = F.interpolate(coarse, image.shape[2:], mode="bilinear").clamp(0.002, 0.998)

    def distance(weight: Tensor) -> Tensor:
        nearby = F.avg_pool2d(F.avg_pool2d(torch.cat([image * weight, weight], 1), _REACH), 3, 1, 1)
        nearby = F.interpolate(nearby, image.shape[2:], mode="bilinear")
        return (image - nearby[:, :3] / nearby[:, 3:].clamp_min(1e-12)).square().sum(1, keepdim=True) + 0.002

    odds = mask.logit() - 0.5 + 2 * (distance((1 - mask) ** 8) / distance(mask**8)).log()
    return F.interpolate((1.5 * odds).sigmoid(), photo.shape[2:], mode="bilinear")
