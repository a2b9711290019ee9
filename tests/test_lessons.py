"""The phone model under a cloud teacher, and under a trained PortionNet."""

import shutil
from dataclasses import replace

import pytest
import torch

from conftest import draw_plates
from portion_export import export, open_model
from portion_toolkit.data import read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.photo import load_photo
from portion_toolkit.training import MobileRecipe, lessons, train


@pytest.fixture(scope="module")
def quick(tiny_teacher):
    return MobileRecipe(epochs=1, teacher_epochs=2, batch=8, window=(96, 96), image_teacher=tiny_teacher)


@pytest.fixture(scope="module")
def taught(tmp_path_factory, scenes, quick):
    """Rendered scenes, with clouds and six quantities, and drawn plates, with no clouds and two."""
    folder, losses, measure = tmp_path_factory.mktemp("taught"), [], lessons.distillation_loss
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lessons, "distillation_loss", lambda *both: losses.append(measure(*both)) or losses[-1])
        train([scenes, draw_plates(folder / "data", 20)], folder / "run", recipe=replace(quick, epochs=3))
    return folder / "run", torch.stack(losses).detach()


def test_the_adapter_learns_the_teachers_features_and_steers_the_answer(taught, scenes):
    run, losses = taught
    assert losses[-8:].mean() < losses[:4].mean() / 2
    model = open_model(run)
    assert 0 < model.card.training["clouds"] < model.card.training["photos"] and len(model.card.quantities) == 6
    assert not any("teacher" in name for name in model.model.state_dict())
    pixels = load_photo(read_dataset(scenes).samples[0].photo, model.card.image_size)
    steered = model(pixels)["volume_ml"]
    model.model.head.adapter = None
    assert model(pixels)["volume_ml"] != pytest.approx(steered, rel=1e-3)


def test_with_its_adapter_it_passes_the_gate_on_every_target(taught, tmp_path):
    reports = export(taught[0], target="all", out=tmp_path)
    assert [(report.passed, report.precision) for report in reports] == [(True, "w8"), (True, "int8"), (True, "int8")]


def test_fine_tuning_without_clouds_keeps_the_adapter(taught, quick, tmp_path):
    train(draw_plates(tmp_path / "data", 10, seed=3), tmp_path / "run", init=taught[0], recipe=quick)
    before, after = (open_model(run).model.head.adapter[0].weight for run in (taught[0], tmp_path / "run"))
    assert 0 < (after - before).norm() < 0.2 * before.norm()


def test_a_portionnet_labels_unlabelled_photos_and_passes_on_what_it_has_seen(portionnet, quick, tmp_path):
    draw_plates(tmp_path / "data", 10).unlink()
    card, teacher = (
        train(tmp_path / "data", tmp_path / "run", teacher=portionnet, recipe=quick),
        open_model(portionnet).card,
    )
    assert card.means == teacher.means and card.architecture["geometry"]
    assert set(teacher.seen.train) < set(card.seen.train) and teacher.training_data[0] in card.training_data
    with pytest.raises(InputError, match="other teacher"):
        shutil.copytree(portionnet, tmp_path / "other")
        weights = tmp_path / "other/model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
        train(tmp_path / "data", tmp_path / "run", teacher=tmp_path / "other", recipe=quick)


def test_a_portionnet_teaches_from_each_photos_cloud(portionnet, scenes, quick, tmp_path, monkeypatch):
    found = {}

    def spy(job, vit, labels):
        lesson = lessons.RunLesson(job, open_model(portionnet))
        found[job.recipe.clouds] = (lesson.amounts - labels).abs()[:, job.card.quantities.index("volume_ml")].mean()
        raise StopIteration

    monkeypatch.setattr("portion_toolkit.training.mobile.teach", spy)
    for clouds in (True, False):
        with pytest.raises(StopIteration):
            train(scenes, tmp_path / str(clouds), teacher=portionnet, recipe=replace(quick, clouds=clouds))
    assert found[True] < found[False]
