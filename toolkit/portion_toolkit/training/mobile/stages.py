"""The `mobile` recipe: its teachers, then the student, then its weights rounded for int8."""

import copy
import math

import torch
from torch import nn

from portion_toolkit.artifact.card import CLASS_SCORES, QUANTITIES, Card, dish_ports
from portion_toolkit.data import Sample
from portion_toolkit.inference.checkpoint import Checkpoint, Teacher
from portion_toolkit.io.console import note
from portion_toolkit.models.backbones import backbone_of
from portion_toolkit.models.mobile import PATCH, Architecture, Mobile, replaced_layers
from portion_toolkit.models.pretrained import create_pretrained
from portion_toolkit.quantization.ranges import fit_ranges
from portion_toolkit.quantization.weights import settle
from portion_toolkit.training.augment.photo_bank import PhotoBank
from portion_toolkit.training.describe import Setup
from portion_toolkit.training.device import move_for_training
from portion_toolkit.training.job import Job
from portion_toolkit.training.measure import measure
from portion_toolkit.training.mobile.calibration import calibrate
from portion_toolkit.training.mobile.distillation import CloudDistillation, Distillation, RunDistillation
from portion_toolkit.training.mobile.recipe import MobileRecipe
from portion_toolkit.training.mobile.student import Objective, distil
from portion_toolkit.training.mobile.teacher import from_start, teach
from portion_toolkit.training.pretrained import credit, downloading, pretrained_source
from portion_toolkit.training.targets import with_guesses
from portion_toolkit.training.trainer import Trainer, carry_over_classes

IMAGE_TEACHER = "vit_small_patch14_dinov2.lvd142m"
INT8_COST_LIMIT = 0.5  # PMAE points that rounding its weights may cost the float model
_SETTLING_PHOTOS = 256


class MobileTrainer(Trainer[MobileRecipe]):
    model: Mobile

    @staticmethod
    def describe(setup: Setup[MobileRecipe]) -> Card:
        emits = setup.recipe.emits or (*QUANTITIES, CLASS_SCORES)
        means = setup.means(emits)
        classes = setup.classes() if CLASS_SCORES in emits else []
        size = setup.recipe.image_size or setup.image_size  # its weights fit any size
        ports = dish_ports(
            size, list(means), classes, uncertainty=True, takes_width=setup.has_frame_widths, patch=PATCH
        )
        return setup.card(ports, means, classes)

    def __init__(self, job: Job[MobileRecipe], start: Checkpoint | None, teacher: Checkpoint | None) -> None:
        assert teacher is None or isinstance(teacher, Teacher)
        card = job.card
        recipe = job.recipe
        finds_food = bool(start and start.card.refuses)  # a model of format 1 does not
        self.job = job
        self.teacher = teacher
        self.schedule = recipe.schedule(fine_tuning=finds_food)
        self.taught = teacher is not None or any(sample.has_cloud for sample in job.samples)
        self.imagenet_stem: nn.Module | None = None
        self.vit: nn.Module | None = None
        if start:
            shape = Architecture.model_validate(start.card.architecture)
        else:
            shape = Architecture(encoder=recipe.encoder.split(".")[0], width=recipe.width, stem="quick")
        if self.taught:
            shape.geometry = recipe.geometry
        card.architecture = shape.model_dump(exclude_defaults=True)
        if start:
            self.model = Mobile(card)
            self._carry_over(start)
        else:
            backbone = backbone_of(shape.encoder)
            with downloading(f"The encoder {recipe.encoder}"):
                encoder = create_pretrained(recipe.encoder)
            credit(card, pretrained_source(recipe.encoder))
            self.model = Mobile(card, encoder)
            self.imagenet_stem = replaced_layers(encoder, backbone)
        if recipe.image_teacher or not finds_food:
            name = recipe.image_teacher or IMAGE_TEACHER
            with downloading(f"The image teacher {name}, a timm ViT,"):
                self.vit = create_pretrained(name, dynamic_img_size=True).eval()
            credit(card, pretrained_source(name))

    def train(self) -> None:
        job = self.job
        labels = job.labels()
        torch.manual_seed(job.recipe.seed)
        distillation: Distillation | None = None
        if self.teacher:
            distillation = RunDistillation(job, self.teacher)
            labels = with_guesses(job, distillation.amounts)
        elif self.taught:
            distillation = CloudDistillation(job)
        move_for_training(self.model, job.device)
        bank = PhotoBank(job, teach(job, self.vit, labels) if self.vit else from_start(job, self.model, labels))
        self.vit = self.teacher = None
        torch.manual_seed(job.recipe.seed)
        self.objective = Objective(job, self.schedule, self.model, bank, distillation)
        distil(self.objective, self.imagenet_stem)

    def finish(self, validation: list[Sample]) -> Mobile:
        card = self.job.card
        settled = copy.deepcopy(self.model)
        if not settled.body.has_ranges:
            settled.head.expect(fit_ranges(settled.body, list(self.objective.images(_SETTLING_PHOTOS))))
        settle(settled.body, settled.body.convs, self.objective.images(_SETTLING_PHOTOS))
        before, after = (measure(Checkpoint(card, each.cpu()), validation) for each in (self.model, settled))
        cost = round(max((after.pmae[name] - before.pmae[name] for name in after.pmae), default=0.0), 2)
        if not (kept := cost <= INT8_COST_LIMIT):
            note(f"Rounding the weights to int8 cost {cost} PMAE points on validation, so they stay as they were.")
        card.training |= {"int8_stage_cost": cost, "int8_stage_kept": kept}
        card.error["val"] = after if kept else before  # calibration changes no amount
        model = settled if kept else self.model
        calibrate(model, card, self.job.samples, validation)
        return model

    @torch.no_grad()
    def _carry_over(self, start: Checkpoint) -> None:
        """A new teacher has features of its own, so the adapter then starts afresh."""
        assert isinstance(start.model, Mobile)
        new = self.model.head
        old = start.model.head
        self.model.body.load_state_dict(start.model.body.state_dict())
        if new.classify and old.classify:
            carry_over_classes(new.classify, self.job.card.classes, old.classify, start.card.classes)
        layers = [(new.amount, old.amount)]
        if new.adapter and old.adapter and not self.taught:
            new.adapter.load_state_dict(old.adapter.state_dict())
            layers.append((new.steer, old.steer))
        if start.card.refuses:
            new.uncertainty.whole.load_state_dict(old.uncertainty.whole.state_dict())
            new.uncertainty.food.load_state_dict(old.uncertainty.food.state_dict())
            new.uncertainty.widen(self.job.card.image_size[0] / start.card.image_size[0])
        for row, (name, mean) in enumerate(new.means.items()):
            like = name if name in old.means else next(iter(old.means))  # volume starts as mass does
            source_row = list(old.means).index(like)
            if start.card.refuses:
                ratio = old.means[like] / (mean if like == name else new.means.get(like, old.means[like]))
                new.uncertainty.log_gain[row] = old.uncertainty.log_gain[source_row] + math.log(ratio)
            for layer, source in layers:
                for parameter, values in zip(layer.parameters(), source.parameters(), strict=True):
                    parameter[row] = values[source_row]
