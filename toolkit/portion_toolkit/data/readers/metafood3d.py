"""MetaFood3D: scanned foods, each filmed from all sides. It has no official split, so one is cut by object."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.sample import Dataset, Sample, impossible
from portion_toolkit.data.sheets.sheet import LABELS
from portion_toolkit.data.sheets.workbook import read_rows, totals
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import find_photos

SOURCE = Source(
    name="MetaFood3D",
    licence="CC BY-NC 4.0",
    credit="Chen et al., MetaFood3D: 3D Food Dataset with Nutrition Values, 2024",
)
_VIDEOS, _RENDERS = "RGBD_videos", "Blender_render_images"
_SCANS = {"Point_cloud": "*.ply", "3D_Mesh": "*.obj"}  # both in metres; the first is quicker to read
_QUANTITIES = {
    "mass_g": "weight (g)",
    "volume_ml": "volume",
    "energy_kcal": "energy (kcal)",
    "fat_g": "fat (g)",
    "carb_g": "carbs (g)",
    "protein_g": "protein (g)",
}

Key = tuple[str, str]  # the class and the object


def matches(path: Path) -> bool:
    """A label sheet beside its folders is read instead, but its own workbook may have any name."""
    return ((path / _VIDEOS).is_dir() or (path / _RENDERS).is_dir()) and not (path / LABELS).is_file()


def read(root: Path) -> Dataset:
    books = [path for path in root.glob("*.xlsx") if not path.name.startswith((".", "~$"))]
    if len(books) != 1:
        raise InputError(f"{root} must hold MetaFood3D's one workbook of labels, and has {len(books)} .xlsx files.")
    rows = {
        _key(row["object_name"], row["food_type"]): row
        for row in read_rows(books[0], ["object_name", "food_type", *_QUANTITIES.values()])
    }
    folders: dict[Key, dict[str, Path]] = defaultdict(dict)
    for kind in (_VIDEOS, _RENDERS, *_SCANS):
        for folder in sorted(root.glob(f"{kind}/*/*/")):
            folders[_key(folder.parent.name, folder.name)][kind] = folder
    dataset, unmatched = Dataset(SOURCE, []), rows.keys() - folders.keys()
    for key, found in folders.items():
        name, row = "/".join(key), rows.get(_misspelt(key, unmatched) if key not in rows else key)
        labels = totals([row], _QUANTITIES) if row else {}
        if reason := impossible(labels) if row else "the workbook has no row for it":
            dataset.left_out.append(f"{name}: {reason}")
            continue
        scans = [scan for kind, files in _SCANS.items() if kind in found for scan in sorted(found[kind].glob(files))]
        frames = find_photos(found[_VIDEOS] / "original") if _VIDEOS in found else []
        renders = find_photos(found[_RENDERS]) if _RENDERS in found and not frames else []
        for n, photo in enumerate(frames or [path for path in renders if path.parent.name == "Original"], 1):
            mask = photo.parent.with_name("masks") / photo.name
            sample = Sample(
                photo=photo,
                ref=f"{name}, view {n}",
                labels=labels,
                food=key[0],
                group=name,
                rendered=not frames,
                published=True,
                cloud=next((scan for scan in scans if not scan.name.startswith(".")), None),
                cloud_is_metric=True,
                mask=mask if mask.is_file() else None,
            )
            dataset.samples.append(sample)
    return dataset


def _key(food: object, item: object) -> Key:
    food, item = (re.sub(r"[\s_]+", "_", str(name).strip().lower()) for name in (food, item))
    return food, item


def _misspelt(key: Key, unmatched: Collection[Key]) -> Key:
    """The one row without a folder whose name is nearly this. Its class and its number must be the same."""
    alike = [
        item for food, item in unmatched if food == key[0] and re.findall(r"\d+", item) == re.findall(r"\d+", key[1])
    ]
    close = difflib.get_close_matches(key[1], alike, cutoff=0.8)
    return (key[0], close[0]) if len(close) == 1 else key
