"""What a run began with, so that it is resumed only with the same."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from portion_toolkit.artifact.run_folder import PLAN, WEIGHTS
from portion_toolkit.clouds.adding import cloud_identity
from portion_toolkit.data import Sample, Split
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import fingerprint
from portion_toolkit.training.recipe import GeoPortionRecipe, Mfp3dRecipe, MobileRecipe, Recipe

Plan = dict[str, object]

# What a plan means by leaving a key out.
_UNSTATED: Plan = {**asdict(MobileRecipe()), "recipe": "mobile", "teacher": None, "cloud_files": None}


def make_plan(recipe: Recipe, splits: dict[Split, list[Sample]], init: Path | None, teacher: Path | None) -> Plan:
    rows = [(s.split, s.fingerprint, s.food, sorted(s.labels.items())) for part in splits.values() for s in part]
    clouds = [(sample.fingerprint, cloud_identity(sample)) for sample in splits["train"] if sample.has_cloud]
    others: Plan = {}
    if isinstance(recipe, GeoPortionRecipe):
        others["foods"] = _digest([list(map(asdict, sample.foods)) for part in splits.values() for sample in part])
    if isinstance(recipe, Mfp3dRecipe):
        others["masks"] = _digest([sample.mask and fingerprint(sample.mask) for sample in splits["train"]])
    return others | {
        "recipe": recipe.name,
        **asdict(recipe),
        "init": _weights(init) if init else "imagenet",
        "teacher": teacher and _weights(teacher),
        "data": _digest(rows),
        "cloud_files": _digest(clouds) if clouds else None,
    }


def check_same_plan(out: Path, plan: Plan) -> None:
    if (out / PLAN).exists():
        begun, now = (
            json.loads(json.dumps(each)) for each in (_UNSTATED | json.loads((out / PLAN).read_bytes()), plan)
        )
        if changed := [key for key in now if begun.get(key) != now[key]]:
            names = "recipe" if "recipe" in changed else " and ".join(changed).replace("_", " ")
            raise InputError(f"{out} holds a run with other {names}. Repeat its command, or pick another --out.")


def _weights(run: Path) -> str:
    with (run / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(rows: object) -> str:
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
