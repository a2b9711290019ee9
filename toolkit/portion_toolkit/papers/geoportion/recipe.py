"""The `geoportion` recipe's settings and spec."""

from dataclasses import dataclass

from portion_toolkit.errors import InputError
from portion_toolkit.recipes.options import ENCODER, Option
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.recipes.spec import FRAMING, UNSEEN, Spec


@dataclass(frozen=True, kw_only=True)
class GeoPortionRecipe(Recipe):
    """Grams for each food. From a trained model, it keeps that one's architecture and name encoder."""

    name = "geoportion"
    usual_size = (336, 252)
    stride = 14
    encoder: str = "vit_small_patch14_dinov2.lvd142m"  # any of timm's; it is frozen
    name_encoder: str = "google/siglip2-base-patch16-224"  # a hub name or a folder: SigLIP, CLIP or a sentence encoder
    slots: int = 16  # the most foods in a photo
    width: int = 128
    layers: int = 4
    # The paper's ablations: no name, box or density; a scalar volume; a height of 1.
    context: bool = True
    ownership: bool = True
    heights: bool = True
    centred: bool = True  # take the training names' mean off each name's vector
    screen: bool = True  # refuse a photo with no food, and keep grams off the patches that show none

    views: int = 4  # flips of each photo whose tokens are cached: 1, 2 or 4
    learning_rate: float = 1e-3
    linear: float = 0.02  # alpha: the weight of an error in grams, beside its logarithm's
    dish: float = 0.01  # the weight of the error in their sum, in grams
    hinge: float = 0.1  # the weight of a log density's distance from its range
    jitter: float = 0.05  # of a box's sides, as a share of its size
    dropped: float = 0.1  # the share of the boxes that a pass lacks, and half that of the density ranges
    missed: float = 0.03  # the share of the foods. With more, the model learns to claim too little
    decoys: float = 0.25  # the share of the photos that are also asked about a food that is not there

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.views not in (1, 2, 4) or self.slots < 1 or self.width % 8:
            raise InputError("views must be 1, 2 or 4, slots at least 1 and width a multiple of 8.")


SPEC = Spec(
    settings=GeoPortionRecipe,
    summary="grams for each food that it is told of",
    model="portion_toolkit.papers.geoportion.model:GeoPortion",
    trainer="portion_toolkit.papers.geoportion.stages:GeoPortionTrainer",
    limits=(FRAMING, "It can give grams to a food that is not on the plate, and has no interval.", UNSEEN),
    epochs=50,
    options=(
        ENCODER,
        Option("name_encoder", str, "A text encoder's hub name or folder. Default: SigLIP 2.", fixed_by_init=True),
        Option("slots", int, "The most foods in a photo. Default: 16.", min=1, max=64),
    ),
    takes_foods=True,
)
