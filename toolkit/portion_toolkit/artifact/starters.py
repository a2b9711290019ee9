"""The trained models that ship in the package. Every MODEL and --init takes their names."""

from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "starters"

# Each one's run folder. The first is the default.
STARTERS = {
    "starter": _FOLDER / "base",
    "starter-large": _FOLDER / "large",
    "starter-tiny": _FOLDER / "tiny",
}
DEFAULT_STARTER = next(iter(STARTERS))
FOOD_FINDER = "starter-tiny"  # shows the papers' recipes where the food is, so its model must be a `FoodFinder`
