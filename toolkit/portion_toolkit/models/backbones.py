"""The timm CNNs that `mobile` can be built on. They may hold only convolutions with batch norms, ReLUs and sums."""

from typing import NamedTuple

from portion_toolkit.errors import InputError


class Backbone(NamedTuple):
    """Which stages of a timm model's `blocks` are kept. Dense layers stand in for all before them."""

    fine: tuple[int, ...]  # the stages at stride 16
    coarse: int  # the first at stride 32
    scaled_skip: bool = False  # gives the last block at stride 16 a scale on its skip path, as MobileNetV4 needs


BACKBONES = {
    "mobilenetv4_conv_small": Backbone(fine=(2,), coarse=3, scaled_skip=True),
    "mobilenetv4_conv_small_035": Backbone(fine=(2,), coarse=3, scaled_skip=True),
    "mobilenetv4_conv_small_050": Backbone(fine=(2,), coarse=3, scaled_skip=True),
    "mobilenetv4_conv_medium": Backbone(fine=(2,), coarse=3, scaled_skip=True),
    "mobilenetv4_conv_large": Backbone(fine=(2,), coarse=3, scaled_skip=True),
}


def backbone_of(name: str) -> Backbone:
    """Ask before timm is given the name: it would follow "hf-hub:..." to the network."""
    if name not in BACKBONES:
        raise InputError(f"The model names an encoder, {name}, that is not one of {', '.join(BACKBONES)}.")
    return BACKBONES[name]
