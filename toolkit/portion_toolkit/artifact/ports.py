"""A network's inputs and outputs."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from portion_toolkit.artifact.kinds import KINDS


class Port(BaseModel):
    name: str
    dtype: Literal["uint8", "float32"] = "float32"
    shape: list[Annotated[int, Field(gt=0)]]


class Output(Port):
    kind: str  # one of `KINDS`
    unit: str = ""  # left out: its kind's
    of: str | None = None  # the output that it belongs to, as an interval's end does to its estimate

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind not in KINDS:
            raise ValueError(f'{self.name} is of kind "{self.kind}", which this release does not know')
        kind = KINDS[self.kind]
        if len(self.shape) != kind.rank:
            raise ValueError(f"{self.name} has {len(self.shape)} axes, and its kind has {kind.rank}")
        self.unit = self.unit or kind.unit or ""
        return self
