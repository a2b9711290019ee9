"""Every method on the same Nutrition5k test photos. The same command resumes it.

    python benchmarks/methods.py nutrition5k FOLDER [--name-encoder NAME] [--fndds PATH] [--only METHOD]

Each method's error and training time are kept in FOLDER, so that a GPU can train and another machine time the answers.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel

from portion_export import bench, evaluate, open_model
from portion_toolkit.artifact.card import FOOD_MASS
from portion_toolkit.data import label_column, read_dataset
from portion_toolkit.inference.estimator import answer_samples
from portion_toolkit.inference.food_queries import asked
from portion_toolkit.inference.metrics import Figure, Scores, bootstrap, errors
from portion_toolkit.io import hub
from portion_toolkit.meals.nutrients import Table, open_table
from portion_toolkit.papers.mfp3d.checkpoint import Mfp3dCheckpoint
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training import GeoPortionRecipe, Mfp3dRecipe, PortionNetRecipe, train

RECIPES: dict[str, Recipe] = {
    "mfp3d": Mfp3dRecipe(batch=32, epochs=60),
    "portionnet": PortionNetRecipe(clouds=False),
    "geoportion": GeoPortionRecipe(),
}
MOBILE = "starter-tiny"  # stands for its recipe, and is not trained here
SHOWN = ("energy_kcal", "mass_g")


class Result(BaseModel):
    scores: Scores
    budget: str
    energy: Figure | None = None  # of a per-food model, by FNDDS


def trained(recipe: Recipe, data: Path, out: Path, fndds: Path | None) -> Result:
    if not (kept := out.with_suffix(".json")).exists():
        per_food, began = isinstance(recipe, GeoPortionRecipe), time.monotonic()
        card = train(data, out, recipe=recipe, fndds=fndds if per_food else None)
        where = torch.cuda.get_device_name() if torch.cuda.is_available() else hub.best_device().type
        budget = f"{card.training['epochs']} epochs, {(time.monotonic() - began) / 60:.1f} min on {where}"
        result = Result(scores=evaluate(out, data=data), budget=budget)
        if per_food and (table := open_table(fndds)):
            result.energy = energy_by_table(out, data, table)
        kept.write_text(result.model_dump_json())
    return Result.model_validate_json(kept.read_bytes())


def energy_by_table(run: Path, data: Path, table: Table) -> Figure:
    """An unmatched food counts as no energy."""
    model = open_model(run, accelerated=True)
    samples = asked([s for s in read_dataset(data).samples if s.split == "test"], model.card.slots, table=table)
    found, label = np.zeros(len(samples)), label_column(samples, "energy_kcal")
    for n, (sample, grams) in enumerate(zip(samples, answer_samples(model, samples)[FOOD_MASS], strict=True)):
        entries = zip((table.match(food.name) for food in sample.foods), grams, strict=False)
        found[n] = sum(entry.amounts(mass)["energy_kcal"] for entry, mass in entries if entry)
    return bootstrap(partial(errors, found, label), np.array([s.group for s in samples]))["pmae"]


def cost(model: str | Path) -> list[str]:
    """Float weights, those that it calls on included, and the time from a 12 MP JPEG to the answer on two threads."""
    (timed,) = bench(model, threads=[2]).results
    assert timed.photo_to_answer
    size = timed.size_bytes
    if isinstance(opened := open_model(model), Mfp3dCheckpoint):
        networks = (opened.reconstruct.segmenter.network, opened.reconstruct.depth.network)
        size += sum(4 * weight.numel() for network in networks for weight in network.parameters())
    return [f"{size / 1e6:,.0f}", f"{timed.photo_to_answer.median_ms:,.0f}"]


def cell(figure: Figure | None) -> str:
    return f"{figure.value:.1f} [{figure.low:.0f}, {figure.high:.0f}]" if figure else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name-encoder", default=GeoPortionRecipe().name_encoder)
    parser.add_argument("--fndds", type=Path)
    parser.add_argument("--only", choices=RECIPES, help="Train and score this one, and time nothing.")
    given = parser.parse_args()
    recipes = {name: recipe for name, recipe in RECIPES.items() if given.only in (None, name)}
    results: dict[str | Path, Result] = {}
    for name, recipe in recipes.items():
        recipe = replace(recipe, name_encoder=given.name_encoder) if isinstance(recipe, GeoPortionRecipe) else recipe
        results[given.folder / name] = trained(recipe, given.data, given.folder / name, given.fndds)
    if given.only:
        return
    starter = Result(scores=evaluate(MOBILE, data=given.data), budget="on more data")
    results[MOBILE] = starter
    print("| method | kcal | mass | MB | photo to answer, ms | training |\n|---|--:|--:|--:|--:|---|")
    guesses = [cell(starter.scores.quantities[name].guessing_the_mean["pmae"]) for name in SHOWN]
    print(f"| guessing the mean | {' | '.join(guesses)} | | | |")
    for model, result in results.items():
        found = result.scores.quantities
        cells = [cell(found[name].model["pmae"] if name in found else result.energy) for name in SHOWN]
        print(f"| {Path(model).name} | {' | '.join([*cells, *cost(model), result.budget])} |", flush=True)


if __name__ == "__main__":
    main()
