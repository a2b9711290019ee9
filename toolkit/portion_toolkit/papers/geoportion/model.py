"""GeoPortion: foods compete for the patches of a frozen ViT, and each weighs its share of one height field.

Shapes: B photos, S food slots, P patches.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import FOOD_MASS, MASS_MAP, OWNERSHIP, REFUSAL, Card
from portion_toolkit.models.base import Model
from portion_toolkit.models.encoders import Encoders, planar
from portion_toolkit.models.layers import softplus
from portion_toolkit.models.pointnet import mlp
from portion_toolkit.quantization.plan import ExportPlan

PATCH = 14  # the side of a cell of its maps, in pixels
ANY_DENSITY = (0.1, 1.5)  # g/mL, for a food that comes without a range
_HEADS = 8
_GEOMETRY = 9  # numbers that place a patch against a box
_MATCH = 64  # the width in which a patch is compared with a food
_MASKED = -1e4  # the lowest float would turn into NaN in fp16
_USUAL_SHARE = 0.06  # of the patches, that one food owns


class Architecture(BaseModel):
    encoder: str
    width: int
    layers: int
    # Whether it trained with any. What it never learnt to read would only disturb it.
    boxes: bool
    densities: bool
    # The paper's three ablations turn these off.
    context: bool = True
    ownership: bool = True
    heights: bool = True
    # Models of format 2 have none of these.
    centred: bool = False  # it takes the training names' mean off each name
    screen: bool = False
    usual_width_cm: float | None = Field(default=None, gt=0)  # of the frame. None: its data had no widths


class Slots(NamedTuple):
    names: Tensor  # [B, S, E], of unit length
    boxes: Tensor  # [B, S, 4], as fractions of the model's input. Zeros for none
    densities: Tensor  # [B, S, 2], in g/mL. Zeros for none
    present: Tensor  # [B, S]: 1 or 0


class Weighed(NamedTuple):
    grams: Tensor  # [B, S]
    ownership: Tensor  # [B, P, S + 1]; the background is last
    implausible: Tensor  # [B, S]: how far each log density lies outside its range
    volumes: Tensor  # [B, P, S]: ownership times height


def _flag(positive: Tensor) -> Tensor:
    """1 where it is above zero, in operations that every target has."""
    return (1000 * positive).clamp(0, 1)


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (_HEADS, -1)).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, tokens: Tensor, others: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """What each token reads, and the weights [B, heads, tokens, others] that it reads with."""
        query, key, value = map(_split_heads, (self.query(tokens), self.key(others), self.value(others)))
        scores = query * query.shape[3] ** -0.5 @ key.transpose(2, 3)
        weights = (scores if bias is None else scores + bias).softmax(3)
        return self.out((weights @ value).transpose(1, 2).flatten(2)), weights


class FoodAttention(nn.Module):
    """Each food attends into its own memory, which is a patch's token plus a projection of its place in the food's box.

    Keys and values are linear in that sum, so its two parts are read apart, and no [S, P, width] tensor is ever made.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.patches = Attention(width)
        self.geometry_key = nn.Linear(width, _HEADS * _GEOMETRY)
        self.geometry_value = nn.Linear(_HEADS * _GEOMETRY, width)

    def forward(self, foods: Tensor, patches: Tensor, geometry: Tensor) -> Tensor:
        bias = self.geometry_key(foods).unflatten(2, (_HEADS, -1)) @ geometry.transpose(2, 3)
        read, weights = self.patches(foods, patches, bias.transpose(1, 2))
        return read + self.geometry_value((weights.transpose(1, 2) @ geometry).flatten(2))


class Layer(nn.Module):
    """Self-attention, then for foods attention into the patches, then a feed-forward network."""

    def __init__(self, width: int, dropout: float, crosses: bool) -> None:
        super().__init__()
        self.attention, self.feed, self.drop = Attention(width), mlp(width, 2 * width, width), nn.Dropout(dropout)
        self.cross = FoodAttention(width) if crosses else None
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + crosses))
        # Branches that start quiet keep the foods' tokens apart through four layers.
        crossing = [self.cross.patches.out, self.cross.geometry_value] if self.cross else []
        for last in (self.attention.out, self.feed[-1], *crossing):
            for parameter in last.parameters():
                parameter.data *= 0.05

    def forward(self, x: Tensor, bias: Tensor | None = None, *memory: Tensor) -> Tensor:
        x = self.norms[0](x + self.drop(self.attention(x, x, bias)[0]))
        if self.cross:
            x = self.norms[2](x + self.drop(self.cross(x, *memory)))
        return self.norms[1](x + self.drop(self.feed(x)))


