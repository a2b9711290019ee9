"""ECUSTFD: phone photos of weighed portions, from the top and the side."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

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
            frame_width_cm=_frame_width_cm(root / "Annotations" / f"{photo.stem}.xml"),
        )
        dataset.samples.append(sample)
    return dataset


def _frame_width_cm(annotation: Path) -> float | None:
    """From the box around the coin. A coin that is seen at a slant keeps its longer side."""
    try:
        root = ElementTree.parse(annotation)
        x0, y0, x1, y1 = (
            float(root.findtext(f"object[name='coin']/bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")
        )
        long_side = max(float(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
    except (OSError, ElementTree.ParseError, ValueError):
        return None
    width = _COIN_CM * long_side / max(x1 - x0, y1 - y0, 1)
    return round(width, 1) if _FRAME_WIDTHS_CM[0] < width < _FRAME_WIDTHS_CM[1] else None


def _portion(name: str) -> str:
    return re.sub(r"(?<=\d)[ST]\(.*", "", name, flags=re.IGNORECASE)
