"""`train`: every stage of a run, in order, resumably, in one process or several."""

import json
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from accelerate.utils import broadcast_object_list

from portion_toolkit.artifact.card import Card, Foods
from portion_toolkit.artifact.run_folder import CARD, PLAN, PRIVATE, WORK, locate, read_card
from portion_toolkit.data import Sample, Split, pool, read_dataset
from portion_toolkit.data.check import usable
from portion_toolkit.data.held_out import write_held_out
from portion_toolkit.data.splits import cut
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from portion_toolkit.inference.food_queries import asked, source_of, with_weighed_foods
from portion_toolkit.io.console import note
from portion_toolkit.io.files import exclusive, visible, write_text
from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.papers.geoportion.stages import GeoPortionRun
from portion_toolkit.papers.mfp3d.reconstruction import has_cloud
from portion_toolkit.papers.mfp3d.stages import Mfp3dRun
from portion_toolkit.papers.portionnet.stages import PortionNetRun
from portion_toolkit.training.describe import inherited_seen, measure, new_card
from portion_toolkit.training.device import accelerator, training_device
from portion_toolkit.training.job import Job
from portion_toolkit.training.mobile.stages import MobileRun
from portion_toolkit.training.plan import Plan, check_same_plan, make_plan
from portion_toolkit.training.recipe import GeoPortionRecipe, Mfp3dRecipe, MobileRecipe, Recipe

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector

_TEACHERS = ("portionnet", "mfp3d")
_RUNS: dict[str, Any] = {
    "mobile": MobileRun,
    "portionnet": PortionNetRun,
    "geoportion": GeoPortionRun,
    "mfp3d": Mfp3dRun,
}


def train(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    init: str | Path | None = None,
    recipe: Recipe | None = None,
    teacher: str | Path | None = None,
    detector: "Detector | None" = None,
    fndds: str | Path | None = None,
) -> Card:
    """Train a model into the run folder `out`, and return its card. The same call resumes a run that was stopped.

    `init` is "starter", "imagenet" or a run folder; left out, `mobile` starts from the first and the others from the
    second. `teacher` is a `portionnet` or `mfp3d` run to distil into `mobile`. `geoportion` is asked about the foods
    that `detector` finds, or else about the dataset's own, with default densities from `fndds` or the fetched table.
    """
    out, recipe, team = Path(out), _shared_evenly(recipe or MobileRecipe()), accelerator()
    init = init or ("starter" if isinstance(recipe, MobileRecipe) else "imagenet")
    folders = [None if str(init) == "imagenet" else locate(init), locate(teacher) if teacher else None]
    start, mentor = (load_checkpoint(folder) if folder else None for folder in folders)
    _check_kinds(recipe, start, mentor, per_food=bool(detector or fndds))
    datasets = [read_dataset(path) for path in ([data] if isinstance(data, str | Path) else data)]
    cards = (start.card if start else None, mentor.card if mentor else None)
    splits = cut(_fit_for(recipe, pool(datasets)), inherited_seen(*cards), recipe.seed)
    if not (out / PLAN).exists() and (found := visible(out) - {PRIVATE} or visible(out / PRIVATE)):
        raise InputError(f"{out} already holds {min(found)}. Pick a new or empty folder for --out.")
    if isinstance(recipe, GeoPortionRecipe):
        table = open_table(fndds)
        splits = {name: part and asked(part, recipe.slots, detector, table) for name, part in splits.items()}
    card = new_card(recipe, splits, [dataset.source for dataset in datasets], *cards)
    if isinstance(recipe, GeoPortionRecipe):
        card.kind, card.foods = "foods", Foods(trained_on=source_of(splits["train"], detector), mean_g=0, names={})
    with ExitStack() as stack:
        plan: Plan = {}
        training = None
        if team.is_main_process:
            stack.enter_context(exclusive(out))
            check_same_plan(out, plan := make_plan(recipe, splits, *folders))
            if not (out / CARD).exists():
                training = [sample for sample in usable([*chain(*splits.values())]) if sample.split == "train"]
        (training,) = broadcast_object_list([training])
        if training is None:
            note(f"{out} has already finished.")
        else:
            usual = recipe.fine_tuning_epochs if isinstance(recipe, MobileRecipe) and start else recipe.usual_epochs
            job = Job(recipe, recipe.epochs or usual, card, training, training_device(), out / WORK)
            note(f"{', '.join(f'{len(part)} {name}' for name, part in splits.items())} photos. Device: {job.device}.")
            _run(job, out, plan, start, mentor, splits)
        team.wait_for_everyone()
        if team.is_main_process:
            shutil.rmtree(out / WORK, ignore_errors=True)
    return read_card(out)


