"""Teach the quick stem to stand in for ImageNet's, so that the pretrained layers after it see what they expect."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from portion_toolkit.models.mobile import Mobile
from portion_toolkit.quantization.chain import Chain
from portion_toolkit.training.job import Job
from portion_toolkit.training.loop import fit
from portion_toolkit.training.mobile.recipe import MobileRecipe
from portion_toolkit.training.optimisers import Steps

PHOTOS = 512
_BATCH = 16
_MOST_EPOCHS = 50


def imitate(job: Job[MobileRecipe], model: Mobile, pretrained: nn.Module, batches: Iterable[Tensor]) -> None:
    stem = Chain([link for link in model.body.links if link.name.startswith("stem")]).train()
    images = torch.cat(list(batches))[:PHOTOS]
    with torch.no_grad():
        wanted = torch.cat([pretrained.to(job.device).eval()(some) for some in images.split(_BATCH)])
    fit(
        "Student, its first layers",
        stem,
        lambda rows: (stem(images[rows]) - wanted[rows]).square().mean(),
        photos=len(images),
        epochs=min(job.epochs, _MOST_EPOCHS),
        batch=_BATCH,
        accumulate=job.recipe.accumulate,
        steps=Steps(learning_rate=0.02, weight_decay=0.0),
        seed=job.recipe.seed,
        state=job.work / "stem.safetensors",
    )
