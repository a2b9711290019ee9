"""The model card: everything about a model but its weights. It travels in run folders and inside exported files."""

from importlib.metadata import version
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError, model_validator

from portion_toolkit.errors import InputError

FORMAT_VERSION = 2
QUANTITIES = ("mass_g", "volume_ml", "energy_kcal", "fat_g", "carb_g", "protein_g")
CLASS_SCORES = "class_scores"
REFUSAL = "refusal"
MASS_MAP = "mass_map"
FRAME_WIDTH = "frame_width_cm"
FOOD_MASS = "food_mass_g"
OWNERSHIP = "ownership"
FOOD_INPUTS = ("food_names", "food_boxes", "food_densities", "food_present")
FOOD_PATCH = 14  # the side of a cell of the ownership map, in pixels
PATCH = 16  # the side of a cell of the mass map, in pixels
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
    pmae_given_frame_width: dict[str, float] = {}  # of the photos that have one


class Seen(BaseModel):
    """Fingerprints of the photos that the weights were fitted to, and of those that guided choices."""

    train: list[str] = []
    val: list[str] = []


class Exported(BaseModel):
    target: str
    precision: str
    minimum_runtime: str


class Name(BaseModel):
    embedding: list[float]
    density: tuple[float, float] | None = None  # in g/mL, for a food that comes without a range
    mean_g: float | None = None  # of its training portions


class Foods(BaseModel):
    """What a per-food model knows of names."""

    trained_on: str  # where its training queries came from, in words
    mean_g: float  # of all training portions
    names: dict[str, Name]  # in lower case


class Card(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["dish", "foods"] = "dish"
    recipe: str
    architecture: dict[str, JsonValue]
    inputs: list[Port]
    outputs: list[Port]
    means: dict[str, float]  # of the training labels, for each quantity that the model emits
    classes: list[str] = []
    foods: Foods | None = None
    training_data: list[Source] = []
    pretrained: list[Source] = []
    hub_models: dict[str, str] = {}  # that it calls on, by their job: "names", "masks" or "depth"
    local_models: dict[str, str] = Field(default={}, exclude=True)  # folders, which only `private/` may name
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
        ports = dish_ports(self.image_size, self.quantities, self.classes, self.judges, self.takes_frame_width)
        if self.kind == "foods":
            shape = next((port.shape for port in self.inputs if port.name == FOOD_INPUTS[0]), [])
            if not self.foods or {len(name.embedding) for name in self.foods.names.values()} != set(shape[2:3]):
                raise ValueError("its table of names does not fit its food slots")
            ports = food_ports(self.image_size, *shape[1:3])
        if [port.name for port in (*self.inputs, *self.outputs)] != [port.name for side in ports for port in side]:
            raise ValueError("its outputs are not its quantities and classes")
        return self

    @property
    def quantities(self) -> list[str]:
        return list(self.means)

    @property
    def judges(self) -> bool:
        """Whether it gives intervals and refuses photos."""
        return any(port.name == REFUSAL for port in self.outputs)

    @property
    def takes_frame_width(self) -> bool:
        return any(port.name == FRAME_WIDTH for port in self.inputs)

    def pretrained_model(self, job: str, why: str) -> str:
        """The hub name or the folder. `why` says what it is needed for."""
        if not (name := self.local_models.get(job) or self.hub_models.get(job)):
            raise InputError(f"{why}, and its model for {job} is a folder that only its own run folder knows.")
        return name

    @property
    def slots(self) -> int:
        """The most foods that it weighs at once."""
        return next((port.shape[1] for port in self.outputs if port.name == FOOD_MASS), 0)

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


def bounds(quantity: str) -> tuple[str, str]:
    """The outputs that hold its 90% interval."""
    return f"{quantity}_low", f"{quantity}_high"


def dish_ports(
    size: tuple[int, int], quantities: list[str], classes: list[str], judges: bool = False, takes_width: bool = False
) -> tuple[list[Port], list[Port]]:
    """The inputs and outputs of a whole-dish model."""
    inputs = [Port(name="image", dtype="uint8", shape=[1, size[1], size[0], 3])]
    inputs += [Port(name=FRAME_WIDTH, dtype="float32", shape=[1])] if takes_width else []
    shapes = {name: [1] for name in quantities} | ({CLASS_SCORES: [1, len(classes)]} if classes else {})
    if judges:
        shapes |= {bound: [1] for name in quantities for bound in bounds(name)} | {REFUSAL: [1]}
        shapes |= {MASS_MAP: [1, size[1] // PATCH, size[0] // PATCH]} if "mass_g" in quantities else {}
    return inputs, [Port(name=name, dtype="float32", shape=shape) for name, shape in shapes.items()]


def food_ports(size: tuple[int, int], slots: int, embedding: int) -> tuple[list[Port], list[Port]]:
    """The inputs and outputs of a per-food model. The last plane of its ownership is the background's."""
    inputs, outputs = dish_ports(size, ["mass_g"], [])
    for name, shape in zip(FOOD_INPUTS, ([embedding], [4], [2], []), strict=True):
        inputs.append(Port(name=name, dtype="float32", shape=[1, slots, *shape]))
    grid = [size[1] // FOOD_PATCH, size[0] // FOOD_PATCH]
    shapes = {FOOD_MASS: [1, slots], OWNERSHIP: [1, slots + 1, *grid], MASS_MAP: [1, *grid]}
    return inputs, outputs + [Port(name=name, dtype="float32", shape=shape) for name, shape in shapes.items()]


def tool_versions(*packages: str) -> dict[str, str]:
    return {name: version(name) for name in ("portion-toolkit", *packages)}
