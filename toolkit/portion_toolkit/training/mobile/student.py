"""Train the phone model on staged scenes: their amounts, their scale, where their food is and what it is like."""

from collections.abc import Iterator

import torch
from timm.layers import drop_path
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.models.mobile import PATCH, Head, Mobile, normalise
from portion_toolkit.quantization.chain import Add, Compute, Link, in_float, rounded
from portion_toolkit.quantization.ranges import fit_ranges, refresh_norms
from portion_toolkit.quantization.weights import settle
from portion_toolkit.training.augment.photo_bank import PhotoBank
from portion_toolkit.training.augment.scenes import Scenes, some_images, stage
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.geometry import deviance, height_loss
from portion_toolkit.training.job import Job, weigh
from portion_toolkit.training.loop import fit
from portion_toolkit.training.mobile.distillation import Distillation
from portion_toolkit.training.mobile.recipe import MobileRecipe, Schedule
from portion_toolkit.training.mobile.stem import PHOTOS, imitate
from portion_toolkit.training.optimisers import Steps

_MACROS = ("fat_g", "carb_g", "protein_g")
_MACRO_WEIGHT = 0.3
_FEATURE_WEIGHT = 1.5
_CLASS_WEIGHT = 0.3
_GUESS_WEIGHT = 0.6  # of the amounts at a guessed frame width, where the true one is known
_WIDTH_WEIGHT = 2.0
_FOOD_WEIGHT = 1.0
_REFUSAL_WEIGHT = 0.3
_MOST_REPEATS = 4
_COARSEST = 4.0  # training rounds activations up to this many times as coarsely as int8
_DROP_PATH = 0.12  # how often a scene skips a residual block
# The first layers cost the most to train and change the most when their weights are rounded. So they are rounded and
# frozen for the last stage, in which the rest learns with them as they will ship.
_EARLY = ("stem", "fine_1", "fine_2_0")


