"""Several processes, and a process that is killed, end where one unbroken process does."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import torch

from portion_export import open_model
from portion_toolkit.training import MobileRecipe, loop, train
from portion_toolkit.training.optimisers import Steps

SCRIPT = """
import os, pickle, sys
from pathlib import Path
from portion_toolkit.training import loop, train

save = loop.save_tensors

def save_then_die(tensors, path):
    save(tensors, path)
    if tensors["step"] == 2:
        os.kill(os.getpid(), 9)

if "die" in sys.argv:
    loop.SAVE_EVERY_S, loop.SAVING_SHARE, loop.save_tensors = 0, float("inf"), save_then_die
for data, out, recipe in pickle.loads(Path(__file__).with_suffix(".jobs").read_bytes()):
    train(data, out, recipe=recipe)
"""


def script(folder, jobs):
    (folder / "script.jobs").write_bytes(pickle.dumps(jobs))
    (folder / "script.py").write_text(SCRIPT)
    return folder / "script.py"


def weights(run):
    return torch.cat([tensor.flatten().float() for tensor in open_model(run).model.state_dict().values()])


def test_two_processes_train_as_one_does(few_scenes, tiny_portionnet, tiny_teacher, tmp_path):
    mobile = MobileRecipe(epochs=1, teacher_epochs=1, image_size=(64, 48), image_teacher=tiny_teacher)
    recipes = {recipe.name: replace(recipe, batch=4) for recipe in (replace(tiny_portionnet, epochs=2), mobile)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    jobs = script(tmp_path, [(few_scenes, tmp_path / f"two-{name}", recipe) for name, recipe in recipes.items()])
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}
    environment = os.environ | loopback
    subprocess.run([*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", jobs], env=environment, check=True)
    for name, recipe in recipes.items():
        train(few_scenes, tmp_path / name, recipe=replace(recipe, accumulate=2))
        torch.testing.assert_close(weights(tmp_path / f"two-{name}"), weights(tmp_path / name), rtol=0, atol=1e-6)
    train(few_scenes, tmp_path / "half", recipe=recipes["portionnet"])
    assert (weights(tmp_path / "half") - weights(tmp_path / "portionnet")).abs().max() > 1e-3


def test_a_killed_portionnet_ends_where_an_unbroken_one_does(few_scenes, tiny_portionnet, tmp_path):
    recipe = replace(tiny_portionnet, batch=4, accumulate=2, epochs=3)
    jobs = script(tmp_path, [(few_scenes, tmp_path / "broken", recipe)])
    assert subprocess.run([sys.executable, jobs, "die"]).returncode == -signal.SIGKILL
    for name in ("broken", "whole"):
        train(few_scenes, tmp_path / name, recipe=recipe)
    assert torch.equal(weights(tmp_path / "broken"), weights(tmp_path / "whole"))


def test_accumulated_passes_make_the_step_of_one_large_batch(tmp_path):
    torch.manual_seed(0)
    inputs, ends = torch.randn(16, 3), []
    for batch, accumulate in [(8, 1), (2, 4)]:
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 2)
        settings = {"batch": batch, "accumulate": accumulate, "seed": 0, "state": tmp_path / str(batch)}
        loss = lambda rows, model=model: (model(inputs[rows]) - 1).square().mean()  # noqa: E731
        loop.fit("", model, loss, photos=16, epochs=5, steps=Steps(learning_rate=0.05), **settings)
        ends.append(model.weight)
    torch.testing.assert_close(*ends)
