"""ECUSTFD: phone photos of weighed portions, from the top and the side."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.readers.pieces import Objects, boxed_foods, one_per_name
from portion_toolkit.data.sample import Dataset, Sample, Split
from portion_toolkit.data.sheets.text import read_text
from portion_toolkit.data.sheets.workbook import read_rows, totals
from portion_toolkit.food import Box, Food
from portion_toolkit.io.photo import Size, find_photos

SOURCE = Source(
    name="ECUSTFD",
    licence="called free and public, with no licence text",
    credit="Liang and Li, Computer vision-based food calorie estimation: dataset, method, and experiment, 2017",
)
_QUANTITIES = {"mass_g": "weight(g)", "volume_ml": "volume(mm^3)"}  # the volumes are in mL, whatever their title says
# Its own train and val lists share nearly all their portions.
_LISTS: dict[Split, str] = {"train": "trainval.txt", "test": "test.txt"}
_NAMES = {"qiwi": "kiwi", "fired_dough_twist": "fried dough twist"}
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_COIN_CM = 2.5
_FRAME_WIDTHS_CM = (12, 60)  # outside them, something else has been boxed as the coin


def matches(path: Path) -> bool:
    return (path / "JPEGImages").is_dir() and (path / "density.xls").is_file()


def read(root: Path) -> Dataset:
    portions = defaultdict(list)
    for row in read_rows(root / "density.xls", ["id", "type", *_QUANTITIES.values()]):
        portions[str(row["id"])].append(row)
    splits = {
        _portion(name): split
        for split, file in _LISTS.items()
        for name in read_text(root / "ImageSets/Main" / file).split()
    }
    dataset = Dataset(SOURCE, [])
    for photo in find_photos(root / "JPEGImages"):
        portion = _portion(photo.stem)
        if not (rows := portions.get(portion)):
            dataset.left_out.append(f"{photo.stem}: density.xls has no row for it")
            continue
        size, objects = _annotation(root / "Annotations" / f"{photo.stem}.xml")
        sample = Sample(
            photo=photo,
            ref=photo.stem,
            labels=totals(rows, _QUANTITIES),
            food=str(rows[0]["type"]) if len(rows) == 1 else None,
            foods=_foods(rows, boxed_foods(photo, size, [each for each in objects if each[0] != "coin"])),
            group=portion,
            split=splits.get(portion),
            published=True,
            frame_width_cm=_frame_width_cm(size, objects),
        )
        dataset.samples.append(sample)
    return dataset


def _annotation(path: Path) -> tuple[Size, Objects]:
    try:
        root = ElementTree.parse(path)
        width, height = (int(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
        objects = [
            (found.findtext("name", ""), [float(found.findtext(f"bndbox/{side}", "")) for side in _SIDES])
            for found in root.findall("object")
        ]
    except (OSError, ElementTree.ParseError, ValueError):
        return (0, 0), []
    return (width, height), objects if width and height else []


def _foods(rows: list[dict[str, object]], boxes: dict[str, Box | None]) -> tuple[Food, ...]:
    kinds = [str(row["type"]) for row in rows]
    unboxed, unweighed = set(kinds) - boxes.keys(), boxes.keys() - set(kinds)
    if len(unboxed) == len(unweighed) == 1:  # the orange in mix012T(4) is boxed as a mango
        boxes = boxes | {unboxed.pop(): boxes[unweighed.pop()]}
    return one_per_name(
        Food(name=_NAMES.get(kind, kind), box=boxes.get(kind), mass_g=totals([row], _QUANTITIES).get("mass_g"))
        for kind, row in zip(kinds, rows, strict=True)
    )


def _frame_width_cm(size: Size, objects: Objects) -> float | None:
    """From the box around the coin. A coin that is seen at a slant keeps its longer side."""
    if not (coin := next((corners for name, corners in objects if name == "coin"), None)):
        return None
    x0, y0, x1, y1 = coin
    width = _COIN_CM * max(size) / max(x1 - x0, y1 - y0, 1)
    return round(width, 1) if _FRAME_WIDTHS_CM[0] < width < _FRAME_WIDTHS_CM[1] else None


def _portion(name: str) -> str:
    return re.sub(r"(?<=\d)[ST]\(.*", "", name, flags=re.IGNORECASE)
