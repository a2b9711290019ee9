"""The `mobile` recipe: its teachers, then the student, then its weights rounded for int8."""

import copy
import math
from functools import partial

import timm
import torch
from torch import nn

from portion_toolkit.data import Sample
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.io.console import note
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.quantization.ranges import fit_ranges
from portion_toolkit.quantization.weights import settle
from portion_toolkit.training.augment.photo_bank import PhotoBank
from portion_toolkit.training.augment.scenes import some_images
from portion_toolkit.training.calibration import calibrate
from portion_toolkit.training.describe import downloading, measure, once, pretrained_source
from portion_toolkit.training.job import Job
from portion_toolkit.training.mobile.distillation import CloudDistillation, Distillation, RunDistillation
from portion_toolkit.training.mobile.student import Objective, distil
from portion_toolkit.training.mobile.teacher import teach
from portion_toolkit.training.recipe import MobileRecipe
from portion_toolkit.training.targets import from_start

IMAGE_TEACHER = "vit_small_patch14_dinov2.lvd142m"
INT8_COST_LIMIT = 0.5  # PMAE points that rounding its weights may cost the float model


class MobileRun:
    def __init__(self, job: Job[MobileRecipe], start: Checkpoint | None, teacher: Checkpoint | None) -> None:
        self.schedule = job.recipe.schedule(fine_tuning=bool(start and start.card.judges))
        self.job, self.teacher, card, recipe = job, teacher, job.card, job.recipe
        self.taught = teacher is not None or any(sample.has_cloud for sample in job.samples)
        fresh = {"encoder": recipe.encoder.split(".")[0], "width": recipe.width, "stem": "quick"}
        card.architecture = dict(start.card.architecture if start else fresh)  # type: ignore[arg-type]
        if self.taught:
            card.architecture["geometry"] = recipe.geometry
        names, self.imagenet_stem, self.vit = [], None, None
        if start:
            self.model = Mobile(card)
            self._carry_over(start)
        else:
            names.append(recipe.encoder)
            with downloading(f"The encoder {recipe.encoder}"):
                encoder = timm.create_model(recipe.encoder, pretrained=True)
            self.model = Mobile(card, encoder)
            self.imagenet_stem = nn.Sequential(encoder.conv_stem, encoder.bn1, encoder.blocks[:2], encoder.blocks[2][0])
        if recipe.image_teacher or not (start and start.card.judges):
            names.append(name := recipe.image_teacher or IMAGE_TEACHER)
            with downloading(f"The image teacher {name}, a timm ViT,"):
                self.vit = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
        card.pretrained = once([*card.pretrained, *map(pretrained_source, names)])

    def train(self) -> None:
        job, model, labels = self.job, self.model, self.job.labels()
        torch.manual_seed(job.recipe.seed)
        lesson: Distillation | None = None
        if self.teacher:
            lesson = RunDistillation(job, self.teacher)
            labels = torch.where(labels.isnan(), lesson.amounts, labels)
        elif self.taught:
            lesson = CloudDistillation(job)
        model.to(job.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.bank = PhotoBank(job, teach(job, self.vit, labels) if self.vit else from_start(job, model, labels))
        self.vit = self.teacher = None
        torch.manual_seed(job.recipe.seed)
        distil(Objective(job, self.schedule, model, self.bank, lesson), self.imagenet_stem)

    def finish(self, validation: list[Sample]) -> Checkpoint:
        card, settled = self.job.card, copy.deepcopy(self.model)
        images = partial(some_images, self.job, self.bank, self.schedule.staging, 256)
        if not settled.body.has_ranges:
            settled.head.expect(fit_ranges(settled.body, list(images())))
        settle(settled.body, settled.body.convs, images())
        before, after = (Checkpoint(card, each.cpu()) for each in (self.model, settled))
        was, now = (measure(each, validation, with_widths=False) for each in (before, after))
        cost = round(max((now.pmae[name] - was.pmae[name] for name in now.pmae), default=0.0), 2)
        if not (kept := cost <= INT8_COST_LIMIT):
            note(f"Rounding the weights to int8 cost {cost} PMAE points on validation, so they stay as they were.")
        card.training |= {"int8_stage_cost": cost, "int8_stage_kept": kept}
        calibrate(model := settled if kept else self.model, card, self.job.samples, validation)
        return Checkpoint(card, model)

    @torch.no_grad()
    def _carry_over(self, start: Checkpoint) -> None:
        """A new teacher has features of its own, so the adapter then starts afresh."""
        assert isinstance(start.model, Mobile)
        new, old = self.model.head, start.model.head
        self.model.body.load_state_dict(start.model.body.state_dict())
        layers = [(new.amount, old.amount)]
        if new.adapter and old.adapter and not self.taught:
            new.adapter.load_state_dict(old.adapter.state_dict())
            layers.append((new.steer, old.steer))
        assert new.judge is not None
        if old.judge is not None:
            new.judge.whole.load_state_dict(old.judge.whole.state_dict())
            new.judge.food.load_state_dict(old.judge.food.state_dict())
            new.judge.widen(self.job.card.image_size[0] / start.card.image_size[0])
        for row, (name, mean) in enumerate(new.means.items()):
            like = name if name in old.means else next(iter(old.means))  # volume starts as mass does
            source_row = list(old.means).index(like)
            if old.judge is not None:
                ratio = old.means[like] / (mean if like == name else new.means.get(like, old.means[like]))
                new.judge.log_gain[row] = old.judge.log_gain[source_row] + math.log(ratio)
            for layer, source in layers:
                for parameter, values in zip(layer.parameters(), source.parameters(), strict=True):
                    parameter[row] = values[source_row]
