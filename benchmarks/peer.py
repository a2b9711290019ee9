"""The peer that a user would train first: MobileNetV4-S with a pooled head, plainly fine-tuned on whole photos.

Of three learning rates, the one with the least validation error is kept.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from portion_toolkit.artifact.card import Seen
from portion_toolkit.artifact.tensors import load_tensors, save_tensors
from portion_toolkit.data import Sample, label_column, read_dataset
from portion_toolkit.data.splits import cut
from portion_toolkit.io.photo import load_photo
from portion_toolkit.training.augment.transforms import jitter
from portion_toolkit.training.device import training_device

ENCODER, SIZE = "mobilenetv4_conv_small.e2400_r224_in1k", (256, 192)
QUANTITIES = ("mass_g", "energy_kcal", "fat_g", "carb_g", "protein_g")
RATES, EPOCHS, BATCH = (1e-4, 3e-4, 1e-3), 60, 16


class Peer(nn.Module):
    """Normalised pixels [B, 3, H, W] to the quantities [B, Q], as multiples of their means."""

    means: Tensor

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.net = timm.create_model(ENCODER, pretrained=pretrained, num_classes=len(QUANTITIES))
        nn.init.zeros_(self.net.classifier.weight)
        nn.init.ones_(self.net.classifier.bias)
        self.register_buffer("means", torch.ones(len(QUANTITIES)))

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)


def normalise(pixels: Tensor) -> Tensor:
    """[B, 3, H, W] on 0..255, by ImageNet's statistics."""
    mean, std = (pixels.new_tensor(each).view(3, 1, 1) for each in ((124, 116, 104), (58.4, 57.1, 57.4)))
    return (pixels - mean) / std


def load(path: Path) -> Peer:
    peer = Peer()
    peer.load_state_dict(load_tensors(path))
    return peer.eval()


def tensors(samples: list[Sample]) -> tuple[Tensor, Tensor]:
    photos = np.stack([load_photo(sample.photo, SIZE) for sample in samples])
    labels = np.stack([label_column(samples, name) for name in QUANTITIES], 1).astype(np.float32)
    return torch.from_numpy(photos).to(training_device()), torch.from_numpy(labels).to(training_device())


def fine_tune(photos: Tensor, labels: Tensor, rate: float) -> Peer:
    torch.manual_seed(0)
    peer, steps = Peer(pretrained=True).to(photos.device), EPOCHS * len(photos) // BATCH
    peer.means = labels.mean(0)
    optimiser = torch.optim.AdamW(peer.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randperm(len(photos))[:BATCH]
        images, _ = jitter(photos[rows], labels.new_zeros(BATCH, 1, 1, 1))
        optimiser.zero_grad()
        (peer(normalise(images)) - labels[rows] / peer.means).abs().mean().backward()
        optimiser.step()
        schedule.step()
    return peer.eval()


def train(data: Path, out: Path) -> None:
    splits = cut(read_dataset(data).samples, Seen(), 0)
    training, (photos, labels) = tensors(splits["train"]), tensors(splits["val"])
    errors = {}
    for rate in RATES:
        peer = fine_tune(*training, rate)
        with torch.no_grad():
            found = peer(normalise(photos.permute(0, 3, 1, 2).float())) * peer.means
        errors[peer] = 100 * ((found - labels).abs().mean(0) / labels.mean(0))[:2].mean().item()
        print(f"rate {rate:g}: validation PMAE of mass and kcal {errors[peer]:.1f}", flush=True)
    save_tensors(min(errors, key=errors.__getitem__).state_dict(), out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Nutrition5k")
    parser.add_argument("out", type=Path, help="A .safetensors file to write")
    train(**vars(parser.parse_args()))
