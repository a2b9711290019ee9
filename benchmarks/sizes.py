"""`starter-tiny` at each input size, after the same short run on Nutrition5k: error against latency."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from portion_export import export, open_model
from portion_export.benchmark.timing import time_together
from portion_toolkit.training import MobileRecipe, train
from portion_toolkit.training.mobile.recipe import SIZES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    cards, calls = {}, []
    for name, size in SIZES.items():
        run, out = arguments.folder / name, arguments.folder / f"{name}-exports"
        cards[name] = train(arguments.data, run, recipe=MobileRecipe(epochs=12, image_size=size, clouds=False))
        if not (out / "onnx").exists():
            export(run, target="onnx", precision="int8", out=out)
        calls.append(partial(open_model(out / "onnx"), np.full((*size[::-1], 3), 128, np.uint8)))
    print("| size | ms | validation | given the width | test | given the width |")
    for (name, card), timing in zip(cards.items(), time_together(calls), strict=True):
        errors = [each for split in card.error.values() for each in (split.pmae, split.pmae_given_frame_width)]
        cells = [f"{each['energy_kcal']:.1f} / {each['mass_g']:.1f}" for each in errors]
        print(f"| {name} | {timing.median_ms:.2f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
