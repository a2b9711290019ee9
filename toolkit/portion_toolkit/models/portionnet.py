"""PortionNet: RGB encoders and geometry, from a cloud or from the adapter, fused by cross-attention."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import timm
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.card import CLASS_SCORES, Card
from portion_toolkit.errors import InputError
from portion_toolkit.models.mobile import softplus
from portion_toolkit.models.pointnet import PointNet, adapter, mlp

TOKEN = 32  # pixels to a side of each RGB token
_HEADS = 8
_SIZES = ("mass_g", "volume_ml")


class Architecture(BaseModel):
    encoders: list[str]
    width: int
    pointnet: list[int]  # its layers' widths. With none, there is no teacher
    points: int


def create_encoder(name: str, size: tuple[int, int], pretrained: bool = False) -> timm.models.VisionTransformer:
    create = partial(timm.create_model, name, pretrained=pretrained, num_classes=0)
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

    def __init__(self, net: timm.models.VisionTransformer) -> None:
        super().__init__()
        if isinstance(net, timm.models.MobileNetV3):  # it keeps part of its classifier
            net.conv_head = net.norm_head = nn.Identity()
        self.net, self.width = net, int(net.num_features)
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
        if maps.shape[2:] != (grid := (pixels.shape[2] // TOKEN, pixels.shape[3] // TOKEN)):
            maps = F.interpolate(maps, grid, mode="bilinear")
        patches = maps.flatten(2).transpose(1, 2)
        tokens = torch.cat([patches.mean(1, keepdim=True) if whole is None else whole, patches], 1)
        return F.layer_norm(tokens, [self.width])  # so that no encoder is louder than another


class CrossAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    def attend(self, tokens: Tensor, others: Tensor) -> Tensor:
        parts = (self.query(tokens), self.key(others), self.value(others))
        query, key, value = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
        weights = (query * query.shape[3] ** -0.5 @ key.transpose(2, 3)).softmax(3)
        return self.out((weights @ value).transpose(1, 2).flatten(2))

    def forward(self, tokens: Tensor, others: Tensor) -> Tensor:
        return self.norm(tokens + self.attend(tokens, others))


class Heads(nn.Module):
    """Energy and nutrients are estimated from the features and from the estimated size."""

    def __init__(self, width: int, quantities: list[str], classes: int) -> None:
        super().__init__()
        sizes = sum(name in _SIZES for name in quantities)  # they come first
        self.size = mlp(width, width // 2, sizes) if sizes else None
        self.energy = mlp(width + sizes, width // 2, len(quantities) - sizes) if len(quantities) > sizes else None
        self.classify = mlp(width, width, width // 2, classes) if classes else None

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """Amounts [B, Q] as multiples of the training set's means, and class logits."""
        found: list[Tensor] = []
        for head in filter(None, (self.size, self.energy)):
            found.append(softplus(head(torch.cat([features, *found], 1)) + 0.5))
        return torch.cat(found, 1), self.classify(features) if self.classify else None


class PortionNet(nn.Module):
    def __init__(self, card: Card, encoders: Sequence[nn.Module] = ()) -> None:
        """`encoders` are the card's timm models with pretrained weights. Left out, their weights are random."""
        super().__init__()
        shape = Architecture.model_validate(card.architecture)
        if unknown := set(shape.encoders) - set(timm.list_models()):  # timm would follow "hf-hub:..." to the network
            raise InputError(f"The model names an encoder that timm does not have: {min(unknown)}.")
        self.means, self.points, self.width = card.means, shape.points, shape.width
        nets = encoders or [create_encoder(name, card.image_size) for name in shape.encoders]
        self.encoders = nn.ModuleList(wrapped := [Encoder(net) for net in nets])
        width = shape.width
        self.encoded_width = sum(encoder.width for encoder in wrapped)
        self.project = mlp(self.encoded_width, 2 * width, width)
        self.adapter = adapter(width, width)
        self.to_geometry, self.to_rgb = CrossAttention(width), CrossAttention(width)
        self.fuse = mlp(2 * width, 2 * width, width)
        self.heads = Heads(width, card.quantities, len(card.classes))
        self.teacher = PointNet(shape.pointnet, width) if shape.pointnet else None

    def encode(self, pixels: Tensor) -> Tensor:
        return torch.cat([encoder(pixels) for encoder in self.encoders], 2)

    def estimate(self, rgb: Tensor, geometry: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each side's first token, which stands for all of it, counts as much as its others together."""
        attended = (self.to_geometry(rgb, geometry), self.to_rgb(geometry, rgb))
        fused = self.fuse(torch.cat([tokens[:, 0] + tokens[:, 1:].mean(1) for tokens in attended], 1))
        with torch.autocast(fused.device.type, enabled=False) if self.training else nullcontext():
            return self.heads(fused.float())

    def tokens(self, image: Tensor, cloud: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """RGB and geometry tokens. `image` is [B, H, W, 3] on 0..255; `cloud` is what the teacher takes."""
        rgb = self.project(self.encode(image.permute(0, 3, 1, 2).float().contiguous()))
        if cloud is None or self.teacher is None:
            return rgb, self.adapter(rgb)
        return rgb, self.teacher(cloud[0][:, : self.points], cloud[1])

    def forward(self, image: Tensor, cloud: tuple[Tensor, Tensor] | None = None) -> dict[str, Tensor]:
        return self.outputs(*self.tokens(image, cloud))

    def outputs(self, rgb: Tensor, geometry: Tensor) -> dict[str, Tensor]:
        amounts, logits = self.estimate(rgb, geometry)
        outputs = {name: amounts[:, n] * mean for n, (name, mean) in enumerate(self.means.items())}
        return outputs if logits is None else outputs | {CLASS_SCORES: logits.softmax(-1)}
