"""The `foodmap` recipe's settings and spec."""

from dataclasses import dataclass

from portion_toolkit.errors import InputError
from portion_toolkit.recipes.options import Option
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.recipes.spec import UNSEEN, Spec


@dataclass(frozen=True, kw_only=True)
class FoodMapRecipe(Recipe):
    """The starters' recipe. From a trained model, it keeps that one's architecture."""

    name = "foodmap"
    usual_size = (224, 168)
    stride = 2
    variant: str = "dinov2-small"  # one of `models.foodmap.variants`. Its input size is the default
    tune_backbone: bool = False  # wants a GPU. Left frozen, only the neck and the head learn
    views: int = 4  # scenes of each photo that a frozen backbone sees once. 0 stages new ones in every pass
    width: int = 256
    learning_rate: float | None = None  # of the neck and the head. None: 2e-3, or a quarter of that from a model
    backbone_rate: float = 8e-5  # of its last block. Each earlier one learns more slowly
    blend: float = 0.0  # the share of the start's weights that is mixed back in at the end, as in WiSE-FT

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.views < 0 or self.width % 32:
            raise InputError("views must be 0 or more, and width a multiple of 32.")
        if not 0 <= self.blend < 1:
            raise InputError(f"blend is {self.blend}: it must be at least 0 and below 1.")


SPEC = Spec(
    settings=FoodMapRecipe,
    summary="the starters' own, a vision transformer that maps foods and their grams",
    model="portion_toolkit.models.foodmap.model:FoodMap",
    trainer="portion_toolkit.training.foodmap.stages:FoodMapTrainer",
    limits=(
        "Without the frame's width, it guesses size from the plate and the food. An odd plate misleads it.",
        "It cannot tell how deep a bowl is, and underestimates very large portions.",
        "It counts all the food and drink in the frame, with the nutrients of the usual recipe.",
        UNSEEN,
    ),
    epochs=40,
    fine_tuning_epochs=20,
    start="starter",
    options=(
        Option("tune_backbone", bool, "Train the backbone too, and not just the head. It wants a GPU.", default=False),
    ),
    teachers=("foodmap",),
)