def _fit_for(recipe: Recipe, samples: list[Sample]) -> list[Sample]:
    if not recipe.reads_clouds:
        samples = [replace(sample, cloud=None, depth=None) for sample in samples]
    if isinstance(recipe, GeoPortionRecipe):
        return with_weighed_foods(samples)
    if isinstance(recipe, Mfp3dRecipe):
        if not (kept := [sample for sample in samples if sample.labels and has_cloud(sample, recipe.cloud)]):
            raise InputError(
                f"No photo has a label and what --cloud {recipe.cloud} needs. `portion-data check` counts clouds."
            )
        if len(kept) < len(samples):
            note(f"Left out {len(samples) - len(kept)} photos that have no label, or no cloud of this kind.")
        return kept
    return samples


def _run(
    job: Job[Recipe],
    out: Path,
    plan: Plan,
    start: Checkpoint | None,
    teacher: Checkpoint | None,
    splits: dict[Split, list[Sample]],
) -> None:
    card, main = job.card, accelerator().is_main_process
    torch.manual_seed(job.recipe.seed)
    run = _RUNS[job.recipe.name](job, start, teacher)
    if main:  # all that can be wrong has been found, so the folder can be tied to this data
        (out / PRIVATE).mkdir(exist_ok=True)
        write_text(out / PLAN, json.dumps(plan, indent=1))
        job.work.mkdir(exist_ok=True)
    run.train()
    if main:
        clouds = sum(sample.has_cloud for sample in job.samples)
        card.training = {"photos": len(job.samples), "clouds": clouds, "epochs": job.epochs}
        checkpoint = run.finish(splits["val"])
        checkpoint.accelerate()
        card.error = {name: measure(checkpoint, splits[name]) for name in ("val", "test") if splits[name]}
        guess, found = card.error["val"].pmae_of_guessing_the_mean, card.error["val"].pmae
        if lost := [name for name in found if found[name] >= guess[name]]:
            card.limits.insert(0, f"On its validation photos, it does not beat guessing the mean of {', '.join(lost)}.")
            note(f"Do not rely on this model. {card.limits[0]} Check the labels, or add photos.")
        write_held_out(out, splits["val"] + splits["test"])
        save_checkpoint(checkpoint, out)


def _shared_evenly(recipe: Recipe) -> Recipe:
    processes = accelerator().num_processes
    if (passes := -(-recipe.accumulate // processes) * processes) != recipe.accumulate:
        note(f"With {processes} processes, a step is {passes} passes of {recipe.batch} photos: --accumulate {passes}.")
    return replace(recipe, accumulate=passes)


def _check_kinds(recipe: Recipe, start: Checkpoint | None, teacher: Checkpoint | None, per_food: bool) -> None:
    if start and start.card.recipe != recipe.name:
        hint = " --teacher distils it." if isinstance(recipe, MobileRecipe) and start.card.recipe in _TEACHERS else ""
        raise InputError(f"--init is a {start.card.recipe} model, which a {recipe.name} run cannot start from.{hint}")
    if teacher and not (teacher.card.recipe in _TEACHERS and isinstance(recipe, MobileRecipe)):
        pair = f"{teacher.card.recipe} into {recipe.name}"
        raise InputError(f"--teacher distils {' or '.join(_TEACHERS)} into mobile, not {pair}.")
    if per_food and not isinstance(recipe, GeoPortionRecipe):
        raise InputError(f"A detector and FNDDS do not apply to the {recipe.name} recipe, only to geoportion.")
