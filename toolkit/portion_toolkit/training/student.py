"""Distil the teacher's per-patch amounts and features into the phone model."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.models.mobile import Mobile
from portion_toolkit.quantization.chain import trace
from portion_toolkit.training.augment import augment
from portion_toolkit.training.device import mixed_precision, slow_layers_in_float32
from portion_toolkit.training.job import Job, weigh
from portion_toolkit.training.loop import fit
from portion_toolkit.training.rows import Rows

_MACROS = ("fat_g", "carb_g", "protein_g")
_MACRO_WEIGHT = 0.3
_FEATURE_WEIGHT = 1.5
_CLASS_WEIGHT = 0.3


def distil(job: Job, model: Mobile, photos: Rows, targets: Rows) -> None:
    card, device, recipe = job.card, job.device, job.recipe
    count = len(card.quantities)
    importance = torch.tensor([_MACRO_WEIGHT if name in _MACROS else 1.0 for name in card.quantities], device=device)
    importance /= importance.mean()
    classes = torch.tensor([card.classes.index(s.food) if s.food in card.classes else -1 for s in job.samples])
    torch.manual_seed(recipe.seed)
    mimic = nn.Linear(model.width, targets.array.shape[1] - count - 1).to(device)
    # The stem works on the most pixels and has the least to learn. Frozen and folded, it costs far less.
    stem = trace(model.body.stem.requires_grad_(False))

    def loss(rows: Tensor) -> Tensor:
        images, wanted, whole = augment(photos[rows].to(device), targets[rows].to(device))
        amounts, food, description = wanted[:, :count], wanted[:, count], wanted[:, count + 1 :]
        with mixed_precision(device):
            features = model.body.after_stem(stem(images))
        features = features.float()
        shares, total = model.head.shares(features), amounts.mean((2, 3))
        # Poisson deviance aims at a patch's mean. Absolute error aims at its median, and medians add up to too little.
        deviance = 2 * (shares - amounts + torch.xlogy(amounts, amounts / (shares + 1e-4) + 1e-9))
        value = (importance * weigh((shares.mean((2, 3)) - total).abs() + deviance.mean((2, 3)), total)).mean()
        mismatch = (mimic(features.permute(0, 2, 3, 1)) - description.permute(0, 2, 3, 1)).square().mean(3)
        value = value + _FEATURE_WEIGHT * (mismatch * (food + 0.05)).sum() / (food + 0.05).sum()
        wanted_class = classes[rows].to(device)
        if (named := whole & (wanted_class >= 0)).any():
            logits = model.head.class_logits(features[named])
            value = value + _CLASS_WEIGHT * F.cross_entropy(logits, wanted_class[named], label_smoothing=0.05)
        return value

    with slow_layers_in_float32(model, device):
        fit(
            "Student",
            nn.ModuleList([model.train(), mimic]),
            loss,
            photos=len(photos),
            epochs=job.epochs,
            batch=recipe.batch,
            learning_rate=recipe.learning_rate,
            relative_step=recipe.relative_step,
            seed=recipe.seed,
            state=job.work / "student.safetensors",
        )
    model.eval().requires_grad_(True)
