"""`check`: what a dataset holds, and all that is wrong with it, before any training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, computed_field

from portion_toolkit.artifact.card import QUANTITIES
from portion_toolkit.data import Sample, label_column, pool, read_with_faults
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.data.point_clouds.depth import read_mask
from portion_toolkit.data.splits import plates
from portion_toolkit.errors import InputError, listed
from portion_toolkit.io.console import note, track
from portion_toolkit.io.photo import check_photo, upright_size
from portion_toolkit.io.threads import ahead

_TIMES_THE_LARGE = 5  # how far past the 95th percentile a label is unusual
_DENSITIES = (0.02, 2.5)  # g/mL, from below popcorn to above salt


class LabelRange(BaseModel):
    photos: int
    lowest: float
    median: float
    highest: float


class Foods(BaseModel):
    """What is labelled one food at a time."""

    photos: int
    count: int
    names: int
    with_box: int
    most_on_a_plate: int
    mass_g: LabelRange | None


class Files(BaseModel):
    """What came of opening every photo, mask and cloud."""

    metric_clouds: int = 0
    scale_free_clouds: int = 0
    faults: list[str] = []
    left_out: list[str] = []


class Findings(Files):
    photos: int
    weighed: int
    model_labelled: int
    rendered: int
    groups: int
    classes: int
    splits: dict[str, int]
    labels: dict[str, LabelRange]
    foods: Foods | None
    unusual: list[str]
    leaks: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.faults and not self.leaks


def check(data: str | Path | Sequence[str | Path]) -> Findings:
    """Several datasets are checked as one, as they would be trained on."""
    datasets = [read_with_faults(Path(path)) for path in ([data] if isinstance(data, str | Path) else data)]
    samples = pool(datasets)
    files, groups = _check_files(samples)[1], plates(samples)
    for n, dataset in reversed(list(enumerate(datasets, 1))):
        files.faults[:0] = [f"dataset {n}, {fault}" if len(datasets) > 1 else fault for fault in dataset.faults]
        files.left_out[:0] = dataset.left_out
    known = {name: column[~np.isnan(column)] for name in QUANTITIES for column in [label_column(samples, name)]}
    known = {name: values for name, values in known.items() if len(values)}
    large = {name: float(np.percentile(values, 95, method="lower")) for name, values in known.items()}
    return Findings(
        **dict(files),
        photos=len(samples),
        weighed=sum(sample.is_weighed for sample in samples),
        model_labelled=sum(sample.model_labelled for sample in samples),
        rendered=sum(sample.rendered for sample in samples),
        groups=len(groups),
        classes=len({sample.food for sample in samples if sample.food}),
        splits=Counter(sample.split or "unmarked" for sample in samples),
        labels={name: _range(values) for name, values in known.items()},
        foods=_foods(samples),
        unusual=[f"{sample.ref}: {reason}" for sample in samples if (reason := _unusual(sample, large))],
        leaks=[leak for plate in groups if (leak := _leak(plate))],
    )


def usable(samples: Sequence[Sample]) -> list[Sample]:
    """The samples, once every file of theirs has been opened."""
    kept, files = _check_files(samples)
    if files.faults:
        raise InputError(listed(f"{len(files.faults)} photos cannot be used:", files.faults))
    if files.left_out:
        note(listed("Left out:", files.left_out))
    if files.metric_clouds or files.scale_free_clouds:
        note(f"{files.metric_clouds} photos have a metric cloud, and {files.scale_free_clouds} a scale-free one.")
    return kept


def _check_files(samples: Sequence[Sample]) -> tuple[list[Sample], Files]:
    """Open every file. A public dataset's broken mask or cloud is taken off its sample; any other is a fault."""
    kept, files = [], Files()
    for sample, done in zip(samples, track(ahead(_open, samples), "Checking files", len(samples)), strict=True):
        try:
            sound, metric, broken = done.result()
        except InputError as error:
            files.faults.append(f"{sample.ref}: {error}")
            continue
        files.metric_clouds += metric is True
        files.scale_free_clouds += metric is False
        files.left_out += broken
        kept.append(sound)
    return kept, files


def _open(sample: Sample) -> tuple[Sample, bool | None, list[str]]:
    """What is sound of it, whether its cloud is metric, and what was taken off."""
    check_photo(sample.photo)
    metric, broken = None, []

    def take_off(kind: str, error: InputError) -> None:
        if not sample.published:
            raise error
        broken.append(f"the {kind} of {sample.ref}: {error}")

    try:
        if sample.mask:
            read_mask(sample.mask, upright_size(sample.photo), (1, 1))
    except InputError as error:
        take_off("mask", error)
        sample = replace(sample, mask=None)
    try:
        metric = load_cloud(sample).metric if sample.has_cloud else None
    except InputError as error:
        take_off("cloud", error)
        sample = replace(sample, cloud=None, depth=None)
    return sample, metric, broken


def _range(values: NDArray[np.float64]) -> LabelRange:
    return LabelRange(photos=len(values), lowest=values.min(), median=np.median(values), highest=values.max())


def _foods(samples: Sequence[Sample]) -> Foods | None:
    if not (foods := [food for sample in samples for food in sample.foods]):
        return None
    grams = np.array([food.mass_g for food in foods if food.mass_g is not None])
    weighed = sum(any(food.mass_g is not None for food in sample.foods) for sample in samples)
    return Foods(
        photos=sum(bool(sample.foods) for sample in samples),
        count=len(foods),
        names=len({food.name.casefold() for food in foods}),
        with_box=sum(food.box is not None for food in foods),
        most_on_a_plate=max(len(sample.foods) for sample in samples),
        mass_g=_range(grams).model_copy(update={"photos": weighed}) if weighed else None,
    )


def _unusual(sample: Sample, large: dict[str, float]) -> str | None:
    for name, value in sample.labels.items():
        if value > _TIMES_THE_LARGE * large[name] > 0:
            return f"{name} is {value:g}, where 95% are at most {large[name]:g}"
    mass, volume = (sample.labels.get(name) for name in ("mass_g", "volume_ml"))
    if mass and volume and not _DENSITIES[0] < mass / volume < _DENSITIES[1]:
        return f"{mass:g} g in {volume:g} mL is no food's density"
    if mass is not None and (grams := sum(food.mass_g or 0 for food in sample.foods)) > 1.1 * (mass + 2):
        return f"mass_g is {mass:g}, but its foods add up to {grams:g}"
    return None


def _leak(plate: list[Sample]) -> str | None:
    sides = {sample.split: sample.ref for sample in reversed(plate) if sample.split}
    if len(sides) < 2:
        return None
    if len({sample.fingerprint for sample in plate}) < len(plate):
        tie = "copies of a photo"
    else:
        tie = "equal labels and no group" if plate[0].group_is_guessed else f"group {plate[0].group}"
    return f"{tie}: {', '.join(f'{ref} is in {split}' for split, ref in sorted(sides.items()))}"
