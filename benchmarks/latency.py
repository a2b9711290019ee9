"""The starter's int8 files against PortionNet's encoders in float: one thread, one run, the models taking turns.

    python benchmarks/latency.py

The encoders (ViT-B/16 and ResNet-18 at 224 px) have random weights, which take as long as trained ones.
"""

import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from portion_export.bench import cpu_name, time_together
from portion_export.gate import convert
from portion_export.quiet import quietly
from portion_export.runners import open_file
from portion_export.targets import TARGETS, TargetName
from portion_toolkit.card import Card, dish_ports
from portion_toolkit.checkpoint import load_checkpoint
from portion_toolkit.models.mobile import normalise
from portion_toolkit.run_folder import STARTER

TIMED: tuple[TargetName, ...] = ("onnx", "executorch")


class PortionNetEncoders(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vit = timm.create_model("vit_base_patch16_224", num_classes=0)
        self.resnet = timm.create_model("resnet18", num_classes=0)
        self.head = nn.Linear(768 + 512, 1)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        x = normalise(image).permute(0, 3, 1, 2).contiguous()
        return (self.head(torch.cat([self.vit(x), self.resnet(x)], 1))[0],)


def save_encoders(target: TargetName, path: Path) -> Path:
    inputs, outputs = dish_ports((224, 224), ["mass_g"], [])
    card = Card(recipe="encoders", architecture={}, inputs=inputs, outputs=outputs, means={"mass_g": 1})
    example = torch.zeros(inputs[0].shape, dtype=torch.uint8)
    with quietly():
        import_module(f"portion_export.targets.{target}").save(PortionNetEncoders().eval(), example, card, path)
    return path


def main() -> None:
    torch.set_num_threads(1)
    starter, random = load_checkpoint(STARTER), np.random.default_rng(0)
    print(f"{cpu_name()}, one thread\n\n| runtime | model | MB | median ms | times faster |\n|---|---|--:|--:|--:|")
    for target in TIMED:
        with (
            tempfile.TemporaryDirectory() as big,
            tempfile.TemporaryDirectory() as fp32,
            tempfile.TemporaryDirectory() as int8,
        ):
            files = {
                "PortionNet's encoders, float": save_encoders(target, Path(big, TARGETS[target].file)),
                "starter, float": convert(starter, target, "fp32", Path(fp32)),
                "starter, int8": convert(starter, target, "int8", Path(int8)),
            }
            runners = [open_file(target, path) for path in files.values()]
            pictures = [random.integers(256, size=each.card.inputs[0].shape[1:], dtype=np.uint8) for each in runners]
            timings = time_together(list(zip(runners, pictures, strict=True)), rounds=8, calls=5)
            for (name, path), timing in zip(files.items(), timings, strict=True):
                size, ratio = path.stat().st_size / 1e6, timings[0].median_ms / timing.median_ms
                print(f"| {runners[0].runtime} | {name} | {size:.2f} | {timing.median_ms:.2f} | {ratio:.0f} |")


if __name__ == "__main__":
    main()
