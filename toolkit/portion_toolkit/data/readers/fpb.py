"""The Food Portion Benchmark: dishes from five angles, with a box and grams for each food."""

import math
from dataclasses import replace
from pathlib import Path
from typing import get_args

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.readers.pieces import box_in, one_per_name
from portion_toolkit.data.sample import Dataset, Sample, Split
from portion_toolkit.data.sheets.text import read_text
from portion_toolkit.data.splits import plates
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.io.photo import find_photos

SOURCE = Source(
    name="Food Portion Benchmark",
    licence="CC BY-NC 4.0",
    credit="Sanatbyek et al., A Multitask Deep Learning Model for Food Scene Recognition and Portion Estimation, 2025",
)


def matches(path: Path) -> bool:
    return _root(path) is not None


def read(path: Path) -> Dataset:
    root = _root(path)
    assert root is not None
    names, samples, left_out = _read_names(root / "data.yaml"), [], []
    for split in get_args(Split):
        for photo in find_photos(root / split / "images"):
            capture = photo.stem.partition(".rf.")[0]
            try:
                foods = _read_foods(root / split / "labels" / f"{photo.stem}.txt", names)
            except InputError as reason:
                left_out.append(f"{split}/{capture}: {reason}")
                continue
            grams = [food.mass_g for food in foods if food.mass_g is not None]
            weighed = ", ".join(sorted(f"{food.name} {food.mass_g:g} g" for food in foods if food.mass_g))
            sample = Sample(
                photo=photo,
                ref=f"{split}/{capture}",
                labels={"mass_g": sum(grams)} if grams and len(grams) == len(foods) else {},
                food=foods[0].name if len(foods) == 1 else None,
                foods=foods,
                group=weighed or capture.lower(),
                fingerprint=capture.lower(),  # for now, so that the altered copies of a photo count as that photo
                split=split,
                published=True,
            )
            samples.append(sample)
    # Dishes have no ids. The views of one have the same foods and grams.
    return Dataset(SOURCE, [replace(s, group=plate[0].group) for plate in plates(samples) for s in plate], [], left_out)


def _root(path: Path) -> Path | None:
    """Other datasets in YOLO's layout have a data.yaml too, but not in a folder of this name."""
    folders = (path, path / "RGB", path / "FPB_Dataset/RGB")
    return next((each for each in folders if (each / "data.yaml").is_file() and each.resolve().name == "RGB"), None)


def _read_names(path: Path) -> dict[str, str]:
    import yaml  # type: ignore[import-untyped]

    try:
        names = yaml.safe_load(read_text(path))["names"]
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {str(number): name.replace("_", " ") for number, name in numbered}
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} has no list of `names`.") from None


def _read_foods(path: Path, names: dict[str, str]) -> tuple[Food, ...]:
    if not path.is_file():
        raise InputError("it has no file of labels")
    pieces = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := line.split()):
            continue
        try:
            x, y, width, height, grams = map(float, fields[1:] if len(fields) != 5 else [*fields[1:], "-1"])
            box = box_in(1, 1, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
            pieces.append(Food(name=names[fields[0]], box=box, mass_g=grams if 0 < grams < math.inf else None))
        except (ValueError, KeyError):
            raise InputError(f"line {number} of its labels is not a class, a box and grams") from None
    return one_per_name(pieces)
