"""Train `starter-tiny`. Its first stage takes ten minutes on an H100, and would take a day on two CPU cores.

DATA holds nutrition5k/, scans/, textures/, and home photos with no labels in photos/meals/ and photos/cooking/.
docs/phone-model.md says where each comes from. The last run in WORK is the result, and the same command resumes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from starter_data import RENDERED

from portion_toolkit.artifact.card import Source
from portion_toolkit.artifact.run_folder import CARD, read_card
from portion_toolkit.cli.shell import running
from portion_toolkit.data import Dataset, Sample, read_dataset
from portion_toolkit.data.sheets import sheet
from portion_toolkit.io.files import write_text
from portion_toolkit.rendering import render
from portion_toolkit.training import MobileRecipe, Staging, train

EMITS = ("mass_g", "energy_kcal", "fat_g", "carb_g", "protein_g")  # volume has only rendered labels
# The long stage learns its rendered snacks by heart, so each short one brings new ones.
STAGES = [
    MobileRecipe(emits=EMITS, epochs=2000, batch=1024, learning_rate=3e-3, relative_step=0.009),
    MobileRecipe(emits=EMITS, epochs=16, batch=32, clouds=False, whole_rate=0.25, staging=Staging(cut_out=0.5)),
    MobileRecipe(
        emits=EMITS, epochs=24, batch=32, clouds=False, whole_rate=0.3, staging=Staging(cut_out=0.35, foodless=0.2)
    ),
]
SEEN = (
    "The only real food that it has seen weighed is some 500 cafeteria plates, from above. It has also seen rendered "
    "dishes and fruit, and home cooking with no labels. It overestimates airy baked goods, and knows no drinks."
)
HOME = Source(name="Home photos of meals", licence="Unlicense", credit="public-domain-recipes and HowToCook")


def listed(folder: Path, source: Source, samples: list[Sample]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return sheet.write(folder, Dataset(source, samples))


def rendered(data: Path, work: Path, stage: int) -> Path:
    def scenes(path: Path) -> list[Sample]:
        return [replace(sample, depth=None) for sample in read_dataset(path).samples]

    def snacks(seed: int) -> list[Sample]:
        width, samples = (256, 3) if seed else (320, 4)
        folder = work / f"snacks{seed}"
        scans = data / "scans"
        tables = data / "textures"
        return scenes(
            render(folder, 500, menu="snacks", scans=scans, tables=tables, width=width, samples=samples, seed=seed)
        )

    dishes = scenes(render(work / "dishes", 250, tables=data / "textures", width=320))
    samples = snacks(stage) + (dishes, dishes + snacks(0), dishes[:100])[stage]
    return listed(work / f"rendered{stage}", RENDERED, samples)


def home(data: Path, work: Path) -> Path:
    """Every second meal is kept back, to measure how many are refused."""
    meals, cooking = (read_dataset(data / "photos" / name).samples for name in ("meals", "cooking"))
    meals = [replace(meal, split="test" if n % 2 else None) for n, meal in enumerate(meals)]
    return listed(work / "home", HOME, cooking + meals)


def say_what_it_has_seen(run: Path) -> None:
    card = read_card(run)
    card.limits = list(dict.fromkeys([SEEN, *card.limits]))
    write_text(run / CARD, card.model_dump_json(indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    data = arguments.data
    work = arguments.work
    with running():
        for stage, recipe in enumerate(STAGES):
            datasets = [data / "nutrition5k", home(data, work), rendered(data, work, stage)]
            init = work / f"run{stage - 1}" if stage else "imagenet"
            train(datasets, run := work / f"run{stage}", init=init, recipe=recipe)
        say_what_it_has_seen(run)


if __name__ == "__main__":
    main()
