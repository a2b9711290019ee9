"""The hashes of a user's photos stay out of the file that goes into their app, and still keep evaluation fair."""

import json
import shutil
from pathlib import Path

import pytest

from conftest import TINY, command
from portion_export import evaluate, export, open_model
from portion_export.targets import TARGETS
from portion_toolkit.io.files import parts

STORED = Path(__file__).parents[1] / "format-2"


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("seen")
    export(trained, target="onnx", precision="fp32", out=out)
    return out / "onnx"


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_list_beside_a_file_has_hashes(tiny_exports, target):
    seen = open_model(TINY).card.seen
    hashes = [seen.train[0].encode(), seen.val[-1].encode()]
    holders = [part.name for part in parts(tiny_exports / target) if any(h in part.read_bytes() for h in hashes)]
    assert holders == ["seen.json"] and open_model(tiny_exports / target).card.seen == seen


def test_an_export_is_evaluated_on_the_same_photos_as_its_run(exported, trained, plates):
    scores = [evaluate(model, data=plates, split="all") for model in (trained, exported, exported / "model.onnx")]
    assert len({each.photos for each in scores}) == 1 and scores[0].photos < 20
    assert not any(each.may_include_seen for each in scores)


@pytest.mark.parametrize("listed", [None, "{", '{"train": ["of another model"]}'])
def test_without_its_list_it_says_so(exported, plates, tmp_path, listed):
    shutil.copy(exported / "model.onnx", tmp_path)
    if listed:
        (tmp_path / "seen.json").write_text(listed)
    assert "could not be left out" in command("eval", tmp_path, "--data", plates).stdout
    scores = json.loads(command("eval", tmp_path, "--data", plates, "--json").stdout)
    assert scores["may_include_seen"] and scores["photos"] == 60


def test_a_file_of_format_2_still_uses_its_own():
    card = open_model(STORED / "mobile/onnx").card
    assert card.seen == open_model(STORED / "mobile/run").card.seen and card.seen.train and not card.lacks_seen
