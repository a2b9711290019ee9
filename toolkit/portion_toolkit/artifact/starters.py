"""The trained models that ship in the package. Every MODEL and --init takes their names."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

# Each one's run folder. The first is the default.
STARTERS = {
    "starter": _PACKAGE / "starter",
}
DEFAULT_STARTER = next(iter(STARTERS))
FOOD_FINDER = "starter"  # shows the papers' recipes where the food is, so its model must be a `FoodFinder`
