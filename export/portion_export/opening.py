"""Open a model, whichever form it is in."""

from pathlib import Path
from pkgutil import resolve_name

from portion_export.quiet import quietly
from portion_export.runners import Runner
from portion_export.seen import restore_seen
from portion_export.targets import TARGETS
from portion_toolkit.artifact.run_folder import locate
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import Estimator


def open_file(target: str, path: Path, threads: int = 1) -> Runner:
    spec = TARGETS[target]
    if reason := spec.why_unavailable():
        raise InputError(reason)
    with quietly():
        load = resolve_name(spec.runner)
        try:
            runner: Runner = load(path, threads)
        except InputError:
            raise
        except Exception as error:  # each runtime has exception types of its own, with no common base
            raise InputError(f"{path} is damaged, or is no {spec.title} model: {error}") from error
    return runner


def open_model(model: str | Path | None = None, *, accelerated: bool = False) -> Estimator:
    """Open a run folder, an exported file or the folder that holds one. None is the starter.

    `accelerated` puts a large run on the GPU, if there is one.
    """
    path = locate(model)
    if exported := find_exported(path):
        target, file = exported
        runner = open_file(target, file)
        restore_seen(runner.card, file.parent)
        return runner
    from portion_toolkit.inference.checkpoint import load_checkpoint

    checkpoint = load_checkpoint(path)
    if accelerated:
        checkpoint.accelerate()
    return checkpoint


def find_exported(path: Path) -> tuple[str, Path] | None:
    """The target and the file."""
    for name, target in TARGETS.items():
        if path.suffix.lower() == Path(target.file).suffix:
            return name, path
        if (path / target.file).exists():
            return name, path / target.file
    return None
