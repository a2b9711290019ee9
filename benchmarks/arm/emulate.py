"""Run exported files on the Arm builds of their runtimes, as three phone cores: drift, and instructions per photo.

Exits 1 if a file fails the gate there. QEMU's times mean nothing, so none is taken.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from portion_export import open_model
from portion_export.gate.parity import compare
from portion_export.gate.photos import gate_photos
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.run_folder import locate
from portion_toolkit.inference.estimator import Outputs, answer_samples
from portion_toolkit.io.photo import load_photo

CORES = ("cortex-a53", "cortex-a55", "cortex-a76")
ON_ARM: tuple[str, ...] = ("onnx", "executorch")


def emulate(tools: Path, core: str, file: Path, card: Card, photos: bytes) -> tuple[Outputs, float]:
    """The answers, and the median count of instructions for one."""
    qemu = [tools / "qemu/bin/qemu-execve-aarch64", "-cpu", core, "-L", tools / "root", "-plugin", tools / "count.so"]
    python = [tools / "root/usr/bin/python3.11", Path(__file__).with_name("run_onnx.py")]
    program = python if file.suffix == ".onnx" else [tools / "run_executorch"]
    done = subprocess.run(
        [str(word) for word in (*qemu, *program, file, *card.image_size)],
        input=photos,
        capture_output=True,
        env={"PYTHONHOME": str(tools / "root/usr"), "PYTHONPATH": str(tools / "site"), "OPENBLAS_NUM_THREADS": "1"},
    )
    if done.returncode:
        sys.exit(f"{file.name} does not run on {core}:\n{done.stderr.decode()}")
    sizes = [int(np.prod(port.shape)) for port in card.outputs]
    columns = np.split(np.frombuffer(done.stdout, np.float32).reshape(-1, sum(sizes)), np.cumsum(sizes)[:-1], 1)
    answers = {port.name: part.reshape(-1, *port.shape[1:]) for port, part in zip(card.outputs, columns, strict=True)}
    marks = np.array(re.findall(rb"instructions (\d+)", done.stderr), int)[-2 * len(columns[0]) :]
    return answers, float(np.median(marks[1::2] - marks[::2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="The folder that setup.sh filled.")
    parser.add_argument("exports", type=Path, help="What portion-export wrote.")
    parser.add_argument("--model", help="Its run folder or starter's name. Left out: the default starter.")
    parser.add_argument("--data", type=Path, help="Left out: the photos that the gate would choose.")
    parser.add_argument("--photos", type=int, help="How many of them, at most.")
    arguments = parser.parse_args()
    model, run = open_model(arguments.model), locate(arguments.model)
    card, passed = model.card, True
    samples = gate_photos(run, card, arguments.data)[: arguments.photos]
    reference = answer_samples(model, samples)
    photos = b"".join(load_photo(sample.photo, card.image_size).tobytes() for sample in samples)
    print(f"{len(samples)} photos\n| file | core | million instructions | mean drift, % | gate |")
    for target in ON_ARM:
        file = arguments.exports / target / TARGETS[target].file
        exported = open_model(file).card.exported
        for core in CORES:
            answers, instructions = emulate(arguments.tools.resolve(), core, file, card, photos)
            drift, checks = compare(card, samples, reference, answers)
            failures = [str(check) for check in checks if not check.passed]
            drifts = ", ".join(f"{name} {found.mean:.2f}" for name, found in drift.items())
            cells = [f"{target} {exported and exported.precision}", core, f"{instructions / 1e6:.1f}", drifts]
            print("|", " | ".join([*cells, "; ".join(failures) or "passes"]), "|", flush=True)
            passed &= not failures
    sys.exit(not passed)


if __name__ == "__main__":
    main()
