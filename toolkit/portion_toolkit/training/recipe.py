"""The settings of a training run."""

from dataclasses import dataclass
from typing import ClassVar

from portion_toolkit.clouds.cloud import POINTS
from portion_toolkit.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What the recipes share."""

    name: ClassVar[str]
    image_size: tuple[int, int] = (256, 192)  # multiples of 32
    epochs: int | None = None
    batch: int = 16  # photos in one pass
    accumulate: int = 1  # passes to a step, which the processes of a run share
    seed: int = 0

    clouds: bool = True  # False trains as if no photo had one
    pointnet: tuple[int, ...] = (64, 128, 256, 512, 1024)  # the widths of the cloud teacher's layers
    points: int = POINTS  # that it looks at: a power of two
    rgb_only: float = 0.3  # share of passes in which the adapter stands in for the teacher
    distillation: float = 0.5  # the weight of matching the teacher's features
    heights: float = 0.0  # the weight of learning each patch's height, where a metric depth map gives it

    def __post_init__(self) -> None:
        if not 32 <= self.points <= POINTS or self.points.bit_count() != 1:
            raise InputError(f"points is {self.points}: it must be a power of two from 32 to {POINTS}.")
        if any(side < 32 or side % 32 for side in self.image_size):
            raise InputError(f"image_size is {self.image_size}: its sides must be multiples of 32.")


@dataclass(frozen=True, kw_only=True)
class MobileRecipe(Recipe):
    """The phone model: 260 epochs from ImageNet, 40 from a trained model, whose architecture it then keeps."""

    name = "mobile"
    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    width: int = 192
    image_teacher: str = "vit_small_patch14_dinov2.lvd142m"  # any timm ViT
    teacher_epochs: int = 30
    components: int = 64  # of the teacher's features, for the student to match
    window: tuple[int, int] = (160, 128)  # of the close-ups that most epochs train on; multiples of 32
    whole_share: float = 0.15  # of the epochs, at the end, that train on whole photos
    whole_rate: float = 0.2  # their learning rates, as a share of those below
    coarsest: float = 4.0  # training rounds activations up to this many times as coarsely as int8
    drop_path: float = 0.12  # how often a close-up skips a residual block
    learning_rate: float = 2e-3  # of AdamW, which trains all but the dense convolutions
    relative_step: float = 0.005  # of Muon, which trains those: each step, as a share of the weights' size

    geometry: int = 32  # the width of the adapter's output
    pointnet: tuple[int, ...] = (32, 64, 128)  # the paper's would take ten times as long as the student
    points: int = 256


@dataclass(frozen=True, kw_only=True)
class PortionNetRecipe(Recipe):
    """The paper's model and schedule, 25 epochs. From a trained model, it keeps that one's architecture."""

    name = "portionnet"
    encoders: tuple[str, ...] = ("vit_base_patch16_224.augreg2_in21k_ft_in1k", "resnet18.a1_in1k")  # any of timm's
    width: int = 256
    freeze_encoders: bool = False  # they then see each photo twice in all, which a CPU can afford
    accumulate: int = 4
    learning_rate: float = 5e-4
    encoder_rate: float = 1e-4
    classification: float = 1.0  # with `distillation`, the weights that GradNorm starts from
    regression: float = 0.1
