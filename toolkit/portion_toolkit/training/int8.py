"""The quantization-aware stage: fine-tune the model so that in int8 it gives the answers that it gave in float."""

import copy

import torch
from torch import Tensor

from portion_toolkit.models.mobile import Mobile
from portion_toolkit.quantization.chain import FoldedConv, trace
from portion_toolkit.quantization.ranges import Ranges, calibrate, fold, simulate
from portion_toolkit.training.augment import augment
from portion_toolkit.training.job import Job, weigh
from portion_toolkit.training.loop import fit
from portion_toolkit.training.rows import Rows

_CALIBRATION_PHOTOS = 512


def measure_ranges(job: Job, model: Mobile, photos: Rows, targets: Rows) -> Ranges:
    """On augmented training photos, whose light and framing vary more than the originals' do."""
    torch.manual_seed(job.recipe.seed)
    batches = torch.randint(len(photos), (min(_CALIBRATION_PHOTOS, 4 * len(photos)),)).split(job.recipe.batch)
    return calibrate(model.body, (_images(job, photos, targets, rows) for rows in batches))


def tune_for_int8(job: Job, model: Mobile, ranges: Ranges, photos: Rows, targets: Rows) -> Mobile:
    """Returns a copy whose weights lie on their int8 grids. It is still a plain float model."""
    reference, tuned = trace(model.body), copy.deepcopy(model)
    chain = fold(tuned.body, ranges)
    convs = [step for step in chain.steps if isinstance(step, FoldedConv)]
    for conv in convs:
        conv.rounded = True

    def loss(rows: Tensor) -> Tensor:
        images = _images(job, photos, targets, rows)
        with torch.no_grad():
            wanted_features = reference(images)
            wanted = model.head.shares(wanted_features)
        features = simulate(chain, ranges, images)
        error = tuned.head.shares(features) - wanted
        drift = weigh(error.mean((2, 3)).abs() + error.abs().mean((2, 3)), wanted.mean((2, 3)))
        return drift.mean() + (features - wanted_features).abs().mean()

    tuned.head.requires_grad_(False)
    fit(
        "Fitting to int8",
        tuned,
        loss,
        photos=len(photos),
        epochs=job.epochs * job.recipe.int8_share,
        batch=job.recipe.batch,
        learning_rate=job.recipe.int8_learning_rate,
        seed=job.recipe.seed + 1,
        state=job.work / "int8.safetensors",
    )
    for conv in convs:
        conv.settle()
    return tuned.requires_grad_(True)


def _images(job: Job, photos: Rows, targets: Rows, rows: Tensor) -> Tensor:
    return augment(photos[rows].to(job.device), targets[rows][:, :1].to(job.device)).images
