"""Training's photos per second beside a plain PyTorch loop on the same model, and its memory on ten times the data.

    python benchmarks/training.py speed nutrition5k
    python benchmarks/training.py memory scenes

Both run `train` itself, on the best device, with each stage cut to a few steps. The image teacher is a small random
ViT, which gives the student targets of the usual size.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import chain, islice, repeat
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

import numpy as np
import timm
import torch
from PIL import Image
from timm.models._hub import save_for_hf
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from portion_export.benchmark.timing import cpu_name
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.sheets import sheet
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training import MobileRecipe, PortionNetRecipe, loop, train
from portion_toolkit.training.device import training_device

T = TypeVar("T")
_WARM_UP = 2  # steps


def timed(steps: Iterable[T], count: int, seconds: list[float]) -> Iterator[T]:
    """Both loops read their loss at each step, so a GPU has finished the step when it is timed."""
    began = time.perf_counter()
    for n, step in enumerate(islice(steps, _WARM_UP + count)):
        yield step
        if n >= _WARM_UP:
            seconds.append(time.perf_counter() - began)
        began = time.perf_counter()


def ours(data: Path, photos: int, recipe: Recipe, steps: int, folder: Path) -> dict[str, float]:
    """Photos per second, by stage."""
    dataset = read_dataset(data)
    sheet.write(folder, replace(dataset, samples=[replace(s, split=None) for s in dataset.samples[:photos]]))
    if isinstance(recipe, MobileRecipe):
        save_for_hf(timm.create_model("test_vit"), folder / "vit", safe_serialization=True)
        recipe = replace(recipe, image_teacher=f"local-dir:{folder / 'vit'}")
    seconds: dict[str, list[float]] = {}
    # Saving takes at most 5% of a real run, but one save would swamp these few steps.
    with patch.multiple(
        loop,
        SAVE_EVERY_S=float("inf"),
        track=lambda each, title, *_: timed(each, steps, seconds.setdefault(title, [])),
    ):
        train(folder, folder / "run", init="imagenet", recipe=replace(recipe, epochs=1000, accumulate=1))
    return {title: recipe.batch / np.mean(each).item() for title, each in seconds.items()}


class Photos(Dataset[tuple[Tensor, float]]):
    def __init__(self, samples: list[Sample], size: tuple[int, int]) -> None:
        self.samples = samples
        self.transform = transforms.Compose(
            [
                transforms.Resize(size[::-1]),
                transforms.RandomHorizontalFlip(),
                transforms.RandomRotation(180, transforms.InterpolationMode.BILINEAR),
                transforms.ColorJitter(0.15, 0.15, 0.15),
                transforms.PILToTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, n: int) -> tuple[Tensor, float]:
        return self.transform(Image.open(self.samples[n].photo).convert("RGB")), self.samples[n].labels["mass_g"]


def plain(data: Path, run: Path, batch: int, steps: int) -> float:
    checkpoint, device = load_checkpoint(run), training_device()
    model = checkpoint.model.to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4)
    photos = Photos(read_dataset(data).samples, checkpoint.card.image_size)
    loader = DataLoader(photos, batch, shuffle=True, drop_last=True, num_workers=2, persistent_workers=True)
    seconds: list[float] = []
    for images, mass in timed(chain.from_iterable(repeat(loader)), steps, seconds):
        loss = (model(images.to(device).permute(0, 2, 3, 1))["mass_g"] - mass.float().to(device)).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
    return batch / np.mean(seconds).item()


def speed(data: Path) -> None:
    print(f"{cpu_name()}, {training_device()}\n| model | loop | photos/s | times as fast |\n|---|---|--:|--:|")
    large = PortionNetRecipe(batch=8, clouds=False)
    for recipe, photos, steps in [(MobileRecipe(clouds=False), 100, 40), (large, 24, 3)]:
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            rates = ours(data, photos, recipe, steps, Path(one))
            rates = {"plain": plain(data, Path(one) / "run", recipe.batch, steps)} | rates
            if isinstance(recipe, MobileRecipe):
                first, last = rates["Student"], rates["Student, settling"]
                settling = recipe.schedule(fine_tuning=False).whole_share
                rates["Student, over a run"] = 1 / ((1 - settling) / first + settling / last)
            else:
                frozen = ours(data, photos, replace(large, freeze_encoders=True), 20, Path(other))
                rates["PortionNet, encoders frozen"] = frozen["PortionNet"]
        for title, rate in rates.items():
            if not title.startswith(("Teacher", "Student, its first")):
                print(f"| {recipe.name} | {title} | {rate:.1f} | {rate / rates['plain']:.1f} |", flush=True)


def peak_memory(data: Path, photos: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        ours(data, photos, MobileRecipe(), 10, Path(folder))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def memory(data: Path) -> None:
    everything = len(read_dataset(data).samples)
    for photos in (everything // 10, everything):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(f"{photos} photos: {pool.submit(peak_memory, data, photos).result():.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    (speed if arguments.what == "speed" else memory)(arguments.data)
