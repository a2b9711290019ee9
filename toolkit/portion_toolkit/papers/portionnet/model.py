"""PortionNet: RGB encoders and geometry, from a cloud or from the adapter, fused by cross-attention."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from portion_toolkit.artifact.card import CLASS_SCORES, Card
from portion_toolkit.models.base import Model
from portion_toolkit.models.encoders import Encoders, planar
from portion_toolkit.models.layers import softplus
from portion_toolkit.models.pointnet import PointNet, adapter, mlp
from portion_toolkit.quantization.plan import ExportPlan

TOKEN = 32  # pixels to a side of each RGB token
_HEADS = 8
_SIZES = ("mass_g", "volume_ml")


class Architecture(BaseModel):
    encoders: list[str]
    width: int
    pointnet: list[int]  # its layers' widths. With none, there is no teacher
    points: int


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


class PortionNet(Model):
    def __init__(self, card: Card, encoders: Sequence[nn.Module] = ()) -> None:
        """`encoders` are the card's timm models with pretrained weights. Left out, their weights are random."""
        super().__init__()
        shape = Architecture.model_validate(card.architecture)
        self.means, self.points, self.width = card.means, shape.points, shape.width
        self.encoders = Encoders(shape.encoders, card.image_size, TOKEN, encoders)
        width = shape.width
        self.project = mlp(self.encoders.width, 2 * width, width)
        self.adapter = adapter(width, width)
        self.to_geometry, self.to_rgb = CrossAttention(width), CrossAttention(width)
        self.fuse = mlp(2 * width, 2 * width, width)
        self.heads = Heads(width, card.quantities, len(card.classes))
        self.teacher = PointNet(shape.pointnet, width) if shape.pointnet else None

    def export_plan(self) -> ExportPlan:
        dropped = () if self.teacher is None else ("teacher",)
        return ExportPlan(body=("encoders",), dropped=dropped, known_failures=self.encoders.known_failures)

    @property
    def takes_clouds(self) -> bool:
        return self.teacher is not None

    def estimate(self, rgb: Tensor, geometry: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each side's first token, which stands for all of it, counts as much as its others together."""
        attended = (self.to_geometry(rgb, geometry), self.to_rgb(geometry, rgb))
        fused = self.fuse(torch.cat([tokens[:, 0] + tokens[:, 1:].mean(1) for tokens in attended], 1))
        with torch.autocast(fused.device.type, enabled=False) if self.training else nullcontext():
            return self.heads(fused.float())

    def tokens(self, image: Tensor, cloud: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """RGB and geometry tokens. `image` is [B, H, W, 3] on 0..255; `cloud` is what the teacher takes."""
        rgb = self.project(self.encoders(planar(image)))
        if cloud is None or self.teacher is None:
            return rgb, self.adapter(rgb)
        return rgb, self.teacher(cloud[0][:, : self.points], cloud[1])

    def forward(self, image: Tensor, cloud: tuple[Tensor, Tensor] | None = None) -> dict[str, Tensor]:
        return self.outputs(*self.tokens(image, cloud))

    def outputs(self, rgb: Tensor, geometry: Tensor) -> dict[str, Tensor]:
        amounts, logits = self.estimate(rgb, geometry)
        outputs = {name: amounts[:, n] * mean for n, (name, mean) in enumerate(self.means.items())}
        return outputs if logits is None else outputs | {CLASS_SCORES: logits.softmax(-1)}
