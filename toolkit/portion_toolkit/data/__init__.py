"""Datasets: one Sample type and one small reader per layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portion_toolkit.data.readers import ecustfd, folder, fpb, metafood3d, nutrition5k, nutritionverse, simplefood45
from portion_toolkit.data.sample import Dataset, Sample, Split, label_column
from portion_toolkit.data.sheets import sheet
from portion_toolkit.data.splits import without_leaks
from portion_toolkit.errors import InputError, listed
from portion_toolkit.io.console import note, track
from portion_toolkit.io.listing import is_dead_link, why_dead
from portion_toolkit.io.photo import fingerprint
from portion_toolkit.io.threads import ahead

__all__ = ["Dataset", "Sample", "Split", "label_column", "pool", "read_dataset", "read_with_faults"]

# The first whose `matches(path)` holds reads the path.
_READERS = (simplefood45, metafood3d, sheet, nutrition5k, ecustfd, nutritionverse, fpb, folder)


def read_dataset(path: str | Path) -> Dataset:
    """Read a dataset folder or a label sheet. Every sample comes back with a fingerprint and a group."""
    dataset = read_with_faults(Path(path))
    if dataset.faults:
        raise InputError(listed(f"{path} needs mending:", dataset.faults))
    if dataset.left_out:
        note(listed(f"Left out of {dataset.source.name}:", dataset.left_out))
    return dataset


def read_with_faults(path: Path) -> Dataset:
    reader = next((reader for reader in _READERS if reader.matches(path)), None)
    if reader is None:
        raise InputError(
            f"There is no dataset at {path}. Give a sheet, a folder with labels.csv or a public dataset's folder."
        )
    dataset: Dataset = reader.read(path)
    if dead := {sample.photo for sample in dataset.samples if is_dead_link(sample.photo)}:
        dataset.left_out.extend(map(why_dead, sorted(dead)))
        dataset = replace(dataset, samples=[sample for sample in dataset.samples if sample.photo not in dead])
    if not dataset.samples and not dataset.faults:
        raise InputError(listed(f"{path} has no photos.", dataset.left_out))
    hashes = track(ahead(fingerprint, (s.photo for s in dataset.samples)), "Reading photos", len(dataset.samples))
    samples = [_complete(sample, done.result()) for sample, done in zip(dataset.samples, hashes, strict=True)]
    if all(sample.published for sample in samples):
        samples, leaks = without_leaks(samples)
        dataset.left_out.extend(leaks)
    if guessed := sum(sample.group_is_guessed for sample in samples):
        note(f"{guessed} photos have no group: those with the same labels count as one plate.")
    return replace(dataset, samples=samples)


def pool(datasets: Sequence[Dataset]) -> list[Sample]:
    """Row numbers repeat from one dataset to the next. So may groups, and then they are taken for one plate."""
    if len(datasets) == 1:
        return datasets[0].samples
    return [replace(s, ref=f"dataset {n}, {s.ref}") for n, dataset in enumerate(datasets, 1) for s in dataset.samples]


def _complete(sample: Sample, content: str) -> Sample:
    if sample.group or sample.model_labelled or not sample.is_labelled:  # a model gives many plates one round number
        return replace(sample, fingerprint=content, group=sample.group or content)
    amounts = sorted(sample.labels.items()) or sorted((f.name.casefold(), f.mass_g or 0.0) for f in sample.foods)
    return replace(sample, fingerprint=content, group=repr((sample.food, amounts)), group_is_guessed=True)
