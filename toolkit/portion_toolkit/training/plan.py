"""What a run began with, so that it is resumed only with the same."""

import hashlib
import json
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from portion_toolkit.artifact.run_folder import CARD, PLAN, WEIGHTS
from portion_toolkit.clouds.adding import cloud_identity
from portion_toolkit.data import Sample
from portion_toolkit.data.held_out import listed_held_out
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import fingerprint
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.recipes.spec import IMAGENET
from portion_toolkit.training.describe import Splits

Plan = dict[str, object]

_VERSION = 2  # raise it when the caches or the saved state of an unfinished run would no longer fit
_FORMAT_1: Plan = {"recipe": "mobile", "teacher": None, "cloud_files": None}  # what its plans leave out


def make_plan(recipe: Recipe, splits: Splits, init: Path | None, teacher: Path | None) -> Plan:
    samples = list(chain(*splits.values()))
    clouds = [(sample.fingerprint, cloud_identity(sample)) for sample in splits["train"] if sample.has_cloud]
    return {
        "version": _VERSION,
        "recipe": recipe.name,
        **asdict(recipe),
        "init": _weights(init) if init else IMAGENET,
        "teacher": teacher and _weights(teacher),
        "data": _digest([(s.split, s.fingerprint, s.food, sorted(s.labels.items())) for s in samples]),
        "foods": _digest([list(map(asdict, sample.foods)) for sample in samples]),
        "frame_widths": _digest([sample.frame_width_cm for sample in samples]),
        "model_labelled_rows": _digest([sample.model_labelled for sample in samples]),
        "masks": _digest([_mask(sample) for sample in splits["train"]]),
        "cloud_files": _digest(clouds) if clouds else None,
    }


def check_same_plan(out: Path, plan: Plan, splits: Splits) -> None:
    if not (out / PLAN).exists():
        return
    begun = _FORMAT_1 | json.loads((out / PLAN).read_bytes())
    now = json.loads(json.dumps(plan))
    if begun.pop("version", 1) != _VERSION and not (out / CARD).exists():
        raise InputError(
            f"{out} holds an unfinished run of another release. Finish it with that one, or pick another --out."
        )
    changed = [key for key in now if key in begun and begun[key] != now[key]]
    if not changed and "frame_widths" not in begun:
        changed = _changed_in_held_out(out, splits)
    if changed:
        names = "recipe" if "recipe" in changed else " and ".join(changed).replace("_", " ")
        raise InputError(f"{out} holds a run with other {names}. Repeat its command, or pick another --out.")


def _changed_in_held_out(out: Path, splits: Splits) -> list[str]:
    """A plan of version 1 records no frame widths or masks, but its run's list of held-out photos does."""
    pairs = list(zip(listed_held_out(out), splits["val"] + splits["test"], strict=False))
    differs = {
        "frame_widths": any(was.frame_width_cm != now.frame_width_cm for was, now in pairs),
        "masks": any(bool(was.mask) != bool(now.mask) for was, now in pairs),
    }
    return [key for key in differs if differs[key]]


def _mask(sample: Sample) -> str | None:
    """One that is missing is reported when the files are checked."""
    return fingerprint(sample.mask) if sample.mask and sample.mask.is_file() else None


def _weights(run: Path) -> str:
    with (run / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(rows: object) -> str:
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
