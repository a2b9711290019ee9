"""Training from an earlier run, and into the folder of one."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image

from conftest import draw_plates, write_csv
from portion_export import open_model
from portion_toolkit.errors import InputError
from portion_toolkit.training import MobileRecipe, train

QUICK = MobileRecipe(epochs=1, batch=8, image_size=(64, 48))


def with_column(sheet, name, value):
    header, *rows = csv.reader(sheet.read_text().splitlines())
    return write_csv(sheet.with_name(f"{name}.csv"), [[*header, name], *([*row, value] for row in rows)])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    sheet = draw_plates(tmp_path_factory.mktemp("data"), 10)
    Image.new("L", (256, 192), 255).save(sheet.with_name("mask.png"))
    return sheet


@pytest.fixture(scope="module")
def finished(tmp_path_factory, data):
    train(data, run := tmp_path_factory.mktemp("run"), recipe=QUICK)
    return run


def with_plan_of_version_1(run, folder):
    shutil.copytree(run, folder)
    plan = json.loads((folder / "private/plan.json").read_text())
    earlier = {
        key: plan[key] for key in plan.keys() - {"version", "model_labelled_rows", "foods", "frame_widths", "masks"}
    }
    (folder / "private/plan.json").write_text(json.dumps(earlier | {"coarsest": 4.0}))
    return folder


@pytest.mark.parametrize(("column", "value", "key"), [("frame_width_cm", 30, "widths"), ("mask", "mask.png", "masks")])
def test_a_new_column_is_other_data(column, value, key, data, finished, tmp_path):
    for run in (finished, with_plan_of_version_1(finished, tmp_path / "earlier")):
        assert train(data, run, recipe=QUICK) == open_model(finished).card
        with pytest.raises(InputError, match=f"holds a run with other.* {key}"):
            train(with_column(data, column, value), run, recipe=QUICK)


def test_an_unfinished_run_of_an_earlier_release_is_left_as_it_is(data, finished, tmp_path):
    run = with_plan_of_version_1(finished, tmp_path / "earlier")
    (run / "private/work").mkdir()
    state = (run / "model.safetensors").rename(run / "private/work/student2.safetensors")
    (run / "card.json").unlink()
    with pytest.raises(InputError, match="unfinished run of another release"):
        train(data, run, recipe=QUICK)
    assert state.read_bytes() == (finished / "model.safetensors").read_bytes()


@pytest.mark.parametrize("name", ["mobile", "portionnet"])
def test_a_start_keeps_the_classes_that_the_new_data_shares(name, trained, portionnet, tiny_portionnet, tmp_path):
    """Nothing is learnt at a rate of zero, and a new class that sorts first moves the others' rows."""
    start, recipe, layer = {
        "mobile": (trained, replace(QUICK, relative_step=0), lambda model: model.head.classify),
        "portionnet": (portionnet, tiny_portionnet, lambda model: model.heads.classify[-1]),
    }[name]
    before = open_model(start)
    foods = ["!new", *before.card.classes[:2]]
    rows = [[f"secret-{n}.png", 100 + n, foods[n % 3], n] for n in range(15)]
    data = write_csv(draw_plates(tmp_path / "data", 15, seed=5), [["photo", "mass_g", "food", "group"], *rows])
    train(data, tmp_path / "run", init=start, recipe=replace(recipe, learning_rate=0))
    after = open_model(tmp_path / "run")
    assert after.card.classes == foods
    torch.testing.assert_close(layer(after.model).weight[1:], layer(before.model).weight[:2])
    torch.testing.assert_close(layer(after.model).bias[1:], layer(before.model).bias[:2])
