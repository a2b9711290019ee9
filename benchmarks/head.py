"""What GeoPortion's head adds to its backbone's time, with five foods, on one thread.

    python benchmarks/head.py RUN [--executorch]

The whole network and the backbone alone take turns, in float.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from portion_export.benchmark.timing import time_together
from portion_export.gate.attempt import convert
from portion_export.gate.photos import CHECK_PICTURES
from portion_export.gate.synthetic_foods import synthetic_foods
from portion_export.opening import open_file
from portion_export.run_source import source_of
from portion_toolkit.artifact.card import FOOD_MASS, MASS_MAP, OWNERSHIP, REFUSAL
from portion_toolkit.inference import slots
from portion_toolkit.inference.checkpoint import Checkpoint, load_checkpoint
from portion_toolkit.io.photo import load_photo
from portion_toolkit.papers.geoportion.model import GeoPortion


class Headless(GeoPortion):
    """The same ports, with next to nothing behind the backbone."""

    def answer(self, encoded: Tensor, *slots: Tensor) -> dict[str, Tensor]:
        names = ("mass_g", FOOD_MASS, OWNERSHIP, MASS_MAP, REFUSAL)
        return dict(zip(names, encoded[:, 0, : len(names)].unbind(1), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--executorch", action="store_true", help="On that too, which takes minutes to convert.")
    given = parser.parse_args()
    torch.set_num_threads(1)
    whole, backbone = load_checkpoint(given.run), load_checkpoint(given.run)
    backbone.model.__class__ = Headless
    backbone.model.add_module("head", nn.Identity())
    card = whole.card
    pixels = load_photo(CHECK_PICTURES / "plate-03.jpg", card.image_size)
    foods = slots.fill(card, synthetic_foods(card, 5, 0), card.image_size)

    def exported(target: str, model: Checkpoint) -> Callable[..., object]:
        with tempfile.TemporaryDirectory() as folder:
            return open_file(target, convert(source_of(model), target, "fp32", Path(folder)))

    runtimes: dict[str, Callable[[Checkpoint], Callable[..., object]]] = {"PyTorch": lambda model: model}
    runtimes["ONNX Runtime"] = partial(exported, "onnx")
    runtimes |= {"ExecuTorch": partial(exported, "executorch")} if given.executorch else {}
    print("| runtime | backbone, ms | with the head | added |\n|---|--:|--:|--:|")
    for name, load in runtimes.items():
        runs = [partial(load(model), pixels, foods=foods) for model in (backbone, whole)]
        alone, both = (timing.median_ms for timing in time_together(runs))
        print(f"| {name} | {alone:.0f} | {both:.0f} | {both / alone - 1:.0%} |", flush=True)


if __name__ == "__main__":
    main()
