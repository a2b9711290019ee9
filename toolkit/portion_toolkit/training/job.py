"""What every stage of a run works from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from portion_toolkit.artifact.card import Card
from portion_toolkit.data import Sample, label_column
from portion_toolkit.io.photo import fitted_width_cm, load_ahead
from portion_toolkit.models.uncertainty import USUAL_WIDTH_CM
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.cache import RowCache

SOURCE = (448, 336)  # the frame that the photo bank keeps photos in, whatever size the model takes
GRID = (12, 16)  # the rows and columns of their maps

R_co = TypeVar("R_co", bound=Recipe, covariant=True)


@dataclass(frozen=True)
class Job(Generic[R_co]):
    recipe: R_co
    epochs: int
    card: Card
    samples: list[Sample]  # the training split, and only that
    device: torch.device
    work: Path

    def labels(self) -> Tensor:
        """[N, Q], as multiples of each quantity's mean. NaN where a label is missing."""
        columns = [label_column(self.samples, name) / mean for name, mean in self.card.means.items()]
        return torch.from_numpy(np.stack(columns, 1)).float().to(self.device)

    def classes(self) -> Tensor:
        """[N]. -1 where a photo has no class."""
        numbers: dict[str | None, int] = {name: n for n, name in enumerate(self.card.classes)}
        return torch.tensor([numbers.get(sample.food, -1) for sample in self.samples], device=self.device)

    def photos(self) -> RowCache:
        """[N, H, W, 3], decoded once."""
        size = self.card.image_size
        paths = [sample.photo for sample in self.samples]
        return RowCache(
            self.work / "photos.bin",
            "Decoding photos",
            (len(paths), size[1], size[0], 3),
            np.uint8,
            lambda start: (pixels.result() for pixels in load_ahead(paths[start:], size)),
        )

    def frame_widths(self) -> tuple[Tensor, Tensor]:
        """[N] each: what each photo spans once fitted into `SOURCE`, in usual widths, and whether that is known."""
        widths = [fitted_width_cm(s.photo, SOURCE, s.frame_width_cm or USUAL_WIDTH_CM) for s in self.samples]
        known = [sample.frame_width_cm is not None for sample in self.samples]
        return torch.tensor(widths, device=self.device) / USUAL_WIDTH_CM, torch.tensor(known, device=self.device)


def weigh(error: Tensor, total: Tensor) -> Tensor:
    """Between absolute error, which large plates would rule, and relative error, which crumbs would."""
    return error / (total + 0.3).sqrt()
