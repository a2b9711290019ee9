"""Both recipes on real photos, with and without clouds from estimated depth. The same command resumes it.

    python benchmarks/teachers.py nutrition5k FOLDER

The budgets are what two CPU cores can afford. PortionNet's encoders are frozen, and its teacher sees 256 points.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from portion_export import evaluate, open_model
from portion_export.run_source import source_of
from portion_toolkit.clouds.adding import add_clouds
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.training import MobileRecipe, PortionNetRecipe, train

LARGE = PortionNetRecipe(freeze_encoders=True, accumulate=1, points=256)
SMALL = MobileRecipe(epochs=45)
ARMS = {
    "portionnet, no clouds": (replace(LARGE, clouds=False), None),
    "portionnet": (LARGE, None),
    "mobile, no clouds": (replace(SMALL, clouds=False), None),
    "mobile": (SMALL, None),
    "mobile, with heights": (replace(SMALL, heights=0.5), None),
    "mobile, with heights, taught by portionnet": (replace(SMALL, heights=0.5), "portionnet"),
}
SHOWN = ("energy_kcal", "mass_g")


def run(data: Path, folder: Path, arm: str) -> None:
    (recipe, teacher), out, began = ARMS[arm], folder / arm, time.process_time()
    card = train(data, out, init="imagenet", recipe=recipe, teacher=teacher and folder / teacher)
    minutes, model = (time.process_time() - began) / 60, open_model(out)
    assert isinstance(model, Checkpoint)
    for clouds in (False, True)[: 1 + model.takes_clouds]:
        errors = evaluate(model, data=data, clouds=clouds).quantities
        test = [f"{e.value:.1f} [{e.low:.1f}, {e.high:.1f}]" for e in (errors[name].model["pmae"] for name in SHOWN)]
        val = "" if clouds else " / ".join(f"{card.error['val'].pmae[name]:.1f}" for name in SHOWN)
        cells = [
            arm,
            "RGB+PC" if clouds else "RGB",
            *test,
            val,
            f"{source_of(model).parameters / 1e6:.2f}M",
            f"{minutes:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    sheet = add_clouds(arguments.data, arguments.folder / "data", estimate=True, depth_size=384).sheet
    print("| model | input | kcal | mass | validation | parameters | core-minutes |\n|---|---|--:|--:|--:|--:|--:|")
    for arm in ARMS:
        run(sheet, arguments.folder, arm)


if __name__ == "__main__":
    main()
