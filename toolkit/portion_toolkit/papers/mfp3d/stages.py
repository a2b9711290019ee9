"""The `mfp3d` recipe: masks and clouds once, then both encoders and the linear layer under an L1 loss."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from portion_toolkit.artifact.run_folder import STARTER
from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint, Mfp3dCheckpoint, load_checkpoint
from portion_toolkit.io.console import note
from portion_toolkit.io.photo import load_ahead
from portion_toolkit.papers.mfp3d.model import MFP3D, Architecture, shrunk_size
from portion_toolkit.papers.mfp3d.reconstruction import Reconstruction
from portion_toolkit.training.augment.transforms import jitter, turned
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.describe import once, pretrained_encoders, use_pretrained
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.frozen import encode_once
from portion_toolkit.training.job import Job
from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps, one_cycle
from portion_toolkit.training.recipe import Mfp3dRecipe

_VIEWS = 2
_OF_A_FINDER = {"format_version", "recipe", "architecture", "inputs", "outputs", "means"}


class Mfp3dRun:
    def __init__(self, job: Job[Mfp3dRecipe], start: Checkpoint | None, teacher: None = None) -> None:
        self.job, recipe, card = job, job.recipe, job.card
        if start:
            shape = Architecture.model_validate(start.card.architecture)
            if (shape.cloud, shape.encoder is not None) != (recipe.cloud, recipe.rgb):
                options = f"--cloud {shape.cloud}{'' if shape.encoder else ' --no-rgb'}"
                raise InputError(f"--init was trained with {options}. Train on with the same.")
            card.architecture = start.card.architecture
            self.model, tensors = MFP3D(card), start.model.state_dict()
            same = card.quantities == start.card.quantities
            self.model.load_state_dict({k: v for k, v in tensors.items() if same or "regress" not in k}, strict=False)
            return
        finder, wanted = load_checkpoint(STARTER), [recipe.encoder] if recipe.rgb else []
        encoders, names = pretrained_encoders(card, wanted, shrunk_size(card.image_size))
        use_pretrained(card, "masks", recipe.segmenter)
        if recipe.cloud == "depth":
            use_pretrained(card, "depth", recipe.depth_model)
        card.pretrained = once([*card.pretrained, *finder.card.pretrained, *finder.card.training_data])
        card.architecture = {
            "cloud": recipe.cloud,
            "encoder": next(iter(names), None),
            "width": recipe.width,
            "points": recipe.points,
            "finder": finder.card.model_dump(include=_OF_A_FINDER),
        }
        self.model = MFP3D(card, encoders)
        self.model.finder.load_state_dict(finder.model.state_dict())

    def train(self) -> None:
        job, recipe, model = self.job, self.job.recipe, self.model
        objective, frozen = _Objective(job, model.eval()), recipe.freeze_encoders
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

    def finish(self, validation: list[Sample]) -> Checkpoint:
        self.job.card.training["frozen_encoders"] = self.job.recipe.freeze_encoders
        return Mfp3dCheckpoint(self.job.card, self.model.cpu().eval())


class _Objective(nn.Module):
    def __init__(self, job: Job[Mfp3dRecipe], model: MFP3D) -> None:
        super().__init__()
        self.model, self.device, self.labels = model, job.device, job.labels()
        reconstruct, (width, height) = Reconstruction(job.card, model), shrunk_size(job.card.image_size)

        def made(part: int, start: int) -> Iterator[np.ndarray]:
            samples = job.samples[start:]
            photos = load_ahead((sample.photo for sample in samples), job.card.image_size)
            return (reconstruct(pixels.result(), sample)[part] for sample, pixels in zip(samples, photos, strict=True))

        count, points = len(job.samples), model.shape.points
        self.images = self.clouds = RowCache(
            job.work / "clouds.bin", "Making clouds", (count, points, 3), np.float32, lambda start: made(1, start)
        )
        for part in (model.curves, model.encoders, model.project, model.regress):
            if part is not None:
                part.to(job.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.frozen = job.recipe.freeze_encoders
        if model.project:
            shape = (count, height, width, 3)
            self.images = RowCache(
                job.work / "masked.bin", "Masking photos", shape, np.uint8, lambda start: made(0, start)
            )
            self.images = encode_once(job, self.images, model.encode, _VIEWS) if self.frozen else self.images
            self.images.keep_on(job.device)
        self.clouds.keep_on(job.device)

    def forward(self, rows: Tensor) -> Tensor:
        model, rows = self.model, rows.to(self.device)
        with mixed_precision():
            if not model.project:
                encoded = rows[:, None][:, :0]
            elif self.frozen:
                encoded = self.images[_VIEWS * rows + torch.randint_like(rows, _VIEWS)].to(self.device).float()
            else:
                encoded = model.encode(jitter(self.images[rows].to(self.device), outside="zeros")[0])
            features = model.features(encoded, turned(self.clouds[rows].to(self.device), model.shape.cloud))
        wanted = self.labels[rows]
        error, known = (model.regress(features) - wanted.nan_to_num()).abs(), wanted.isfinite()
        return (error * known).sum() / known.sum().clamp_min(1)
