"""The main tables of the MFP3D and PortionNet papers, split by object. The same command resumes it.

    python benchmarks/papers.py mfp3d MetaFood3D FOLDER [--simplefood45 DATA] [--meshes MESHES]
    python benchmarks/papers.py portionnet MetaFood3D FOLDER [--simplefood45 DATA]
    python benchmarks/papers.py mfp3d rendered FOLDER [--cpu]

A fifth of the objects is for testing, and each object gives up to 20 photos. `rendered` renders 1,600 scenes instead.
"""

import argparse
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ablation import prepare, spread
from portion_export import evaluate
from portion_toolkit.clouds.meshes import with_meshes
from portion_toolkit.data import Dataset, Sample, read_dataset
from portion_toolkit.data.sheets import sheet
from portion_toolkit.inference.metrics import Scores
from portion_toolkit.papers.mfp3d.model import CloudKind
from portion_toolkit.training import Mfp3dRecipe, PortionNetRecipe, train

MFP3D, PORTIONNET = Mfp3dRecipe(batch=32, epochs=30), PortionNetRecipe()
VIEWS, TEST_SHARE = 20, 0.2
CPU_PHOTOS = 320
SHOWN = ("energy_kcal", "volume_ml")


class Arm(NamedTuple):
    """One training, and the rows that it gives: by title, the dataset, its split and whether clouds are given."""

    name: str
    data: Path
    recipe: Mfp3dRecipe | PortionNetRecipe
    rows: dict[str, tuple[Path, str, bool]]


def by_object(dataset: Dataset, folder: Path) -> Path:
    objects = defaultdict(list)
    for sample in dataset.samples:
        objects[sample.group].append(sample)
    order = sorted(objects, key=lambda group: hashlib.sha256(group.encode()).digest())
    tested = set(order[: max(1, round(TEST_SHARE * len(order)))])
    kept = [
        replace(sample, split="test" if group in tested else "train")
        for group, views in objects.items()
        for sample in some(views, VIEWS)
    ]
    return written(dataset, kept, folder)


def some(samples: list[Sample], count: int) -> list[Sample]:
    return [samples[n] for n in np.linspace(0, len(samples) - 1, min(count, len(samples))).round().astype(int)]


def written(dataset: Dataset, samples: list[Sample], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return sheet.write(folder, replace(dataset, samples=samples))


def mfp3d_arms(data: Path, other: Path | None, meshes: Path | None, recipe: Mfp3dRecipe, folder: Path) -> list[Arm]:
    sources: dict[CloudKind, Path] = {"scanned": data, "normalised": data, "depth": data}
    if meshes:
        sources["mesh"] = meshes
    arms = []
    for rgb in (False, True):
        for cloud, source in sources.items():
            title = f"{cloud}{' + RGB' * rgb}"
            rows = {title: (source, "test", False)}
            if other and rgb and cloud == "depth":
                rows[f"{title}, tested on SimpleFood45"] = (other, "all", False)
            arms.append(Arm(title.replace(" + ", "-"), source, replace(recipe, cloud=cloud, rgb=rgb), rows))
    if other:
        own = by_object(read_dataset(other), folder / "simplefood45")
        arms.append(Arm("on-simplefood45", own, recipe, {"depth + RGB, trained on SimpleFood45": (own, "test", False)}))
    return arms


def portionnet_arms(data: Path, other: Path | None) -> list[Arm]:
    rows = {"RGB": (data, "test", False), "RGB+PC": (data, "test", True)}
    rows |= {"RGB, tested on SimpleFood45": (other, "all", False)} if other else {}
    return [Arm("portionnet", data, PORTIONNET, rows)]


def run(arm: Arm, seed: int, folder: Path) -> dict[str, Scores]:
    train(arm.data, out := folder / f"{arm.name}-{seed}", recipe=replace(arm.recipe, seed=seed))
    return {
        title: evaluate(out, data=data, split="all" if split == "all" else "test", clouds=clouds)
        for title, (data, split, clouds) in arm.rows.items()
    }


def show(results: dict[str, list[Scores]], classes: bool) -> None:
    def cells(seeds: Sequence[Scores], guessing: bool = False) -> list[str]:
        errors = [
            [s.quantities[name].guessing_the_mean if guessing else s.quantities[name].model for s in seeds]
            for name in SHOWN
        ]
        return [spread(np.array([e[key].value for e in each], float)) for each in errors for key in ("mae", "mape")]

    header = ["input", "energy MAE, kcal", "MAPE", "volume MAE, mL", "MAPE", *["volume R²", "class accuracy"] * classes]
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    print(f"| guessing the mean | {' | '.join(cells(next(iter(results.values()))[:1], guessing=True))} |")
    for title, seeds in results.items():
        row = cells(seeds)
        if classes and "SimpleFood45" not in title:  # its classes are others
            row.append(f"{np.mean([s.quantities['volume_ml'].model['r2'].value or np.nan for s in seeds]):.3f}")
            row.append(spread(np.array([s.class_accuracy.value if s.class_accuracy else np.nan for s in seeds])))
        print(f"| {title} | {' | '.join(row)} |")


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paper", choices=["mfp3d", "portionnet"])
    parser.add_argument("data", help="MetaFood3D's folder, or the word rendered.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--simplefood45", type=Path)
    parser.add_argument("--meshes", type=Path, help="mfp3d: TripoSR's meshes, laid out as the photos are.")
    parser.add_argument("--seeds", type=int, help="Default: as in the paper, 1 for mfp3d and 3 for portionnet.")
    parser.add_argument("--cpu", action="store_true", help=f"mfp3d: {CPU_PHOTOS} photos, 256 points, a frozen CNN.")
    parser.add_argument("--jobs", type=int, default=1, help="Runs at a time.")
    given = parser.parse_args(words)
    folder, recipe = given.folder, MFP3D
    if given.data == "rendered":
        prepare(folder)
        data = folder / sheet.LABELS
    else:
        data = by_object(read_dataset(given.data), folder / "data")
    dataset = read_dataset(data)
    samples = with_meshes(dataset.samples, given.meshes) if given.meshes else dataset.samples
    if given.cpu:
        recipe = replace(recipe, points=256, freeze_encoders=True, batch=16)
        data, samples = written(dataset, some(dataset.samples, CPU_PHOTOS), folder / "fewer"), some(samples, CPU_PHOTOS)
    if given.paper == "mfp3d":
        meshes = written(dataset, samples, folder / "meshes") if given.meshes else None
        arms, seeds = mfp3d_arms(data, given.simplefood45, meshes, recipe, folder), given.seeds or 1
    else:
        arms, seeds = portionnet_arms(data, given.simplefood45), given.seeds or 3
    results = defaultdict(list)
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) if given.jobs > 1 else ThreadPoolExecutor(1) as pool:
        for done in [pool.submit(run, arm, seed, folder) for arm in arms for seed in range(seeds)]:
            for title, scores in done.result().items():
                results[title].append(scores)
    show(results, classes=given.paper == "portionnet")


if __name__ == "__main__":
    main()
