"""`train`: every stage of a run, in order, resumably, in one process or several."""

import json
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import torch
from accelerate.utils import broadcast_object_list

from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.run_folder import CARD, PLAN, PRIVATE, WORK, locate, read_card
from portion_toolkit.artifact.starters import DEFAULT_STARTER, STARTERS
from portion_toolkit.data import pool, read_dataset
from portion_toolkit.data.check import usable
from portion_toolkit.data.held_out import write_held_out
from portion_toolkit.data.point_clouds import remembering_clouds
from portion_toolkit.data.splits import cut
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint, as_checkpoint, load_checkpoint, save_checkpoint
from portion_toolkit.io.console import note
from portion_toolkit.io.files import exclusive, remove_files, visible, write_text
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.recipes.spec import IMAGENET, Spec
from portion_toolkit.recipes.table import check_flags, first_taking, spec_of, students_of
from portion_toolkit.training.describe import Setup, Splits, inherited_seen
from portion_toolkit.training.device import accelerator, training_device
from portion_toolkit.training.job import Job
from portion_toolkit.training.measure import measure, measure_with_widths
from portion_toolkit.training.plan import Plan, check_same_plan, make_plan
from portion_toolkit.training.trainer import Trainer

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector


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

    `init` is a starter's name, "imagenet" or a run folder; left out, it is the recipe's own start. `recipe`, left out,
    is that of `init`, or else the first that takes the other arguments. `teacher` is a run to distil. A per-food recipe
    is asked about the foods that `detector` finds, or else about the dataset's own, with default densities from
    `fndds` or the fetched table.
    """
    out = Path(out)
    team = accelerator()
    flags = flags_for(teacher, detector, fndds)
    recipe = _shared_evenly(recipe or choose_recipe(init, flags, teacher).settings())
    spec = spec_of(recipe.name)
    check_flags(spec, flags)
    start_folder = _start_folder(spec, init)
    teacher_folder = locate(teacher) if teacher else None
    start = _load_start(spec, start_folder) if start_folder else None
    teacher_run = _load_teacher(spec, teacher_folder) if teacher_folder else None
    trainer: type[Trainer[Recipe]] = resolve_name(spec.trainer)

    datasets = [read_dataset(path) for path in ([data] if isinstance(data, str | Path) else data)]
    samples = pool(datasets)
    if not recipe.reads_clouds:
        if unused := sum(sample.has_cloud for sample in samples):
            note(f"{unused} photos have a scan or a depth map, which this {spec.name} run does not use.")
        samples = [replace(sample, cloud=None, depth=None) for sample in samples]
    start_card, teacher_card = (run.card if run else None for run in (start, teacher_run))
    splits = cut(trainer.select(recipe, samples), inherited_seen(start_card, teacher_card), recipe.seed)
    if not (out / PLAN).exists() and (found := visible(out) - {PRIVATE} or visible(out / PRIVATE)):
        raise InputError(f"{out} already holds {min(found)}. Pick a new or empty folder for --out.")
    setup = Setup(recipe, splits, [dataset.source for dataset in datasets], start_card, teacher_card, detector, fndds)
    splits = trainer.prepare(setup)
    card = trainer.describe(replace(setup, splits=splits))

    with ExitStack() as stack:
        stack.enter_context(remembering_clouds())
        plan: Plan = {}
        training = None
        if team.is_main_process:
            stack.enter_context(exclusive(out))
            plan = make_plan(recipe, splits, start_folder, teacher_folder)
            check_same_plan(out, plan, splits)
            if not (out / CARD).exists():
                training = [sample for sample in usable([*chain(*splits.values())]) if sample.split == "train"]
        (training,) = broadcast_object_list([training])
        if training is None:
            note(f"{out} has already finished.")
        else:
            epochs = recipe.epochs or spec.usual_epochs(fine_tuning=start is not None)
            job = Job(recipe, epochs, card, training, training_device(), out / WORK)
            note(f"{', '.join(f'{len(part)} {name}' for name, part in splits.items())} photos. Device: {job.device}.")
            torch.manual_seed(recipe.seed)
            _run(trainer(job, start, teacher_run), job, out, plan, splits)
        team.wait_for_everyone()
        if team.is_main_process:
            remove_files(out / WORK, "*.bin", "*.safetensors")
    return read_card(out)


def flags_for(teacher: object, detector: object, fndds: object) -> list[str]:
    """The options of `portion-train` that stand for the arguments of `train` that were given."""
    return [flag for flag, value in {"--teacher": teacher, "--llm-url": detector, "--fndds": fndds}.items() if value]


def choose_recipe(init: str | Path | None, flags: Collection[str], teacher: str | Path | None = None) -> Spec:
    """For a run that names none: that of its start, or else the first that takes its teacher and its options."""
    if init and not _is_any_starter(init) and (folder := _locate_start(init)):
        return spec_of(read_card(folder).recipe)
    if teacher and (students := students_of(read_card(locate(teacher)).recipe)):
        return spec_of(students[0])
    return first_taking(flags)


def _is_any_starter(init: str | Path) -> bool:
    """As a start, the default starter's name stands for the starter of whichever recipe is trained."""
    return str(init) == DEFAULT_STARTER and not Path(init).exists()


