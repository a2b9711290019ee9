"""MFP3D: CurveNet's features of the food's cloud and a CNN's of its masked photo, under one linear layer."""

from collections.abc import Sequence

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import Card
from portion_toolkit.models.base import Model, build_model
from portion_toolkit.models.encoders import Encoders
from portion_toolkit.models.finder import as_finder
from portion_toolkit.papers.mfp3d.curvenet import CurveNet
from portion_toolkit.papers.mfp3d.recipe import CloudKind

SHRINK = 2  # the mask and the depth are found at the card's size, and the CNN sees the photo this many times smaller
_TOKEN = 32


class Architecture(BaseModel):
    cloud: CloudKind
    encoder: str | None  # None: the cloud alone
    width: int
    points: int
    finder: Card  # of the model that tells SAM where the food is


def shrunk_size(size: tuple[int, int]) -> tuple[int, int]:
    return size[0] // SHRINK, size[1] // SHRINK


class MFP3D(Model):
    def __init__(self, card: Card, encoders: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.shape = shape = Architecture.model_validate(card.architecture)
        self.means = card.means
        self.width = 16 * shape.width * (2 if shape.encoder else 1)
        self.finder = as_finder(build_model(shape.finder)).requires_grad_(False)
        self.curves = CurveNet(shape.width)
        self.encoders = Encoders(
            [shape.encoder] if shape.encoder else [], shrunk_size(card.image_size), _TOKEN, encoders
        )
        self.project = nn.Linear(self.encoders.width, 16 * shape.width) if shape.encoder else None
        self.regress = nn.Linear(self.width, len(card.means))
        nn.init.ones_(self.regress.bias)

    def encode(self, masked: Tensor) -> Tensor:
        """From [B, 3, h, w] on 0..255. Without a CNN, there is nothing in it."""
        return self.encoders(masked)[:, 0] if self.project else masked.new_zeros(len(masked), 0)

    def features(self, encoded: Tensor, points: Tensor) -> Tensor:
        return torch.cat([self.curves(points), *([self.project(encoded)] if self.project else [])], 1).float()

    def forward(self, masked: Tensor, points: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The quantities, and the features that they are read from."""
        amounts = F.relu(self.regress(features := self.features(self.encode(masked), points)))
        return {name: amounts[:, n] * mean for n, (name, mean) in enumerate(self.means.items())}, features
