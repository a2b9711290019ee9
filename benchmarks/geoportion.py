"""GeoPortion's error and the paper's three ablations, each with three seeds. The same command resumes it.

    python benchmarks/geoportion.py DATA FOLDER [--name-encoder NAME] [--fndds PATH] [--full-only]
    python benchmarks/geoportion.py DATA FOLDER --choices [--extra SHEET] [--photos FOLDER ...] [--splits val test]

The model is asked about the dataset's own names, and its boxes if it has any. `--choices` compares the settings that
are not the paper's instead, in small runs of one seed that share their encoded photos. `--extra` is a dataset of which
some hundreds of photos join the training split in one of them. `--photos` are folders to count refusals in, with one
more run that is as brief as can be.
"""

import argparse
import hashlib
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ablation import spread
from portion_export import evaluate, open_model, predict
from portion_toolkit.artifact.card import FOOD_MASS
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.held_out import read_held_out
from portion_toolkit.data.sheets import sheet
from portion_toolkit.food import Food
from portion_toolkit.inference.estimator import Estimator, answer_samples
from portion_toolkit.inference.metrics import Figure, Scores, score_foods
from portion_toolkit.meals import name_encoder
from portion_toolkit.models.encoders import Encoders
from portion_toolkit.training import GeoPortionRecipe, train

SEEDS = 3
FULL = GeoPortionRecipe()
PAPER = replace(FULL, centred=False, screen=False, decoys=0)
ARMS = {
    "full model": PAPER,
    "no name, box or density": replace(PAPER, context=False),
    "no structured ownership": replace(PAPER, ownership=False),
    "no height field": replace(PAPER, heights=False),
}
BASELINES = {"shared_out": "its dish total, shared out by name means", "name_means": "guessing each name's mean"}

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = replace(PAPER, image_size=(224, 168), views=2, epochs=15)
CHOICES = {
    "MiniLM": replace(SMALL, name_encoder=MINILM),
    "SigLIP 2": SMALL,
    "centred": replace(SMALL, centred=True),
    "centred, screen": replace(SMALL, centred=True, screen=True),
    "centred, screen, decoys": replace(SMALL, centred=True, screen=True, decoys=FULL.decoys),
    "screen, decoys": replace(SMALL, screen=True, decoys=FULL.decoys),
}
EXTRA_PHOTOS = 400
FEW_PHOTOS = 50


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


def remember_encodings(folder: Path) -> None:
    """The encoders are frozen and shared between the runs, so they need see each picture and name only once."""
    folder.mkdir(parents=True, exist_ok=True)
    encode = Encoders.forward
    embed = name_encoder.embed
    vectors: dict[tuple[str, str], list[float]] = {}

    def remembered(self: Encoders, pixels: Tensor) -> Tensor:
        digest = hashlib.sha256(pixels.cpu().numpy().tobytes()).hexdigest()
        path = folder / f"{digest}-{torch.is_autocast_enabled(pixels.device.type)}.npy"
        if not path.exists():
            np.save(path, encode(self, pixels).half().cpu().numpy())
        return torch.from_numpy(np.load(path)).to(pixels)

    def embedded(encoder: str, names: list[str]) -> list[list[float]]:
        if new := [name for name in names if (encoder, name) not in vectors]:
            vectors.update(zip([(encoder, name) for name in new], embed(encoder, new), strict=True))
        return [vectors[encoder, name] for name in names]

    Encoders.forward = remembered  # type: ignore[method-assign]
    name_encoder.embed = embedded


