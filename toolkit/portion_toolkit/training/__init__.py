"""Training: one loop, and the stages of a recipe around it."""

from portion_toolkit.training.recipe import MobileRecipe
from portion_toolkit.training.run import train

__all__ = ["MobileRecipe", "train"]
