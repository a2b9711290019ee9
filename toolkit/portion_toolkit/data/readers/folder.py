"""A folder of photos with no labels, which is enough to compare an exported file with its float model."""

from pathlib import Path

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.sample import Dataset, Sample
from portion_toolkit.io.photo import find_photos

SOURCE = Source(name="Private photos without labels", licence="not stated")


def matches(path: Path) -> bool:
    return path.is_dir()


def read(path: Path) -> Dataset:
    return Dataset(SOURCE, [Sample(photo=photo, ref=f"photo {n}") for n, photo in enumerate(find_photos(path), 1)])
