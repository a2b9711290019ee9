"""Folders as they come from a NAS, a memory card or a zip file."""

import json

import pytest

from conftest import command
from portion_toolkit.data import read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import find_photos
from portion_toolkit.rendering.shapes import find_scans
from test_stored_formats import FORMAT_2, PHOTO

SYSTEM = ["@eaDir/lunch.jpg", "#recycle", "#Recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", ".@__thumb"]
SYSTEM += ["$RECYCLE.BIN/S-1-5", "System Volume Information", "__MACOSX", "lost+found", "trashbox", ".Trash-1000"]
OWN = ["#1 lunch", "@home", "monday", "recycled", "thumbnails"]


def test_thumbnails_and_bins_are_passed_over_at_any_depth(tmp_path):
    for name in (*OWN, *SYSTEM, *(f"monday/{name}" for name in SYSTEM)):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        for file in ("a.jpg", "a.ply"):
            (tmp_path / name / file).touch()
    assert find_photos(tmp_path) == [tmp_path / name / "a.jpg" for name in OWN]
    assert list(find_scans(tmp_path)) == OWN
    assert find_photos(tmp_path / "#recycle") == [tmp_path / "#recycle/a.jpg"], "it is read when it is asked for"


@pytest.fixture
def linked(tmp_path):
    links = {"a.jpg": PHOTO, "b.jpg": "moved.jpg", "c.jpg": "c.jpg", "drive": "unplugged", "more": PHOTO.parent}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    return tmp_path


def test_predict_names_dead_links_and_answers_the_rest(linked):
    done = command("predict", linked, "--model", FORMAT_2 / "portionnet/onnx", "--json")
    good, moved, looped = map(json.loads, done.stdout.splitlines())
    assert done.exit_code == 2 and good["status"] == "ok" and looped["status"] == "error"
    assert "b.jpg is a link to moved.jpg, which is not there" in moved["reason"]
    assert "drive is a link to unplugged" in done.stderr and "more: links to folders are not followed" in done.stderr


def test_a_dataset_names_the_dead_links_that_it_leaves_out(linked):
    dataset = read_dataset(linked)
    assert [sample.photo.name for sample in dataset.samples] == ["a.jpg"]
    assert len(dataset.left_out) == 2 and "b.jpg is a link to moved.jpg" in dataset.left_out[0]
    (linked / "a.jpg").unlink()
    with pytest.raises(InputError, match=r"(?s)has no photos.*b\.jpg is a link"):
        read_dataset(linked)
