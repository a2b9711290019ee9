"""Distil the teacher's per-patch amounts and features into the phone model."""

from functools import partial

import torch
from timm.layers import drop_path
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.models.mobile import Mobile
from portion_toolkit.quantization.chain import Add, Compute, Link, rounded
from portion_toolkit.quantization.ranges import fit_ranges, refresh_norms
from portion_toolkit.quantization.weights import settle
from portion_toolkit.training.augment import augment
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.geometry import deviance, height_loss
from portion_toolkit.training.job import Job, weigh
from portion_toolkit.training.lessons import Lesson
from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps
from portion_toolkit.training.recipe import MobileRecipe
from portion_toolkit.training.rows import Rows

_MACROS = ("fat_g", "carb_g", "protein_g")
_MACRO_WEIGHT = 0.3
_FEATURE_WEIGHT = 1.5
_CLASS_WEIGHT = 0.3
# The first layers cost the most to train and change the most when their weights are rounded. So they are rounded and
# frozen early, and the rest learns with them as they will ship.
_STEM = ("stem",)
_EARLY = ("fine_1", "fine_2_0")


def distil(
    job: Job[MobileRecipe], model: Mobile, photos: Rows, targets: Rows, lesson: Lesson | None, *, has_ranges: bool
) -> None:
    card, device, recipe = job.card, job.device, job.recipe
    count, described = len(card.quantities), targets.shape[1]
    importance = torch.tensor([_MACRO_WEIGHT if name in _MACROS else 1.0 for name in card.quantities], device=device)
    importance /= importance.mean()
    classes, clouds = job.classes(), lesson.clouds if lesson and recipe.heights else None
    torch.manual_seed(recipe.seed)
    mimic = nn.Linear(model.width, described - count - 1)
    learners = nn.ModuleList([model, mimic, *([lesson] if lesson else [])]).to(device).train()
    _freeze(model, _STEM)
    if not has_ranges:
        fit_ranges(model.body, list(job.some_images(photos, 128)))
    _settle_frozen(job, model, photos)

    def loss(window: tuple[int, int] | None, rows: Tensor) -> Tensor:
        maps = torch.cat([targets[rows].to(device), *([clouds.heights(rows)] if clouds else [])], 1)
        images, wanted, whole = augment(photos[rows].to(device), maps, window)
        amounts, food, description = wanted[:, :count], wanted[:, count], wanted[:, count + 1 : described]
        with mixed_precision():
            features = model.body(images, _roughly(recipe))
        features, total = features.float(), amounts.mean((2, 3))
        geometry, value = lesson(rows, whole.cpu(), model.head.geometry(features)) if lesson else (None, 0.0)
        if lesson and clouds:  # a depth map with no mask has the plate in it too, so heights count on food
            heights = torch.stack([wanted[:, -2], wanted[:, -1] * (food + 0.05)], 1)
            value = value + recipe.heights * height_loss(lesson.height(features.permute(0, 2, 3, 1))[..., 0], heights)
        shares = model.head.shares(features, geometry)
        error = (shares.mean((2, 3)) - total).abs() + deviance(shares, amounts).mean((2, 3))
        value = value + (importance * weigh(error, total)).mean()
        mismatch = (mimic(features.permute(0, 2, 3, 1)) - description.permute(0, 2, 3, 1)).square().mean(3)
        value = value + _FEATURE_WEIGHT * (mismatch * (food + 0.05)).sum() / (food + 0.05).sum()
        if (named := whole & (classes[rows] >= 0)).any():
            logits = model.head.class_logits(features[named])
            value = value + _CLASS_WEIGHT * F.cross_entropy(logits, classes[rows][named], label_smoothing=0.05)
        return value

    def stage(title: str, state: str, window: tuple[int, int] | None, share: float, rate: float) -> None:
        fit(
            title,
            learners,
            partial(loss, window),
            photos=len(photos),
            epochs=job.epochs * share,
            batch=recipe.batch,
            accumulate=recipe.accumulate,
            steps=Steps(learning_rate=recipe.learning_rate * rate, relative_step=recipe.relative_step * rate),
            seed=recipe.seed + (window is None),
            state=job.work / f"{state}.safetensors",
        )

    stage("Student, close-ups", "student1", recipe.window, 1 - recipe.whole_share, 1.0)
    refresh_norms(model.body, job.some_images(photos, 512))
    model.eval()  # from here on, an answer does not depend on what else is in the batch
    _freeze(model, _EARLY)
    _settle_frozen(job, model, photos)
    stage("Student, whole photos", "student2", None, recipe.whole_share, recipe.whole_rate)


def _roughly(recipe: MobileRecipe) -> Compute:
    """Rounding that is anything from finer than int8's to far coarser teaches the network to ignore it."""
    compute = rounded(recipe.coarsest * (1.01 - torch.rand(()).item()))

    def skipping_blocks(link: Link, inputs: list[Tensor]) -> Tensor:
        if isinstance(link.step, Add) and link.step.signed:  # a residual sum, not the one that fuses two maps
            inputs[0] = drop_path(inputs[0], recipe.drop_path, link.step.training)
        return compute(link, inputs)

    return skipping_blocks


def _freeze(model: Mobile, prefixes: tuple[str, ...]) -> None:
    for name, _, step in model.body.links:
        if name.startswith(prefixes):
            step.eval().requires_grad_(False)


def _settle_frozen(job: Job[MobileRecipe], model: Mobile, photos: Rows) -> None:
    frozen = [step for step in model.body.convs if not step.conv.weight.requires_grad]
    settle(model.body, frozen, job.some_images(photos, 128))
