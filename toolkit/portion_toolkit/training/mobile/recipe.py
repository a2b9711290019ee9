"""The `mobile` recipe's settings and spec."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from portion_toolkit.errors import InputError
from portion_toolkit.recipes.options import CLOUDS, HEIGHTS, Option
from portion_toolkit.recipes.settings import Staging, TaughtRecipe
from portion_toolkit.recipes.spec import UNSEEN, Spec

SIZES = {"small": (128, 96), "base": (192, 144), "large": (256, 192)}  # of the input
BOLD = Staging()
GENTLE = Staging(zoomed=0.3, cut_out=0.05, joined=0.1, foodless=0.08, light=1.0)  # the start is robust already


class Schedule(NamedTuple):
    """The settings whose defaults depend on what a run starts from."""

    staging: Staging
    whole_share: float
    whole_rate: float


@dataclass(frozen=True, kw_only=True)
class MobileRecipe(TaughtRecipe):
    """A small CNN for phones. From a trained model, it keeps that one's architecture."""

    name = "mobile"
    usual_size = SIZES["base"]
    stride = 16
    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"  # one of `models.backbones`, with timm's tag for weights
    width: int = 128
    image_teacher: str | None = None  # any timm ViT. None: the model that the run starts from, else DINOv2-S
    teacher_epochs: int = 30
    emits: tuple[str, ...] = ()  # the quantities, and "class_scores", to keep; left empty, all that the data has
    staging: Staging | None = None  # None: bold from ImageNet, gentle from a trained model
    quantization_aware: bool = True  # False trains in plain float, and fits int8's ranges afterwards
    # The share of the epochs, at the end, in which the norms and the first layers are fixed, and their learning rates
    # as a share of those below. None: 0.15 and 0.2 from ImageNet, 1 and 0.7 from a trained model.
    whole_share: float | None = None
    whole_rate: float | None = None
    learning_rate: float = 2e-3  # of AdamW, which trains all but the dense convolutions
    relative_step: float = 0.005  # of Muon, which trains those: each step, as a share of the weights' size

    geometry: int = 32  # the width of the adapter's output
    pointnet: tuple[int, ...] = (32, 64, 128)  # the paper's would take ten times as long as the student
    points: int = 256

    def __post_init__(self) -> None:
        from portion_toolkit.artifact.card import CLASS_SCORES, QUANTITIES  # too slow to load for --help

        super().__post_init__()
        if unknown := set(self.emits) - {*QUANTITIES, CLASS_SCORES}:
            raise InputError(f"emits names {min(unknown)}: choose from {', '.join(QUANTITIES)} and {CLASS_SCORES}.")

    def schedule(self, fine_tuning: bool) -> Schedule:
        usual = Schedule(GENTLE, 1.0, 0.7) if fine_tuning else Schedule(BOLD, 0.15, 0.2)
        return Schedule(
            self.staging or usual.staging,
            usual.whole_share if self.whole_share is None else self.whole_share,
            usual.whole_rate if self.whole_rate is None else self.whole_rate,
        )


SPEC = Spec(
    settings=MobileRecipe,
    summary="a small CNN for phones",
    model="portion_toolkit.models.mobile:Mobile",
    trainer="portion_toolkit.training.mobile.stages:MobileTrainer",
    limits=(
        "Without the frame's width, it guesses size from the plate and the food. An odd plate misleads it.",
        "It cannot tell how deep a bowl is, and underestimates portions far larger than those it was trained on.",
        "Its intervals are calibrated on photos like its own, and are only widened for others.",
        UNSEEN,
    ),
    epochs=260,
    fine_tuning_epochs=40,
    start="starter-tiny",
    options=(
        Option(
            "size",
            Literal["small", "base", "large"],
            "An input of 128 x 96, 192 x 144 or 256 x 192. Default: that of --init, else base.",
            setting="image_size",
            convert=SIZES.get,
        ),
        CLOUDS,
        HEIGHTS,
        Option("image_teacher", str, "A timm ViT to distil. Default: none from a model, DINOv2-S from imagenet."),
        Option(
            "quantization_aware",
            bool,
            "Train through int8's rounding. Without, its ranges are fitted afterwards.",
            default=True,
        ),
    ),
    teachers=("portionnet", "mfp3d"),
)
