import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import timm
import torch

from conftest import TINY, command, draw_plates, write_csv
from portion_export import evaluate, export, open_model
from portion_toolkit.artifact.card import Seen
from portion_toolkit.data import read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.models.pretrained import create_pretrained
from portion_toolkit.training import MobileRecipe, loop, train
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.mobile import stages as mobile
from portion_toolkit.training.mobile import student
from portion_toolkit.training.muon import orthogonalise
from portion_toolkit.training.optimisers import Steps

KILLED_RUN = """
import os, sys
from portion_toolkit.training import MobileRecipe, loop, train

data, out, stage = sys.argv[1:]
loop.SAVE_EVERY_S, loop.SAVING_SHARE, save = 0, float("inf"), loop.save_tensors

def save_then_die(tensors, path):
    save(tensors, path)
    if path.stem == stage and tensors["step"] == 2:
        os.kill(os.getpid(), 9)

loop.save_tensors = save_then_die
train(data, out, recipe=MobileRecipe(epochs=3, whole_share=0.5, batch=4))
"""


@pytest.fixture
def quick():
    return MobileRecipe(epochs=3, whole_share=0.5, batch=4)


@pytest.fixture
def few(tmp_path):
    return draw_plates(tmp_path / "data", 10)


def test_it_learns_from_labels_with_gaps(trained, plates):
    scores = evaluate(trained, data=plates, split="all")
    assert list(scores.quantities) == ["mass_g", "energy_kcal"] and scores.photos < 15
    for error in scores.quantities.values():
        assert error.model["mae"].value < error.guessing_the_mean["mae"].value / 2
    assert scores.class_accuracy.value > 80


def test_the_card_inherits_from_the_starter(trained):
    card, starter = open_model(trained).card, open_model(TINY).card
    assert (
        card.training_data[0] == starter.training_data[0] and len(card.training_data) == len(starter.training_data) + 1
    )
    assert set(starter.seen.train) < set(card.seen.train)


def test_only_private_holds_paths_or_photos(trained, plates, tmp_path):
    (report,) = export(trained, target="onnx", out=tmp_path)
    assert report.passed and report.real_photos == evaluate(trained, data=plates, split="test").photos
    assert report.rendered_photos and report.photos == "rendered"
    assert evaluate(tmp_path / "onnx", data=plates).photos == evaluate(trained, data=plates).photos
    shared = [path for path in (*trained.iterdir(), *(tmp_path / "onnx").iterdir()) if path.is_file()]
    for path in shared:
        assert not any(text in path.read_bytes() for text in (b"secret-", b"pytest-", b"base64,"))
    assert sorted(path.name for path in (trained / "private").iterdir()) == ["held_out.json", "plan.json"]


def test_thumbnails_are_on_request_and_names_stay_text(trained, tmp_path):
    data = draw_plates(tmp_path / "new", 30, seed=1).parent
    (data / "labels.csv").unlink()
    for photo in data.iterdir():
        photo.rename(data / f"<i>{photo.name}")
    export(trained, target="coreml", data=data, out=tmp_path, thumbnails=True)
    page = (tmp_path / "coreml/report.html").read_text()
    assert "data:image/jpeg;base64," in page and "&lt;i&gt;secret-" in page and "<i>" not in page


