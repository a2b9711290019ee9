"""The phone model: every patch of the photo holds an amount of each quantity, and the amounts add up."""

from typing import Literal

import timm
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import CLASS_SCORES, MASS_MAP, REFUSAL, Card, bounds
from portion_toolkit.io.photo import Size
from portion_toolkit.models.backbones import Backbone, backbone_of
from portion_toolkit.models.finder import FoodFinder, FoodMaps
from portion_toolkit.models.layers import softplus
from portion_toolkit.models.pointnet import adapter
from portion_toolkit.models.uncertainty import USUAL_WIDTH_CM, Uncertainty
from portion_toolkit.quantization.chain import trace
from portion_toolkit.quantization.plan import ExportPlan

PATCH = 16  # the side of a patch, in pixels
# One offset and one scale for all three colours, so that the photo's bytes are already on an int8 grid.
PIXEL_ZERO, PIXEL_SCALE = 116, 1 / 58
_FOOD_PATCHES = 24  # on a typical plate


class Architecture(BaseModel):
    encoder: str  # one of `BACKBONES`
    width: int
    stem: Literal["quick"] | None = None  # None, as in format 1: the backbone's own
    geometry: int = 0  # the width of the adapter, if a cloud has taught one


def normalise(pixels: Tensor) -> Tensor:
    return (pixels.float() - PIXEL_ZERO) * PIXEL_SCALE


def _conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def _pool(maps: Tensor) -> Tensor:
    """XNNPACK takes a mean only in this form."""
    return maps.mean((2, 3), keepdim=True).flatten(1)


def _width(stage: nn.Module) -> int:
    return [layer for layer in stage.modules() if isinstance(layer, nn.Conv2d)][-1].out_channels


class _ScaledSkip(nn.Module):
    """A residual block whose skip path has a scale for each channel.

    The block that ends MobileNetV4's stride-16 stage makes a third of its channels 30 times as loud as most. With a
    plain skip, no rescaling could fill int8's levels both before and after it.
    """

    def __init__(self, block: nn.Module, spread: Tensor) -> None:
        """`spread` is the standard deviation of each input channel, so that the skip starts as nearly the identity."""
        super().__init__()
        conv, norm = nn.Conv2d(len(spread), len(spread), 1, groups=len(spread), bias=False), nn.BatchNorm2d(len(spread))
        nn.init.ones_(conv.weight)
        norm.weight.data.copy_(spread)
        vars(block)["has_skip"] = False
        self.block, self.skip = block, nn.Sequential(conv, norm)

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x) + self.skip(x)