class Probe(nn.Module):
    """One linear reading of a token. `probes` fits it, with no gradients."""

    weight: Tensor
    bias: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(1, channels))
        self.register_buffer("bias", torch.zeros(1))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self.weight, self.bias).flatten(-2)


class Screen(nn.Module):
    """Which patches show food, and whether the photo does. It reads tokens [B, P, channels]."""

    threshold: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.patch = Probe(channels)
        self.photo = Probe(channels)
        self.register_buffer("threshold", torch.zeros(()))

    def food(self, tokens: Tensor) -> Tensor:
        """[B, P], from 0 to 1."""
        return (2 * self.patch(tokens) - 2).sigmoid()

    def pool(self, tokens: Tensor) -> Tensor:
        """[B, channels]: the patches that look most like food, however few they are."""
        return (self.patch(tokens).softmax(1)[..., None] * tokens).sum(1)

    def refusal(self, tokens: Tensor) -> Tensor:
        return self.threshold - self.photo(self.pool(tokens))


class Head(nn.Module):
    """All that is trained by gradients."""

    name_centre: Tensor
    centre: Tensor
    gain: Tensor
    places: Tensor

    def __init__(self, card: Card, channels: int, dropout: float = 0.0) -> None:
        super().__init__()
        assert card.foods is not None
        self.shape = shape = Architecture.model_validate(card.architecture)
        self.structured, self.mean_g, width = shape.ownership, card.foods.mean_g, shape.width
        self.grid = rows, columns = card.image_size[1] // PATCH, card.image_size[0] // PATCH
        y, x = torch.meshgrid((torch.arange(rows) + 0.5) / rows, (torch.arange(columns) + 0.5) / columns, indexing="ij")
        self.register_buffer("places", torch.stack([x.flatten(), y.flatten()], 1), persistent=False)
        self.register_buffer("centre", torch.zeros(channels))  # with `gain`, it standardises the tokens
        self.register_buffer("gain", torch.ones(channels))
        embedding = len(next(iter(card.foods.names.values())).embedding)
        if shape.centred:
            self.register_buffer("name_centre", torch.zeros(embedding))

        self.query = nn.Linear(embedding + 11, width)
        self.memory = nn.Linear(channels, width)
        self.position = nn.Parameter(0.02 * torch.randn(rows * columns, width))
        self.layers = nn.ModuleList(Layer(width, dropout, crosses=True) for _ in range(shape.layers))
        self.density, self.scalar_volume = mlp(width, width // 2, 1), mlp(width, width // 2, 1)
        # One hidden layer on [memory; food], as a sum of its parts.
        self.claim_parts = nn.ModuleList(nn.Linear(inputs, width // 2) for inputs in (width, _GEOMETRY, width))
        self.claim = nn.Linear(width // 2, 1)
        self.patch_key, self.food_key = nn.Linear(width, _MATCH), nn.Linear(width, _MATCH)
        self.background = mlp(channels, width // 2, 1)
        self.height = nn.Sequential(nn.Linear(channels, width), Layer(width, dropout, False), mlp(width, width // 2, 1))

    def forward(self, tokens: Tensor, slots: Slots, food: Tensor | None = None, area: Tensor | None = None) -> Weighed:
        """`tokens` is [B, P, channels].

        `food` [B, P] is the most of each patch that foods may own, and `area` [B] the frame's, in usual ones.
        """
        if self.shape.centred:
            apart = slots.names - self.name_centre
            slots = slots._replace(names=apart * ((apart * apart).sum(2, keepdim=True) + 0.01).rsqrt())
        tokens, present = (tokens - self.centre) * self.gain, slots.present
        reads = zip(slots, (True, self.shape.boxes, self.shape.densities), strict=False)
        names, boxes, densities = (x * (present[..., None] * float(read and self.shape.context)) for x, read in reads)
        box_features, geometry = self._place(boxes)
        has_range = _flag(densities[..., 1:])
        low, high = (
            (densities[..., n : n + 1] + (1 - has_range) * end).clamp(0.01, 10.0).log()
            for n, end in enumerate(ANY_DENSITY)
        )
        foods = self.query(torch.cat([names * names.shape[2] ** 0.5, box_features, has_range, low, high], 2))
        patches, absent = self.memory(tokens) + self.position, (1 - present[:, None]) * _MASKED
        for layer in self.layers:
            foods = layer(foods, absent[:, None], patches, geometry)

        sources = zip(self.claim_parts, (patches, geometry, foods), strict=True)
        of_patch, of_place, of_food = (part(x) for part, x in sources)
        claims = self.claim((of_patch[:, None] + of_place + of_food[:, :, None]).relu()).flatten(2).transpose(1, 2)
        claims = claims + self.patch_key(patches) @ (self.food_key(foods) * _MATCH**-0.5).transpose(1, 2)
        heights = self.height(tokens) if self.structured and self.shape.heights else None
        parts = (claims, self.background(tokens), self.density(foods), self.scalar_volume(foods))
        with torch.autocast(tokens.device.type, enabled=False) if self.training else nullcontext():
            claims, background, density, scalar = (part.float() for part in parts)
            ownership = torch.cat([claims + absent, background + 2.5], 2).softmax(2)
            if food is not None:
                kept = ownership * food[..., None]
                ownership = torch.cat([kept[..., :-1], kept[..., -1:] + (1 - food[..., None])], 2)
            owned = ownership[..., :-1] if heights is None else ownership[..., :-1] * softplus(heights.float() + 0.5)
            volume = owned.mean(1) / _USUAL_SHARE if self.structured else scalar.flatten(1).clamp(-10, 10).exp()
            volume = volume if area is None else volume * area[:, None]
            density = (density + (low + high) / 2).clamp(-10, 10)
            implausible = ((low - density).relu() + (density - high).relu()).flatten(1)
            return Weighed(volume * density.flatten(1).exp() * present * self.mean_g, ownership, implausible, owned)

    def _place(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Each box's features [B, S, 8], and where each patch lies against it [B, S, P, 9]. Zeros with no box."""
        size, centre = boxes[..., 2:] - boxes[..., :2], (boxes[..., 2:] + boxes[..., :2]) / 2
        boxed, size = _flag(size[..., :1]), size.clamp(0.01, 1.0)
        features = torch.cat([boxed, 4 * centre - 2, 3 * size, size.log() + 1], 2)
        features = torch.cat([features, 8 * size[..., :1] * size[..., 1:]], 2) * boxed
        apart, size = self.places - centre[:, :, None], size[:, :, None]
        offset = (2 * apart / size).clamp(-3, 3)  # 1 at the box's edge
        inside = ((size / 2 - apart.abs()) * self.grid[0] + 0.5).clamp(0, 1)
        inside, squares = inside[..., :1] * inside[..., 1:], offset * offset
        near = (-squares[..., :1] - squares[..., 1:]).exp()
        geometry = torch.cat([offset, offset.abs(), 3 * inside, 3 * near, 3 - 3 * inside, 3 * size * inside], 3)
        return features, geometry * boxed[..., None]


class GeoPortion(Model):
    def __init__(self, card: Card, encoders: Sequence[nn.Module] = (), dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape = Architecture.model_validate(card.architecture)
        self.takes_width = card.takes_frame_width
        self.encoders = Encoders([shape.encoder], card.image_size, PATCH, encoders)
        self.head = Head(card, self.encoders.width, dropout)
        self.screen = Screen(self.encoders.width) if shape.screen else None
        # The log of the frame's width, in usual ones, from the mean token.
        self.ruler = Probe(self.encoders.width) if shape.usual_width_cm else None

    def export_plan(self) -> ExportPlan:
        return ExportPlan(body=("encoders",), known_failures=self.encoders.known_failures)

    def forward(self, image: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
        """`inputs` are the frame's width, if the card lists it, and then the slots."""
        return self.answer(self.encoders(planar(image)), *inputs)

    def look(self, tokens: Tensor, frame_width_cm: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        """The head's `food` and `area`. A width [B] of 0 is unknown, and is guessed."""
        food = self.screen.food(tokens) if self.screen else None
        if not (self.ruler and self.shape.usual_width_cm):
            return food, None
        width = self.ruler(tokens.mean(1)).clamp(-2, 2).exp()
        if frame_width_cm is not None:
            width = width + _flag(frame_width_cm) * (frame_width_cm * (1 / self.shape.usual_width_cm) - width)
        return food, width * width

    def answer(self, encoded: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
        """All that follows the encoders."""
        tokens = encoded[:, 1:]
        seen = self.look(tokens, inputs[0] if self.takes_width else None)
        grams, ownership, _, volumes = self.head(tokens, Slots(*inputs[int(self.takes_width) :]), *seen)
        spread = (volumes * (grams / (volumes.sum(1) + 1e-6))[:, None]).sum(2).unflatten(1, self.head.grid)
        ownership = ownership.transpose(1, 2).unflatten(2, self.head.grid)
        outputs = {"mass_g": grams.sum(1), FOOD_MASS: grams, OWNERSHIP: ownership, MASS_MAP: spread}
        return outputs | ({REFUSAL: self.screen.refusal(tokens)} if self.screen else {})
