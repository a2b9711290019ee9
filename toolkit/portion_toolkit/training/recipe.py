"""The settings of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MobileRecipe:
    """The phone model. The first three settings apply from ImageNet only: a run keeps the architecture of its `init`."""

    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    width: int = 192
    image_size: tuple[int, int] = (256, 192)  # multiples of 32
    image_teacher: str = "vit_small_patch14_dinov2.lvd142m"  # any timm ViT
    teacher_epochs: int = 30
    components: int = 64  # of the teacher's features, for the student to match
    epochs: int | None = None  # None: 220 from ImageNet, 40 from a trained model
    int8_share: float = 0.04  # the quantization-aware stage's length, as a share of the student's
    batch: int = 16
    learning_rate: float = 2e-3  # of AdamW, which trains all but the dense convolutions
    relative_step: float = 0.005  # of Muon, which trains those: each step, as a share of the weights' size
    int8_learning_rate: float = 4e-5
    seed: int = 0
