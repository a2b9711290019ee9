"""The `foodmap` recipe: find the foods, learn from staged scenes, round the weights, and calibrate."""

import math

import torch
from timm.layers import DropPath
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from portion_toolkit.artifact.card import QUANTITIES, Card, Source, dish_ports
from portion_toolkit.artifact.tensors import load_tensors
from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.meals.vocabulary import EMBEDDINGS, ENCODER, vocabulary
from portion_toolkit.models.foodmap.model import Architecture, FoodMap
from portion_toolkit.models.foodmap.variants import variant_of
from portion_toolkit.quantization.packing import rounded_weight
from portion_toolkit.training.describe import Setup
from portion_toolkit.training.foodmap.bank import Bank
from portion_toolkit.training.foodmap.calibration import calibrate, fit_components
from portion_toolkit.training.foodmap.objective import CachedObjective, LiveObjective
from portion_toolkit.training.foodmap.recipe import FoodMapRecipe
from portion_toolkit.training.foodmap.scenes import Shares
from portion_toolkit.training.job import Job
from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps
from portion_toolkit.training.pretrained import credit
from portion_toolkit.training.trainer import Trainer, carry_over_classes

_COMPONENTS = 96
_NEW_COMPONENTS = 8  # that fine-tuning adds
_FROZEN_LAYERS = 3  # of attention in the neck, to do what a frozen backbone cannot learn to
_RATE = 2e-3
_FINE_TUNING_RATE = 5e-4
_RATE_DECAY = 0.85  # from each block of the backbone to the one before
_KEPT = 3  # the first third of its blocks stays as it is
_DROP_PATH = 0.1
_FIRST_LOOK = 0.15  # the share of the epochs that teach a new model enough to find the foods
_HEAD_FIRST = 0.08  # and that a backbone which is to learn waits for its head
_HEAD_FIRST_RATE = 3.0
_WHOLE_PHOTOS = Shares(near=0, joined=0)  # until the foods are found, a crop would have the wrong label
_GENTLE = Shares(near=0.15, far=0.2, joined=0.05, foodless=0.1)
_FNDDS = Source(name="USDA FNDDS 2021-2023", licence="public domain")
_NAME_ENCODER = Source(name=ENCODER, licence="apache-2.0")


