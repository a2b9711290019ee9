"""`bench`: what a model costs on this machine. Each setting runs in a new process, so that none sees another's."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name

from PIL import Image
from pydantic import BaseModel

from portion_export.benchmark.timing import Timing, cpu_name, time_together
from portion_export.opening import find_exported, open_file, open_model
from portion_export.quiet import quietly
from portion_export.targets import TARGETS
from portion_toolkit.artifact.run_folder import WEIGHTS, locate
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import Estimator
from portion_toolkit.io.files import size_bytes
from portion_toolkit.io.photo import load_photo, upright_size

COMPUTE_UNITS = ("CPU_ONLY", "CPU_AND_GPU", "CPU_AND_NE", "ALL")
NO_MAC = "Core ML cannot be timed here: only a Mac has Apple's runtime."
_PHONE_PHOTO = (4032, 3024)


class Setting(BaseModel):
    model: str
    threads: int | None = None
    compute_units: str | None = None  # of Core ML, which chooses its own threads


class Measured(Setting):
    size_bytes: int
    runtime: str | None = None
    note: str | None = None  # why there are no times
    load_ms: float | None = None  # opening the file, once its runtime has been imported
    first_call_ms: float | None = None
    network: Timing | None = None
    photo_to_answer: Timing | None = None
    peak_memory_bytes: int | None = None  # of the whole process, Python and the runtime included


class Benchmark(BaseModel):
    cpu: str
    cores: int
    system: str
    photo_size: tuple[int, int]
    photo_bytes: int
    results: list[Measured]


def bench(
    models: str | Path | Iterable[str | Path], *, threads: Sequence[int] = (), photo: str | Path | None = None
) -> Benchmark:
    """Time run folders and exported files. Left out, `threads` is 1, 2 and 4, as far as there are cores.

    `photo` is what is decoded and answered. Left out, it is a made-up 12 MP JPEG.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    counts = list(dict.fromkeys(threads)) or [count for count in (1, 2, 4) if count <= cores]
    if min(counts) < 1:
        raise InputError(f"A model cannot run on {min(counts)} threads.")
    paths = {str(model): locate(model) for model in ([models] if isinstance(models, str | Path) else models)}
    with tempfile.TemporaryDirectory() as folder:
        photo = Path(photo) if photo else phone_photo(Path(folder, "photo.jpg"))
        load_photo(photo, (32, 32))
        return Benchmark(
            cpu=cpu_name(),
            cores=cores,
            system=f"{platform.system()} {platform.release()}",
            photo_size=upright_size(photo),
            photo_bytes=photo.stat().st_size,
            results=[
                _in_new_process(each, photo) for name, path in paths.items() for each in _settings(name, path, counts)
            ],
        )


def phone_photo(path: Path, source: Path = Path(__file__).parents[1] / "check_pictures/plate-03.jpg") -> Path:
    """Enlarged, with the grain that makes a phone's JPEG over 2 MB. Decoding takes as long as the file is large."""
    with Image.open(source) as small:
        image = small.convert("RGB").resize(_PHONE_PHOTO, Image.Resampling.BILINEAR)
    Image.blend(image, Image.effect_noise(_PHONE_PHOTO, 60).convert("RGB"), 0.05).save(path, quality=92)
    return path


def _settings(name: str, path: Path, counts: list[int]) -> list[Setting]:
    exported = find_exported(path)
    if not exported or exported[0] != "coreml":
        return [Setting(model=name, threads=count) for count in counts]
    units = COMPUTE_UNITS if platform.system() == "Darwin" else [None]
    return [Setting(model=name, compute_units=each) for each in units]


def _in_new_process(setting: Setting, photo: Path) -> Measured:
    command = [sys.executable, "-m", __name__, setting.model_dump_json(), str(photo)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        cause = done.stderr.strip().splitlines()[-1:] or [f"its process ended with status {done.returncode}."]
        raise InputError(f"{setting.model} cannot be timed: {cause[0]}")
    return Measured.model_validate_json(done.stdout.splitlines()[-1])


def measure(setting: Setting, photo: Path) -> Measured:
    """In this process."""
    path = locate(setting.model)
    exported = find_exported(path)
    with quietly():
        resolve_name(TARGETS[exported[0]].runner if exported else "portion_toolkit.inference.checkpoint")
    found = Measured(**dict(setting), size_bytes=size_bytes(exported[1] if exported else path / WEIGHTS))
    began = time.perf_counter()
    estimator = _open(setting, path)
    if not (setting.threads or setting.compute_units):
        return found.model_copy(update={"note": NO_MAC})
    found.runtime, found.load_ms = estimator.runtime, 1000 * (time.perf_counter() - began)
    size = estimator.card.image_size
    pixels, began = load_photo(photo, size), time.perf_counter()
    estimator(pixels)
    found.first_call_ms = 1000 * (time.perf_counter() - began)
    (found.network,) = time_together([lambda: estimator(pixels)], rounds=10, calls=30)
    (found.photo_to_answer,) = time_together([lambda: estimator(load_photo(photo, size))], rounds=3)
    found.peak_memory_bytes = peak_memory()
    return found


def _open(setting: Setting, path: Path) -> Estimator:
    exported = find_exported(path)
    if exported and setting.compute_units:
        from portion_export.runners.coreml import AppleRunner

        return AppleRunner(exported[1], setting.compute_units)
    if exported:
        return open_file(*exported, setting.threads or 1)
    import torch

    torch.set_num_threads(setting.threads or 1)
    return open_model(path)


def peak_memory() -> int | None:
    if sys.platform == "win32":
        return None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage counts the peak of the process that started this one too.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    try:
        print(measure(Setting.model_validate_json(sys.argv[1]), Path(sys.argv[2])).model_dump_json())
    except InputError as error:
        sys.exit(" ".join(str(error).split()))
