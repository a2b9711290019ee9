"""`export`: ship what passes the gate, and nothing else."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from portion_export.gate.attempt import Gate
from portion_export.gate.photos import gate_photos
from portion_export.gate.report import HTML, JSON, Report, write_report
from portion_export.name_table import NAMES, add_names, write_names
from portion_export.runners import find_exported
from portion_export.targets import TARGETS, Precision, TargetName
from portion_toolkit.artifact.run_folder import locate, read_card
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint, load_checkpoint
from portion_toolkit.io.console import note
from portion_toolkit.io.files import checksum, exclusive, parts, remove_files, size_bytes, visible, whole_folder
from portion_toolkit.meals.nutrients import open_table


def export(
    model: str | Path | None = None,
    *,
    target: TargetName | Literal["all"],
    data: str | Path | None = None,
    precision: Precision | Literal["auto"] = "auto",
    out: str | Path = "exports",
    thumbnails: bool = False,
    names: str | Path | None = None,
    fndds: str | Path | None = None,
) -> list[Report]:
    """Quantize, convert and check a run folder (None: the starter). Returns one report per target.

    A target that passes replaces `out/<target>/`. One that fails leaves it alone and reports in `out/<target>.failed/`.
    `names` is a text file of more foods for a per-food model's table of names, with densities from `fndds`.
    """
    run, out = locate(model), Path(out)
    if find_exported(run):
        raise InputError(f"{run} is already exported. Export from its run folder.")
    if target != "all" and target not in TARGETS:
        raise InputError(f"There is no target {target}. Choose from {', '.join(TARGETS)} or all.")
    if (card := read_card(run)).recipe == "mfp3d":
        raise InputError(
            "An mfp3d model is not a phone model: it needs SAM and ZoeDepth, or a scan. Distil it into one with "
            f"`portion-train DATA --teacher {run} --out RUN`, and export that."
        )
    if (names or fndds) and not card.foods:
        raise InputError("This model weighs whole dishes. --names and --fndds are for a geoportion model.")
    checkpoint = load_checkpoint(run)
    table = open_table(fndds) if card.foods else None
    if names:
        add_names(checkpoint.card, Path(names), table)
    plan = {name: _precisions(name, precision, checkpoint) for name in (TARGETS if target == "all" else [target])}
    for name in plan:
        _check_ours(report_folder(out, name, passed=True), {JSON, HTML, NAMES, TARGETS[name].file})
        _check_ours(report_folder(out, name, passed=False), {JSON, HTML})
    gate = Gate(checkpoint, gate_photos(run, checkpoint.card, None if data is None else Path(data), table))
    with exclusive(out):
        return [_export_target(gate, name, precisions, out, thumbnails) for name, precisions in plan.items()]


def report_folder(out: Path, target: TargetName, passed: bool) -> Path:
    return out / (target if passed else f"{target}.failed")


class _RejectedError(Exception):
    """Leaves a `whole_folder` block, which discards the file."""


def _export_target(gate: Gate, target: TargetName, precisions: list[Precision], out: Path, thumbnails: bool) -> Report:
    card = gate.checkpoint.card
    failed = report_folder(out, target, passed=False)
    rejected: dict[Precision, list[str]] = {}
    for precision in precisions:
        note(f"{TARGETS[target].title}: converting to {precision} and checking on {len(gate.samples)} pictures")
        with suppress(_RejectedError), whole_folder(report_folder(out, target, passed=True)) as folder:
            report, answers = gate.attempt(target, precision, folder)
            report.rejected = dict(rejected)
            file = folder / TARGETS[target].file
            report.size_bytes = size_bytes(file) or None
            if not report.passed:
                raise _RejectedError
            report.file = file.name
            report.sha256 = checksum(part.read_bytes() for part in parts(file))
            write_report(folder, report, card, gate.reference, answers, gate.samples, thumbnails)
            if card.foods:
                write_names(card, folder)
        if report.passed:
            remove_files(failed, JSON, HTML)
            return report
        rejected[precision] = report.failures
    with whole_folder(failed) as folder:
        write_report(folder, report, card, gate.reference, answers, gate.samples, thumbnails)
    return report


def _precisions(name: TargetName, precision: Precision | Literal["auto"], checkpoint: Checkpoint) -> list[Precision]:
    """Only the phone model has ranges for its activations. Static int8 ruins a ViT that was not trained for it."""
    target, card = TARGETS[name], checkpoint.card
    lacks = set() if checkpoint.has_ranges else {"int8"}
    if name == "executorch" and card.recipe == "mobile":  # XNNPACK has w8 only for matrix products
        lacks.add("w8")
    offered = [each for each in target.auto + target.on_request if each not in lacks]
    if precision == "auto":
        return [each for each in offered if each in target.auto]
    if precision not in offered:
        choices = ", ".join(["auto", *offered])
        raise InputError(f"{target.title} has no {precision} form of this {card.recipe} model. Choose from {choices}.")
    return [precision]


def _check_ours(folder: Path, ours: set[str]) -> None:
    """The folder is about to be replaced, so it must hold nothing but an earlier export."""
    found = visible(folder)
    if foreign := found - ours if JSON in found else found:
        raise InputError(
            f"{folder} holds {min(foreign)}, which an export would replace. Move it, or pick another --out."
        )
