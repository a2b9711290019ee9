"""The `portionnet` recipe's settings and spec."""

from dataclasses import dataclass, replace

from portion_toolkit.recipes.options import CLOUDS, ENCODER, FREEZE_ENCODERS, HEIGHTS
from portion_toolkit.recipes.settings import TaughtRecipe
from portion_toolkit.recipes.spec import ANY_PHOTO, FRAMING, UNSEEN, Spec


@dataclass(frozen=True, kw_only=True)
class PortionNetRecipe(TaughtRecipe):
    """The paper's model and schedule. From a trained model, it keeps that one's architecture."""

    name = "portionnet"
    usual_size = (256, 192)
    stride = 32
    image_size: tuple[int, int] | None = usual_size
    encoders: tuple[str, ...] = ("vit_base_patch16_224.augreg2_in21k_ft_in1k", "resnet18.a1_in1k")  # any of timm's
    width: int = 256
    freeze_encoders: bool = False  # they then see each photo twice in all, which a CPU can afford
    accumulate: int = 4
    learning_rate: float = 5e-4
    encoder_rate: float = 1e-4


SPEC = Spec(
    settings=PortionNetRecipe,
    summary="large, and taught by point clouds",
    model="portion_toolkit.papers.portionnet.model:PortionNet",
    trainer="portion_toolkit.papers.portionnet.stages:PortionNetTrainer",
    checkpoint="portion_toolkit.papers.portionnet.checkpoint:PortionNetCheckpoint",
    limits=(FRAMING, ANY_PHOTO, UNSEEN),
    epochs=25,
    options=(CLOUDS, HEIGHTS, replace(ENCODER, setting="encoders", convert=tuple), FREEZE_ENCODERS),
)
