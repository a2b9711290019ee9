"""From row numbers to a loss: on fresh scenes, or on ones that a frozen backbone has seen once."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from portion_toolkit.models.foodmap.model import FoodMap
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.foodmap.bank import Bank
from portion_toolkit.training.foodmap.lessons import lesson
from portion_toolkit.training.foodmap.losses import Losses
from portion_toolkit.training.foodmap.scenes import Labels, Scenes, Shares, photograph, stage

_TWINS = 0.5
_MOST_REPEATS = 3
_AT_ONCE = 16


def encode(model: FoodMap, images: Tensor) -> Tensor:
    with mixed_precision():
        return model.backbone(images).tokens


def narrowed(model: FoodMap, tokens: Tensor) -> Tensor:
    with mixed_precision():
        return model.neck(tokens).float()


def _epoch(bank: Bank) -> Tensor:
    """Row numbers. Where other photos outnumber the real, weighed ones, those come up more often."""
    weighed = bank.weighed & ~bank.rendered
    repeats = min(_MOST_REPEATS, 1 + int((~weighed).sum()) // max(1, int(weighed.sum())))
    return torch.arange(len(weighed)).repeat_interleave(torch.where(weighed.cpu(), repeats, 1))


class LiveObjective(nn.Module):
    """A backbone that learns sees each photo in two scenes, and should err alike on both."""

    def __init__(self, model: FoodMap, bank: Bank, shares: Shares, teacher: FoodMap | None, tunes: bool) -> None:
        super().__init__()
        self.model = model
        self.bank = bank
        self.shares = shares
        self.tunes = tunes
        self.losses = Losses(model)
        self.rows = _epoch(bank)
        self.teachers = [teacher] if teacher else []  # in a list, a module is no part of the state that is saved

    def __len__(self) -> int:
        return len(self.rows)

    def forward(self, places: Tensor) -> Tensor:
        model = self.model
        twins = torch.rand(len(places), device=self.bank.device) < _TWINS if self.tunes else None
        scenes = stage(self.bank, self.rows[places], self.shares, model.size, model.grid, twins)
        estimate = model.estimate(narrowed(model, encode(model, photograph(scenes))))
        loss = self.losses.supervised(estimate, scenes.labels, self.bank.located).mean()
        if twins is not None:
            loss = loss + self.losses.consistency(estimate, scenes.labels, twins).mean()
        for teacher in self.teachers:
            loss = loss + self.losses.distilled(estimate, lesson(teacher, self.bank, scenes), scenes.labels).mean()
        return loss


class CachedObjective(nn.Module):
    """The backbone is frozen, and sees a few scenes of each photo once. The first is the photo, nearly as it is."""

    def __init__(self, model: FoodMap, bank: Bank, shares: Shares, views: int, seed: int) -> None:
        super().__init__()
        self.model = model
        self.located = bank.located
        self.losses = Losses(model)
        self.rows = _epoch(bank)
        self.photos = len(bank)
        self.views = views
        plain = Shares(near=0, far=0, joined=0, foodless=0)

        def staged(view: int, rows: Tensor) -> Scenes:
            torch.manual_seed(np.random.default_rng([seed, view, int(rows[0])]).integers(2**62))
            return stage(bank, rows, shares if view else plain, model.size, model.grid)

        @torch.no_grad()
        def encoded(start: int) -> Iterator[np.ndarray]:
            model.eval()
            for view in range(views):
                for rows in torch.arange(len(bank)).split(_AT_ONCE):
                    done = start - view * len(bank) - int(rows[0])
                    if done < len(rows):
                        scenes = staged(view, rows)
                        parts = (encode(model, photograph(scenes)), *scenes.labels)
                        flat = torch.cat([part.reshape(len(rows), -1).half() for part in parts], 1)
                        yield from flat[max(done, 0) :].cpu().numpy()

        tokens = (1 + math.prod(model.grid), model.backbone.channels)
        self.shapes = [tokens, *(part.shape[1:] for part in staged(0, torch.arange(1)).labels)]
        shape = (views * len(bank), sum(map(math.prod, self.shapes)))
        name = f"scenes{int(bank.located)}.bin"
        self.cache = RowCache(bank.work / name, "Encoding scenes", shape, np.float16, encoded)

    def __len__(self) -> int:
        return len(self.rows)

    def forward(self, places: Tensor) -> Tensor:
        rows = self.rows[places] + self.photos * torch.randint(self.views, (len(places),))
        parts = self.cache[rows].to(self.model.units).split([math.prod(shape) for shape in self.shapes], 1)
        tokens, *labels = (part.reshape(len(rows), *shape) for part, shape in zip(parts, self.shapes, strict=True))
        estimate = self.model.estimate(narrowed(self.model, tokens))
        return self.losses.supervised(estimate, Labels(*labels), self.located).mean()
