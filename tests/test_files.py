import pytest

from portion_toolkit.errors import InputError
from portion_toolkit.files import exclusive, whole_file, whole_folder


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
    (tmp_path / ".onnx.old").mkdir()
    (tmp_path / ".onnx.old/model").touch()
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path / "onnx"):
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "onnx", tmp_path / "onnx/model"]


def test_one_writer_at_a_time(tmp_path):
    with exclusive(tmp_path), pytest.raises(InputError, match="another process"), exclusive(tmp_path):
        pass
