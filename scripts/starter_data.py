"""Join the labels in labels/ with their photos, as the sheets that the starters train on. Prints the labeller's error.

DATA holds nutrition5k/, photos/meals/ and photos/cooking/. It may hold diary/, ecustfd/, and scans/ with textures/.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from portion_toolkit.artifact.card import Seen, Source
from portion_toolkit.data import Dataset, Sample, label_column, read_dataset
from portion_toolkit.data.sample import FRAME_WIDTHS_CM
from portion_toolkit.data.sheets import sheet
from portion_toolkit.data.splits import cut
from portion_toolkit.food import NUTRIENTS, Food
from portion_toolkit.inference.metrics import pmae
from portion_toolkit.io.photo import upright_size
from portion_toolkit.meals.vocabulary import vocabulary
from portion_toolkit.rendering import render

LABELS = Path(__file__).parents[1] / "labels"
SOURCES = {
    "diary": Source(
        name="MyFoodRepo's diary photos, model-labelled",
        licence="CC BY 4.0",
        credit="Mohanty et al., The Food Recognition Benchmark, Frontiers in Nutrition, 2022",
    ),
    "photos": Source(
        name="Home photos of meals, model-labelled", licence="Unlicense", credit="public-domain-recipes and HowToCook"
    ),
}
RENDERED = Source(
    name="Scenes rendered by portion-toolkit",
    licence="CC BY 4.0",
    credit="Fruit scans from YCB (Calli et al.); cakes and tables from Poly Haven and ambientCG (CC0); "
    "nutrients from USDA FNDDS 2021-2023",
)
SNACKS = 300
SNACK_NAMES = {"bread": "white bread", "doughnut": "donut", "potato": "potatoes", "roll": "bread roll"}
SNACK_NAMES |= {"strawberry": "strawberries"}
# The labeller counts pieces of fruit well, and underestimates heaps, the more so the larger they are. Nothing that is
# poured was among the weighed photos, so its grams stay as they were given.
UNCORRECTED = {"fruit", "citrus fruit", "soup", "yogurt", "water", "tea", "coffee", "wine", "beer", "juice", "milk"}
UNCORRECTED |= {"soft drink", "smoothie", "cocktail"}
FULL_HEAP_G = 200


def rows(name: str) -> list[dict[str, str]]:
    with (LABELS / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def labelled_foods() -> dict[str, list[Food]]:
    foods = defaultdict(list)
    for row in rows("foods.csv"):
        x0, y0, x1, y1 = (float(row[corner]) for corner in ("x0", "y0", "x1", "y1"))
        foods[row["photo"]].append(Food(name=row["name"], mass_g=float(row["mass_g"]), box=(x0, y0, x1, y1)))
    return foods


def corrected(foods: Sequence[Food], shortfall: float) -> list[Food]:
    """A full heap gains `shortfall` times its grams, and a smaller one less, in proportion."""
    heaped = [food for food in foods if vocabulary()[food.name].broader not in UNCORRECTED]
    factor = 1 + shortfall * min(1, sum(food.mass_g or 0 for food in heaped) / FULL_HEAP_G)
    return [replace(food, mass_g=round((food.mass_g or 0) * factor, 1)) if food in heaped else food for food in foods]


def totals(foods: Sequence[Food]) -> dict[str, float]:
    amounts = [{"mass_g": food.mass_g or 0, **vocabulary()[food.name].amounts(food.mass_g or 0)} for food in foods]
    return {name: round(sum(each[name] for each in amounts), 2) for name in ("mass_g", *NUTRIENTS)}


def blind(data: Path, dataset: Dataset, shortfall: float, quantity: str) -> tuple[np.ndarray, np.ndarray]:
    """The labeller's amounts and the weighed ones, for the dataset's photos that it labelled."""
    foods = labelled_foods()
    samples = [sample for sample in dataset.samples if sample.photo.relative_to(data).as_posix() in foods]
    listed = (foods[sample.photo.relative_to(data).as_posix()] for sample in samples)
    return np.array([totals(corrected(each, shortfall))[quantity] for each in listed]), label_column(samples, quantity)


def fit_shortfall(data: Path, nutrition5k: Dataset) -> float:
    """The one with the least absolute error, to a hundredth."""
    given, weighed = blind(data, nutrition5k, 0, "mass_g")
    gain = blind(data, nutrition5k, 1, "mass_g")[0] - given
    return min((n / 100 for n in range(100)), key=lambda shortfall: pmae(given + shortfall * gain, weighed))


def model_labelled(data: Path, folder: str, shortfall: float) -> Dataset:
    """A photo that the labeller could not make out has no labels. One with no food weighs nothing."""
    foods, samples = labelled_foods(), []
    for row in rows("photos.csv"):
        if row["photo"].startswith(f"{folder}/") and (photo := data / row["photo"]).is_file():
            sample = Sample(photo=photo, ref=row["photo"], group=f"{folder} {row['group'] or photo.stem}")
            sample = replace(sample, split=row["split"], model_labelled=True)  # type: ignore[arg-type]
            if row["shows"] != "unclear":
                size = upright_size(photo)
                long_side = round(float(row["width_cm"] or 0) * max(size) / size[0], 1)
                listed = corrected(foods[row["photo"]], shortfall)
                width = long_side if FRAME_WIDTHS_CM[0] <= long_side <= FRAME_WIDTHS_CM[1] else None
                sample = replace(sample, labels=totals(listed), foods=tuple(listed), frame_width_cm=width)
            samples.append(sample)
    return Dataset(SOURCES[folder], samples)


def in_vocabulary(nutrition5k: Dataset) -> Dataset:
    """With a validation split of its own, and its ingredients under the vocabulary's names."""
    names = {row["ingredient"]: row["name"] for row in rows("nutrition5k_names.csv")}
    samples = []
    for sample in chain(*cut(nutrition5k.samples, Seen(), seed=0).values()):
        foods = tuple(replace(food, name=names.get(food.name, food.name)) for food in sample.foods if food.mass_g)
        samples.append(replace(sample, foods=foods, depth=None))
    return Dataset(nutrition5k.source, samples)


