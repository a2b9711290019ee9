"""The model card: everything about a model but its weights. It travels in run folders and inside exported files."""

from importlib.metadata import version
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError, model_validator

from portion_toolkit.errors import InputError

FORMAT_VERSION = 1
QUANTITIES = ("mass_g", "volume_ml", "energy_kcal", "fat_g", "carb_g", "protein_g")
CLASS_SCORES = "class_scores"
CARD_KEY = "portion_card"  # the metadata entry, or in ExecuTorch the method, that holds the card in an exported file


class Port(BaseModel):
    """One input or output of the network."""

    name: str
    dtype: Literal["uint8", "float32"]
    shape: list[Annotated[int, Field(gt=0)]]


class Source(BaseModel):
    """A dataset or pretrained model that went into the weights."""

    name: str
    licence: str
    credit: str = ""


class MeasuredError(BaseModel):
    photos: int
    rendered: int = 0  # how many of them
    pmae: dict[str, float]
    pmae_of_guessing_the_mean: dict[str, float]


class Seen(BaseModel):
    """Fingerprints of the photos that the weights were fitted to, and of those that guided choices."""

    train: list[str] = []
    val: list[str] = []


class Exported(BaseModel):
    target: str
    precision: str
    minimum_runtime: str


class Card(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["dish"] = "dish"
    recipe: str
    architecture: dict[str, JsonValue]
    inputs: list[Port]
    outputs: list[Port]
    means: dict[str, float]  # of the training labels, for each quantity that the model emits
    classes: list[str] = []
    training_data: list[Source] = []
    pretrained: list[Source] = []
    training: dict[str, JsonValue] = {}
    error: dict[str, MeasuredError] = {}  # of the float model, by split
    limits: list[str] = []
    tools: dict[str, str] = {}
    exported: Exported | None = None
    seen: Seen = Seen()

    @model_validator(mode="after")
    def _ports_agree(self) -> Self:
        if [len(port.shape) for port in self.inputs if port.name == "image"] != [4]:
            raise ValueError("it lists no image input")
        if [port.name for port in self.outputs] != [*self.means, *([CLASS_SCORES] if self.classes else [])]:
            raise ValueError("its outputs are not its quantities and classes")
        return self

    @property
    def quantities(self) -> list[str]:
        return list(self.means)

    @property
    def image_size(self) -> tuple[int, int]:
        _, height, width, _ = next(port.shape for port in self.inputs if port.name == "image")
        return width, height


class _Versioned(BaseModel):
    format_version: int


def parse_card(text: str | bytes | None, where: object) -> Card:
    """Read a card. `where` names its file in errors."""
    if not text:
        raise InputError(f"{where} has no model card: portion-toolkit did not write it.")
    try:
        if (found := _Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise InputError(f"{where} is in format {found}; this release reads up to {FORMAT_VERSION}. Upgrade it.")
        return Card.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "card"
        raise InputError(f"{where} has a damaged model card ({field}: {first['msg']}).") from None


def dish_ports(size: tuple[int, int], quantities: list[str], classes: list[str]) -> tuple[list[Port], list[Port]]:
    """The inputs and outputs of a whole-dish model."""
    outputs = [Port(name=name, dtype="float32", shape=[1]) for name in quantities]
    if classes:
        outputs.append(Port(name=CLASS_SCORES, dtype="float32", shape=[1, len(classes)]))
    return [Port(name="image", dtype="uint8", shape=[1, size[1], size[0], 3])], outputs


def tool_versions(*packages: str) -> dict[str, str]:
    return {name: version(name) for name in ("portion-toolkit", *packages)}
