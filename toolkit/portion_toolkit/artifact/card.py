"""The model card: everything about a model but its weights. It travels in run folders and inside exported files."""

from importlib.metadata import version
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError, model_validator

from portion_toolkit.artifact.kinds import KINDS
from portion_toolkit.artifact.migration import with_kinds
from portion_toolkit.artifact.ports import Output, Port
from portion_toolkit.errors import InputError
from portion_toolkit.food import NUTRIENTS, KnownFood

FORMAT_VERSION = 3
UNITS = {"mass_g": "g", "volume_ml": "mL", "energy_kcal": "kcal", "fat_g": "g", "carb_g": "g", "protein_g": "g"}
QUANTITIES = tuple(UNITS)
CLASS_SCORES = "class_scores"
REFUSAL = "refusal"
MASS_MAP = "mass_map"
FOOD_MAP = "food_map"
FRAME_WIDTH = "frame_width_cm"
FOOD_MASS = "food_mass_g"
OWNERSHIP = "ownership"
FOOD_INPUTS = ("food_names", "food_boxes", "food_densities", "food_present")
CARD_KEY = "portion_card"  # the metadata entry, or in ExecuTorch the method, that holds the card in an exported file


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
    model_labelled: bool = False  # these figures are against a model's labels, not against weighed ones
    against_model_labels: "MeasuredError | None" = None  # the model-labelled photos of a split that has both kinds

    @property
    def by_kind_of_label(self) -> list["MeasuredError"]:
        return [self, self.against_model_labels] if self.against_model_labels else [self]


class Seen(BaseModel):
    """Fingerprints of the photos that the weights were fitted to, and of those that guided choices."""

    train: list[str] = []
    val: list[str] = []


