"""The one shape that every dataset takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.artifact.card import Source
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food

Split = Literal["train", "val", "test"]
FRAME_WIDTHS_CM = (5, 200)  # outside them, the number is in another unit
FILES = ("photo", "cloud", "depth", "mask")  # the fields of a sample that are paths


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A photo and whatever is known about it. Any label may be missing."""

    photo: Path
    ref: str  # finds the sample in its dataset without naming a file: "row 7", "dish_1561662216"
    labels: Mapping[str, float] = field(default_factory=dict)  # by quantity
    food: str | None = None  # its class
    foods: tuple[Food, ...] = ()  # what is on the plate, one by one
    group: str = ""  # photos of one plate or object share it; `read_dataset` fills it in where the reader cannot
    group_is_guessed: bool = False
    split: Split | None = None
    fingerprint: str = ""  # filled in by `read_dataset`
    rendered: bool = False
    model_labelled: bool = False  # its labels are a model's estimates, not measurements
    published: bool = False  # in a public dataset, whose faults the user cannot mend
    frame_width_cm: float | None = None  # what the photo's long side spans at the table
    cloud: Path | None = None  # a scan or a mesh of the food
    cloud_is_metric: bool = False
    depth: Path | None = None
    depth_unit_m: float | None = None  # None: the depth map has no unit
    focal_px: float | None = None  # in the photo's pixels
    mask: Path | None = None

    @property
    def has_cloud(self) -> bool:
        return bool(self.cloud or self.depth)

    @property
    def is_labelled(self) -> bool:
        """With an amount of the dish, or with the grams of a food."""
        return bool(self.labels) or any(food.mass_g is not None for food in self.foods)

    @property
    def is_weighed(self) -> bool:
        """A real photo whose labels were measured."""
        return self.is_labelled and not self.model_labelled and not self.rendered

    def absolute(self) -> "Sample":
        return replace(self, **{name: path.absolute() for name in FILES if (path := getattr(self, name))})


@dataclass(frozen=True)
class Dataset:
    source: Source
    samples: list[Sample]
    faults: list[str] = field(default_factory=list)  # rows that have to be mended, which `samples` lacks
    left_out: list[str] = field(default_factory=list)  # rows of a public dataset that cannot be right


def label_column(samples: Sequence[Sample], quantity: str) -> NDArray[np.float64]:
    """One quantity's labels, NaN where a sample has none."""
    return np.array([sample.labels.get(quantity, np.nan) for sample in samples])


def weighed(samples: Sequence[Sample]) -> list[Sample]:
    """The best labelled of them: the weighed ones, or else the model-labelled, or else the rendered."""
    labelled = [sample for sample in samples if sample.labels]
    real = [sample for sample in labelled if not sample.rendered]
    return [sample for sample in real if sample.is_weighed] or real or labelled


def rows_by_kind_of_label(samples: Sequence[Sample]) -> list[list[int]]:
    """The rows whose labels were measured, then the model-labelled ones, where there are any. No error mixes them."""
    kinds = [[n for n, sample in enumerate(samples) if sample.model_labelled == mark] for mark in (False, True)]
    return [rows for rows in kinds if rows]


def check_frame_width(width: float | None) -> None:
    low, high = FRAME_WIDTHS_CM
    if width and not low <= width <= high:
        raise InputError(f"frame_width_cm is {width:g}: give it in cm, from {low} to {high}")


def published_labels(row: Mapping[str, str], quantities: Mapping[str, str]) -> dict[str, float]:
    """From a row of a public dataset's CSV. `quantities` has each one's column."""
    try:
        labels = {name: float(row[column]) for name, column in quantities.items() if row.get(column)}
    except ValueError:
        raise InputError("one of its labels is not a number") from None
    if reason := impossible(labels):
        raise InputError(reason)
    return labels


def impossible(labels: Mapping[str, float]) -> str | None:
    """Why no food can have these labels, if none can. The slack allows for rounding and for the scale's error."""
    for name, value in labels.items():
        if not 0 <= value < 1e6:
            return f"{name} is {value:g}"
    if "mass_g" in labels:
        mass = labels["mass_g"]
        if labels.get("energy_kcal", 0) > 10 * (mass + 1):
            return f"{labels['energy_kcal']:g} kcal in {mass:g} g is more than pure fat has"
        if (macros := sum(labels.get(name, 0) for name in ("fat_g", "carb_g", "protein_g"))) > 1.1 * (mass + 2):
            return f"{macros:g} g of fat, carbohydrate and protein do not fit in {mass:g} g"
    return None
