"""No error is ever taken over weighed and model-labelled photos together."""

import csv
import json
from dataclasses import replace

import pytest

from conftest import TINY, command, draw_plates
from portion_export import evaluate
from portion_toolkit.artifact.run_folder import CARD
from portion_toolkit.data import read_dataset
from portion_toolkit.data.sheets import sheet

WARNING = "gainst a model's labels"


@pytest.fixture(scope="module")
def sheets(tmp_path_factory):
    """Every third plate is model-labelled, and five times too heavy."""
    dataset = read_dataset(draw_plates(tmp_path_factory.mktemp("plates"), 24, seed=7))
    samples = []
    for n, sample in enumerate(dataset.samples):
        labels = {"mass_g": sample.labels["mass_g"] * (1 if n % 3 else 5)}
        split = "train" if n < 12 else "val" if n < 18 else "test"
        samples.append(replace(sample, labels=labels, model_labelled=not n % 3, split=split, frame_width_cm=40))
    return {
        name: sheet.write(
            tmp_path_factory.mktemp(name), replace(dataset, samples=[s for s in samples if s.model_labelled in marks])
        )
        for name, marks in {"weighed": [False], "guessed": [True], "both": [False, True]}.items()
    }


def test_each_kind_is_scored_as_if_it_were_alone(sheets, tmp_path):
    weighed, guessed = (evaluate(TINY, data=sheets[name]) for name in ("weighed", "guessed"))
    assert (weighed.photos, weighed.model_labelled, weighed.against_model_labels) == (4, False, None)
    assert (guessed.photos, guessed.model_labelled, guessed.against_model_labels) == (2, True, None)
    printed = command("eval", TINY, "--data", sheets["both"], "--json", "--per-photo", tmp_path / "rows.csv").stdout
    assert json.loads(printed) == weighed.model_dump() | {"against_model_labels": guessed.model_dump()}
    rows = csv.DictReader((tmp_path / "rows.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["model_labelled"] for row in rows] == ["true", "false", "false"] * 2


def test_the_text_says_which_figures_are_against_a_models_labels(sheets):
    before, after = command("eval", TINY, "--data", sheets["both"]).stdout.split(WARNING)
    assert "mass_g, 4 photos" in before and "mass_g, 2 photos" in after


def test_the_card_states_each_error_apart(sheets, tmp_path):
    result = command("train", sheets["both"], "--recipe", "mobile", "--epochs", 1, "--out", tmp_path / "run")
    assert result.stdout.count(WARNING) == 2
    weighed = json.loads((tmp_path / "run" / CARD).read_text())["error"]["test"]
    for name, error in {"weighed": weighed, "guessed": weighed["against_model_labels"]}.items():
        assert (error["photos"], error["model_labelled"]) == {"weighed": (4, False), "guessed": (2, True)}[name]
        for key, told in {"pmae": False, "pmae_given_frame_width": True}.items():
            alone = evaluate(tmp_path / "run", data=sheets[name], frame_width=told).quantities["mass_g"]
            assert error[key]["mass_g"] == pytest.approx(alone.model["pmae"].value, abs=0.02)
