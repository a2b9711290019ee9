"""The image teacher says where in each photo its amounts lie. It is a frozen ViT, or the run's starting model."""

from collections.abc import Callable, Iterator

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.io.console import note
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.job import GRID, SOURCE, Job, weigh
from portion_toolkit.training.loop import fit
from portion_toolkit.training.mobile.recipe import MobileRecipe
from portion_toolkit.training.optimisers import Steps
from portion_toolkit.training.targets import Targets, gather, given_mask, weighed_rows

_STATISTICS_PHOTOS = 384  # how many photos' tokens are in memory at once
_COMPONENTS = 64  # of the teacher's features, for the student to match
_BATCH = 32  # at most: its small heads need steps more than photos

Patches = Callable[[Tensor], tuple[Tensor, Tensor]]  # row numbers to tokens [B, C, h, w] and food share [B, 1, h, w]


def from_start(job: Job[MobileRecipe], model: Mobile, labels: Tensor) -> Targets:
    """The model that a run starts from already knows what food looks like, so nothing has to be downloaded."""
    weighed = weighed_rows(job)

    def look(start: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for row, pixels in enumerate(load_ahead((s.photo for s in job.samples[start:]), SOURCE), start):
            shares, odds = model.eval().look(torch.from_numpy(pixels.result()).permute(2, 0, 1)[None])
            if weighed[row]:  # there is food, even if it sees none
                odds = odds - (odds.amax() - 2).clamp_max(0)
            amounts = F.interpolate((shares + 0.2) * odds.sigmoid(), GRID, mode="bilinear")
            yield amounts, F.interpolate(odds, [2 * side for side in GRID], mode="bilinear").sigmoid(), amounts[:, :0]

    return gather(job, labels, look, 0)


def teach(job: Job[MobileRecipe], vit: nn.Module, labels: Tensor) -> Targets:
    raw = _tokens(job, vit)
    some = torch.linspace(0, len(raw) - 1, min(len(raw), _STATISTICS_PHOTOS)).long()
    sample = raw[some].to(job.device).float()  # [n, C, 2h, 2w]
    spread, centre = torch.std_mean(sample, (0, 2, 3), keepdim=True)
    spread += 1e-6
    sample.sub_(centre).div_(spread)

    def tokens(rows: Tensor) -> Tensor:
        return (raw[rows].to(job.device).float() - centre) / spread

    # A ViT's tokens know the whole photo, so a first fit spreads grams over the table too. Its peaks are on food,
    # which is enough to learn what food looks like. The second fit may put amounts only there.
    per_area = labels / job.frame_widths()[0][:, None] ** 2
    everywhere = _pooled(job, "all", tokens, sample, None)
    first = _fit_amounts(job, per_area, "Teacher, finding the food", "teacher1", everywhere)
    find = _food_finder(sample, torch.cat([first(rows) for rows in some.split(32)]).mean(1, keepdim=True))

    def food(rows: Tensor) -> Tensor:
        given = given_mask(job.samples[int(rows)])
        return (
            find(tokens(rows)) if given is None else F.avg_pool2d(given.to(sample), given.shape[3] // sample.shape[3])
        )

    patches = _pooled(job, "food", tokens, sample, food)
    amounts = _fit_amounts(job, per_area, "Teacher, weighing it", "teacher2", patches)
    components = min(_COMPONENTS, sample.shape[1])
    compress = _principal_components(F.avg_pool2d(sample, 2), F.avg_pool2d(find(sample), 2), components)

    def look(start: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for rows in torch.arange(start, len(raw)).split(1):
            yield amounts(rows), food(rows), compress(F.avg_pool2d(tokens(rows), 2))

    return gather(job, labels, look, components)


def _tokens(job: Job[MobileRecipe], vit: timm.models.VisionTransformer) -> RowCache:
    """Four to each patch of a photo's maps."""
    (rows, columns) = GRID
    side = vit.patch_embed.patch_size[0]
    config = vit.pretrained_cfg
    mean, std = (255 * torch.tensor(config[key], device=job.device).view(3, 1, 1) for key in ("mean", "std"))

    def run(start: int) -> Iterator[np.ndarray]:
        note(f"Teacher, looking at {len(job.samples) - start} photos")
        vit.to(job.device)
        for pixels in load_ahead((s.photo for s in job.samples[start:]), (2 * columns * side, 2 * rows * side)):
            image = (torch.from_numpy(pixels.result()).to(job.device).permute(2, 0, 1)[None] - mean) / std
            with torch.no_grad(), mixed_precision():
                (found,) = vit.forward_intermediates(image, indices=1, norm=True, intermediates_only=True)
            yield found[0].half().cpu().numpy()

    shape = (len(job.samples), vit.num_features, 2 * rows, 2 * columns)
    return RowCache(job.work / "tokens.bin", "Teacher, looking", shape, np.float16, run)


def _pooled(
    job: Job[MobileRecipe],
    name: str,
    tokens: Callable[[Tensor], Tensor],
    like: Tensor,
    food: Callable[[Tensor], Tensor] | None,
) -> Patches:
    """Each patch's tokens averaged over its food, and how much of it is food. With no `food`, all of it is."""

    def pool(start: int) -> Iterator[np.ndarray]:
        for rows in torch.arange(start, len(job.samples)).split(1):
            x = tokens(rows)
            weight = torch.ones_like(x[:, :1]) if food is None else food(rows) + 1e-3
            share = F.avg_pool2d(weight, 2)
            yield torch.cat([F.avg_pool2d(x * weight, 2) / share, share], 1)[0].cpu().numpy()

    shape = (len(job.samples), like.shape[1] + 1, *GRID)
    stored = RowCache(job.work / f"patches-{name}.bin", "Teacher, pooling", shape, np.float16, pool)
    stored.keep_on(job.device)

    def read(rows: Tensor) -> tuple[Tensor, Tensor]:
        both = stored[rows].to(job.device).float()
        return both[:, :-1], both[:, -1:]

    return read


def _fit_amounts(
    job: Job[MobileRecipe], labels: Tensor, title: str, state: str, patches: Patches
) -> Callable[[Tensor], Tensor]:
    """Learn each patch's amounts from the photos' totals. Returns row numbers to maps [B, Q, h, w]."""
    example, share = patches(torch.arange(min(len(labels), 64)))
    typical = share.mean()
    channels = example.shape[1]
    torch.manual_seed(job.recipe.seed)
    head = nn.Sequential(nn.Dropout2d(0.2), nn.Conv2d(channels, 128, 1), nn.GELU(), nn.Conv2d(128, labels.shape[1], 1))
    head.to(job.device)

    def maps(rows: Tensor) -> Tensor:
        x, share = patches(rows)
        with mixed_precision():
            density = head(x)
        return F.softplus(density.float()) * share / typical

    def loss(rows: Tensor) -> Tensor:
        known = ~labels[rows].isnan()
        wanted = labels[rows].nan_to_num()
        return (weigh((maps(rows).mean((2, 3)) - wanted).abs(), wanted) * known).sum() / known.sum().clamp_min(1)

    recipe = job.recipe
    fit(
        title,
        head,
        loss,
        photos=len(labels),
        epochs=recipe.teacher_epochs,
        batch=min(recipe.batch, _BATCH),
        accumulate=recipe.accumulate,
        steps=Steps(learning_rate=recipe.learning_rate),
        seed=recipe.seed,
        state=job.work / f"{state}.safetensors",
    )
    head.eval().requires_grad_(False)
    return maps


def _food_finder(tokens: Tensor, amounts: Tensor) -> Callable[[Tensor], Tensor]:
    """A linear discriminant of food from the rest, seeded with each photo's peaks and refitted to its own answers."""
    flat = tokens.permute(0, 2, 3, 1).flatten(0, 2)
    peaks = F.interpolate(amounts / amounts.amax((2, 3), keepdim=True), scale_factor=2, mode="bilinear")
    is_food = (peaks > max(0.4, peaks.median().item())).float().flatten()
    # Heavy shrinkage keeps light foods, such as salad, on the food side.
    whiten = torch.linalg.inv((flat.T @ flat / len(flat)).cpu() + 3 * torch.eye(flat.shape[1])).to(flat)
    for _ in range(5):
        is_food = is_food.clamp(1e-4, 1 - 1e-4)
        prior = is_food.mean()
        direction = whiten @ (flat.T @ (is_food - prior)) / len(flat)
        score = flat @ direction
        high = (score * is_food).mean() / prior
        low = (score * (1 - is_food)).mean() / (1 - prior)
        slope = (high - low) / ((is_food * (score - high) ** 2 + (1 - is_food) * (score - low) ** 2).mean() + 1e-12)
        offset = prior.logit() - slope * (high + low) / 2
        is_food = (slope * score + offset).sigmoid()

    def food(x: Tensor) -> Tensor:
        mask = (slope * torch.einsum("bchw,c->bhw", x, direction)[:, None] + offset).sigmoid()
        return torch.maximum(mask, (F.avg_pool2d(mask, 3, 1, 1) > 0.7).float())  # fills single holes

    return food


def _principal_components(tokens: Tensor, food: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    """The directions in which foods differ most, half whitened and scaled to unit variance overall."""
    flat = tokens.permute(0, 2, 3, 1).flatten(0, 2)
    weight = food.reshape(-1, 1) + 0.02
    centre = (flat * weight).sum(0) / weight.sum()
    flat = flat - centre
    variance, directions = torch.linalg.eigh(((flat * weight).T @ flat / weight.sum()).cpu())
    variance = variance[-count:].clamp_min(1e-6)
    basis = (directions[:, -count:] / variance**0.25 / variance.sqrt().mean().sqrt()).to(flat)
    return lambda x: torch.einsum("bchw,ck->bkhw", x - centre.view(-1, 1, 1), basis)
