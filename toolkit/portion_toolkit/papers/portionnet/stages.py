"""The `portionnet` recipe: dual-mode training, in which the adapter learns to stand in for the cloud teacher."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.io.console import note
from portion_toolkit.papers.portionnet.gradnorm import GradNorm
from portion_toolkit.papers.portionnet.model import TOKEN, Architecture, PortionNet
from portion_toolkit.papers.portionnet.recipe import PortionNetRecipe
from portion_toolkit.training.augment.transforms import jitter
from portion_toolkit.training.describe import Setup
from portion_toolkit.training.device import mixed_precision, move_for_training
from portion_toolkit.training.frozen import VIEWS, encode_once
from portion_toolkit.training.geometry import RGB_ONLY, Clouds, distillation_loss, height_loss
from portion_toolkit.training.job import Job
from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps, one_cycle
from portion_toolkit.training.pretrained import pretrained_encoders
from portion_toolkit.training.trainer import Trainer, carry_over_classes

_IMPORTANCE = {"mass_g": 0.4, "volume_ml": 0.4, "energy_kcal": 0.6}
_MACRO_IMPORTANCE = 0.1
_CLASS_WEIGHT = 1.0  # with the next and the recipe's `distillation`, the weights that GradNorm starts from
_AMOUNTS_WEIGHT = 0.1
_HEIGHT_PATCH = TOKEN // 2  # pixels to a side of each cell whose height is learnt
_LARGE = 20_000_000  # parameters
_GRADNORM_RATE = 0.025
_VIEWS = 2  # what frozen encoders see of a photo: itself and its mirror image


class PortionNetTrainer(Trainer[PortionNetRecipe]):
    model: PortionNet

    @staticmethod
    def describe(setup: Setup[PortionNetRecipe]) -> Card:
        means = setup.means()
        classes = setup.classes()
        return setup.card(dish_ports(setup.image_size, list(means), classes), means, classes)

    def __init__(self, job: Job[PortionNetRecipe], start: Checkpoint | None, teacher: None) -> None:
        self.job = job
        recipe = job.recipe
        card = job.card
        taught = any(sample.has_cloud for sample in job.samples)
        pointnet = list(recipe.pointnet) if taught else []  # one that did not train with the rest would be of no use
        if start:
            shape = Architecture.model_validate(start.card.architecture)
            card.architecture = shape.model_copy(
                update={"pointnet": pointnet and (shape.pointnet or pointnet)}
            ).model_dump()
            self.model = PortionNet(card)
            _carry_over(start, card, self.model)
            return
        encoders, names = pretrained_encoders(card, recipe.encoders, card.image_size)
        shape = Architecture(encoders=names, width=recipe.width, pointnet=pointnet, points=recipe.points)
        card.architecture = shape.model_dump()
        self.model = PortionNet(card, encoders).eval()
        try:
            self.model(torch.zeros(card.inputs[0].shape))
        except (RuntimeError, AssertionError, AttributeError, ValueError) as error:
            raise InputError(
                f"{' or '.join(names)} gives no map of patches for a photo of this size: {error}"
            ) from None

    def train(self) -> None:
        job = self.job
        recipe = self.job.recipe
        model = self.model
        large = sum(weight.numel() for weight in model.encoders.parameters()) > _LARGE
        if large and job.device.type == "cpu" and not recipe.freeze_encoders:
            note("Fine-tuning these encoders takes hours on a CPU. --freeze-encoders takes minutes.")
        move_for_training(model.train(), job.device)
        objective = _Objective(job, model).to(job.device)
        learning = [part for part in model.children() if not (recipe.freeze_encoders and part is model.encoders)]
        steps = Steps(
            learning_rate=recipe.learning_rate,
            own_rates={model.encoders: recipe.encoder_rate, objective.balance: _GRADNORM_RATE},
            weight_decay=0.01,
            clip=1.0,
            schedule=one_cycle,
        )
        fit(
            "PortionNet",
            nn.ModuleList([*learning, objective.balance, objective.height]),
            objective,
            photos=len(job.samples),
            epochs=job.epochs,
            batch=recipe.batch,
            accumulate=recipe.accumulate,
            steps=steps,
            seed=recipe.seed,
            state=job.work / "portionnet.safetensors",
        )

    def finish(self, validation: list[Sample]) -> PortionNet:
        self.job.card.training["frozen_encoders"] = self.job.recipe.freeze_encoders
        return self.model


class _Objective(nn.Module):
    def __init__(self, job: Job[PortionNetRecipe], model: PortionNet) -> None:
        super().__init__()
        self.job = job
        self.model = model
        recipe = job.recipe
        self.photos = job.photos()
        self.labels = job.labels()
        self.classes = job.classes()
        taught = any(sample.has_cloud for sample in job.samples)
        self.clouds = Clouds(job, model.points, job.card.image_size, _HEIGHT_PATCH) if taught else None
        self.cached = None
        if recipe.freeze_encoders:
            self.cached = encode_once(job, self.photos, model.encoders.eval().requires_grad_(False), _VIEWS)
        importance = [_IMPORTANCE.get(name, _MACRO_IMPORTANCE) for name in job.card.quantities]
        self.importance = torch.tensor(importance, device=job.device)
        self.balance = GradNorm(
            {
                "class": _CLASS_WEIGHT * bool(job.card.classes),
                "amounts": _AMOUNTS_WEIGHT,
                "distillation": recipe.distillation * taught,
                "heights": recipe.heights * taught,
            }
        )
        self.height = nn.Linear(model.width, (TOKEN // _HEIGHT_PATCH) ** 2)

    def forward(self, rows: Tensor) -> Tensor:
        model = self.model
        clouds = self.clouds
        device = self.job.device
        heights = clouds.heights(rows) if clouds else torch.zeros(len(rows), 2, 1, 1, device=device)
        losses = {}
        with mixed_precision():
            if self.cached is None:
                images, moved = jitter(self.photos[rows].to(device), heights)
                encoded = model.encoders(images)
                heights = heights if moved is None else moved
            else:
                view = int(torch.randint(_VIEWS, ()))
                encoded = self.cached[_VIEWS * rows + view].to(device).float()
                heights = heights.flip(VIEWS[view])
            rgb = model.project(encoded)
            adapted = model.adapter(rgb)

            multimodal = torch.rand(()) >= RGB_ONLY
            taught = clouds.present[rows] & multimodal if clouds else torch.zeros(len(rows), dtype=torch.bool)
            parts = [model.estimate(rgb[~taught], adapted[~taught])] if not taught.all() else []
            if clouds and model.teacher and taught.any():
                geometry = model.teacher(*clouds.points(rows[taught]))
                parts.append(model.estimate(rgb[taught], geometry))
                losses["distillation"] = distillation_loss(adapted[taught, 0], geometry[:, 0])
            if heights[:, 1].any():
                token_rows = heights.shape[2] * _HEIGHT_PATCH // TOKEN
                fine = self.height(adapted[:, 1:]).transpose(1, 2).unflatten(2, (token_rows, -1))
                losses["heights"] = height_loss(F.pixel_shuffle(fine, TOKEN // _HEIGHT_PATCH)[:, 0], heights)

        rows = torch.cat([rows[~taught], rows[taught]])
        amounts = torch.cat([part[0] for part in parts])
        wanted = self.labels[rows]
        if (known := wanted.isfinite()).any():
            wanted = wanted.nan_to_num()
            error = (amounts - wanted).abs() + F.huber_loss(amounts, wanted, reduction="none", delta=0.5)
            losses["amounts"] = (self.importance * (error * known).sum(0) / known.sum(0).clamp_min(1)).sum()
        if (self.classes[rows] >= 0).any():
            logits = torch.cat([part[1] for part in parts if part[1] is not None])
            losses["class"] = F.cross_entropy(logits, self.classes[rows], ignore_index=-1, label_smoothing=0.05)
        return self.balance(losses, model.project[-1].weight)


def _carry_over(start: Checkpoint, card: Card, model: PortionNet) -> None:
    """The heads for amounts start afresh if the quantities have changed. So does each class that is new."""
    assert isinstance(start.model, PortionNet)
    new = model.heads.classify
    old = start.model.heads.classify
    if new and old and set(card.classes) & set(start.card.classes):
        new[:-1].load_state_dict(old[:-1].state_dict())
        carry_over_classes(new[-1], card.classes, old[-1], start.card.classes)
    fresh: tuple[str, ...] = ("heads.classify",)
    fresh += () if card.quantities == start.card.quantities else ("heads.size", "heads.energy")
    tensors = {name: tensor for name, tensor in start.model.state_dict().items() if not name.startswith(fresh)}
    model.load_state_dict(tensors, strict=False)
