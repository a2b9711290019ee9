"""The settings of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MobileRecipe:
    """The phone model. The first three settings apply from ImageNet only: a run keeps its `init`'s architecture."""

    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    width: int = 192
    image_size: tuple[int, int] = (256, 192)  # multiples of 32
    image_teacher: str = "vit_small_patch14_dinov2.lvd142m"  # any timm ViT
    teacher_epochs: int = 30
    components: int = 64  # of the teacher's features, for the student to match
    epochs: int | None = None  # None: 260 from ImageNet, 40 from a trained model
    window: tuple[int, int] = (160, 128)  # of the close-ups that most epochs train on; multiples of 32
    whole_share: float = 0.15  # of the epochs, at the end, that train on whole photos
    whole_rate: float = 0.2  # their learning rates, as a share of those below
    coarsest: float = 4.0  # training rounds activations up to this many times as coarsely as int8
    drop_path: float = 0.12  # how often a close-up skips a residual block
    batch: int = 16
    learning_rate: float = 2e-3  # of AdamW, which trains all but the dense convolutions
    relative_step: float = 0.005  # of Muon, which trains those: each step, as a share of the weights' size
    seed: int = 0
