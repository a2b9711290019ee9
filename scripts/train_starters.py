"""Rebuild `starter-large` and `starter` in the package. It wants a GPU, runs under torchrun too, and resumes.

DATA is as for starter_data.py, with photos of things other than food in photos/things/. Without diary/, it trains on
the rest. docs/starters.md says where each comes from.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from starter_data import write_sheets

from portion_toolkit.artifact.card import REFUSAL
from portion_toolkit.artifact.starters import STARTERS
from portion_toolkit.cli.shell import running
from portion_toolkit.data import Sample
from portion_toolkit.inference.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from portion_toolkit.inference.estimator import answer_samples
from portion_toolkit.io.console import note
from portion_toolkit.io.photo import find_photos
from portion_toolkit.models.foodmap.model import FoodMap
from portion_toolkit.recipes.spec import IMAGENET
from portion_toolkit.training import train
from portion_toolkit.training.device import accelerator
from portion_toolkit.training.foodmap.recipe import FoodMapRecipe

LARGE = FoodMapRecipe(variant="siglip2-base", views=0, epochs=30, batch=128)
BASE = FoodMapRecipe(variant="dinov2-small", tune_backbone=True, epochs=25, batch=64)
REFINED = FoodMapRecipe(
    tune_backbone=True, epochs=4, batch=4, accumulate=4, learning_rate=2.5e-4, backbone_rate=2.5e-5, blend=0.45
)
THINGS_REFUSED = {"starter": 1.0, "starter-large": 0.99}
SEEN = (
    "The only food that it has seen weighed is some 500 cafeteria plates. Its other 6,400 photos, most of them from "
    "Swiss food diaries, have a multimodal model's estimates as their labels."
)


def set_threshold(checkpoint: Checkpoint, data: Path, refused: float) -> None:
    """On every second photo of things. The others are left for measuring."""
    assert isinstance(checkpoint.model, FoodMap)
    things = [Sample(photo=photo, ref=photo.name) for photo in find_photos(data / "photos" / "things")[::2]]
    scores = answer_samples(checkpoint, things)[REFUSAL]
    checkpoint.model.confidence.threshold += float(np.quantile(scores, 1 - refused))


def install(run: Path, name: str, data: Path) -> None:
    checkpoint = load_checkpoint(run)
    note(f"{name}, PMAE on validation: {checkpoint.card.error['val'].pmae}")
    checkpoint.accelerate()
    set_threshold(checkpoint, data, THINGS_REFUSED[name])
    checkpoint.card.limits.insert(0, SEEN)
    save_checkpoint(checkpoint, STARTERS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--refine", action="store_true", help="Only the last stage, from the package's two starters.")
    parser.add_argument("--epochs", type=int, help="In place of each stage's own, for a trial.")
    arguments = parser.parse_args()
    work = arguments.work

    def stage(name: str, recipe: FoodMapRecipe, init: str | Path, teacher: Path | None = None) -> Path:
        recipe = replace(recipe, epochs=arguments.epochs or recipe.epochs)
        train(sheets, work / name, init=init, recipe=recipe, teacher=teacher)
        return work / name

    with running():
        with accelerator().main_process_first():
            sheets = write_sheets(arguments.data, work)
        if arguments.refine:
            runs = {"starter": stage("refined", REFINED, STARTERS["starter"], STARTERS["starter-large"])}
        else:
            large = stage("large", LARGE, IMAGENET)
            base = stage("base", BASE, IMAGENET, large)
            runs = {"starter-large": large, "starter": stage("refined", REFINED, base, large)}
        if accelerator().is_main_process:
            for name, run in runs.items():
                install(run, name, arguments.data)


if __name__ == "__main__":
    main()