def _locate_start(init: str | Path) -> Path | None:
    return None if str(init) == IMAGENET else locate(init)


def _start_folder(spec: Spec, init: str | Path | None) -> Path | None:
    if not init or (_is_any_starter(init) and spec.start in STARTERS):
        return STARTERS.get(spec.start)
    return _locate_start(init)


def _load_start(spec: Spec, folder: Path) -> Checkpoint:
    if (theirs := read_card(folder).recipe) != spec.name:
        hint = " --teacher distils it." if theirs in spec.teachers else ""
        raise InputError(f"--init is a {theirs} model, which a {spec.name} run cannot start from.{hint}")
    return load_checkpoint(folder)


def _load_teacher(spec: Spec, folder: Path) -> Checkpoint:
    if (theirs := read_card(folder).recipe) not in spec.teachers:
        teachers = " or ".join(spec.teachers)
        raise InputError(f"--teacher distils {teachers} into {spec.name}, not {theirs} into {spec.name}.")
    return load_checkpoint(folder)


def _run(trainer: Trainer[Recipe], job: Job[Recipe], out: Path, plan: Plan, splits: Splits) -> None:
    main = accelerator().is_main_process
    if main:  # all that can be wrong has been found, so the folder can be tied to this data
        (out / PRIVATE).mkdir(exist_ok=True)
        write_text(out / PLAN, json.dumps(plan, indent=1))
        job.work.mkdir(exist_ok=True)
    trainer.train()
    if main:
        clouds = sum(sample.has_cloud for sample in job.samples)
        job.card.training = {"photos": len(job.samples), "clouds": clouds, "epochs": job.epochs}
        checkpoint = as_checkpoint(job.card, trainer.finish(splits["val"]).cpu())
        _state_error(checkpoint, splits)
        write_held_out(out, splits["val"] + splits["test"])
        save_checkpoint(checkpoint, out)


def _state_error(checkpoint: Checkpoint, splits: Splits) -> None:
    """A split that the trainer has measured already is not measured again."""
    card = checkpoint.card
    checkpoint.accelerate()
    for name in ("val", "test"):
        if splits[name]:
            card.error[name] = card.error.get(name) or measure(checkpoint, splits[name])
            for error in card.error[name].by_kind_of_label:
                of_its_kind = [sample for sample in splits[name] if sample.model_labelled == error.model_labelled]
                error.pmae_given_frame_width = measure_with_widths(checkpoint, of_its_kind)
    error = card.error["val"]
    if lost := [name for name in error.pmae if error.pmae[name] >= error.pmae_of_guessing_the_mean[name]]:
        card.limits.insert(0, f"On its validation photos, it does not beat guessing the mean of {', '.join(lost)}.")
        note(f"Do not rely on this model. {card.limits[0]} Check the labels, or add photos.")


def _shared_evenly(recipe: Recipe) -> Recipe:
    processes = accelerator().num_processes
    if (passes := -(-recipe.accumulate // processes) * processes) != recipe.accumulate:
        note(f"With {processes} processes, a step is {passes} passes of {recipe.batch} photos: --accumulate {passes}.")
    return replace(recipe, accumulate=passes)