def test_a_killed_run_ends_where_an_unbroken_one_does(few, quick, tmp_path):
    train(few, tmp_path / "whole", recipe=quick)
    for stage in ("student1", "student2"):
        arguments = [sys.executable, "-c", KILLED_RUN, few, tmp_path / "broken", stage]
        assert subprocess.run(arguments).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="not finished"):
        open_model(tmp_path / "broken")
    with pytest.raises(InputError, match="other epochs"):
        train(few, tmp_path / "broken", recipe=replace(quick, epochs=4))
    train(few, tmp_path / "broken", recipe=quick)
    for name in ("model.safetensors", "card.json"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_the_command_and_a_finished_run(few, tmp_path, monkeypatch):
    monkeypatch.delattr(mobile, "create_pretrained")  # nothing pretrained can be asked for
    arguments = ["train", few, "--out", tmp_path / "run", "--epochs", 1, "--size", "small"]
    first = command(*arguments)
    assert first.exit_code == 0 and "guessing the mean" in first.stdout
    assert first.stderr.splitlines()[-1] == f"Next: portion-export {tmp_path / 'run'} --target all"
    assert open_model(tmp_path / "run").card.image_size == (128, 96)
    written = (tmp_path / "run/model.safetensors").stat().st_mtime_ns
    assert "mass_g" in json.loads(command(*arguments, "--json").stdout)["error"]["val"]["pmae"]
    few.write_text(few.read_text().replace("peas", "beans"))
    changed = command(*arguments)
    assert changed.exit_code == 2 and "other data" in changed.stderr
    assert (tmp_path / "run/model.safetensors").stat().st_mtime_ns == written


def test_a_costly_int8_stage_is_dropped(few, quick, tmp_path, monkeypatch):
    def ruin(chain, *_):
        """Turns on every feature that adds grams, and turns off the rest."""
        chain.convs[-1].norm.bias.data += 50 * open_model(TINY).model.head.amount.weight[0].sign()

    monkeypatch.setattr(mobile, "settle", ruin)
    card = train(few, tmp_path / "run", recipe=quick)
    assert not card.training["int8_stage_kept"]
    assert open_model(tmp_path / "run").model.body.convs[-1].norm.bias.min() > -25


def test_mistakes_stop_before_training_and_do_not_tie_up_the_folder(few, quick, tmp_path):
    with pytest.raises(InputError, match="already holds"):
        train(few, few.parent, recipe=quick)
    with pytest.raises(InputError, match="No training photo has a label"):
        train(
            write_csv(few.with_name("bare.csv"), [["photo"], *([f"secret-{n}.png"] for n in range(9))]),
            tmp_path / "run",
        )
    with pytest.raises(InputError, match="image teacher"):
        train(few, tmp_path / "run", recipe=replace(quick, image_teacher="no_such_model"))
    shutil.copy(few, few.with_name("secret-4.png"))
    with pytest.raises(InputError, match=r"row 6: .*secret-4.png is not a JPEG"):
        train(few, tmp_path / "run", recipe=quick)
    assert not (tmp_path / "run/private/plan.json").exists()


def test_in_bfloat16(few, quick, tmp_path, monkeypatch):
    """Emulated where the CPU lacks it."""
    monkeypatch.setattr(student, "mixed_precision", lambda: torch.autocast("cpu", torch.bfloat16))
    train(few, tmp_path / "run", recipe=replace(quick, epochs=1))
    before, after = (open_model(each).model.body.convs[-1].conv.weight for each in (TINY, tmp_path / "run"))
    assert after.dtype == torch.float32 and 0 < (after - before).norm() < 0.1 * before.norm()


def test_from_imagenet_in_plain_float_then_in_int8(few, quick, tiny_teacher, tmp_path, monkeypatch):
    def with_random_mobilenet(name, **options):
        return timm.create_model(name) if "mobilenet" in name else create_pretrained(name, **options)

    monkeypatch.setattr(mobile, "create_pretrained", with_random_mobilenet)
    monkeypatch.setattr(mobile, "INT8_COST_LIMIT", 100)  # one validation photo cannot measure it
    small = {"width": 32, "image_size": (128, 96), "image_teacher": tiny_teacher, "teacher_epochs": 2}
    card = train(few, tmp_path / "run", init="imagenet", recipe=replace(quick, quantization_aware=False, **small))
    assert open_model(tmp_path / "run").model.body.has_ranges and card.training["int8_stage_kept"]
    assert open_model(tmp_path / "run").card.image_size == (128, 96) and len(card.training_data) == 1
    assert set(card.seen.train) < {sample.fingerprint for sample in read_dataset(few).samples}
    assert card.seen != Seen() and card.pretrained[0].licence == "apache-2.0"


def test_it_says_when_it_does_not_beat_guessing_the_mean(few, tmp_path):
    rows = [["photo", "mass_g", "group"], *([f"secret-{n}.png", 5000 + n, n] for n in range(10))]
    result = command("train", write_csv(few, rows), "--out", tmp_path / "run", "--recipe", "mobile", "--epochs", 1)
    assert "does not beat guessing the mean of mass_g" in result.stderr
    assert "does not beat guessing" in open_model(tmp_path / "run").card.limits[0]


def test_a_half_written_row_is_made_again(tmp_path):
    (tmp_path / "rows").write_bytes(bytes([7, 7, 9]))
    rows = RowCache(
        tmp_path / "rows", "", (3, 2), "uint8", lambda start: (torch.full((2,), n).numpy() for n in range(start, 3))
    )
    assert rows[torch.arange(3)].tolist() == [[7, 7], [1, 1], [2, 2]]


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    model = torch.nn.Linear(1, 1)
    settings = {
        "photos": 4,
        "epochs": 1,
        "batch": 2,
        "steps": Steps(learning_rate=1),
        "seed": 0,
        "state": tmp_path / "state",
    }
    with pytest.raises(InputError, match="loss is nan at step 0"):
        loop.fit("Test", model, lambda _: model.weight.sum() * torch.nan, **settings)


@pytest.mark.parametrize("shape", [(16, 64), (16, 16)])
def test_muon_keeps_a_gradients_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = left.T @ orthogonalise((1e-6 * left * torch.logspace(0, -2, 16) @ right)[None])[0] @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=0.01, rtol=0)
    assert 0.6 < found.diag().min() < found.diag().max() < 1.3
