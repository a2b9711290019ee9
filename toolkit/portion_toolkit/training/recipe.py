"""The settings of a training run."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, get_args

from portion_toolkit.artifact.card import CLASS_SCORES, FOOD_PATCH, QUANTITIES
from portion_toolkit.clouds.adding import ZOEDEPTH
from portion_toolkit.data.point_clouds.cloud import POINTS
from portion_toolkit.errors import InputError
from portion_toolkit.papers.mfp3d.model import CloudKind

SIZES = {"small": (128, 96), "base": (192, 144), "large": (256, 192)}  # of the phone model's input


@dataclass(frozen=True, kw_only=True)
class Staging:
    """How far `mobile`'s scenes depart from the photos. All but `light` are shares of the scenes."""

    zoomed: float = 0.7  # seen from another distance
    cut_out: float = 0.3  # with the food served on a new plate and table
    joined: float = 0.35  # with another photo's food too
    foodless: float = 0.15  # to learn what to refuse
    light: float = 1.3  # how much it varies


BOLD = Staging()
GENTLE = Staging(zoomed=0.3, cut_out=0.05, joined=0.1, foodless=0.08, light=1.0)  # the start is robust already


class Schedule(NamedTuple):
    """The settings of `MobileRecipe` whose defaults depend on what a run starts from."""

    staging: Staging
    whole_share: float
    whole_rate: float


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What the recipes share."""

    name: ClassVar[str]
    usual_epochs: ClassVar[int]
    usual_size: ClassVar[tuple[int, int]] = (256, 192)
    stride: ClassVar[int] = 32  # an image's sides are multiples of it
    image_size: tuple[int, int] | None = None  # None: that of the model that the run starts from, else the usual one
    epochs: int | None = None
    batch: int = 16  # photos in one pass
    accumulate: int = 1  # passes to a step, which the processes of a run share
    seed: int = 0

    def __post_init__(self) -> None:
        if any(side < 32 or side % self.stride for side in self.image_size or ()):
            raise InputError(f"image_size is {self.image_size}: its sides must be multiples of {self.stride}.")

    @property
    def reads_clouds(self) -> bool:
        """Whether it uses the scans and depth maps that the data has."""
        return False


def _check_points(points: int) -> None:
    if not 32 <= points <= POINTS or points.bit_count() != 1:
        raise InputError(f"points is {points}: it must be a power of two from 32 to {POINTS}.")


@dataclass(frozen=True, kw_only=True)
class TaughtRecipe(Recipe):
    """One in which a cloud teacher trains an adapter."""

    clouds: bool = True  # False trains as if no photo had one
    pointnet: tuple[int, ...] = (64, 128, 256, 512, 1024)  # the widths of the cloud teacher's layers
    points: int = POINTS  # that it looks at: a power of two
    rgb_only: float = 0.3  # share of passes in which the adapter stands in for the teacher
    distillation: float = 0.5  # the weight of matching the teacher's features
    heights: float = 0.0  # the weight of learning each patch's height, where a metric depth map gives it

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_points(self.points)

    @property
    def reads_clouds(self) -> bool:
        return self.clouds


@dataclass(frozen=True, kw_only=True)
class MobileRecipe(TaughtRecipe):
    """The phone model: 260 epochs from ImageNet, 40 from a trained model, whose architecture it then keeps."""

    name = "mobile"
    usual_epochs = 260
    fine_tuning_epochs: ClassVar[int] = 40
    usual_size = SIZES["base"]
    stride = 16
    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    width: int = 128
    image_teacher: str | None = None  # any timm ViT. None: the model that the run starts from, else DINOv2-S
    teacher_epochs: int = 30
    components: int = 64  # of the teacher's features, for the student to match
    emits: tuple[str, ...] = ()  # the quantities, and "class_scores", to keep; left empty, all that the data has
    staging: Staging | None = None  # None: bold from ImageNet, gentle from a trained model
    quantization_aware: bool = True  # False trains in plain float, and fits int8's ranges afterwards
    # The share of the epochs, at the end, in which the norms and the first layers are fixed, and their learning rates
    # as a share of those below. None: 0.15 and 0.2 from ImageNet, 1 and 0.7 from a trained model.
    whole_share: float | None = None
    whole_rate: float | None = None
    coarsest: float = 4.0  # training rounds activations up to this many times as coarsely as int8
    drop_path: float = 0.12  # how often a scene skips a residual block
    learning_rate: float = 2e-3  # of AdamW, which trains all but the dense convolutions
    relative_step: float = 0.005  # of Muon, which trains those: each step, as a share of the weights' size

    geometry: int = 32  # the width of the adapter's output
    pointnet: tuple[int, ...] = (32, 64, 128)  # the paper's would take ten times as long as the student
    points: int = 256

    def __post_init__(self) -> None:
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


@dataclass(frozen=True, kw_only=True)
class PortionNetRecipe(TaughtRecipe):
    """The paper's model and schedule, 25 epochs. From a trained model, it keeps that one's architecture."""

    name = "portionnet"
    usual_epochs = 25
    image_size: tuple[int, int] | None = (256, 192)
    encoders: tuple[str, ...] = ("vit_base_patch16_224.augreg2_in21k_ft_in1k", "resnet18.a1_in1k")  # any of timm's
    width: int = 256
    freeze_encoders: bool = False  # they then see each photo twice in all, which a CPU can afford
    accumulate: int = 4
    learning_rate: float = 5e-4
    encoder_rate: float = 1e-4
    classification: float = 1.0  # with `distillation`, the weights that GradNorm starts from
    regression: float = 0.1


@dataclass(frozen=True, kw_only=True)
class GeoPortionRecipe(Recipe):
    """Grams for each food. From a trained model, it keeps that one's architecture and name encoder."""

    name = "geoportion"
    usual_epochs = 50
    usual_size = (336, 252)
    stride = FOOD_PATCH
    encoder: str = "vit_small_patch14_dinov2.lvd142m"  # any of timm's; it is frozen
    name_encoder: str = "openai/clip-vit-base-patch32"  # a hub name or a folder: CLIP, or a sentence encoder
    slots: int = 16  # the most foods in a photo
    width: int = 128
    layers: int = 4
    # The paper's ablations: no name, box or density; a scalar volume; a height of 1.
    context: bool = True
    ownership: bool = True
    heights: bool = True

    views: int = 4  # flips of each photo whose tokens are cached: 1, 2 or 4
    warm_start: float = 0.2  # the share of the epochs that train the scalar-volume model
    learning_rate: float = 1e-3
    linear: float = 0.02  # alpha: the weight of an error in grams, beside its logarithm's
    dish: float = 0.01  # the weight of the error in their sum, in grams
    hinge: float = 0.1  # the weight of a log density's distance from its range
    stray: float = 1.0  # the weight of a food's share that lies on the bare plate or table
    dropout: float = 0.05
    token_dropout: float = 0.1  # of the encoder's channels
    jitter: float = 0.05  # of a box's sides, as a share of its size
    dropped: float = 0.1  # the share of the boxes that a pass lacks, and half that of the density ranges
    missed: float = 0.03  # the share of the foods. With more, the model learns to claim too little
    name_noise: float = 0.1  # the length of the noise on a name's unit vector

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.views not in (1, 2, 4) or self.slots < 1 or self.width % 8 or not 0 <= self.warm_start < 1:
            raise InputError("views must be 1, 2 or 4, slots at least 1, width a multiple of 8 and warm_start below 1.")


@dataclass(frozen=True, kw_only=True)
class Mfp3dRecipe(Recipe):
    """The paper's model, which is for research and for teaching: it does not go on a phone."""

    name = "mfp3d"
    usual_epochs = 40
    usual_size = (512, 384)  # of the mask and the depth. The CNN sees half of it
    stride = 64
    cloud: CloudKind = "depth"
    rgb: bool = True  # False: the cloud alone
    encoder: str = "resnet50.a1_in1k"
    freeze_encoders: bool = False
    segmenter: str = "facebook/sam-vit-base"  # for photos without a mask; a hub name or a folder, as is the next
    depth_model: str = ZOEDEPTH
    width: int = 32  # of CurveNet's first layer
    points: int = POINTS
    learning_rate: float = 1e-3
    encoder_rate: float = 3e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_points(self.points)
        if self.cloud not in get_args(CloudKind):
            raise InputError(f"cloud is {self.cloud}: choose from {', '.join(get_args(CloudKind))}.")

    @property
    def reads_clouds(self) -> bool:
        return self.cloud != "depth"


RECIPES: dict[str, type[Recipe]] = {
    kind.name: kind for kind in (MobileRecipe, PortionNetRecipe, GeoPortionRecipe, Mfp3dRecipe)
}
