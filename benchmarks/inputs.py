"""Time and peak memory of reading each kind of input at its usual size, at ten times that, and at the largest.

DATA holds nutrition5k/. Each case runs in a process of its own. Seconds are those of the call: processor time, summed
over threads, and then time on the clock. Megabytes are what the call added to the process's peak.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl  # type: ignore[import-untyped]
import trimesh
from PIL import Image
from pillow_heif import register_heif_opener

from portion_export.benchmark.timing import cpu_name

MEASURE = """
import re, sys, time
from pathlib import Path
import scipy.ndimage, trimesh
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.check import check
from portion_toolkit.io.photo import load_photo
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
path, before, busy, began = Path(sys.argv[2]), peak(), time.process_time(), time.perf_counter()
exec(sys.argv[1])
print(f"{time.process_time() - busy:.2f} | {time.perf_counter() - began:.2f} | {peak() - before:.0f}")
"""
PHOTO, READ, CHECK = "load_photo(path, (256, 192))", "read_dataset(path)", "assert check(path).passed"
SCAN = "load_cloud(Sample(photo=path, ref='', cloud=path))"
DEPTH = "load_cloud(Sample(photo=path.with_suffix('.jpg'), ref='', depth=path, mask=path.with_suffix('.mask.png')))"

Case = tuple[str, str, Callable[[Path], Path]]  # its title, the call, and what makes its input in a folder


def size_of(megapixels: float) -> tuple[int, int]:
    unit = round((megapixels * 1e6 / 12) ** 0.5)
    return 4 * unit, 3 * unit


def photo(source: Path, megapixels: float, suffix: str, folder: Path) -> Path:
    options: dict[str, dict[str, Any]] = {
        "jpg": {"quality": 92},
        "png": {"compress_level": 1},
        "heic": {"quality": 30, "tile_size": 512, "enc_params": {"preset": "ultrafast"}},
    }
    image = Image.open(source).resize(size_of(megapixels), Image.Resampling.BILINEAR)
    image.save(path := folder / f"photo.{suffix}", **options[suffix])
    return path


def sheet(count: int, suffix: str, folder: Path, files: dict[str, Path] | None = None) -> Path:
    """With two foods to a photo. Every row has files of its own, which are links to those given."""
    if files is None:
        (files := {"photo": folder / "empty.jpg"})["photo"].touch()
    more = {"depth_unit_m": 1e-4, "focal_px": 615} if "depth" in files else {}
    labels: list[list[object]] = [[*files, "mass_g", "energy_kcal", "group", *more]]
    foods: list[list[object]] = [["photo", "name", "mass_g", "x0", "y0", "x1", "y1"]]
    for n in range(count):
        names = [f"{kind}-{n}{path.suffix}" for kind, path in files.items()]
        for name, path in zip(names, files.values(), strict=True):
            (folder / name).symlink_to(path.resolve())
        labels.append([*names, 200 + n / 100, 300.5, f"plate {n // 3}", *more.values()])
        foods += [[names[0], food, 100 + n / 200, 0.1, 0.2, 0.6, 0.7] for food in ("rice", "beans")]
    for stem, rows in {"labels": labels, "foods": foods}.items():
        if suffix == "csv":
            with (folder / f"{stem}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        else:
            page = (book := openpyxl.Workbook(write_only=True)).create_sheet()
            for row in rows:
                page.append(row)
            book.save(folder / f"{stem}.xlsx")
    return folder


def dataset(source: Path, count: int, megapixels: float, suffix: str, depth: Path | None, folder: Path) -> Path:
    files = {"photo": photo(source, megapixels, suffix, folder)} | ({"depth": depth} if depth else {})
    return sheet(count, "csv", folder, files)


def scan(count: int, suffix: str, faces: bool, folder: Path) -> Path:
    points, corners = np.random.default_rng(0).random((count, 3)), np.arange(count)[:, None] + np.arange(3)
    shape = trimesh.Trimesh(points, corners % count, process=False) if faces else trimesh.PointCloud(points)
    shape.export(path := folder / f"scan.{suffix}")
    return path


def depth_map(source: Path, megapixels: float, folder: Path) -> Path:
    depth = Image.open(source).resize(size := size_of(megapixels), Image.Resampling.NEAREST)
    mask = Image.new("L", size)
    mask.paste(255, (size[0] // 3, size[1] // 3, 2 * size[0] // 3, 2 * size[1] // 3))
    for image, suffix in ((depth, "png"), (mask, "mask.png"), (mask, "jpg")):
        image.save(folder / f"depth.{suffix}", compress_level=1)
    return folder / "depth.png"


def cases(data: Path) -> Iterator[Case]:
    depth = max(data.glob("nutrition5k/imagery/realsense_overhead/*/depth_raw.png"))
    source = next(depth.parent.glob("rgb.*"))
    for suffix in ("jpg", "png", "heic"):
        for megapixels in (12, 120, 200) if suffix == "jpg" else (12, 200):
            yield f"photo: {megapixels} MP {suffix}", PHOTO, partial(photo, source, megapixels, suffix)
    for suffix in ("csv", "xlsx"):
        for count in (5_000, 50_000):
            yield f"sheets: {count:,} photos, {suffix}", READ, partial(sheet, count, suffix)
    for kind, suffix in zip(("cloud", "mesh", "mesh"), ("ply", "glb", "obj"), strict=True):
        for count in (100_000, 1_000_000):
            yield f"scan: {kind} of {count:,}, {suffix}", SCAN, partial(scan, count, suffix, kind == "mesh")
    for megapixels in (3, 30):
        yield f"depth map and mask: {megapixels} MP", DEPTH, partial(depth_map, depth, megapixels)
    for each, suffix, maps, usual in ((12, "jpg", None, 30), (0.3, "png", None, 100), (0.3, "png", depth, 30)):
        for count in (usual, 10 * usual):
            title = f"check: {count:,} of {each} MP {suffix}{' with depth' if maps else ''}"
            yield title, CHECK, partial(dataset, source, count, each, suffix, maps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="The cases whose titles hold one of these texts.")
    arguments = parser.parse_args()
    register_heif_opener()
    print(f"{cpu_name()}\n| input | processor, s | clock, s | MB |")
    for title, call, make in cases(arguments.data):
        if any(text in title for text in arguments.only):
            with tempfile.TemporaryDirectory() as folder:
                found = subprocess.check_output([sys.executable, "-c", MEASURE, call, make(Path(folder))], text=True)
            print(f"| {title} | {found.strip()} |", flush=True)


if __name__ == "__main__":
    main()
