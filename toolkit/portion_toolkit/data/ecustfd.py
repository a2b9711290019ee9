"""ECUSTFD: phone photos of weighed portions, from the top and the side."""

import re
from collections import defaultdict
from pathlib import Path

from portion_toolkit.card import Source
from portion_toolkit.data.sample import Dataset, Sample, Split
from portion_toolkit.data.workbook import read_rows, totals
from portion_toolkit.photo import find_photos

SOURCE = Source(
    name="ECUSTFD",
    licence="called free and public, with no licence text",
    credit="Liang and Li, Computer vision-based food calorie estimation: dataset, method, and experiment, 2017",
)
_QUANTITIES = {"mass_g": "weight(g)", "volume_ml": "volume(mm^3)"}  # the volumes are in mL, whatever their title says
# Its own train and val lists share nearly all their portions.
_LISTS: dict[Split, str] = {"train": "trainval.txt", "test": "test.txt"}


def matches(path: Path) -> bool:
    return (path / "JPEGImages").is_dir() and (path / "density.xls").is_file()


def read(root: Path) -> Dataset:
    portions = defaultdict(list)
    for row in read_rows(root / "density.xls", ["id", "type", *_QUANTITIES.values()]):
        portions[str(row["id"])].append(row)
    splits = {
        _portion(name): split
        for split, file in _LISTS.items()
        for name in (root / "ImageSets/Main" / file).read_text(encoding="utf-8").split()
    }
    dataset = Dataset(SOURCE, [])
    for photo in find_photos(root / "JPEGImages"):
        portion = _portion(photo.stem)
        if not (rows := portions.get(portion)):
            dataset.left_out.append(f"{photo.stem}: density.xls has no row for it")
            continue
        sample = Sample(
            photo=photo,
            ref=photo.stem,
            labels=totals(rows, _QUANTITIES),
            food=str(rows[0]["type"]) if len(rows) == 1 else None,
            group=portion,
            split=splits.get(portion),
            published=True,
        )
        dataset.samples.append(sample)
    return dataset


def _portion(name: str) -> str:
    return re.sub(r"(?<=\d)[ST]\(.*", "", name, flags=re.IGNORECASE)