class Objective(nn.Module):
    def __init__(
        self,
        job: Job[MobileRecipe],
        schedule: Schedule,
        model: Mobile,
        bank: PhotoBank,
        distillation: Distillation | None,
    ) -> None:
        super().__init__()
        self.job = job
        self.schedule = schedule
        self.model = model
        self.bank = bank
        self.distillation = distillation
        importance = torch.tensor([_MACRO_WEIGHT if name in _MACROS else 1.0 for name in job.card.quantities])
        self.importance = (importance / importance.sum()).to(job.device)
        self.classes = job.classes()
        self.components = bank.targets.components
        self.mimic = nn.Linear(model.width, self.components) if self.components else None
        # Real, weighed photos are what counts. Where the others outnumber them, they come up more often.
        real = bank.targets.weighed.cpu() & torch.tensor([sample.is_weighed for sample in job.samples])
        repeats = min(_MOST_REPEATS, 1 + int((~real).sum()) // max(1, int(real.sum())))
        self.order = torch.arange(len(real)).repeat_interleave(torch.where(real, repeats, 1))
        self.kinds = (2 * bank.targets.weighed + bank.has_width).cpu()

    def images(self, count: int) -> Iterator[Tensor]:
        """Batches of the body's input, to measure it on."""
        return map(normalise, some_images(self.job, self.bank, self.schedule.staging, PATCH, count))

    def forward(self, places: Tensor) -> Tensor:
        recipe = self.job.recipe
        head = self.model.head
        distillation = self.distillation
        rows = self.order[places]
        rows = rows[self.kinds[rows].argsort(stable=True)]  # so that neighbours can be joined
        clouds = distillation and distillation.clouds
        heights = clouds.heights(rows) if clouds and recipe.heights else None
        scenes = stage(self.bank, rows, self.schedule.staging, self.job.card.image_size, PATCH, heights)
        with mixed_precision():
            features = self.model.body(normalise(scenes.images), _roughly(recipe)).float()
        patches = features.permute(0, 2, 3, 1)
        pooled = features.mean((2, 3))
        geometry, loss = (
            distillation(rows, scenes.whole.cpu(), head.geometry(features)) if distillation else (None, 0.0)
        )
        loss = loss + self._amounts_and_scale(head, scenes, head.shares(features, geometry), pooled, patches)
        if distillation and heights is not None:
            # A depth map with no mask has the plate in it too, so heights count only on food.
            known = scenes.rest[:, -1] * (scenes.food + 0.05) * scenes.weighed[:, None, None]
            wanted = torch.stack([scenes.rest[:, -2], known], 1)
            loss = loss + recipe.heights * height_loss(distillation.height(patches)[..., 0], wanted)
        if self.mimic:
            mismatch = self.mimic(patches) - scenes.rest[:, : self.components].permute(0, 2, 3, 1)
            loss = loss + _FEATURE_WEIGHT * _mean(mismatch.square().mean(3), scenes.food)
        if head.classify is not None:
            classes = self.classes[rows]
            wrong = F.cross_entropy(head.classify(pooled), classes.clamp_min(0), label_smoothing=0.05, reduction="none")
            loss = loss + _CLASS_WEIGHT * _mean(wrong, scenes.whole & (classes >= 0))
        return loss

    def _amounts_and_scale(self, head: Head, scenes: Scenes, shares: Tensor, pooled: Tensor, patches: Tensor) -> Tensor:
        log_width, no_food = (each[:, 0] for each in head.uncertainty(pooled))
        guessed = (2 * log_width).exp()
        total = scenes.amounts.mean((2, 3))
        # A label with no frame width teaches the guess as well. A teacher's amounts are per unit of area, and cannot.
        area = torch.where(scenes.weighed & ~scenes.has_width, guessed, scenes.width**2)
        amounts = shares * area.view(-1, 1, 1, 1)
        measured = scenes.weighed & scenes.has_width
        error = (amounts.mean((2, 3)) - total).abs() + deviance(amounts, scenes.amounts).mean((2, 3))
        error = error + _GUESS_WEIGHT * measured[:, None] * (shares.mean((2, 3)) * guessed[:, None] - total).abs()
        loss = (weigh(error, total) @ self.importance * scenes.trust).mean()
        loss = loss + _WIDTH_WEIGHT * ((log_width - scenes.width.log()).abs() * scenes.has_width).mean()
        outline = F.binary_cross_entropy_with_logits(
            head.uncertainty.food(patches)[..., 0], scenes.food, reduction="none"
        )
        loss = loss + _FOOD_WEIGHT * (outline.mean((1, 2)) * scenes.trust).mean()
        verdict = F.binary_cross_entropy_with_logits(-no_food, scenes.has_food.nan_to_num(), reduction="none")
        return loss + _REFUSAL_WEIGHT * _mean(verdict, scenes.has_food.isfinite())


def distil(objective: Objective, imagenet_stem: nn.Module | None) -> None:
    """`imagenet_stem` is there if the run starts from ImageNet, and not from a trained model."""
    job = objective.job
    model = objective.model
    recipe = job.recipe
    schedule = objective.schedule
    images = objective.images
    objective.to(job.device).train()

    def run(title: str, number: int, share: float, rate: float) -> None:
        fit(
            title,
            objective,
            objective,
            photos=len(objective.order),
            epochs=job.epochs * share,
            batch=recipe.batch,
            accumulate=recipe.accumulate,
            steps=Steps(learning_rate=recipe.learning_rate * rate, relative_step=recipe.relative_step * rate),
            seed=recipe.seed + number,
            state=job.work / f"student{number}.safetensors",
        )

    if imagenet_stem:
        imitate(job, model, imagenet_stem, images(PHOTOS))
    if recipe.quantization_aware and not model.body.has_ranges:
        fit_ranges(model.body, list(images(128)))
    if schedule.whole_share < 1:
        run("Student", 1, 1 - schedule.whole_share, 1.0)
        refresh_norms(model.body, images(512))
    model.eval()  # from here on, an answer does not depend on what else is in the batch
    early = [step.requires_grad_(False) for name, _, step in model.body.links if name.startswith(_EARLY)]
    if recipe.quantization_aware:
        settle(model.body, [conv for conv in model.body.convs if conv in early], images(128))
    run("Student, settling", 2, schedule.whole_share, schedule.whole_rate)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1)


def _roughly(recipe: MobileRecipe) -> Compute:
    """Rounding that is anything from finer than int8's to far coarser teaches the network to ignore it."""
    compute = rounded(_COARSEST * (1.01 - torch.rand(()).item())) if recipe.quantization_aware else in_float

    def skipping_blocks(link: Link, inputs: list[Tensor]) -> Tensor:
        if isinstance(link.step, Add) and link.step.signed:  # a residual sum, not the one that fuses two maps
            inputs[0] = drop_path(inputs[0], _DROP_PATH, link.step.training)
        return compute(link, inputs)

    return skipping_blocks
