"""GeoPortion's error and the paper's three ablations, each with three seeds. The same command resumes it.

    python benchmarks/geoportion.py DATA FOLDER [--name-encoder NAME] [--fndds PATH] [--full-only]

The model is asked about the dataset's own names, and its boxes if it has any.
"""

import argparse
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from ablation import spread
from portion_export import evaluate
from portion_toolkit.inference.metrics import Figure, Scores
from portion_toolkit.training import GeoPortionRecipe, train

SEEDS = 3
FULL = GeoPortionRecipe()
ARMS = {
    "full model": FULL,
    "no name, box or density": replace(FULL, context=False),
    "no structured ownership": replace(FULL, ownership=False),
    "no height field": replace(FULL, heights=False),
}
BASELINES = {"shared_out": "its dish total, shared out by name means", "name_means": "guessing each name's mean"}


def run(data: Path, out: Path, recipe: GeoPortionRecipe, fndds: Path | None) -> Scores:
    train(data, out, recipe=recipe, fndds=fndds)
    return evaluate(out, data=data, fndds=fndds)


def cell(figures: list[Figure]) -> str:
    return spread(np.array([figure.value for figure in figures], float))


def row(title: str, seeds: list[Scores], method: str) -> str:
    parts = [[getattr(scores.per_food[plates], method) for scores in seeds] for plates in seeds[0].per_food]
    cells = [cell([each["mae"] for each in parts[0]]), *(cell([each["pmae"] for each in part]) for part in parts)]
    dish = cell([scores.quantities["mass_g"].model["pmae"] for scores in seeds]) if method == "model" else ""
    return f"| {title} | {' | '.join(cells)} | {dish} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name-encoder", default=FULL.name_encoder)
    parser.add_argument("--fndds", type=Path)
    parser.add_argument("--full-only", action="store_true", help="Leave out the ablations.")
    parser.add_argument("--jobs", type=int, default=1, help="Runs at a time.")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:

        def begin(number: int, recipe: GeoPortionRecipe, seed: int) -> Future[Scores]:
            recipe = replace(recipe, name_encoder=given.name_encoder, seed=seed)
            return pool.submit(run, given.data, given.folder / f"arm{number}-seed{seed}", recipe, given.fndds)

        arms = list(ARMS)[: 1 if given.full_only else None]
        runs = {arm: [begin(n, ARMS[arm], seed) for seed in range(SEEDS)] for n, arm in enumerate(arms)}
    results = {arm: [each.result() for each in seeds] for arm, seeds in runs.items()}
    full = results["full model"]
    print(f"Asked about {full[0].given[0]}, which cover {full[0].food_coverage:.1f}% of the grams.")
    columns = ["MAE per food, g", *(f"PMAE, {plates} ({part.foods})" for plates, part in full[0].per_food.items())]
    print(f"| | {' | '.join(columns)} | dish PMAE |\n|---|{'--:|' * (len(columns) + 1)}")
    print(*(row(arm, seeds, "model") for arm, seeds in results.items()), sep="\n")
    print(*(row(title, full, method) for method, title in BASELINES.items()), sep="\n")


if __name__ == "__main__":
    main()
