"""How a recipe declares an option of `portion-train`, and the options that several recipes take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from portion_toolkit.errors import InputError


@dataclass(frozen=True)
class Option:
    """Recipes that take an option of one name agree on all but its `setting` and `convert`."""

    name: str  # with underscores for the hyphens
    kind: Any  # the type that Typer parses
    help: str
    default: object = None  # leaves the setting alone
    min: float | None = None
    max: float | None = None
    setting: str = ""  # the field that it sets, if that has another name
    convert: Callable[[Any], object] = lambda value: value
    fixed_by_init: bool = False  # a run that starts from a trained model keeps that one's

    @property
    def flag(self) -> str:
        """As it is typed to change the setting."""
        return f"--{'no-' if self.default is True else ''}{self.name.replace('_', '-')}"


def _only_encoder(encoders: list[str]) -> str:
    if len(encoders) > 1:
        raise InputError("This recipe takes only one --encoder.")
    return encoders[0]


CLOUDS = Option("clouds", bool, "Learn from the scans and depth maps that the data has.", default=True)
HEIGHTS = Option(
    "heights", float, "The weight of learning each patch's height from metric depth. Try 0.5.", default=0.0, min=0
)
ENCODER = Option(
    "encoder",
    list[str],
    "A timm model in place of the paper's. Repeat it where the paper has several.",
    convert=_only_encoder,
    fixed_by_init=True,
)
FREEZE_ENCODERS = Option("freeze_encoders", bool, "Cache the encoders' features, as a CPU can afford.", default=False)
