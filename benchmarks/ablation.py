"""PortionNet's ablation on rendered scenes, with a phone-size encoder. The same command resumes it.

    python benchmarks/ablation.py FOLDER

Every arm of a recipe has the same scenes, steps and settings.
Each generated shape is in one scene, so no object is in two splits.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from portion_export import evaluate
from portion_toolkit.data import Split, read_dataset
from portion_toolkit.data.sheets import sheet
from portion_toolkit.recipes.settings import TaughtRecipe
from portion_toolkit.rendering import render
from portion_toolkit.training import MobileRecipe, PortionNetRecipe, train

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
PHONE, PHONE_SCENES = MobileRecipe(epochs=45), 400  # its image teacher is slow, so it trains on the first scenes only
ARMS: dict[str, tuple[TaughtRecipe, int]] = {
    "no teacher": (replace(RECIPE, clouds=False), 3),
    "no distillation": (replace(RECIPE, distillation=0), 1),
    "distilled": (RECIPE, 3),
    "distilled, with heights": (replace(RECIPE, heights=0.5), 3),
    "mobile, no teacher": (replace(PHONE, clouds=False), 1),
    "mobile, distilled": (PHONE, 1),
    "mobile, distilled, with heights": (replace(PHONE, heights=0.5), 1),
}


def run(folder: Path, arm: str, seed: int) -> dict[str, list[float]]:
    """The test split's volume and energy MAE, for each mode that the arm has."""
    torch.set_num_threads(1)
    recipe, out = replace(ARMS[arm][0], seed=seed), folder / f"{arm.replace(',', '').replace(' ', '-')}-{seed}"
    phone = isinstance(recipe, MobileRecipe)
    train(folder / "fewer" if phone else folder, out, init="imagenet", recipe=recipe)
    found = {}
    for mode, clouds in [("RGB", False), ("RGB+PC", True)][: 1 + (recipe.clouds and not phone)]:
        errors = evaluate(out, data=folder, clouds=clouds).quantities
        found[mode] = [errors[name].model["mae"].value or 0 for name in ("volume_ml", "energy_kcal")]
    return found


def prepare(folder: Path) -> None:
    scenes = read_dataset(render(folder / "scenes", sum(SCENES.values()), width=256, samples=2))
    splits = [name for name, count in SCENES.items() for _ in range(count)]
    marked = [replace(sample, split=split) for sample, split in zip(scenes.samples, splits, strict=True)]
    sheet.write(folder, replace(scenes, samples=marked))
    (folder / "fewer").mkdir(exist_ok=True)
    sheet.write(folder / "fewer", replace(scenes, samples=marked[:PHONE_SCENES] + marked[SCENES["train"] :]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="Runs at a time, on one core each.")
    arguments = parser.parse_args()
    prepare(arguments.folder)
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        runs = {arm: [pool.submit(run, arguments.folder, arm, seed) for seed in range(ARMS[arm][1])] for arm in ARMS}
    results = {arm: [each.result() for each in seeds] for arm, seeds in runs.items()}
    print("| arm | input | volume MAE, mL | each seed | against no teacher | energy MAE, kcal |")
    print("|---|---|--:|--:|--:|--:|")
    for arm, seeds in results.items():
        if arm.endswith("no teacher"):
            baseline = np.mean([seed["RGB"][0] for seed in seeds])
        for mode in seeds[0]:
            volume, energy = np.transpose([seed[mode] for seed in seeds])
            each, change = ", ".join(f"{value:.1f}" for value in volume), volume.mean() / baseline - 1
            print(f"| {arm} | {mode} | {spread(volume)} | {each} | {change:+.0%} | {spread(energy)} |")


def spread(values: np.ndarray) -> str:
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")


if __name__ == "__main__":
    main()
