"""The phone model: every patch of the photo holds an amount of each quantity, and the amounts add up."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import CLASS_SCORES, MASS_MAP, PATCH, REFUSAL, Card, bounds
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import Size
from portion_toolkit.models.pointnet import adapter
from portion_toolkit.models.uncertainty import USUAL_WIDTH_CM, Uncertainty
from portion_toolkit.quantization.chain import trace

# One offset and one scale for all three colours, so that the photo's bytes are already on an int8 grid.
PIXEL_ZERO, PIXEL_SCALE = 116, 1 / 58
_FOOD_PATCHES = 24  # on a typical plate


def normalise(pixels: Tensor) -> Tensor:
    return (pixels.float() - PIXEL_ZERO) * PIXEL_SCALE


def softplus(x: Tensor) -> Tensor:
    """Spelt out, because the Neural Engine's own softplus returns 0 above about 10.4."""
    return F.relu(x) + torch.log(torch.exp(-x.abs()) + 1)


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

    def __init__(self, net: timm.models.MobileNetV3, width: int, size: Size, quick: bool) -> None:
        """The `quick` body has a stem of its own down to stride 16, and no kernel of 5 x 5. Format 1 has the other."""
        super().__init__()
        *before, last = net.blocks[2]
        net.blocks[2][-1] = _ScaledSkip(last, torch.stack([block.pw_proj.bn.weight for block in before]).norm(dim=0))
        self.coarse = net.blocks[3]  # stride 32
        if quick:
            # Dense layers are where int8 gains on every CPU. Without a dot-product instruction, depthwise ones lose.
            strided = _conv(3, 32, 4, stride=4), _conv(32, 64, 3, stride=2), _conv(64, 128, 3, stride=2)
            self.stem = nn.Sequential(*strided, _conv(128, _width(before[0]))[:2])
            self.fine = net.blocks[2][1:]
            for layer in (*self.fine.modules(), *self.coarse.modules()):
                if isinstance(layer, nn.Conv2d) and layer.kernel_size == (5, 5):
                    layer.weight = nn.Parameter(layer.weight[..., 1:4, 1:4].clone())
                    layer.kernel_size, layer.padding = (3, 3), (1, 1)
        else:
            self.stem, self.fine = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0]), net.blocks[1:3]
        neck = 96 if quick else 128
        self.from_fine, self.from_coarse = _conv(_width(self.fine), neck), _conv(_width(self.coarse), neck)
        self.upsample = nn.Upsample((size[1] // PATCH, size[0] // PATCH), mode="bilinear")
        self.mix = nn.Sequential(_conv(neck, neck, 3, groups=neck), _conv(neck, width))
        if not quick:
            self.mix.append(_conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(self.stem(x))
        return self.mix(self.from_fine(fine) + self.upsample(self.from_coarse(self.coarse(fine))))


class Head(nn.Module):
    """Patch features to the card's outputs. It stays in float: one int8 scale cannot serve grams and kcal alike."""

    units: Tensor

    def __init__(self, width: int, means: dict[str, float], classes: int, geometry: int, judges: bool) -> None:
        """`geometry` is the width of the adapter, if a cloud has taught one. Models of format 1 have no judge."""
        super().__init__()
        self.means = means
        self.register_buffer("units", torch.tensor(list(means.values())), persistent=False)
        self.amount = nn.Linear(width, len(means))
        self.classify = nn.Linear(width, classes) if classes else None
        self.adapter = adapter(width, geometry) if geometry else None
        self.judge = Uncertainty(width, len(means)) if judges else None
        if geometry:
            self.steer = nn.Linear(geometry, len(means), bias=False)
            nn.init.zeros_(self.steer.weight)

    @torch.no_grad()
    def expect(self, gain: Tensor) -> None:
        """Give the same answers from features whose channels have been multiplied by `gain`."""
        assert self.judge is not None
        for layer in (
            self.amount,
            self.classify,
            self.adapter and self.adapter[0],
            self.judge.whole[0],
            self.judge.food,
        ):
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
            shares = shares * self.judge.log_gain.exp().view(-1, 1, 1)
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
        log_width, no_food = self.judge(pooled)
        width, given = log_width.exp(), torch.zeros_like(log_width)
        if frame_width_cm is not None:
            given = (1000 * frame_width_cm[:, None]).clamp(0, 1)  # arithmetic, which every accelerator has
            width = width + given * (frame_width_cm[:, None] * (1 / USUAL_WIDTH_CM) - width)
        area = width * width
        totals = totals * area
        lows, highs = zip(*map(bounds, self.means), strict=True)
        outputs = self._in_units([totals, *self.judge.interval(totals, pooled, given)], [*self.means, *lows, *highs])
        outputs |= classes | {REFUSAL: self.judge.refusal(features, pooled, no_food)[:, 0]}
        if "mass_g" in self.means:
            grams = area[..., None] * (self.means["mass_g"] / (shares.shape[2] * shares.shape[3]))
            outputs[MASS_MAP] = shares[:, list(self.means).index("mass_g")] * grams
        return outputs

    def _in_units(self, parts: list[Tensor], names: list[str]) -> dict[str, Tensor]:
        values = torch.cat(parts, 1) * self.units.repeat(len(parts))
        return dict(zip(names, values.unbind(1), strict=True))


class Mobile(nn.Module):
    def __init__(self, card: Card, encoder: nn.Module | None = None) -> None:
        """`encoder` is the card's timm model with pretrained weights. Left out, its weights are random."""
        super().__init__()
        name, self.width = str(card.architecture["encoder"]), int(str(card.architecture["width"]))
        if name not in timm.list_models("mobilenetv4_conv*"):  # timm would follow "hf-hub:..." to the network
            raise InputError(f"The model names an encoder that is not one of timm's mobilenetv4_conv: {name}.")
        quick = card.architecture.get("stem") == "quick"
        self.body = trace(Body(encoder or timm.create_model(name), self.width, card.image_size, quick))
        self.head = Head(
            self.width, card.means, len(card.classes), int(str(card.architecture.get("geometry", 0))), card.judges
        )

    def forward(self, image: Tensor, frame_width_cm: Tensor | None = None) -> dict[str, Tensor]:
        """`image` is [B, H, W, 3] uint8. `frame_width_cm` [B] is what its width spans, or 0 for the model to guess."""
        return self.head(self.body(normalise(image.permute(0, 3, 1, 2))), frame_width_cm)
