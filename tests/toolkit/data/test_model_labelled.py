import json
from dataclasses import replace
from pathlib import Path

import pytest

from conftest import command, draw_plates, write_csv
from portion_toolkit.artifact.card import Seen
from portion_toolkit.artifact.run_folder import HELD_OUT
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.held_out import read_held_out, write_held_out
from portion_toolkit.data.sample import weighed
from portion_toolkit.data.sheets import sheet
from portion_toolkit.data.splits import cut, plates
from portion_toolkit.errors import InputError


def marked(folder, marks, title="model_labelled"):
    draw_plates(folder, len(marks))
    rows = [[f"secret-{n}.png", 200, mark] for n, mark in enumerate(marks)]
    return write_csv(folder / "labels.csv", [["photo", "mass_g", title], *rows])


def samples(kind, count, **fields):
    names = [f"{kind} {n}" for n in range(count)]
    return [Sample(photo=Path(n), ref=n, fingerprint=n, group=n, labels={"mass_g": 1}, **fields) for n in names]


@pytest.mark.parametrize("title", ["model_labelled", "Model labeled"])
def test_the_mark_is_read_as_spreadsheets_save_it_and_written_back(tmp_path, title):
    dataset = read_dataset(marked(tmp_path, ["true", "TRUE", "Yes", 1, "FALSE", 0, ""], title))
    again = read_dataset(sheet.write(tmp_path, dataset))
    for read in (dataset, again):
        assert [sample.model_labelled for sample in read.samples] == [True] * 4 + [False] * 3


def test_another_word_is_a_fault(tmp_path):
    with pytest.raises(InputError, match='row 2: model_labelled is "gemini": write true or false'):
        read_dataset(marked(tmp_path, ["gemini"]))


def test_equal_estimates_are_not_one_plate_and_check_counts_them_apart(tmp_path):
    labels = marked(tmp_path, [True, True, True, False, False])
    assert [len(plate) for plate in plates(read_dataset(labels).samples)] == [1, 1, 1, 2]
    assert "2 weighed, 3 model-labelled, 0 rendered" in command("data", "check", labels).stdout


def test_a_held_out_list_without_the_mark_is_weighed(tmp_path):
    (tmp_path / HELD_OUT).parent.mkdir()
    write_held_out(tmp_path, read_dataset(marked(tmp_path, [True])).samples)
    assert read_held_out(tmp_path)[0].model_labelled
    listed = json.loads((tmp_path / HELD_OUT).read_text())
    del listed[0]["model_labelled"]
    (tmp_path / HELD_OUT).write_text(json.dumps(listed))
    assert read_held_out(tmp_path)[0].is_weighed


def test_weighed_labels_come_first_and_rendered_ones_last():
    real = samples("real", 2)
    guessed = samples("guessed", 2, model_labelled=True)
    rendered = samples("rendered", 2, rendered=True)
    assert weighed(rendered + guessed + real) == real
    assert weighed(rendered + guessed) == guessed
    assert weighed([*rendered, replace(real[0], labels={})]) == rendered


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("real", "guessed", "held_out"), [(30, 600, (3, 60)), (8, 600, (0, 60)), (12, 10, (1, 1))])
def test_enough_weighed_plates_are_in_every_split_and_a_few_all_train(real, guessed, held_out, seed):
    splits = cut(samples("real", real) + samples("guessed", guessed, model_labelled=True), Seen(), seed)
    assert (sum(s.is_weighed for s in splits["test"]), sum(s.model_labelled for s in splits["test"])) == held_out
    assert sum(s.is_weighed for s in splits["val"]) == held_out[0]
    assert sum(map(len, splits.values())) == real + guessed
