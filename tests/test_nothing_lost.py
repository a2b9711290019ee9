"""A full disk, a kill or a second writer during a command, and files that are not ours."""

import os
import pickle
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
import timm
import torch
from timm.models._hub import save_for_hf

from conftest import command, draw_plates
from portion_export.gate.photos import CHECK_PICTURES
from portion_toolkit.io.files import exclusive, parts
from test_stored_formats import FORMAT_1

RUN = FORMAT_1 / "run"


@contextmanager
def disk_full_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in parts(folder)}


@pytest.fixture
def earlier(tiny_exports, tmp_path):
    return shutil.copytree(tiny_exports, tmp_path / "exports")


@pytest.mark.parametrize(("target", "cause"), [("onnx", "too large"), ("coreml", "Is the disk full?")])
def test_a_full_disk_leaves_the_earlier_export(earlier, target, cause):
    before = contents(earlier / target)
    with disk_full_at(100_000):
        done = command("export", RUN, "--target", target, "--precision", "fp32", "--out", earlier)
    assert done.exit_code == 2 and cause in done.stderr and contents(earlier / target) == before
    assert not (earlier / f"{target}.failed").exists()


def test_a_kill_leaves_the_earlier_export_and_no_lock(earlier):
    before = contents(earlier / "onnx")
    script = f"""import os, pathlib; from portion_export import export
from portion_export.gate import attempt as gate
gate.convert = lambda *given: (given[3] / "model.onnx").write_text("half") and os.kill(os.getpid(), 9)
export({str(RUN)!r}, target="onnx", out={str(earlier)!r})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9 and contents(earlier / "onnx") == before
    with exclusive(earlier):
        done = command("export", RUN, "--target", "onnx", "--out", earlier)
    assert done.exit_code == 2 and "being written by another process" in done.stderr


def test_training_resumes_after_a_full_disk(tmp_path):
    data = draw_plates(tmp_path / "plates", 12)
    options = [data, "--epochs", 1, "--batch", 4, "--size", "small", "--out"]
    with disk_full_at(2_000_000):
        done = command("train", *options, tmp_path / "run")
    assert done.exit_code == 2 and "too large" in done.stderr and not (tmp_path / "run/card.json").exists()
    with exclusive(tmp_path / "run"):
        assert "being written by another process" in command("train", *options, tmp_path / "run").stderr
    mine = [tmp_path / "run/private/work" / name for name in (".env", "notes.txt")]
    for path in mine:
        path.write_text("mine")
    assert [command("train", *options, tmp_path / name).exit_code for name in ("run", "whole")] == [0, 0]
    assert parts(tmp_path / "run/private/work") == mine and not (tmp_path / "whole/private/work").exists()
    assert (tmp_path / "run/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["model.pt", "model.onnx", "model.pte", "model.mlpackage", "run/model.safetensors"])
def test_a_pickle_is_never_loaded(name, tmp_path):
    shutil.copytree(RUN, tmp_path / "run")
    (tmp_path / name).write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    done = command("predict", CHECK_PICTURES / "plate-00.jpg", "--model", tmp_path / name.split("/")[0])
    assert done.exit_code == 2 and name.split("/")[-1] in done.stderr and not (tmp_path / "sprung").exists()


def test_an_encoder_that_comes_only_as_a_pickle_is_refused(plates, tmp_path):
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "encoder", safe_serialization=False)
    encoder, load = f"local-dir:{tmp_path / 'encoder'}", torch.load
    done = command("train", plates, "--recipe", "portionnet", "--encoder", encoder, "--out", tmp_path / "run")
    assert done.exit_code == 2 and "only as a pickle" in done.stderr and torch.load is load
