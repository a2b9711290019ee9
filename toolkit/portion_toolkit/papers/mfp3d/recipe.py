"""The `mfp3d` recipe's settings and spec."""

from dataclasses import dataclass
from typing import Literal, get_args

from portion_toolkit.constants import POINTS, ZOEDEPTH
from portion_toolkit.errors import InputError
from portion_toolkit.recipes.options import ENCODER, FREEZE_ENCODERS, Option
from portion_toolkit.recipes.settings import Recipe, check_points
from portion_toolkit.recipes.spec import ANY_PHOTO, FRAMING, UNSEEN, Spec

CloudKind = Literal["depth", "scanned", "normalised", "mesh"]


@dataclass(frozen=True, kw_only=True)
class Mfp3dRecipe(Recipe):
    """The paper's model, which is for research and for teaching: it does not go on a phone."""

    name = "mfp3d"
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
        check_points(self.points)
        if self.cloud not in get_args(CloudKind):
            raise InputError(f"cloud is {self.cloud}: choose from {', '.join(get_args(CloudKind))}.")

    @property
    def reads_clouds(self) -> bool:
        return self.cloud != "depth"


SPEC = Spec(
    settings=Mfp3dRecipe,
    summary="from a point cloud and a masked photo, not for phones",
    model="portion_toolkit.papers.mfp3d.model:MFP3D",
    trainer="portion_toolkit.papers.mfp3d.stages:Mfp3dTrainer",
    checkpoint="portion_toolkit.papers.mfp3d.checkpoint:Mfp3dCheckpoint",
    limits=(FRAMING, ANY_PHOTO, UNSEEN),
    epochs=40,
    options=(
        ENCODER,
        FREEZE_ENCODERS,
        Option("cloud", CloudKind, "The kind of cloud. Default: depth, the one that needs only the photo."),
        Option("rgb", bool, "Look at the masked photo as well as the cloud.", default=True),
    ),
    exports=False,
)
