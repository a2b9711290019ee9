"""Load a saved file and run it. Each target's module here has `load(path, threads) -> Runner`."""

from importlib import import_module
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from portion_export.quiet import quietly
from portion_export.targets import TARGETS, TargetName
from portion_toolkit.artifact.run_folder import locate
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import Estimator


class Operators(BaseModel):
    """What the saved file is made of."""

    accelerator: str
    off_accelerator: dict[str, int]  # how many of each operator run elsewhere
    faults: list[str]  # reasons not to ship the file, whatever it answers here


class Runner(Estimator, Protocol):
    real_runtime: bool  # False where our evaluator stands in, whose time means nothing

    def operators(self) -> Operators: ...


def open_file(target: TargetName, path: Path, threads: int = 1) -> Runner:
    with quietly():
        module = import_module(f"{__name__}.{target}")
        try:
            runner: Runner = module.load(path, threads)
        except InputError:
            raise
        except Exception as error:  # each runtime has exception types of its own, with no common base
            raise InputError(f"{path} is damaged, or is no {TARGETS[target].title} model: {error}") from error
    return runner


def open_model(model: str | Path | None = None, *, accelerated: bool = False) -> Estimator:
    """Open a run folder, an exported file or the folder that holds one. None is the starter.

    `accelerated` puts a large run on the GPU, if there is one.
    """
    path = locate(model)
    if exported := find_exported(path):
        return open_file(*exported)
    from portion_toolkit.inference.checkpoint import load_checkpoint

    checkpoint = load_checkpoint(path)
    if accelerated:
        checkpoint.accelerate()
    return checkpoint


def find_exported(path: Path) -> tuple[TargetName, Path] | None:
    for name, target in TARGETS.items():
        if path.suffix.lower() == Path(target.file).suffix:
            return name, path
        if (path / target.file).exists():
            return name, path / target.file
    return None
