"""Exported files beside PortionNet in float, on one thread, taking turns in one run.

Time does not depend on weights, so PortionNet has random ones, at the paper's size and with no cloud teacher.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from portion_export import open_model
from portion_export.benchmark.timing import cpu_name, time_together
from portion_export.gate.attempt import convert
from portion_export.opening import find_exported
from portion_export.run_source import source_of
from portion_export.self_test import PICTURE
from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.inference.checkpoint import as_checkpoint
from portion_toolkit.io.files import size_bytes
from portion_toolkit.io.photo import load_photo
from portion_toolkit.models.base import build_model
from portion_toolkit.papers.portionnet.recipe import PortionNetRecipe


def portionnet_card() -> Card:
    recipe = PortionNetRecipe()
    means = dict.fromkeys(("mass_g", "energy_kcal", "fat_g", "carb_g", "protein_g"), 1.0)
    inputs, outputs = dish_ports(recipe.usual_size, list(means), [])
    encoders = [name.split(".")[0] for name in recipe.encoders]
    architecture = {"encoders": encoders, "width": recipe.width, "pointnet": [], "points": recipe.points}
    return Card.model_validate(
        {"recipe": recipe.name, "architecture": architecture, "inputs": inputs, "outputs": outputs, "means": means}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", type=Path, nargs="+", help="Folders or files, of ONNX or ExecuTorch.")
    files = [found for path in parser.parse_args().exports if (found := find_exported(path))]
    card = portionnet_card()
    source = source_of(as_checkpoint(card, build_model(card)))
    print(cpu_name())
    for target in dict(files):
        with tempfile.TemporaryDirectory() as folder:
            paths = [convert(source, target, "fp32", Path(folder)), *(path for kind, path in files if kind == target)]
            models = list(map(open_model, paths))
            timings = time_together([partial(each, load_photo(PICTURE, each.card.image_size)) for each in models])
            for name, path, timing in zip(["PortionNet", *paths[1:]], paths, timings, strict=True):
                times = timings[0].median_ms / timing.median_ms
                print(
                    f"| {target} | {name} | {size_bytes(path) / 1e6:.1f} MB | {timing.median_ms:.1f} ms | {times:.1f} |"
                )


if __name__ == "__main__":
    main()
