"""Datasets: one Sample type and one small reader per layout."""

from dataclasses import replace
from pathlib import Path

from portion_toolkit.console import note
from portion_toolkit.data import folder, nutrition5k, sheet
from portion_toolkit.data.sample import Dataset, Sample, Split, label_column
from portion_toolkit.errors import InputError
from portion_toolkit.photo import fingerprint

__all__ = ["Dataset", "Sample", "Split", "label_column", "read_dataset"]

# The first whose `matches(path)` holds reads the path.
_READERS = (sheet, nutrition5k, folder)


def read_dataset(path: str | Path) -> Dataset:
    """Read a dataset folder or a CSV. Every sample comes back with a fingerprint and a group."""
    path = Path(path)
    reader = next((reader for reader in _READERS if reader.matches(path)), None)
    if reader is None:
        raise InputError(
            f"There is no dataset at {path}. Give a CSV, a folder with labels.csv, or Nutrition5k's folder."
        )
    dataset: Dataset = reader.read(path)
    if not dataset.samples:
        raise InputError(f"{path} has no photos.")
    samples = [_complete(sample) for sample in dataset.samples]
    if guessed := sum(sample.group_is_guessed for sample in samples):
        note(f"{guessed} photos have no group: those with the same labels count as one plate.")
    return Dataset(dataset.source, samples)


def _complete(sample: Sample) -> Sample:
    sample = replace(sample, fingerprint=fingerprint(sample.photo))
    if sample.group:
        return sample
    if not sample.labels:
        return replace(sample, group=sample.fingerprint)
    return replace(sample, group=repr((sample.food, sorted(sample.labels.items()))), group_is_guessed=True)