class Body(nn.Module):
    """Normalised pixels [B, 3, H, W] to patch features [B, width, H/16, W/16]. This is the part that runs in int8."""

    def __init__(self, net: timm.models.MobileNetV3, backbone: Backbone, width: int, size: Size, quick: bool) -> None:
        """The `quick` body has a stem of its own down to stride 16, and no kernel of 5 x 5. Format 1 has the other."""
        super().__init__()
        *before, last = (block for stage in backbone.fine for block in net.blocks[stage])
        if backbone.scaled_skip:
            last = _ScaledSkip(last, torch.stack([block.pw_proj.bn.weight for block in before]).norm(dim=0))
            net.blocks[backbone.fine[-1]][-1] = last
        self.coarse = net.blocks[backbone.coarse]
        if quick:
            # Dense layers are where int8 gains on every CPU. Without a dot-product instruction, depthwise ones lose.
            strided = _conv(3, 32, 4, stride=4), _conv(32, 64, 3, stride=2), _conv(64, 128, 3, stride=2)
            self.stem = nn.Sequential(*strided, _conv(128, _width(before[0]))[:2])
            self.fine = nn.Sequential(*before, last)[1:]
            for layer in (*self.fine.modules(), *self.coarse.modules()):
                if isinstance(layer, nn.Conv2d) and layer.kernel_size == (5, 5):
                    layer.weight = nn.Parameter(layer.weight[..., 1:4, 1:4].clone())
                    layer.kernel_size, layer.padding = (3, 3), (1, 1)
        else:
            self.stem = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0])
            self.fine = net.blocks[1 : backbone.coarse]
        neck = 96 if quick else 128
        self.from_fine, self.from_coarse = _conv(_width(self.fine), neck), _conv(_width(self.coarse), neck)
        self.upsample = nn.Upsample((size[1] // PATCH, size[0] // PATCH), mode="bilinear")
        self.mix = nn.Sequential(_conv(neck, neck, 3, groups=neck), _conv(neck, width))
        if not quick:
            self.mix.append(_conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(self.stem(x))
        return self.mix(self.from_fine(fine) + self.upsample(self.from_coarse(self.coarse(fine))))


def replaced_layers(net: timm.models.MobileNetV3, backbone: Backbone) -> nn.Module:
    """Those that the quick stem stands in for."""
    first = backbone.fine[0]
    return nn.Sequential(net.conv_stem, net.bn1, net.blocks[:first], net.blocks[first][0])


class Head(nn.Module):
    """Patch features to the card's outputs. It stays in float: one int8 scale cannot serve grams and kcal alike."""

    units: Tensor

    def __init__(self, width: int, means: dict[str, float], classes: int, geometry: int, uncertainty: bool) -> None:
        """`geometry` is the width of the adapter, if a cloud has taught one. Format 1 has no `Uncertainty`."""
        super().__init__()
        self.means = means
        self.register_buffer("units", torch.tensor(list(means.values())), persistent=False)
        self.amount = nn.Linear(width, len(means))
        self.classify = nn.Linear(width, classes) if classes else None
        self.adapter = adapter(width, geometry) if geometry else None
        self.judge = Uncertainty(width, len(means)) if uncertainty else None  # saved weights have this name
        if geometry:
            self.steer = nn.Linear(geometry, len(means), bias=False)
            nn.init.zeros_(self.steer.weight)

    @property
    def uncertainty(self) -> Uncertainty:
        assert self.judge is not None
        return self.judge

    @torch.no_grad()
    def expect(self, gain: Tensor) -> None:
        """Give the same answers from features whose channels have been multiplied by `gain`."""
        first_of_adapter = self.adapter and self.adapter[0]
        for layer in (self.amount, self.classify, first_of_adapter, self.uncertainty.whole[0], self.uncertainty.food):
            if isinstance(layer, nn.Linear):
                layer.weight /= gain

    def geometry(self, features: Tensor) -> Tensor:
        """The adapter's stand-in for the cloud teacher's features."""
        patches = features.permute(0, 2, 3, 1)
        return self._adapt(features, self.amount(patches) - 2)

    def _adapt(self, features: Tensor, logits: Tensor) -> Tensor:
        """It reads a sum over the food, so the table around it makes no difference."""
        assert self.adapter is not None
        food = logits.mean(3).sigmoid().detach()[:, None]
        return self.adapter(_pool(features * food) * (food.shape[2] * food.shape[3] / _FOOD_PATCHES))

    def shares(self, features: Tensor, geometry: Tensor | None = None) -> Tensor:
        """[B, Q, h, w]. A photo's mean over patches is its amount, in means, if its frame has the usual width."""
        patches = features.permute(0, 2, 3, 1)
        logits = self.amount(patches) - 2  # once only: XNNPACK cannot partition a graph that uses a weight twice
        shares = 4 * softplus(logits).permute(0, 3, 1, 2)
        if self.judge is not None:
            shares = shares * self.uncertainty.log_gain.exp().view(-1, 1, 1)
        if self.adapter is None:
            return shares
        gain = (0.25 * self.steer(self._adapt(features, logits) if geometry is None else geometry)).sigmoid()
        return shares * (2 * gain).view(len(shares), -1, 1, 1)

    def forward(self, features: Tensor, frame_width_cm: Tensor | None = None) -> dict[str, Tensor]:
        shares, pooled = self.shares(features), _pool(features)
        totals = shares.mean((2, 3))
        classes = {} if self.classify is None else {CLASS_SCORES: self.classify(pooled).softmax(-1)}
        if self.judge is None:
            return self._in_units([totals], list(self.means)) | classes
        log_width, no_food = self.uncertainty(pooled)
        width, given = log_width.exp(), torch.zeros_like(log_width)
        if frame_width_cm is not None:
            given = (1000 * frame_width_cm[:, None]).clamp(0, 1)  # arithmetic, which every accelerator has
            width = width + given * (frame_width_cm[:, None] * (1 / USUAL_WIDTH_CM) - width)
        area = width * width
        totals = totals * area
        lows, highs = zip(*map(bounds, self.means), strict=True)
        outputs = self._in_units(
            [totals, *self.uncertainty.interval(totals, pooled, given)], [*self.means, *lows, *highs]
        )
        outputs |= classes | {REFUSAL: self.uncertainty.refusal(features, pooled, no_food)[:, 0]}
        if "mass_g" in self.means:
            grams = area[..., None] * (self.means["mass_g"] / (shares.shape[2] * shares.shape[3]))
            outputs[MASS_MAP] = shares[:, list(self.means).index("mass_g")] * grams
        return outputs

    def _in_units(self, parts: list[Tensor], names: list[str]) -> dict[str, Tensor]:
        values = torch.cat(parts, 1) * self.units.repeat(len(parts))
        return dict(zip(names, values.unbind(1), strict=True))


class Mobile(FoodFinder):
    gains_from_gpu = False

    def __init__(self, card: Card, encoder: nn.Module | None = None) -> None:
        """`encoder` is the card's timm model with pretrained weights. Left out, its weights are random."""
        super().__init__()
        shape = Architecture.model_validate(card.architecture)
        backbone = backbone_of(shape.encoder)
        net = encoder or timm.create_model(shape.encoder)
        self.width = shape.width
        self.image_size = card.image_size
        self.body = trace(Body(net, backbone, shape.width, card.image_size, quick=shape.stem == "quick"))
        self.head = Head(shape.width, card.means, len(card.classes), shape.geometry, card.refuses)

    def export_plan(self) -> ExportPlan:
        return ExportPlan(body=("body",), scheme="static", pixel_zero=PIXEL_ZERO, pixel_scale=PIXEL_SCALE)

    @torch.no_grad()
    def look(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """`Head.shares`, and each patch's log odds of food [B, 1, h, w], for [B, 3, H, W] on 0..255 of any size."""
        images = normalise(images.to(self.head.units.device))
        features = self.body(F.interpolate(images, self.image_size[::-1], mode="bilinear", antialias=True))
        return self.head.shares(features), self.head.uncertainty.food(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def find_food(self, images: Tensor) -> FoodMaps:
        shares, odds = self.look(images)
        grams = shares[:, :1]
        return FoodMaps(grams / grams.amax((2, 3), keepdim=True), odds.sigmoid())

    def forward(self, image: Tensor, frame_width_cm: Tensor | None = None) -> dict[str, Tensor]:
        """`image` is [B, H, W, 3] uint8. `frame_width_cm` [B] is what its width spans, or 0 for the model to guess."""
        return self.head(self.body(normalise(image.permute(0, 3, 1, 2))), frame_width_cm)
