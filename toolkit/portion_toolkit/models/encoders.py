"""Image encoders from timm, as tokens on a grid."""

from collections.abc import Sequence
from functools import partial

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.errors import InputError
from portion_toolkit.models.pretrained import create_pretrained
from portion_toolkit.quantization.plan import VIT_FAILURES


def create_encoder(name: str, size: tuple[int, int], pretrained: bool = False) -> timm.models.VisionTransformer:
    create = partial(create_pretrained if pretrained else timm.create_model, name, num_classes=0)
    encoder = create()
    if getattr(encoder, "dynamic_img_size", False):  # resampling its positions in the graph would not convert
        encoder = create(dynamic_img_size=False)
    if hasattr(encoder, "set_input_size"):
        encoder.set_input_size(img_size=size[::-1])
    elif encoder.pretrained_cfg.get("fixed_input_size"):
        encoder = create(img_size=size[::-1])
    return encoder


class Encoder(nn.Module):
    """Pixels [B, 3, H, W] on 0..255 to a token for the photo and one for each patch, [B, 1 + h * w, C]."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: timm.models.VisionTransformer, token: int) -> None:
        """`token` is the pixels to a side of each patch."""
        super().__init__()
        if isinstance(net, timm.models.MobileNetV3):  # it keeps part of its classifier
            net.conv_head = net.norm_head = nn.Identity()
        self.net, self.token, self.width = net, token, int(net.num_features)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(net.pretrained_cfg[name]).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        maps, whole = self.net.forward_features((pixels - self.mean) * self.std.reciprocal()), None
        if maps.ndim == 3:
            prefix = self.net.num_prefix_tokens
            whole = maps[:, :1] if prefix else None
            maps = maps[:, prefix:].transpose(1, 2).unflatten(2, self.net.patch_embed.grid_size)
        elif getattr(self.net, "output_fmt", "NCHW") == "NHWC":
            maps = maps.permute(0, 3, 1, 2)
        if maps.shape[2:] != (grid := (pixels.shape[2] // self.token, pixels.shape[3] // self.token)):
            maps = F.interpolate(maps, grid, mode="bilinear")
        patches = maps.flatten(2).transpose(1, 2)
        tokens = torch.cat([patches.mean(1, keepdim=True) if whole is None else whole, patches], 1)
        return F.layer_norm(tokens, [self.width])  # so that no encoder is louder than another


class Encoders(nn.ModuleList):
    """Their tokens side by side."""

    def __init__(self, names: list[str], size: tuple[int, int], token: int, nets: Sequence[nn.Module] = ()) -> None:
        """`nets` are these timm models with pretrained weights. Left out, their weights are random."""
        if unknown := set(names) - set(timm.list_models()):  # timm would follow "hf-hub:..." to the network
            raise InputError(f"The model names an encoder that timm does not have: {min(unknown)}.")
        wrapped = [Encoder(net, token) for net in nets or [create_encoder(name, size) for name in names]]
        super().__init__(wrapped)
        self.width = sum(encoder.width for encoder in wrapped)

    @property
    def known_failures(self) -> tuple[tuple[str, str], ...]:
        """For an `ExportPlan`."""
        return VIT_FAILURES if any(isinstance(each, timm.models.VisionTransformer) for each in self.modules()) else ()

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([encoder(pixels) for encoder in self], 2)


def planar(image: Tensor) -> Tensor:
    """From [B, H, W, 3] to what encoders take."""
    return image.float().permute(0, 3, 1, 2).contiguous()
