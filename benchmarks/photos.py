"""From a photo's file to the answer: beside Pillow's usual three steps, from a new process, and over a large folder.

DATA holds nutrition5k/ and photo-formats/. Nutrition5k's photos are enlarged to 12 MP, so that the shortcuts in
decoding can be put through the gate on food; a phone's own JPEG and HEIC are timed too.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from portion_export import open_model
from portion_export.benchmark.measure import phone_photo
from portion_export.benchmark.timing import cpu_name, time_together
from portion_export.gate.parity import compare
from portion_toolkit.data import read_dataset
from portion_toolkit.inference.estimator import Estimator, Outputs
from portion_toolkit.io.photo import fit, load_photo

PHONES = ("photo-formats/ultra_hdr/Ultra_HDR_Samples_Originals_01.jpg", "photo-formats/pillow_heif/arrow.heic")
# Started from a small process, because a child's peak memory counts its parent's.
MEASURE = """
import os, subprocess, sys, time
began, child = time.perf_counter(), subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
used = os.wait4(child.pid, 0)[2]
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""


def ours(model: Estimator, path: Path) -> Outputs:
    return model(load_photo(path, model.card.image_size))


def usual(model: Estimator, path: Path) -> Outputs:
    """By the resize rule. Normalising is inside our network, so it is not paid for twice."""
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return model(fit(image if image.mode == "RGB" else image.convert("RGB"), model.card.image_size))


def by_default(model: Estimator, path: Path) -> Outputs:
    """With Pillow's own filter, which is bicubic, and nothing done about orientation."""
    with Image.open(path) as image:
        return model(np.array(image.convert("RGB").resize(model.card.image_size)))


def command(model: Path, photos: Path) -> str:
    words = [Path(sys.executable).with_name("portion-predict"), photos, "--model", model, "--json"]
    found = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *map(str, words)])
    seconds, busy, megabytes = map(float, found.split())
    return f"{seconds:.2f} s, {busy / seconds:.1f} cores, {megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="An ONNX file.")
    parser.add_argument(
        "--gate", type=int, default=30, help="How many enlarged JPEGs to compare; a third as many HEICs."
    )
    arguments = parser.parse_args()
    model, samples = open_model(arguments.model), read_dataset(arguments.data / "nutrition5k").samples
    test = [sample for sample in samples if sample.split == "test"][::3][: arguments.gate]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jpegs = [phone_photo(folder / f"{n}.jpg", sample.photo) for n, sample in enumerate(test)]
        heics = [path.with_suffix(".heic") for path in jpegs[: len(jpegs) // 3]]
        for sample, path in zip(test, heics, strict=False):  # at 3 MP, because encoding is slow
            large = Image.open(sample.photo).resize((2016, 1512))
            large.save(path, quality=60, thumbnails=[320], enc_params={"preset": "ultrafast"})
        for paths in (jpegs, heics):
            answers = [[way(model, path) for path in paths] for way in (usual, ours)]
            joined = [{key: np.concatenate([one[key] for one in each]) for key in each[0]} for each in answers]
            drift, checks = compare(model.card, test[: len(paths)], *joined)
            verdict = "; ".join(str(check) for check in checks if not check.passed) or "passes"
            print(f"{paths[0].suffix}: drift {drift['energy_kcal'].mean:.2f} / {drift['mass_g'].mean:.2f}%, {verdict}")

        print(f"{cpu_name()}\n| photo | MB | ours, ms | Pillow's defaults | Pillow, bilinear |")
        for path in (jpegs[0], *(arguments.data / each for each in PHONES)):
            timings = time_together([partial(way, model, path) for way in (ours, by_default, usual)], 6, 3)
            fast, *slow = (timing.median_ms for timing in timings)
            others = " | ".join(f"{ms:.0f} ({ms / fast:.1f}x)" for ms in slow)
            print(f"| {path.name} | {path.stat().st_size / 1e6:.1f} | {fast:.1f} | {others} |")

        print(f"One 12 MP JPEG: {sorted(command(arguments.model, jpegs[0]) for _ in range(5))[2]}")
        for count in (500, 5000):
            (many := folder / str(count)).mkdir()
            for n, sample in zip(range(count), cycle(samples)):
                (many / f"{n}{sample.photo.suffix}").symlink_to(sample.photo.resolve())
            print(f"{count} photos of 640 x 480: {command(arguments.model, many)}")


if __name__ == "__main__":
    main()
