import csv
import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from filelock import FileLock
from PIL import Image, ImageDraw
from timm.models._hub import save_for_hf
from torch import nn
from typer.testing import CliRunner

from portion_export import export
from portion_export.benchmark.timing import Timing
from portion_export.cli import bench as bench_cli
from portion_export.cli import evaluate as evaluate_cli
from portion_export.cli import export as export_cli
from portion_export.cli import predict as predict_cli
from portion_export.gate import attempt as gate
from portion_toolkit.cli import data as data_cli
from portion_toolkit.cli import train as train_cli
from portion_toolkit.data import read_dataset
from portion_toolkit.data.sheets import sheet
from portion_toolkit.rendering import render
from portion_toolkit.training import FoodMapRecipe, GeoPortionRecipe, Mfp3dRecipe, MobileRecipe, PortionNetRecipe, train
from tiny_models import sam, sentence_encoder, zoedepth

# The tests run in several processes. One thread each also makes a child process add in the same order as its parent.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

TINY = "starter-tiny"  # the quickest model, for the tests that any model would serve

APPS = {
    "train": train_cli.app,
    "export": export_cli.app,
    "predict": predict_cli.app,
    "eval": evaluate_cli.app,
    "bench": bench_cli.app,
    "data": data_cli.app,
}


def command(name, *arguments):
    return CliRunner().invoke(APPS[name], [str(argument) for argument in arguments], catch_exceptions=False)


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def draw_plates(folder, count, seed=0):
    """Discs on a plate. Mass follows their area; red ones have three times the energy of green ones."""
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(seed), [["photo", "mass_g", "energy_kcal", "food", "group"]]
    for n in range(count):
        image = Image.new("RGB", (256, 192), (90, 85, 80))
        pen, radius, red = ImageDraw.Draw(image), random.uniform(15, 60), n % 2
        pen.circle((128, 96), 90, (225, 225, 220))
        pen.circle(
            tuple(random.uniform(-15, 15, 2) + np.array([128, 96])), radius, (190, 40, 30) if red else (50, 140, 40)
        )
        image.save(folder / f"secret-{n}.png")
        mass = round(radius**2 / 10, 1)
        energy = "" if n % 7 == 3 else round(mass * (1.5 if red else 0.5), 1)
        rows.append([f"secret-{n}.png", mass, energy, "=tomato<script>" if red else "peas", f"plate {n}"])
    return write_csv(folder / "labels.csv", rows)


@pytest.fixture(scope="session", autouse=True)
def no_timed_tests():
    """The gate times files, and no test may depend on how busy the machine is. Here the first is always the faster."""
    with pytest.MonkeyPatch.context() as patch:
        times = [Timing(median_ms=ms, lower_quartile_ms=ms, p95_ms=ms) for ms in (1, 2)]
        patch.setattr(gate, "time_together", lambda runs, **_: times[: len(runs)])
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PORTION_TEST_DATA"):
        pytest.skip("PORTION_TEST_DATA is not set")
    return Path(os.environ["PORTION_TEST_DATA"])


@contextmanager
def shared(tmp_path_factory, name):
    """A folder that the test processes take turns with, so that what is slow to make is made once."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(base / f"{name}.lock"):
        yield base / name


def on_disk(folder, name):
    """A small random timm model, so that no test downloads one."""
    torch.manual_seed(0)
    save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return f"local-dir:{folder}"


@pytest.fixture(scope="session")
def tiny_teacher(tmp_path_factory):
    return on_disk(tmp_path_factory.mktemp("teacher"), "test_vit")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    with shared(tmp_path_factory, "scenes") as folder:
        return render(folder, 120, width=128, samples=1)


@pytest.fixture(scope="session")
def few_scenes(tmp_path_factory, scenes):
    dataset = read_dataset(scenes)
    return sheet.write(tmp_path_factory.mktemp("few"), replace(dataset, samples=dataset.samples[:20]))


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    return on_disk(tmp_path_factory.mktemp("resnet"), "test_resnet")


@pytest.fixture(scope="session")
def tiny_portionnet(tiny_teacher, tiny_resnet):
    encoders = (tiny_teacher, tiny_resnet)
    small = {"image_size": (96, 64), "width": 32, "pointnet": (16, 32), "points": 64, "batch": 8, "accumulate": 1}
    return PortionNetRecipe(encoders=encoders, epochs=1, learning_rate=3e-3, heights=0.5, **small)


@pytest.fixture(scope="session")
def tiny_geoportion(tmp_path_factory, tiny_teacher):
    names = sentence_encoder(tmp_path_factory.mktemp("names"))
    small = {"image_size": (112, 112), "slots": 4, "width": 32, "layers": 1, "views": 2, "batch": 8}
    return GeoPortionRecipe(encoder=tiny_teacher, name_encoder=names, epochs=1, learning_rate=4e-3, **small)


@pytest.fixture(scope="session")
def tiny_mfp3d(tmp_path_factory, tiny_resnet):
    models = {"segmenter": sam(tmp_path_factory.mktemp("sam")), "depth_model": zoedepth(tmp_path_factory.mktemp("zoe"))}
    return Mfp3dRecipe(encoder=tiny_resnet, image_size=(128, 128), width=4, points=64, batch=8, epochs=1, **models)


@pytest.fixture(scope="session")
def tiny_foodmap():
    """From the starter, whose frozen backbone takes most of the time."""
    return FoodMapRecipe(epochs=1, batch=8, views=1)


@pytest.fixture(scope="session")
def portionnet(tmp_path_factory, scenes, tiny_portionnet):
    with shared(tmp_path_factory, "portionnet") as run:
        if not (run / "card.json").exists():
            train(scenes, run, recipe=replace(tiny_portionnet, epochs=15))
    return run


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    return draw_plates(tmp_path_factory.mktemp("plates"), 60)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, plates):
    with shared(tmp_path_factory, "trained") as run:
        if not (run / "card.json").exists():
            train(plates, run, recipe=MobileRecipe(epochs=20, batch=8))
    return run


@pytest.fixture(scope="session")
def tiny_exports(tmp_path_factory):
    """What a user gets of the tiny starter with no options."""
    with shared(tmp_path_factory, "exports") as out:
        if not (out / "onnx").exists():
            assert all(report.passed for report in export(TINY, target="all", out=out))
    return out


def normed(inputs, outputs, *shape, groups=1):
    return nn.Conv2d(inputs, outputs, *shape, groups=groups, bias=False), nn.BatchNorm2d(outputs)


class SmallBody(nn.Module):
    """Every kind of step that the real body has, in few enough layers to convert in a second or two."""

    def __init__(self, width):
        super().__init__()
        self.first = nn.Sequential(*normed(3, 8, 8, 8), nn.ReLU())
        self.fine = nn.Sequential(*normed(8, 8, 3, 2, 1, groups=8), *normed(8, 16, 1), nn.ReLU())
        self.coarse = nn.Sequential(*normed(16, 16, 3, 2, 1), nn.Upsample(scale_factor=2, mode="bilinear"))
        self.last = nn.Sequential(*normed(16, width, 1), nn.ReLU())

    def forward(self, x):
        x = self.fine(self.first(x))
        return self.last(x + self.coarse(x))
