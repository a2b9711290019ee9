"""From row numbers to a loss: on fresh scenes, or on ones that a frozen backbone has seen once."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.models.foodmap.model import FoodMap
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.foodmap.bank import Bank
from portion_toolkit.training.foodmap.losses import Losses, regrid
from portion_toolkit.training.foodmap.scenes import Labels, Scenes, Shares, photograph, stage

_DISTILLATION = 0.6
_FEATURES = 1.0
_CONSISTENCY = 1.0
_MOST_REPEATS = 3
_AT_ONCE = 16


def encode(model: FoodMap, images: Tensor) -> Tensor:
    if images.shape[2:] != model.size[::-1]:
        images = F.interpolate(images, model.size[::-1], mode="bilinear")
    with mixed_precision():
        return model.backbone(images)


def narrowed(model: FoodMap, tokens: Tensor) -> Tensor:
    with mixed_precision():
        return model.neck(tokens).float()


def _epoch(weighed: Tensor) -> Tensor:
    """Row numbers. Where other photos outnumber the weighed ones, those come up more often."""
    repeats = min(_MOST_REPEATS, 1 + int((~weighed).sum()) // max(1, int(weighed.sum())))
    return torch.arange(len(weighed)).repeat_interleave(torch.where(weighed.cpu(), repeats, 1))


class LiveObjective(nn.Module):
    """A backbone that learns sees each scene twice, the second time mirrored and in other light."""

    def __init__(self, model: FoodMap, bank: Bank, shares: Shares, teacher: FoodMap | None, tunes: bool) -> None:
        super().__init__()
        self.model = model
        self.bank = bank
        self.shares = shares
        self.tunes = tunes
        self.losses = Losses(model)
        self.rows = _epoch(bank.weighed)
        self.teachers = [teacher] if teacher else []  # in a list, a module is no part of the state that is saved
        self.size = max(each.size for each in (model, *self.teachers))
        channels = model.backbone.channels
        mimics = (nn.Linear(channels, each.backbone.channels) for each in self.teachers * 2 * tunes)
        self.mimics = nn.ModuleList(mimics).to(bank.device)  # of the photo's token, and of the patches'

    def __len__(self) -> int:
        return len(self.rows)

    def forward(self, places: Tensor) -> Tensor:
        model = self.model
        scenes = stage(self.bank, self.rows[places], self.shares, self.size, model.grid)
        views = 2 if self.tunes else 1
        images = photograph(scenes)
        if self.tunes:
            images = torch.cat([images, _mirrored(photograph(scenes), scenes.turned, 2)])
        tokens = encode(model, images)
        narrow = narrowed(model, tokens)
        if self.tunes:
            first, second = narrow.chunk(2)
            patches = _mirrored(second[:, 1:].unflatten(1, model.grid[::-1]), scenes.turned, 1).flatten(1, 2)
            narrow = torch.cat([first, torch.cat([second[:, :1], patches], 1)])
        estimate = model.estimate(narrow)
        labels = Labels(*(torch.cat([each] * views) for each in scenes.labels))
        loss = self.losses.supervised(estimate, labels, self.bank.located).mean()
        if self.tunes:
            loss = loss + _CONSISTENCY * (self.losses.consistency(estimate) * scenes.labels.real).mean()
        for teacher in self.teachers:
            with torch.no_grad():
                seen = encode(teacher, scenes.images * scenes.window)
                taught = teacher.estimate(torch.cat([narrowed(teacher, seen)] * views))
            loss = loss + _DISTILLATION * self.losses.distilled(estimate, teacher, taught, labels).mean()
            if self.tunes:
                loss = loss + _FEATURES * self._mismatch(tokens[: len(places)], seen.float(), teacher)
        return loss

    def _mismatch(self, tokens: Tensor, seen: Tensor, teacher: FoodMap) -> Tensor:
        """The cosine distance from the teacher's features, which know more than the labels say."""
        with mixed_precision():
            whole, patches = self.mimics[0](tokens[:, 0]), self.mimics[1](tokens[:, 1:])
        alike = F.cosine_similarity(whole.float(), seen[:, 0] - seen[:, 0].mean(0)).mean()
        wanted = regrid(seen[:, 1:], teacher.grid, self.model.grid)
        return 2 - alike - F.cosine_similarity(patches.float(), wanted, 2).mean()


def _mirrored(values: Tensor, turned: Tensor, rows_axis: int) -> Tensor:
    """Left and right change places, whichever way up each scene lies."""
    return torch.where(turned, values.flip(rows_axis), values.flip(rows_axis + 1))


class CachedObjective(nn.Module):
    """The backbone is frozen, and sees a few scenes of each photo once. The first is the photo, nearly as it is."""

    def __init__(self, model: FoodMap, bank: Bank, shares: Shares, views: int, seed: int) -> None:
        super().__init__()
        self.model = model
        self.located = bank.located
        self.losses = Losses(model)
        self.rows = _epoch(bank.weighed)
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
