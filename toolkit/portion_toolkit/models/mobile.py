"""The phone model: every patch of the photo holds an amount of each quantity, and the amounts add up."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.card import CLASS_SCORES, Card
from portion_toolkit.errors import InputError
from portion_toolkit.models.pointnet import adapter
from portion_toolkit.quantization.chain import trace

# One offset and one scale for all three colours, so that the photo's bytes are already on an int8 grid.
PIXEL_ZERO, PIXEL_SCALE = 116, 1 / 58
PATCH = 16
_FOOD_PATCHES = 24  # on a typical plate


def normalise(pixels: Tensor) -> Tensor:
    return (pixels.float() - PIXEL_ZERO) * PIXEL_SCALE


def softplus(x: Tensor) -> Tensor:
    """Spelt out, because the Neural Engine's own softplus returns 0 above about 10.4."""
    return F.relu(x) + torch.log(torch.exp(-x.abs()) + 1)


def _conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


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

    def __init__(self, net: timm.models.MobileNetV3, width: int) -> None:
        super().__init__()
        *before, last = net.blocks[2]
        net.blocks[2][-1] = _ScaledSkip(last, torch.stack([block.pw_proj.bn.weight for block in before]).norm(dim=0))
        self.stem = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0])  # stride 4
        self.fine, self.coarse = net.blocks[1:3], net.blocks[3]  # strides 16 and 32
        fine_width, coarse_width = self._widths()
        self.from_fine, self.from_coarse = _conv(fine_width, 128), _conv(coarse_width, 128)
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.mix = nn.Sequential(_conv(128, 128, 3, groups=128), _conv(128, width), _conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(self.stem(x))
        return self.mix(self.from_fine(fine) + self.upsample(self.from_coarse(self.coarse(fine))))

    def _widths(self) -> list[int]:
        stages = (self.fine, self.coarse)
        return [[m for m in stage.modules() if isinstance(m, nn.Conv2d)][-1].out_channels for stage in stages]


class Head(nn.Module):
    """Patch features to the card's outputs. It stays in float: one int8 scale cannot serve grams and kcal alike."""

    def __init__(self, width: int, means: dict[str, float], classes: int, geometry: int) -> None:
        """`geometry` is the width of the adapter. A model that no cloud has taught has none."""
        super().__init__()
        self.means = means
        self.amount = nn.Linear(width, len(means))
        self.classify = nn.Linear(width, classes) if classes else None
        self.adapter = adapter(width, geometry) if geometry else None
        if geometry:
            self.steer = nn.Linear(geometry, len(means), bias=False)
            nn.init.zeros_(self.steer.weight)

    def geometry(self, features: Tensor) -> Tensor:
        """The adapter's stand-in for the cloud teacher's features."""
        patches = features.permute(0, 2, 3, 1)
        return self._adapt(patches, self.amount(patches) - 2)

    def _adapt(self, patches: Tensor, logits: Tensor) -> Tensor:
        """It reads a sum over the food, so a close-up gives the same as the whole photo."""
        assert self.adapter is not None
        food = logits.mean(3, keepdim=True).sigmoid().detach()
        return self.adapter((patches * food).sum((1, 2)) * (1 / _FOOD_PATCHES))

    def shares(self, features: Tensor, geometry: Tensor | None = None) -> Tensor:
        """[B, Q, h, w]. A photo's mean over patches is its amount, as a multiple of the training set's mean."""
        patches = features.permute(0, 2, 3, 1)
        logits = self.amount(patches) - 2  # once only: XNNPACK cannot partition a graph that uses a weight twice
        shares = 4 * softplus(logits).permute(0, 3, 1, 2)
        if self.adapter is None:
            return shares
        gain = (0.25 * self.steer(self._adapt(patches, logits) if geometry is None else geometry)).sigmoid()
        return shares * (2 * gain).view(len(shares), -1, 1, 1)

    def class_logits(self, features: Tensor) -> Tensor:
        assert self.classify is not None
        return self.classify(features.mean((2, 3)))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        totals = self.shares(features).mean((2, 3))
        outputs = {name: totals[:, n] * mean for n, (name, mean) in enumerate(self.means.items())}
        if self.classify is not None:
            outputs[CLASS_SCORES] = self.class_logits(features).softmax(-1)
        return outputs


class Mobile(nn.Module):
    def __init__(self, card: Card, encoder: nn.Module | None = None) -> None:
        """`encoder` is the card's timm model with pretrained weights. Left out, its weights are random."""
        super().__init__()
        name, self.width = str(card.architecture["encoder"]), int(str(card.architecture["width"]))
        if name not in timm.list_models("mobilenetv4_conv*"):  # timm would follow "hf-hub:..." to the network
            raise InputError(f"The model names an encoder that is not one of timm's mobilenetv4_conv: {name}.")
        self.body = trace(Body(encoder or timm.create_model(name), self.width))
        self.head = Head(self.width, card.means, len(card.classes), int(str(card.architecture.get("geometry", 0))))

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """`image` is [B, H, W, 3] uint8."""
        return self.head(self.body(normalise(image.permute(0, 3, 1, 2))))
