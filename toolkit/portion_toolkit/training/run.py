"""`train`: every stage of a run, in order, resumably."""

import copy
import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import timm
import torch

from portion_toolkit.card import Card, Seen
from portion_toolkit.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from portion_toolkit.console import note, track
from portion_toolkit.data import Dataset, Sample, Split, read_dataset
from portion_toolkit.data.splits import cut
from portion_toolkit.errors import InputError
from portion_toolkit.files import exclusive, visible, write_text
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.photo import load_ahead
from portion_toolkit.quantization.weights import settle
from portion_toolkit.run_folder import CARD, PLAN, PRIVATE, WEIGHTS, WORK, locate, read_card, write_held_out
from portion_toolkit.training.describe import measure, new_card, once, pretrained_source
from portion_toolkit.training.device import best_device
from portion_toolkit.training.job import Job
from portion_toolkit.training.recipe import MobileRecipe
from portion_toolkit.training.student import distil
from portion_toolkit.training.teacher import load_teacher, teach

INT8_COST_LIMIT = 0.5  # PMAE points that rounding its weights may cost the float model


def train(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    init: str | Path = "starter",
    recipe: MobileRecipe | None = None,
) -> Card:
    """Train a model into the run folder `out`, and return its card. The same call resumes a run that was stopped.

    `init` is "starter", "imagenet" or a run folder.
    """
    out, recipe = Path(out), recipe or MobileRecipe()
    datasets = [read_dataset(path) for path in ([data] if isinstance(data, str | Path) else data)]
    start = None if str(init) == "imagenet" else load_checkpoint(locate(init))
    splits = cut(_pool(datasets), start.card.seen if start else Seen(), recipe.seed)
    card = new_card(recipe, splits, [dataset.source for dataset in datasets], start.card if start else None)
    epochs = recipe.epochs or (40 if start else 260)
    plan = {
        **asdict(recipe),
        "init": hashlib.sha256((locate(init) / WEIGHTS).read_bytes()).hexdigest() if start else "imagenet",
        "data": _digest(splits),
    }
    if not (out / PLAN).exists() and (found := visible(out) - {PRIVATE} or visible(out / PRIVATE)):
        raise InputError(f"{out} already holds {min(found)}. Pick a new or empty folder for --out.")
    with exclusive(out):
        _check_same_plan(out, plan)
        if (out / CARD).exists():
            note(f"{out} has already finished.")
        else:
            job = Job(recipe, epochs, card, splits["train"], best_device(), out / WORK)
            note(f"{', '.join(f'{len(part)} {name}' for name, part in splits.items())} photos. Device: {job.device}.")
            _run(job, out, plan, start, splits)
        shutil.rmtree(out / WORK, ignore_errors=True)
    return read_card(out)


def _run(job: Job, out: Path, plan: dict, start: Checkpoint | None, splits: dict[Split, list[Sample]]) -> None:
    card, recipe = job.card, job.recipe
    if not (out / PLAN).exists():  # what can be wrong is found before the folder is tied to this data
        _check_photos([sample for part in splits.values() for sample in part])
    torch.manual_seed(recipe.seed)
    model, vit = _starting_model(card, recipe, start), load_teacher(recipe.image_teacher)
    (out / PRIVATE).mkdir(exist_ok=True)
    write_text(out / PLAN, json.dumps(plan, indent=1))
    job.work.mkdir(exist_ok=True)
    names = [recipe.image_teacher] if start else [recipe.encoder, recipe.image_teacher]
    card.pretrained = once([*card.pretrained, *map(pretrained_source, names)])

    photos, targets = job.photos(), teach(job, vit)
    del vit
    model.to(job.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    distil(job, model, photos, targets, has_ranges=start is not None)
    settled = copy.deepcopy(model)
    settle(settled.body, settled.body.convs, job.some_images(photos, 256))

    before, after = (Checkpoint(card, each.cpu()) for each in (model, settled))
    was, now = measure(before, splits["val"]), measure(after, splits["val"])
    cost = round(max((now.pmae[name] - was.pmae[name] for name in now.pmae), default=0.0), 2)
    kept = cost <= INT8_COST_LIMIT
    if not kept:
        note(f"Rounding the weights to int8 cost {cost} PMAE points on validation, so they stay as they were.")
    card.error = {"val": now if kept else was}
    if splits["test"]:
        card.error["test"] = measure(after if kept else before, splits["test"])
    card.training = {"photos": len(photos), "epochs": job.epochs, "int8_stage_cost": cost, "int8_stage_kept": kept}
    write_held_out(out, splits["val"] + splits["test"])
    save_checkpoint(after if kept else before, out)


def _pool(datasets: list[Dataset]) -> list[Sample]:
    """Row numbers repeat from one dataset to the next. So may groups, and then they are taken for one plate."""
    if len(datasets) == 1:
        return datasets[0].samples
    return [replace(s, ref=f"dataset {n}, {s.ref}") for n, dataset in enumerate(datasets, 1) for s in dataset.samples]


def _starting_model(card: Card, recipe: MobileRecipe, start: Checkpoint | None) -> Mobile:
    if start is None:
        try:
            encoder = timm.create_model(recipe.encoder, pretrained=True)
        except Exception as error:  # timm and the hub's client raise many kinds
            raise InputError(f"The encoder {recipe.encoder} cannot be loaded. It is downloaded once: {error}") from None
        return Mobile(card, encoder)
    model = Mobile(card)
    model.body.load_state_dict(start.model.body.state_dict())
    with torch.no_grad():
        for name in set(card.quantities) & set(start.card.quantities):
            new, old = card.quantities.index(name), start.card.quantities.index(name)
            model.head.amount.weight[new] = start.model.head.amount.weight[old]
            model.head.amount.bias[new] = start.model.head.amount.bias[old]
    return model


def _check_photos(samples: list[Sample]) -> None:
    decoding = track(load_ahead((sample.photo for sample in samples), (32, 32)), "Checking photos", len(samples))
    if faults := [
        f"  {s.ref}: {done.exception()}" for s, done in zip(samples, decoding, strict=True) if done.exception()
    ]:
        raise InputError("\n".join([f"{len(faults)} photos cannot be used:", *faults[:10]]))


def _digest(splits: dict[Split, list[Sample]]) -> str:
    rows = [(s.split, s.fingerprint, s.food, sorted(s.labels.items())) for part in splits.values() for s in part]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def _check_same_plan(out: Path, plan: dict) -> None:
    if (out / PLAN).exists():
        begun, now = json.loads((out / PLAN).read_bytes()), json.loads(json.dumps(plan))
        if changed := [key for key in now if begun.get(key) != now[key]]:
            raise InputError(
                f"{out} holds a run with other {' and '.join(changed)}. Repeat its command, or pick another --out."
            )
