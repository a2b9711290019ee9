"""The settings that recipes share."""

from dataclasses import dataclass
from typing import ClassVar

from portion_toolkit.constants import POINTS
from portion_toolkit.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a training run. Each recipe has a subclass."""

    name: ClassVar[str]
    usual_size: ClassVar[tuple[int, int]]
    stride: ClassVar[int]  # an image's sides are multiples of it
    image_size: tuple[int, int] | None = None  # None: that of the model that the run starts from, else the usual one
    epochs: int | None = None  # None: as many as the recipe's spec gives
    batch: int = 16  # photos in one pass
    accumulate: int = 1  # passes to a step, which the processes of a run share
    seed: int = 0

    def __post_init__(self) -> None:
        if any(side < 32 or side % self.stride for side in self.image_size or ()):
            raise InputError(f"image_size is {self.image_size}: its sides must be multiples of {self.stride}.")

    @property
    def reads_clouds(self) -> bool:
        """Whether it uses the scans and depth maps that the data has."""
        return False


@dataclass(frozen=True, kw_only=True)
class TaughtRecipe(Recipe):
    """One in which a cloud teacher trains an adapter."""

    clouds: bool = True  # False trains as if no photo had one
    pointnet: tuple[int, ...] = (64, 128, 256, 512, 1024)  # the widths of the cloud teacher's layers
    points: int = POINTS  # that it looks at: a power of two
    distillation: float = 0.5  # the weight of matching the teacher's features
    heights: float = 0.0  # the weight of learning each patch's height, where a metric depth map gives it

    def __post_init__(self) -> None:
        super().__post_init__()
        check_points(self.points)

    @property
    def reads_clouds(self) -> bool:
        return self.clouds


@dataclass(frozen=True, kw_only=True)
class Staging:
    """How far staged scenes depart from the photos. All but `light` are shares of the scenes."""

    zoomed: float = 0.7  # seen from another distance
    cut_out: float = 0.3  # with the food served on a new plate and table
    joined: float = 0.35  # with another photo's food too
    foodless: float = 0.15  # to learn what to refuse
    light: float = 1.3  # how much it varies


def check_points(points: int) -> None:
    if not 32 <= points <= POINTS or points.bit_count() != 1:
        raise InputError(f"points is {points}: it must be a power of two from 32 to {POINTS}.")
