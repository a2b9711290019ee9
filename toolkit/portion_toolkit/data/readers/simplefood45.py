"""SimpleFood45: phone photos of single items. It has no official split, so one is cut by item."""

from pathlib import Path

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.sample import Dataset, Sample, published_labels
from portion_toolkit.data.sheets.text import read_records
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.io.photo import find_photos

SOURCE = Source(
    name="SimpleFood45",
    licence="not stated",
    credit="Vinod et al., Food Portion Estimation via 3D Object Scaling, 2024",
)
_QUANTITIES = {"mass_g": "weight", "volume_ml": "volume", "energy_kcal": "energy"}
_COLUMNS = ("image", "label", *_QUANTITIES.values())


def matches(path: Path) -> bool:
    """Its sheet has the name of a user's, so it is known by its first line."""
    if not _sheet(path).is_file():
        return False
    with _sheet(path).open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(100).strip() == ",".join(_COLUMNS)


def read(path: Path) -> Dataset:
    dataset, photos = Dataset(SOURCE, []), {photo.name: photo for photo in find_photos(_sheet(path).parent)}
    for row in read_records(_sheet(path), _COLUMNS):
        try:
            if (name := Path(row["image"]).name) not in photos:
                raise InputError("there is no such photo")
            labels = published_labels(row, _QUANTITIES)
        except InputError as reason:
            dataset.left_out.append(f"{row['image']}: {reason}")
            continue
        sample = Sample(
            photo=photos[name],
            ref=Path(name).stem,
            labels=labels,
            food=row["label"],
            foods=(Food(name=row["label"].replace("_", " "), mass_g=labels.get("mass_g")),),
            # Items have no ids. Two that were measured alike are kept on one side, which cannot leak.
            group=" ".join([row["label"], *(f"{value:g}" for value in labels.values())]),
            published=True,
        )
        dataset.samples.append(sample)
    return dataset


def _sheet(path: Path) -> Path:
    return path / "labels.csv" if path.is_dir() else path
