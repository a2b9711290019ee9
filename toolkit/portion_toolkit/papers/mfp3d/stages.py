"""The `mfp3d` recipe: masks and clouds once, then both encoders and the linear layer under an L1 loss."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.io.console import note
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.papers.mfp3d.model import MFP3D, Architecture, shrunk_size
from portion_toolkit.papers.mfp3d.recipe import Mfp3dRecipe
from portion_toolkit.papers.mfp3d.reconstruction import Reconstruction, has_cloud
from portion_toolkit.training.augment.transforms import jitter, turned
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.device import mixed_precision, move_for_training
from portion_toolkit.training.frozen import encode_once
from portion_toolkit.training.job import Job
from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps, one_cycle
from portion_toolkit.training.pretrained import credit, food_finder, pretrained_encoders, use_pretrained
from portion_toolkit.training.trainer import Trainer

_VIEWS = 2
_OF_A_FINDER = {"format_version", "recipe", "architecture", "inputs", "outputs", "means", "classes"}


class Mfp3dTrainer(Trainer[Mfp3dRecipe]):
    model: MFP3D

    @staticmethod
    def select(recipe: Mfp3dRecipe, samples: list[Sample]) -> list[Sample]:
        if not (kept := [sample for sample in samples if sample.labels and has_cloud(sample, recipe.cloud)]):
            raise InputError(
                f"No photo has a label and what --cloud {recipe.cloud} needs. `portion-data check` counts clouds."
            )
        if len(kept) < len(samples):
            note(f"Left out {len(samples) - len(kept)} photos that have no label, or no cloud of this kind.")
        return kept

    def __init__(self, job: Job[Mfp3dRecipe], start: Checkpoint | None, teacher: None) -> None:
        self.job = job
        recipe = job.recipe
        card = job.card
        if start:
            shape = Architecture.model_validate(start.card.architecture)
            if (shape.cloud, shape.encoder is not None) != (recipe.cloud, recipe.rgb):
                options = f"--cloud {shape.cloud}{'' if shape.encoder else ' --no-rgb'}"
                raise InputError(f"--init was trained with {options}. Train on with the same.")
            card.architecture = start.card.architecture
            self.model = MFP3D(card)
            tensors = start.model.state_dict()
            same = card.quantities == start.card.quantities
            self.model.load_state_dict({k: v for k, v in tensors.items() if same or "regress" not in k}, strict=False)
            return
        finder, finder_card = food_finder()
        wanted = [recipe.encoder] if recipe.rgb else []
        encoders, names = pretrained_encoders(card, wanted, shrunk_size(card.image_size))
        use_pretrained(card, "masks", recipe.segmenter)
        if recipe.cloud == "depth":
            use_pretrained(card, "depth", recipe.depth_model)
        credit(card, *finder_card.pretrained, *finder_card.training_data)
        card.architecture = {
            "cloud": recipe.cloud,
            "encoder": next(iter(names), None),
            "width": recipe.width,
            "points": recipe.points,
            "finder": finder_card.model_dump(include=_OF_A_FINDER),
        }
        self.model = MFP3D(card, encoders)
        self.model.finder.load_state_dict(finder.state_dict())

    def train(self) -> None:
        job = self.job
        recipe = self.job.recipe
        model = self.model
        objective = _Objective(job, model.eval())
        frozen = recipe.freeze_encoders
        if recipe.rgb and job.device.type == "cpu" and not frozen:
            note("Fine-tuning ResNet-50 takes hours on a CPU. --freeze-encoders takes a fraction of that.")
        learning = [part for part in model.children() if part is not model.finder]
        learning = [part for part in learning if not (frozen and part is model.encoders)]
        fit(
            "MFP3D",
            nn.ModuleList(learning).train(),
            objective,
            photos=len(job.samples),
            epochs=job.epochs,
            batch=recipe.batch,
            accumulate=recipe.accumulate,
            steps=Steps(
                learning_rate=recipe.learning_rate,
                own_rates={model.encoders: recipe.encoder_rate},
                weight_decay=0.01,
                clip=1.0,
                schedule=one_cycle,
            ),
            seed=recipe.seed,
            state=job.work / "mfp3d.safetensors",
            replay=objective.clouds.kept is not None and objective.images.kept is not None,
        )

    def finish(self, validation: list[Sample]) -> MFP3D:
        self.job.card.training["frozen_encoders"] = self.job.recipe.freeze_encoders
        return self.model


def _reconstructions(job: Job[Mfp3dRecipe], model: MFP3D) -> tuple[RowCache, RowCache]:
    """Each photo's cloud and its masked picture, made together. Without a CNN, the pictures are empty."""
    reconstruct = Reconstruction(job.card, model)
    width, height = shrunk_size(job.card.image_size) if model.project else (0, 0)
    cloud_bytes = model.shape.points * 3 * np.dtype(np.float32).itemsize

    def rows(start: int) -> Iterator[np.ndarray]:
        samples = job.samples[start:]
        photos = load_ahead((sample.photo for sample in samples), job.card.image_size)
        for sample, pixels in zip(samples, photos, strict=True):
            masked, points = reconstruct(pixels.result(), sample)
            yield np.concatenate([points.ravel().view(np.uint8), masked[:height].ravel()])

    shape = (len(job.samples), cloud_bytes + height * width * 3)
    both = RowCache(job.work / "reconstructions.bin", "Making masks and clouds", shape, np.uint8, rows)
    return both.part(0, (model.shape.points, 3), np.float32), both.part(cloud_bytes, (height, width, 3), np.uint8)


class _Objective(nn.Module):
    def __init__(self, job: Job[Mfp3dRecipe], model: MFP3D) -> None:
        super().__init__()
        self.model = model
        self.device = job.device
        self.labels = job.labels()
        self.clouds, masked = _reconstructions(job, model)
        self.images = self.clouds
        for part in (model.curves, model.encoders, model.project, model.regress):
            if part is not None:
                move_for_training(part, job.device)
        self.frozen = job.recipe.freeze_encoders
        if model.project:
            self.images = encode_once(job, masked, model.encode, _VIEWS) if self.frozen else masked
            self.images.keep_on(job.device)
        self.clouds.keep_on(job.device)

    def forward(self, rows: Tensor) -> Tensor:
        model = self.model
        rows = rows.to(self.device)
        with mixed_precision():
            if not model.project:
                encoded = rows[:, None][:, :0]
            elif self.frozen:
                encoded = self.images[_VIEWS * rows + torch.randint_like(rows, _VIEWS)].to(self.device).float()
            else:
                encoded = model.encode(jitter(self.images[rows].to(self.device), outside="zeros")[0])
            features = model.features(encoded, turned(self.clouds[rows].to(self.device), model.shape.cloud))
        wanted = self.labels[rows]
        error = (model.regress(features) - wanted.nan_to_num()).abs()
        known = wanted.isfinite()
        return (error * known).sum() / known.sum().clamp_min(1)
