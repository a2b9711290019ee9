"""Foods: on a plate, and in a model's vocabulary."""

from dataclasses import dataclass

Box = tuple[float, float, float, float]  # x0, y0, x1, y1, as fractions of the upright photo
NUTRIENTS = ("energy_kcal", "fat_g", "carb_g", "protein_g")
KCAL_PER_G = {"fat_g": 9, "carb_g": 4, "protein_g": 4}
_QUARTERS = ("", "1/4", "1/2", "3/4")


@dataclass(frozen=True, kw_only=True)
class Food:
    """What a dataset labels, a detector finds and a model is asked about."""

    name: str
    box: Box | None = None  # around all of its pieces
    density: tuple[float, float] | None = None  # the plausible range, in g/mL
    mass_g: float | None = None  # weighed, in a dataset; guessed, from a detector that was asked for grams
    guess_g: float | None = None  # that guess, once `mass_g` is the label that the detection was paired with


@dataclass(frozen=True, kw_only=True)
class Serving:
    """A household measure."""

    one: str  # "slice"
    several: str  # "slices"
    mass_g: float

    def describe(self, mass_g: float) -> str | None:
        """In quarters up to 1, halves up to 3, and then whole ones. None for less than an eighth."""
        count = mass_g / self.mass_g
        step = 1 if count < 1 else 2 if count < 3 else 4
        whole, quarters = divmod(step * int(4 * count / step + 0.5), 4)
        if not (whole or quarters):
            return None
        parts = (str(whole or ""), _QUARTERS[quarters], self.several if 4 * whole + quarters > 4 else self.one)
        return " ".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class KnownFood:
    """An entry of a model's vocabulary."""

    name: str
    broader: str  # the name of its family, such as "soup"
    per_100g: dict[str, float]  # `NUTRIENTS`
    fndds_code: int | None = None  # None for a user's dish that came with its own nutrients
    fndds_description: str | None = None
    stand_in: bool = False  # FNDDS has no fitting entry, so the code is that of a similar food
    serving: Serving | None = None
    aliases: tuple[str, ...] = ()
    added: bool = False  # a user listed it, so the model favours it

    def amounts(self, mass_g: float) -> dict[str, float]:
        return {name: amount * mass_g / 100 for name, amount in self.per_100g.items()}
