"""Training: `train`, and each recipe's settings by the name of their class."""

from typing import TYPE_CHECKING, Any

from portion_toolkit.recipes.settings import Staging

if TYPE_CHECKING:
    from portion_toolkit.training.run import train

__all__ = ["Staging", "train"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` can read the specs in this package without loading torch."""
    if name == "train":
        from portion_toolkit.training.run import train

        return train
    if name.endswith("Recipe"):
        from portion_toolkit.recipes.table import RECIPES

        for spec in RECIPES.values():
            if spec.settings.__name__ == name:
                return spec.settings
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
