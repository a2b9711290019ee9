"""PortionNet's ablation on rendered scenes, with a phone-size encoder. The same command resumes it.

    python benchmarks/ablation.py FOLDER

Every arm has the same scenes, steps and settings. Each generated shape is in one scene, so no object is in two splits.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from portion_export import evaluate
from portion_toolkit.data import Split, read_dataset, sheet
from portion_toolkit.rendering import render
from portion_toolkit.training import PortionNetRecipe, train

SCENES: dict[Split, int] = {"train": 1100, "val": 150, "test": 350}
RECIPE = PortionNetRecipe(
    encoders=("mobilenetv3_small_100.lamb_in1k",),
    image_size=(160, 128),
    width=128,
    pointnet=(32, 64, 128),
    points=256,
    accumulate=1,
    epochs=16,
    encoder_rate=3e-4,
    learning_rate=1e-3,
)
ARMS = {
    "no teacher": (replace(RECIPE, clouds=False), 3),
    "no distillation": (replace(RECIPE, distillation=0), 1),
    "distilled": (RECIPE, 3),
    "distilled, with heights": (replace(RECIPE, heights=0.5), 3),
}


def run(folder: Path, arm: str, seed: int) -> dict[str, list[float]]:
    """The test split's volume and energy MAE, for each mode that the arm has."""
    torch.set_num_threads(1)
    recipe, out = replace(ARMS[arm][0], seed=seed), folder / f"{arm.replace(',', '').replace(' ', '-')}-{seed}"
    train(folder, out, recipe=recipe)
    found = {}
    for mode, clouds in [("RGB", False), ("RGB+PC", True)][: 1 + recipe.clouds]:
        errors = evaluate(out, data=folder, clouds=clouds).quantities
        found[mode] = [errors[name].model["mae"].value or 0 for name in ("volume_ml", "energy_kcal")]
    return found


def prepare(folder: Path) -> None:
    scenes = read_dataset(render(folder / "scenes", sum(SCENES.values()), width=256, samples=2))
    splits = [name for name, count in SCENES.items() for _ in range(count)]
    marked = [replace(sample, split=split) for sample, split in zip(scenes.samples, splits, strict=True)]
    sheet.write(folder, replace(scenes, samples=marked))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="Runs at a time, on one core each.")
    arguments, began = parser.parse_args(), time.monotonic()
    prepare(arguments.folder)
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        runs = {arm: [pool.submit(run, arguments.folder, arm, seed) for seed in range(ARMS[arm][1])] for arm in ARMS}
    results = {arm: [each.result() for each in seeds] for arm, seeds in runs.items()}
    baseline = np.mean([seed["RGB"][0] for seed in results["no teacher"]])
    print("| arm | input | volume MAE, mL | each seed | against no teacher | energy MAE, kcal |")
    print("|---|---|--:|--:|--:|--:|")
    for arm, seeds in results.items():
        for mode in seeds[0]:
            volume, energy = np.transpose([seed[mode] for seed in seeds])
            each, change = ", ".join(f"{value:.1f}" for value in volume), volume.mean() / baseline - 1
            print(f"| {arm} | {mode} | {_spread(volume)} | {each} | {change:+.0%} | {_spread(energy)} |")
    print(f"{(time.monotonic() - began) / 60:.0f} min")


def _spread(values: np.ndarray) -> str:
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")


if __name__ == "__main__":
    main()
