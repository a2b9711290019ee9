"""The `mobile` recipe: its teachers, then the student, then its weights rounded for int8."""

import copy

import timm
import torch

from portion_toolkit.checkpoint import Checkpoint
from portion_toolkit.console import note
from portion_toolkit.data import Sample
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.quantization.weights import settle
from portion_toolkit.training.describe import downloading, measure, once, pretrained_source
from portion_toolkit.training.job import Job
from portion_toolkit.training.lessons import CloudLesson, Lesson, RunLesson
from portion_toolkit.training.recipe import MobileRecipe
from portion_toolkit.training.student import distil
from portion_toolkit.training.teacher import teach

INT8_COST_LIMIT = 0.5  # PMAE points that rounding its weights may cost the float model


class MobileRun:
    def __init__(self, job: Job[MobileRecipe], start: Checkpoint | None, teacher: Checkpoint | None) -> None:
        self.job, self.teacher, self.has_ranges = job, teacher, start is not None
        card, recipe = job.card, job.recipe
        self.taught = teacher is not None or any(sample.has_cloud for sample in job.samples)
        fresh = {"encoder": recipe.encoder.split(".")[0], "width": recipe.width}
        card.architecture = dict(start.card.architecture if start else fresh)  # type: ignore[arg-type]
        if self.taught:
            card.architecture["geometry"] = recipe.geometry
        if start:
            self.model = Mobile(card)
            self._carry_over(start)
        else:
            with downloading(f"The encoder {recipe.encoder}"):
                encoder = timm.create_model(recipe.encoder, pretrained=True)
            self.model = Mobile(card, encoder)
        with downloading(f"The image teacher {recipe.image_teacher}, a timm ViT,"):
            self.vit = timm.create_model(recipe.image_teacher, pretrained=True, dynamic_img_size=True).eval()
        names = [recipe.image_teacher] if start else [recipe.encoder, recipe.image_teacher]
        card.pretrained = once([*card.pretrained, *map(pretrained_source, names)])

    def train(self) -> None:
        job, model = self.job, self.model
        self.photos, labels = job.photos(), job.labels()
        torch.manual_seed(job.recipe.seed)
        lesson: Lesson | None = None
        if self.teacher:
            lesson = RunLesson(job, self.teacher)
            labels = torch.where(labels.isnan(), lesson.amounts, labels)
        elif self.taught:
            lesson = CloudLesson(job)
        targets = teach(job, self.vit, labels)
        del self.vit, self.teacher
        model.to(job.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        distil(job, model, self.photos, targets, lesson, has_ranges=self.has_ranges)

    def finish(self, validation: list[Sample]) -> Checkpoint:
        card, settled = self.job.card, copy.deepcopy(self.model)
        settle(settled.body, settled.body.convs, self.job.some_images(self.photos, 256))
        before, after = (Checkpoint(card, each.cpu()) for each in (self.model, settled))
        was, now = measure(before, validation), measure(after, validation)
        cost = round(max((now.pmae[name] - was.pmae[name] for name in now.pmae), default=0.0), 2)
        kept = cost <= INT8_COST_LIMIT
        if not kept:
            note(f"Rounding the weights to int8 cost {cost} PMAE points on validation, so they stay as they were.")
        card.training |= {"int8_stage_cost": cost, "int8_stage_kept": kept}
        return after if kept else before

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
        for name in new.means.keys() & old.means.keys():
            for layer, source in layers:
                for parameter, values in zip(layer.parameters(), source.parameters(), strict=True):
                    parameter[list(new.means).index(name)] = values[list(old.means).index(name)]