def extra_photos(data: Path, folder: Path) -> Path:
    """Evenly spaced among its training photos that show several foods."""
    dataset = read_dataset(data)
    mixed = [sample for sample in dataset.samples if sample.split == "train" and len(sample.foods) > 1]
    folder.mkdir(exist_ok=True)
    return sheet.write(folder, replace(dataset, samples=mixed[:: max(1, len(mixed) // EXTRA_PHOTOS)][:EXTRA_PHOTOS]))


def absent_grams(model: Estimator, samples: list[Sample]) -> float:
    """The median that goes to one more food: another photo's, whose name has no word of this one's foods."""
    random = np.random.default_rng(0)
    foods = [food for sample in samples for food in sample.foods]
    asked = []
    for sample in samples:
        words = {word for food in sample.foods for word in food.name.split()}
        others = [food for food in foods if not words.intersection(food.name.split())]
        absent = replace(others[random.integers(len(others))], box=None)
        asked.append(replace(sample, foods=(absent, *sample.foods[: model.card.slots - 1])))
    return float(np.median(answer_samples(model, asked)[FOOD_MASS][:, 0]))


def choice_row(title: str, run: Path, split: str) -> str:
    model = open_model(run)
    samples = [sample for sample in read_held_out(run) if sample.split == split and not sample.model_labelled]
    outputs = answer_samples(model, samples)
    found = score_foods(model.card, samples, outputs)["all"]
    error = found.model["pmae"]
    refused = f"{(outputs['refusal'] > 0).sum()} of {len(samples)}" if model.card.refuses else ""
    cells = [f"{error.value:.1f} [{error.low:.0f}, {error.high:.0f}]", f"{model.card.error[split].pmae['mass_g']:.1f}"]
    return f"| {title} | {' | '.join(cells)} | {absent_grams(model, samples):.0f} | {refused} |"


def refusals(run: Path, photos: Path) -> str:
    """Asked about the food whose name it learnt first."""
    model = open_model(run)
    assert model.card.foods is not None
    answers = list(predict(photos, model, foods=[Food(name=next(iter(model.card.foods.names)))], force=True))
    grams = np.median([answer.estimate["mass_g"] for answer in answers if answer.estimate])
    return f"{sum(answer.status == 'refused' for answer in answers)} of {len(answers)}; {grams:.0f} g"


def few_photos(data: Path, folder: Path) -> Path:
    dataset = read_dataset(data)
    training = [sample for sample in dataset.samples if sample.split != "test"]
    folder.mkdir(exist_ok=True)
    return sheet.write(folder, replace(dataset, samples=training[:: max(1, len(training) // FEW_PHOTOS)][:FEW_PHOTOS]))


def compare_choices(given: argparse.Namespace) -> None:
    remember_encodings(given.folder / "encoded")
    arms = {title: ([given.data], recipe) for title, recipe in CHOICES.items()}
    if given.extra:
        extra = extra_photos(given.extra, given.folder / "extra")
        arms["centred, screen, decoys, extra photos"] = [given.data, extra], CHOICES["centred, screen, decoys"]
    runs = {title: given.folder / title.replace(", ", "-").replace(" ", "-") for title in [*arms, "brief"]}
    for title, (data, recipe) in arms.items():
        train(data, runs[title], recipe=recipe, fndds=given.fndds)
    for split in given.splits:
        print(f"| {split} | PMAE per food | dish PMAE | an absent food, g | refused |\n|---|--:|--:|--:|--:|")
        for title in arms:
            print(choice_row(title, runs[title], split), flush=True)
    if given.photos:
        brief = replace(SMALL, centred=FULL.centred, screen=True, decoys=FULL.decoys, epochs=1)
        train(few_photos(given.data, given.folder / "few"), runs["brief"], recipe=brief, fndds=given.fndds)
        print(f"| refused; median g | {' | '.join(folder.name for folder in given.photos)} |")
        for title in ("brief", *(title for title, (_, recipe) in arms.items() if recipe.decoys)):
            print(f"| {title} | {' | '.join(refusals(runs[title], folder) for folder in given.photos)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name-encoder", default=FULL.name_encoder)
    parser.add_argument("--fndds", type=Path)
    parser.add_argument("--full-only", action="store_true", help="Leave out the ablations.")
    parser.add_argument("--jobs", type=int, default=1, help="Runs at a time.")
    parser.add_argument("--choices", action="store_true")
    parser.add_argument("--extra", type=Path)
    parser.add_argument("--photos", type=Path, nargs="*", default=[])
    parser.add_argument("--splits", choices=("val", "test"), nargs="+", default=["val"], help="That --choices reports.")
    given = parser.parse_args()
    if given.choices:
        compare_choices(given)
        return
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