class Exported(BaseModel):
    target: str
    precision: str
    minimum_runtime: str
    seen_sha256: str | None = None  # of the list of seen photos, which is kept out of the file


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
    outputs: list[Output]
    means: dict[str, float]  # of the training labels, for each quantity that the model emits
    classes: list[str] = []
    foods: Foods | None = None
    vocabulary: list[KnownFood] = []  # the foods that it names by itself, in the order of its food map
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

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        return with_kinds(stored) if isinstance(stored, dict) and stored.get("format_version") in (1, 2) else stored

    @model_validator(mode="after")
    def _ports_agree(self) -> Self:
        if [len(port.shape) for port in self.inputs if port.name == "image"] != [4]:
            raise ValueError("it lists no image input")
        kinds = {port.name: port.kind for port in self.outputs}
        if len(kinds) < len(self.outputs):
            raise ValueError("two of its outputs have one name")
        for port in self.outputs:
            if (parent := KINDS[port.kind].of) != kinds.get(port.of or ""):
                raise ValueError(f"{port.name} must belong to {f'an output of kind {parent}' if parent else 'nothing'}")
        scored = [port.shape[1] for port in self.outputs_of_kind("class_scores")]
        if any(kinds.get(name) != "amount" for name in self.means) or sum(scored) != len(self.classes):
            raise ValueError("its outputs are not its quantities and classes")
        if [port.shape[3] for port in self.outputs_of_kind("food_map")] not in ([len(self.vocabulary)], []):
            raise ValueError("its vocabulary does not fit its food map")
        if self.vocabulary and not (self.output("food_map") and "mass_g" in self.intervals):
            raise ValueError("it lacks the outputs of a model with a vocabulary")
        for food in self.vocabulary:
            if food.per_100g.keys() != set(NUTRIENTS) or (food.serving and not food.serving.mass_g > 0):
                raise ValueError(f"its vocabulary has no proper entry for {food.name}")
        if self.kind == "foods":
            shape = next((port.shape for port in self.inputs if port.name == FOOD_INPUTS[0]), [])
            if not self.foods or {len(name.embedding) for name in self.foods.names.values()} != set(shape[2:3]):
                raise ValueError("its table of names does not fit its food slots")
            if not (self.slots and self.output("ownership") and self.output("amount_map")):
                raise ValueError("it lacks the outputs of a per-food model")
        return self

    def outputs_of_kind(self, kind: str) -> list[Output]:
        return [port for port in self.outputs if port.kind == kind]

    def output(self, kind: str, of: str | None = None) -> str | None:
        """The name of its first output of this kind, or of the one that belongs to the output `of`."""
        return next((port.name for port in self.outputs_of_kind(kind) if of in (None, port.of)), None)

    def required(self, kind: str) -> str:
        """The name of an output that it must have."""
        return self.outputs_of_kind(kind)[0].name

    @property
    def intervals(self) -> dict[str, tuple[str, str]]:
        """For each amount that has an interval, the names of its ends."""
        ends = {port.name: self.output("upper_bound", port.of) for port in self.outputs_of_kind("lower_bound")}
        return {port.of: (port.name, high) for port in self.outputs if port.of and (high := ends.get(port.name))}

    @property
    def quantities(self) -> list[str]:
        """The amounts that it learnt from labels."""
        return list(self.means)

    @property
    def refuses(self) -> bool:
        return self.output("refusal") is not None

    @property
    def lacks_seen(self) -> bool:
        """Whether it is an exported file's, and has been parted from its list of seen photos."""
        return bool(self.exported and self.exported.seen_sha256) and not (self.seen.train or self.seen.val)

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
        return next((port.shape[1] for port in self.outputs_of_kind("slot_amounts")), 0)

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
    size: tuple[int, int],
    quantities: list[str],
    classes: list[str],
    uncertainty: bool = False,
    takes_width: bool = False,
    patch: int | None = None,
    foods: int = 0,
) -> tuple[list[Port], list[Output]]:
    """The inputs and outputs of a whole-dish model.

    `uncertainty` adds intervals and refusal, and with `patch` a map of grams whose cells have that side in pixels.
    `foods` is the size of a vocabulary, by which a second map splits them.
    """
    inputs = [Port(name="image", dtype="uint8", shape=[1, size[1], size[0], 3])]
    if takes_width:
        inputs.append(Port(name=FRAME_WIDTH, shape=[1]))
    outputs = [Output(name=name, shape=[1], kind="amount", unit=UNITS[name]) for name in quantities]
    if classes:
        outputs.append(Output(name=CLASS_SCORES, shape=[1, len(classes)], kind="class_scores"))
    if uncertainty:
        for quantity in quantities:
            for name, kind in zip(bounds(quantity), ("lower_bound", "upper_bound"), strict=True):
                outputs.append(Output(name=name, shape=[1], kind=kind, unit=UNITS[quantity], of=quantity))
        outputs.append(Output(name=REFUSAL, shape=[1], kind="refusal"))
        if patch and "mass_g" in quantities:
            outputs.append(grams := _mass_map(size, patch))
            if foods:
                outputs.append(
                    Output(name=FOOD_MAP, shape=[*grams.shape, foods], kind="food_map", unit="g", of="mass_g")
                )
    return inputs, outputs


def food_ports(
    size: tuple[int, int], slots: int, embedding: int, patch: int, takes_width: bool = False, refuses: bool = False
) -> tuple[list[Port], list[Output]]:
    """The inputs and outputs of a per-food model."""
    inputs, outputs = dish_ports(size, ["mass_g"], [], takes_width=takes_width)
    for name, shape in zip(FOOD_INPUTS, ([embedding], [4], [2], []), strict=True):
        inputs.append(Port(name=name, shape=[1, slots, *shape]))
    grams = _mass_map(size, patch)
    outputs.append(Output(name=FOOD_MASS, shape=[1, slots], kind="slot_amounts", unit="g", of="mass_g"))
    outputs.append(Output(name=OWNERSHIP, shape=[1, slots + 1, *grams.shape[1:]], kind="ownership"))
    outputs.append(grams)
    if refuses:
        outputs.append(Output(name=REFUSAL, shape=[1], kind="refusal"))
    return inputs, outputs


def _mass_map(size: tuple[int, int], patch: int) -> Output:
    shape = [1, size[1] // patch, size[0] // patch]
    return Output(name=MASS_MAP, shape=shape, kind="amount_map", unit="g", of="mass_g")


def tool_versions(*packages: str) -> dict[str, str]:
    return {name: version(name) for name in ("portion-toolkit", *packages)}
