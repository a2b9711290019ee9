"""Make the pictures that teach refusal: what two ImageNet classifiers imagine things that are not food to be.

No photo goes in. Noise is optimised until the classifiers name the class and their batch norms see the statistics that
they were trained on (DeepInversion: Yin et al., 2020).
"""

import argparse
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.training.augment.backgrounds import IMAGINED, IMAGINED_SIDE
from portion_toolkit.training.device import mixed_precision, training_device

CLASSIFIERS = ("resnet18.a1_in1k", "mobilenetv4_conv_small.e2400_r224_in1k")
FOODS = [*range(923, 958), *range(959, 966), 987]
# Shops, cookware, tableware, shellfish, drinks and fungi: their photos often hold food.
DOUBTFUL = [*range(118, 125), 415, 467, 509, 521, 532, 544, 567, 582, 659, 762, 766, 809, 868, 891, 909]
DOUBTFUL += [*range(966, 970), *range(991, 999)]
SCENERY = [*range(970, 981), *range(984, 987), 989]  # rare among the classes, and common in a camera roll
COLUMNS = 16
GROUP = 4
# Turns independent numbers into colours that go together as a photo's do.
COLOURS = torch.tensor([[1.0, 0.35, 0.1], [1.0, 0.0, -0.2], [1.0, -0.4, 0.1]])


def imagine(models: list[nn.Module], classes: Tensor, steps: int) -> Tensor:
    device = classes.device
    side = 5 * IMAGINED_SIDE // 4
    mismatches = []

    def compare(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        # In a large batch, a few black and white pictures would supply the statistics for all.
        variance, mean = torch.var_mean(inputs[0].unflatten(0, (-1, GROUP)), (1, 3, 4))
        assert isinstance(norm.running_mean, Tensor) and isinstance(norm.running_var, Tensor)
        spread = (norm.running_var + 1e-3).sqrt()
        off = (mean - norm.running_mean).square() + ((variance + 1e-3).sqrt() - spread).square()
        mismatches.append((off / spread.square().mean()).mean(1).sqrt().mean())

    norms = [layer for model in models for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(compare) for norm in norms]
    layers = [
        (0.1 * torch.randn(len(classes), 3, side >> n, side >> n, device=device)).requires_grad_() for n in range(5)
    ]
    optimiser = torch.optim.Adam(layers, 0.08, (0.6, 0.95))
    colours = COLOURS.to(device)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    centre, spread = (
        torch.tensor(each, device=device).view(3, 1, 1)
        for each in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    )

    def picture() -> Tensor:
        total = layers[-1]
        for n in reversed(range(len(layers) - 1)):
            total = F.interpolate(total, scale_factor=2, mode="bilinear") + (0.35, 0.7, 1, 1)[n] * layers[n]
        return torch.einsum("ck,bkhw->bchw", colours, total).sigmoid()

    for _ in range(steps):
        image = picture()
        turn = torch.eye(2, 3, device=device) * torch.empty(len(image), 1, 1, device=device).uniform_(0.7, 1.05)
        warp = turn + 0.07 * torch.randn_like(turn)
        warp[:, 0] *= torch.randn_like(warp[:, 0, :1]).sign()
        seen = F.grid_sample(image, F.affine_grid(warp, list(image.shape), False), "bilinear", "reflection", False)
        seen = ((seen - centre) / spread + 0.05 * torch.randn_like(seen)).contiguous(memory_format=torch.channels_last)
        mismatches.clear()
        with mixed_precision():
            wrong = sum(F.cross_entropy(model(seen), classes) for model in models)
        rough = image.diff(dim=2).abs().mean() + image.diff(dim=3).abs().mean()
        exposed = (image.mean((1, 2, 3)) - 0.45).square().mean() + ((image - 0.5).abs() - 0.4).relu().mean()
        optimiser.zero_grad()
        (0.25 * wrong + 8 * torch.stack(mismatches).mean() + 2.5 * rough + 5 * exposed).backward()
        optimiser.step()
        schedule.step()
    for hook in hooks:
        hook.remove()
    return F.interpolate(picture().detach(), IMAGINED_SIDE, mode="bilinear", antialias=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=IMAGINED)
    parser.add_argument("--rows", type=int, default=30, help="Of 16 pictures each.")
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    device = training_device()
    models = [timm.create_model(name, pretrained=True).eval().requires_grad_(False) for name in CLASSIFIERS]
    models = [model.to(device, memory_format=torch.channels_last) for model in models]
    others = torch.tensor([n for n in range(1000) if n not in FOODS + DOUBTFUL] + 12 * SCENERY)
    classes = others[torch.randperm(len(others))[: arguments.rows * COLUMNS]]
    pictures = (255 * imagine(models, classes.to(device), arguments.steps)).round().byte().cpu()
    sheet = pictures.unflatten(0, (-1, COLUMNS)).permute(0, 3, 1, 4, 2).reshape(-1, COLUMNS * IMAGINED_SIDE, 3)
    Image.fromarray(sheet.numpy()).save(arguments.out, quality=70)


if __name__ == "__main__":
    main()
