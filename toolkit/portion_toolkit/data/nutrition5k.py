"""Nutrition5k's overhead photos, in the layout of its public bucket."""

import csv
from pathlib import Path

from portion_toolkit.card import Source
from portion_toolkit.console import note
from portion_toolkit.data.sample import Dataset, Sample, Split, impossible
from portion_toolkit.errors import InputError

SOURCE = Source(
    name="Nutrition5k",
    licence="CC BY 4.0",
    credit="Thames et al., Nutrition5k: Towards Automatic Nutritional Understanding of Generic Food, CVPR 2021",
)
_PHOTOS = "imagery/realsense_overhead"
_TOTALS = ("energy_kcal", "mass_g", "fat_g", "carb_g", "protein_g")
_INGREDIENT = ("id", "name", "mass_g", "energy_kcal", "fat_g", "carb_g", "protein_g")
_SPLITS: tuple[Split, ...] = ("train", "test")
_SAME_PLATE_S = 300
_HEAVIEST_G = 3000  # heavier rows are slips in the records: the photos show ordinary plates


def matches(path: Path) -> bool:
    return (path / _PHOTOS).is_dir()


def read(root: Path) -> Dataset:
    labels = _read_labels(root)
    samples, absurd = [], []
    for split in _SPLITS:
        listed = (root / f"dish_ids/splits/depth_{split}_ids.txt").read_text(encoding="utf-8").split()
        for dish, plate in _plates([dish for dish in listed if dish in labels]).items():
            photo = next(
                (path for kind in ("png", "jpg") if (path := root / _PHOTOS / dish / f"rgb.{kind}").exists()), None
            )
            if photo and (impossible(labels[dish]) or labels[dish]["mass_g"] > _HEAVIEST_G):
                absurd.append(dish)
            elif photo:
                samples.append(Sample(photo=photo, ref=dish, labels=labels[dish], group=plate, split=split))
    if absurd:
        note(f"Left out {len(absurd)} Nutrition5k dishes with impossible labels: {', '.join(absurd)}.")
    return Dataset(SOURCE, samples)


def _read_labels(root: Path) -> dict[str, dict[str, float]]:
    labels = {}
    for path in sorted(root.glob("metadata/dish_metadata_cafe*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            for number, row in enumerate(csv.reader(file), 1):
                try:
                    if row:
                        labels[row[0]] = _totals(row)
                except ValueError:
                    raise InputError(f"{path}, row {number}: not a dish id followed by five totals.") from None
    if not labels:
        raise InputError(f"{root} has Nutrition5k's photos but no metadata/dish_metadata_cafe1.csv.")
    return labels


def _totals(row: list[str]) -> dict[str, float]:
    totals = dict(zip(_TOTALS, map(float, row[1:6]), strict=True))
    if totals["energy_kcal"] == 0:  # the second cafe recorded nutrients for each ingredient only
        for name in set(_TOTALS) - {"mass_g"}:
            totals[name] = sum(map(float, row[6 + _INGREDIENT.index(name) :: len(_INGREDIENT)]))
    return totals


def _plates(dishes: list[str]) -> dict[str, str]:
    """Each dish's group. Ids are Unix times, and a plate was scanned again after each food was added to it."""
    plates, first, previous = {}, "", 0
    for dish in sorted(dishes):
        scanned = int(dish.removeprefix("dish_"))
        if scanned - previous > _SAME_PLATE_S:
            first = dish
        plates[dish], previous = first, scanned
    return plates
