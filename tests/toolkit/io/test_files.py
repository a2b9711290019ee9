import os
import subprocess
import sys

import pytest

from portion_toolkit.errors import InputError
from portion_toolkit.io import files
from portion_toolkit.io.files import exclusive, own_folder, remove_files, whole_file, whole_folder


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "card.json").write_text("old")
    with pytest.raises(OSError, match="full"), whole_file(path) as scratch:
        scratch.write_text("ne")
        raise OSError("disk full")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_folder_is_replaced_whole(tmp_path):
    for name in ("old", "new"):
        with whole_folder(tmp_path / "onnx") as scratch:
            (scratch / name).touch()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "onnx", tmp_path / "onnx/new"]


def test_a_folder_caught_between_renames_comes_back(tmp_path):
    (tmp_path / ".portion-old-onnx").mkdir()
    (tmp_path / ".portion-old-onnx/model").touch()
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path / "onnx"):
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "onnx", tmp_path / "onnx/model"]


def test_one_writer_at_a_time(tmp_path):
    with exclusive(tmp_path), pytest.raises(InputError, match="another process"), exclusive(tmp_path):
        pass


def test_a_folder_comes_back_at_once_if_its_successor_cannot_take_its_place(tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model").touch()
    with pytest.raises(OSError), whole_folder(tmp_path / "onnx") as scratch:
        scratch.rmdir()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "onnx", tmp_path / "onnx/model"]


def test_a_killed_writer_leaves_the_old_file_and_no_lock(tmp_path):
    writer = """
import sys
from pathlib import Path
from portion_toolkit.io.files import own_folder, whole_file, write_text
with own_folder(folder := Path(sys.argv[1]), ".marker", "same"):
    (folder / "deep").mkdir()
    write_text(folder / "deep/a.txt", "old")
    with whole_file(folder / "deep/a.txt") as scratch:
        scratch.write_text("ne")
        print(flush=True)
        sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", writer, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        with pytest.raises(InputError, match="another process"), own_folder(tmp_path, ".marker", "same"):
            pass
        child.kill()
    assert len(list(tmp_path.glob("deep/*"))) == 2
    with own_folder(tmp_path, ".marker", "same"):
        assert [path.read_text() for path in tmp_path.glob("deep/*")] == ["old"]


def test_a_writer_that_came_and_went_meanwhile_keeps_its_folder(tmp_path, monkeypatch):
    def overtaken(folder):
        (folder / ".marker").write_text("theirs")
        return exclusive(folder)

    monkeypatch.setattr(files, "exclusive", overtaken)
    with pytest.raises(InputError, match="other settings: theirs"), own_folder(tmp_path, ".marker", "ours"):
        pass


def test_the_longest_name_can_be_written(tmp_path):
    files.write_text(path := tmp_path / (250 * "a" + ".json"), "text")
    assert path.read_text() == "text"


def write_all(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def files_in(folder):
    return {part.relative_to(folder).as_posix() for part in files.parts(folder)}


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_replaced_folder_keeps_its_hidden_files_and_its_neighbours(tmp_path, monkeypatch, hard_links):
    mine = {"onnx/.env", "onnx/.git/objects/ab/cd", "onnx/package/.notes", ".onnx.old/backup", ".onnx.partial/draft"}
    write_all(tmp_path, {*mine, "onnx/model", "onnx/package/weights"})
    (tmp_path / "onnx/.env").chmod(0o400)
    (tmp_path / "onnx/.git").chmod(0o700)
    (tmp_path / "onnx/.git/refs").mkdir()
    (tmp_path / "onnx/.latest").symlink_to("nowhere")
    if not hard_links:
        monkeypatch.setattr(os, "link", lambda *_: (tmp_path / "not supported").rmdir())
    with whole_folder(tmp_path / "onnx") as scratch:
        (scratch / "new").touch()
    assert files_in(tmp_path) == {*mine, "onnx/new"} and all((tmp_path / name).read_text() == name for name in mine)
    assert [(tmp_path / "onnx" / name).stat().st_mode & 0o777 for name in (".env", ".git")] == [0o400, 0o700]
    assert (tmp_path / "onnx/.git/refs").is_dir() and (tmp_path / "onnx/.latest").is_symlink()


def test_a_link_to_a_replaced_folder_leads_to_the_new_one(tmp_path):
    write_all(tmp_path, ["drive/onnx/old"])
    (tmp_path / "onnx").symlink_to("drive/onnx")
    with whole_folder(tmp_path / "onnx") as scratch:
        (scratch / "new").touch()
    assert (tmp_path / "onnx").is_symlink() and files_in(tmp_path / "drive") == {"onnx/new"}


def test_a_folder_is_removed_only_with_nothing_else_in_it(tmp_path):
    mine = {"used/.env", "used/.mine.bin", "used/.git/pack.bin", "used/notes.txt"}
    write_all(tmp_path, {*mine, "used/photos.bin", "plain/photos.bin", "plain/.portion-partial-1.state"})
    for name in ("used", "plain", "absent"):
        remove_files(tmp_path / name, "*.bin")
    assert files_in(tmp_path) == mine and not (tmp_path / "plain").exists()
