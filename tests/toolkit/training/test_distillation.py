"""The phone model under a cloud teacher, and under a trained PortionNet."""

import shutil
from dataclasses import replace

import pytest
import torch

from conftest import TINY, draw_plates
from portion_export import open_model
from portion_toolkit.data import read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import load_photo
from portion_toolkit.training import MobileRecipe, train
from portion_toolkit.training.job import Job
from portion_toolkit.training.mobile import distillation


@pytest.fixture(scope="module")
def quick():
    return MobileRecipe(epochs=1, batch=8, image_size=(128, 96))


@pytest.fixture(scope="module")
def taught(tmp_path_factory, few_scenes, quick):
    """Rendered scenes, with clouds and six quantities, and drawn plates, with no clouds and two."""
    folder = tmp_path_factory.mktemp("taught")
    data = [few_scenes, draw_plates(folder / "data", 10)]
    train(data, folder / "run", recipe=replace(quick, epochs=3, heights=0.5))
    return folder / "run"


def test_the_cloud_teacher_passes_on_the_size_of_whole_photos_that_have_a_cloud(scenes, quick, tmp_path):
    """Each photo's adapter output is a free vector here, which only distillation moves."""
    samples = read_dataset(scenes).samples[:32]
    samples[0] = replace(samples[0], cloud=None, depth=None)
    card = open_model(TINY).card.model_copy(update={"means": {"volume_ml": 200.0}})
    torch.manual_seed(0)
    job = Job(replace(quick, geometry=8, points=32), 1, card, samples, torch.device("cpu"), tmp_path)
    lesson, adapted, rows = distillation.CloudDistillation(job), torch.ones(32, 8, requires_grad=True), torch.arange(32)
    optimiser = torch.optim.Adam([{"params": lesson.parameters()}, {"params": adapted, "lr": 0.05}], 3e-3)
    from_cloud = 0
    for _ in range(100):
        geometry, loss = lesson(rows, rows != 1, adapted)
        from_cloud += geometry is not adapted
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert 60 <= from_cloud <= 80 and (adapted[:2] == 1).all()
    assert torch.corrcoef(torch.cat([lesson.weigher(adapted), job.labels()], 1)[2:].T)[0, 1] > 0.8


def test_the_adapter_ships_and_steers_the_answer(taught, scenes):
    model = open_model(taught)
    assert 0 < model.card.training["clouds"] < model.card.training["photos"] and len(model.card.quantities) == 6
    assert not any("teacher" in name for name in model.model.state_dict())
    pixels = load_photo(read_dataset(scenes).samples[0].photo, model.card.image_size)
    steered = model(pixels)["volume_ml"]
    model.model.head.adapter = None
    assert model(pixels)["volume_ml"] != pytest.approx(steered, rel=1e-5)


def test_fine_tuning_without_clouds_keeps_the_adapter(taught, quick, tmp_path):
    train(draw_plates(tmp_path / "data", 10, seed=3), tmp_path / "run", init=taught, recipe=quick)
    before, after = (open_model(run).model.head.adapter[0].weight for run in (taught, tmp_path / "run"))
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

    def spy(job, model, labels):
        lesson = distillation.RunDistillation(job, open_model(portionnet))
        found[job.recipe.clouds] = (lesson.amounts - labels).abs()[:, job.card.quantities.index("volume_ml")].mean()
        raise StopIteration

    monkeypatch.setattr("portion_toolkit.training.mobile.stages.from_start", spy)
    for clouds in (True, False):
        with pytest.raises(StopIteration):
            train(scenes, tmp_path / str(clouds), teacher=portionnet, recipe=replace(quick, clouds=clouds))
    assert found[True] < found[False]
