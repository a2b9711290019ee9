"""A backbone, a neck and a head. Shapes: B photos, P patches, V foods in the vocabulary, Q quantities."""

from typing import NamedTuple

import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.models.pointnet import mlp

USUAL_WIDTH_CM = 30.0
NAME_WIDTH = 192  # of a food name's embedding
_SHARPNESS = 4.0


class Seen(NamedTuple):
    tokens: Tensor  # [B, 1 + P, C], normalised: one for the photo and one for each patch
    features: Tensor  # [B, P, C]: the patches', as the backbone gave them


class Backbone(nn.Module):
    """It takes pixels [B, 3, H, W] on 0..255."""

    mean: Tensor
    gain: Tensor

    def __init__(self, net: VisionTransformer) -> None:
        super().__init__()
        self.net = net
        self.channels = int(net.num_features)
        self.register_buffer("mean", 255 * torch.tensor(net.pretrained_cfg["mean"]).view(3, 1, 1), persistent=False)
        self.register_buffer(
            "gain", 1 / (255 * torch.tensor(net.pretrained_cfg["std"]).view(3, 1, 1)), persistent=False
        )

    def forward(self, pixels: Tensor) -> Seen:
        features = self.net.forward_features((pixels - self.mean) * self.gain)
        patches = features[:, self.net.num_prefix_tokens :]
        tokens = torch.cat([self.net.pool(features)[:, None], patches], 1)
        return Seen(F.layer_norm(tokens, [self.channels]), patches)


class Neck(nn.Module):
    """The backbone's tokens to narrower ones. The first still stands for the photo."""

    def __init__(self, channels: int, width: int, layers: int) -> None:
        super().__init__()
        self.whole = nn.Linear(channels, width)
        self.patches = nn.Linear(channels, width)
        self.blocks = nn.Sequential(
            *(Block(width, width // 32, 3, True, init_values=0.3, drop_path=0.1) for _ in range(layers))
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(self.blocks(torch.cat([self.whole(tokens[:, :1]), self.patches(tokens[:, 1:])], 1)))


class Reading(NamedTuple):
    density: Tensor  # [B, P]: grams on each square cm of the frame
    query: Tensor  # [B, P, NAME_WIDTH]: which food they are, by what the labels taught
    embedding: Tensor  # [B, P, NAME_WIDTH]: and by their likeness to each name, in the eyes of the names' encoder
    bulk: Tensor  # [B, P]: mL in each gram
    log_width: Tensor  # [B]: of the frame, as a multiple of the usual one
    no_food: Tensor  # [B]: the log odds that it shows no food and no dish
    pooled: Tensor  # [B, 2 * width]


class Reader(nn.Module):
    """What each patch holds, and what the photo is."""

    names: Tensor
    lengths: Tensor

    def __init__(self, width: int, foods: int) -> None:
        super().__init__()
        self.register_buffer("names", torch.zeros(foods, NAME_WIDTH))  # of unit length, from a text encoder
        self.register_buffer("lengths", torch.zeros(foods))  # that they had. A vague name's is short
        self.context = nn.Linear(2 * width, width)
        self.feed = mlp(width, width, width)
        self.amounts = nn.Linear(width, 2)
        self.query = nn.Linear(width, NAME_WIDTH)
        self.embedding = nn.Linear(width, NAME_WIDTH)
        self.photo = mlp(2 * width, width // 2, 2)
        for layer in (self.amounts, self.embedding, self.photo[-1]):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor) -> Reading:
        patches = tokens[:, 1:]
        pooled = torch.cat([tokens[:, 0], patches.mean(1)], 1)
        patches = patches + self.feed(patches + self.context(pooled)[:, None])
        amounts = (self.amounts(patches) - 1).clamp(-12, 4).exp()
        photo = self.photo(pooled)
        return Reading(
            density=amounts[..., 0],
            query=_SHARPNESS * self.query(patches),
            embedding=_SHARPNESS * self.embedding(patches),
            bulk=3 * amounts[..., 1],
            log_width=0.5 * photo[:, 0],
            no_food=photo[:, 1],
            pooled=pooled,
        )

    def likeness(self, embedding: Tensor) -> Tensor:
        return F.linear(embedding, self.names) * self.lengths

    def logits(self, query: Tensor, embedding: Tensor) -> Tensor:
        """[B, P, V]"""
        return F.linear(query, self.names) + self.likeness(embedding)