def rendered_snacks(data: Path, work: Path) -> Dataset:
    """Whole fruit and baked things at known sizes, which no weighed photo shows. A cake's scan has no grams."""
    scenes = render(work / "scenes", SNACKS, menu="snacks", scans=data / "scans", tables=data / "textures", width=320)
    samples = []
    for scene in read_dataset(scenes).samples:
        if "mass_g" in scene.labels:
            foods = tuple(replace(food, name=SNACK_NAMES.get(food.name, food.name)) for food in scene.foods)
            sample = Sample(photo=scene.photo, ref=scene.ref, group=scene.group, split="train", rendered=True)
            samples.append(replace(sample, labels=totals(foods), foods=foods, frame_width_cm=scene.frame_width_cm))
    return Dataset(RENDERED, samples)


def write_sheets(data: Path, work: Path) -> list[Path]:
    nutrition5k = read_dataset(data / "nutrition5k")
    shortfall = fit_shortfall(data, nutrition5k)
    datasets = {"nutrition5k": in_vocabulary(nutrition5k)}
    datasets |= {folder: model_labelled(data, folder, shortfall) for folder in SOURCES}
    if (data / "scans").is_dir():
        datasets["snacks"] = rendered_snacks(data, work)
    sheets = []
    for name, dataset in datasets.items():
        if dataset.samples:
            (work / name).mkdir(parents=True, exist_ok=True)
            sheets.append(sheet.write(work / name, dataset))
    return sheets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    data = arguments.data
    print(*write_sheets(data, arguments.work), sep="\n")
    weighed = {name: read_dataset(data / name) for name in ("nutrition5k", "ecustfd") if (data / name).is_dir()}
    shortfall = fit_shortfall(data, weighed["nutrition5k"])
    print(f"A full heap gains {shortfall:.0%}. The labeller's PMAE and bias, as given and corrected:")
    for name, dataset in weighed.items():
        for quantity in ("mass_g", "energy_kcal"):
            pairs = [blind(data, dataset, each, quantity) for each in (0, shortfall)]
            if np.isfinite(pairs[0][1]).all():
                cells = [f"{pmae(given, true):.1f} ({given.sum() / true.sum() - 1:+.0%})" for given, true in pairs]
                print(f"{name}, {len(pairs[0][0])} photos, {quantity}:", *cells)


if __name__ == "__main__":
    main()