class FoodMapTrainer(Trainer[FoodMapRecipe]):
    model: FoodMap

    @staticmethod
    def describe(setup: Setup[FoodMapRecipe]) -> Card:
        """It keeps every output of its start. A quantity that has no label follows from the grams and the table."""
        start = setup.start
        variant = variant_of(str(start.architecture["variant"]) if start else setup.recipe.variant)
        size = start.image_size if start else setup.recipe.image_size or variant.image_size
        if size[0] % variant.patch or size[1] % variant.patch:
            raise InputError(f"image_size is {size}: its sides must be multiples of {variant.patch}.")
        known = (start.means if start else {}) | setup.means()
        if "mass_g" not in known:
            raise InputError("A new foodmap model needs mass_g. Start from a starter, or pass --recipe mobile.")
        means = {name: known[name] for name in QUANTITIES if name in known}
        classes = setup.classes() or (start.classes if start else [])
        takes_width = bool(start and start.takes_frame_width) or setup.has_frame_widths
        foods = start.vocabulary if start else list(vocabulary().values())
        ports = dish_ports(size, list(means), classes, True, takes_width, variant.patch, len(foods))
        return setup.card(ports, means, classes, foods)

    def __init__(self, job: Job[FoodMapRecipe], start: Checkpoint | None, teacher: Checkpoint | None) -> None:
        card = job.card
        recipe = job.recipe
        self.job = job
        self.start = _food_map(start) if start else None
        self.teacher = _food_map(teacher) if teacher else None
        if self.start:
            shape = self.start.shape.model_copy()
            shape.components += _NEW_COMPONENTS
            shape.tuned |= recipe.tune_backbone
        else:
            shape = Architecture(
                variant=recipe.variant,
                width=recipe.width,
                layers=0 if recipe.tune_backbone else _FROZEN_LAYERS,
                tuned=recipe.tune_backbone,
                components=_COMPONENTS,
            )
        if self.teacher and self.teacher.foods != [food.name for food in card.vocabulary]:
            raise InputError("The teacher knows other foods than the model that it is to teach.")
        card.architecture = shape.model_dump()
        self.model = FoodMap(card)
        if start:
            self._carry_over(start.card)
        else:
            self._begin()

    def train(self) -> None:
        job = self.job
        model = self.model.to(job.device)
        model.backbone.requires_grad_(False)
        for block in model.backbone.net.blocks:
            block.attn.fused_attn = job.device.type != "cpu"  # whose fused kernel takes a third of a step in bfloat16
        if self.teacher:
            self.teacher.to(job.device).requires_grad_(False)
        self.bank = Bank(job, model)
        share = 1.0
        if not (self.start or self.teacher):
            self._fit("First look", 0, self._objective(_WHOLE_PHOTOS), _FIRST_LOOK)
            share -= _FIRST_LOOK
        self.bank.locate(self.teacher or model, teaches=self.teacher is not None)
        gentle = self.start and not job.recipe.tune_backbone
        objective = self._objective(_GENTLE if gentle else Shares())
        if job.recipe.tune_backbone:
            # A head that is far from its targets would drag the backbone from what it knows.
            self._fit("The head first", 2, objective, _HEAD_FIRST, _HEAD_FIRST_RATE)
            share -= _HEAD_FIRST
            _thaw(model.backbone.net)
        self._fit("Training", 1, objective, share)

    def finish(self, validation: list[Sample]) -> FoodMap:
        model = self.model.eval()
        if self.start:
            _blend(model, self.start, self.job.recipe.blend)
        _round_weights(model)
        torch.manual_seed(self.job.recipe.seed)
        fit_components(model, self.bank, self.start.shape.components if self.start else 0)
        least = float(self.start.confidence.threshold) if self.start else -math.inf
        calibrate(model, self.job.card, validation, least)
        return model

    def _objective(self, shares: Shares) -> LiveObjective | CachedObjective:
        recipe = self.job.recipe
        if recipe.tune_backbone or self.teacher or not recipe.views:
            torch.manual_seed(recipe.seed)
            return LiveObjective(self.model, self.bank, shares, self.teacher, recipe.tune_backbone)
        return CachedObjective(self.model, self.bank, shares, recipe.views, recipe.seed)

    def _fit(
        self, title: str, number: int, objective: LiveObjective | CachedObjective, share: float, haste: float = 1
    ) -> None:
        recipe = self.job.recipe
        net = self.model.backbone.net
        peak = recipe.backbone_rate
        rates: dict[nn.Module, float] = {net.norm: peak}
        rates |= {block: peak * _RATE_DECAY**height for height, block in enumerate(reversed(net.blocks))}
        head_rate = recipe.learning_rate or (_FINE_TUNING_RATE if self.start else _RATE)
        objective.train()
        fit(
            title,
            objective if recipe.tune_backbone else _learning_parts(self.model),
            objective,
            photos=len(objective),
            epochs=self.job.epochs * share,
            batch=recipe.batch,
            accumulate=recipe.accumulate,
            steps=Steps(learning_rate=haste * head_rate, own_rates=rates),
            seed=recipe.seed + number,
            state=self.job.work / f"foodmap{number}.safetensors",
        )

    @torch.no_grad()
    def _begin(self) -> None:
        model = self.model
        model.download_backbone()
        credit(self.job.card, Source(name=model.variant.hub_name, licence=model.variant.licence), _NAME_ENCODER)
        self.job.card.training_data.append(_FNDDS)
        embeddings = load_tensors(EMBEDDINGS)
        model.reader.names.copy_(embeddings["names"])
        model.reader.lengths.copy_(embeddings["lengths"])
        if model.names_regions:
            model.lift.copy_(torch.linalg.pinv(embeddings["projection"].float()).half())

    @torch.no_grad()
    def _carry_over(self, card: Card) -> None:
        new, old = self.model, self.start
        assert old is not None
        for part in ("backbone", "neck", "reader"):
            new.get_submodule(part).load_state_dict(old.get_submodule(part).state_dict())
        if new.names_regions:
            new.lift.copy_(old.lift)
        if new.classify and old.classify:
            carry_over_classes(new.classify, self.job.card.classes, old.classify, card.classes)
        new.confidence.centre.copy_(old.confidence.centre)
        new.confidence.components[: old.shape.components] = old.confidence.components
        for row, name in enumerate(new.quantities):
            like = old.quantities.index(name if name in old.quantities else "mass_g")
            new.confidence.slopes[row] = old.confidence.slopes[like]
            new.confidence.spread[:, row] = old.confidence.spread[:, like]


def _food_map(checkpoint: Checkpoint) -> FoodMap:
    assert isinstance(checkpoint.model, FoodMap)
    return checkpoint.model


def _thaw(net: VisionTransformer) -> None:
    net.norm.requires_grad_()
    for depth, block in enumerate(net.blocks):
        if depth >= len(net.blocks) // _KEPT:
            block.requires_grad_()
            block.drop_path1 = block.drop_path2 = DropPath(_DROP_PATH * depth / (len(net.blocks) - 1))


def _learning_parts(model: FoodMap) -> nn.Module:
    """Without the frozen backbone, which the state to resume from need not hold."""
    return nn.ModuleList(part for part in (model.neck, model.reader, model.classify) if part is not None)


@torch.no_grad()
def _blend(model: FoodMap, start: FoodMap, share: float) -> None:
    """The classes may be others, and the embedding may not have had a teacher before, so those stay as they are."""
    for name, weight in model.named_parameters():
        if not name.startswith(("classify.", "reader.embedding.")):
            weight.lerp_(start.get_parameter(name).to(weight), share)


@torch.no_grad()
def _round_weights(model: FoodMap) -> None:
    """To the values that they are stored as: a tuned backbone's matrices in 8 bits, and the rest in 16."""
    in_int8 = {layer.weight for layer in model.backbone.modules() if isinstance(layer, nn.Linear)}
    for weight in (model if model.shape.tuned else _learning_parts(model)).parameters():
        weight.copy_(rounded_weight(weight) if weight in in_int8 else weight.half())
