"""`export`: ship what passes the gate, and nothing else."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from portion_export.folders import check_ours, replacing
from portion_export.gate.attempt import Gate
from portion_export.gate.page import write_report
from portion_export.gate.photos import gate_photos
from portion_export.gate.report import Report
from portion_export.name_table import with_names, write_names
from portion_export.opening import find_exported
from portion_export.run_source import source_of
from portion_export.seen import write_seen
from portion_export.source import ExportSource
from portion_export.targets import TARGETS, Precision
from portion_toolkit.artifact.run_folder import locate, read_card
from portion_toolkit.data import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.inference.estimator import Estimator
from portion_toolkit.io.console import note
from portion_toolkit.io.files import checksum, exclusive, parts, size_bytes
from portion_toolkit.meals.dishes import read_dishes
from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.recipes.table import spec_of

Precisions = dict[str, list[Precision]]  # for each target, those to try, best first


def export(
    model: str | Path | None = None,
    *,
    target: str,
    data: str | Path | None = None,
    precision: Precision | Literal["auto"] = "auto",
    out: str | Path = "exports",
    thumbnails: bool = False,
    names: str | Path | None = None,
    fndds: str | Path | None = None,
) -> list[Report]:
    """Quantize, convert and check a run folder (None: the starter). Returns one report per target.

    `target` is one of `TARGETS`, or "all" for every one whose tools run on this machine. A target that passes replaces
    `out/<target>/`. One that fails leaves it alone and reports in `out/<target>.failed/`.
    `names` is a file of more foods for the model to know: a list, or a sheet with their nutrients. `fndds` gives
    the nutrients and densities that it lacks.
    """
    run = locate(model)
    if find_exported(run):
        raise InputError(f"{run} is already exported. Export from its run folder.")
    card = read_card(run)
    if not spec_of(card.recipe).exports:
        raise InputError(
            f"This {card.recipe} model is not a phone model: it needs other models, or a scan, beside the photo. "
            f"Distil it into one with `portion-train DATA --teacher {run} --out RUN`, and export that."
        )
    if (names or fndds) and not (card.foods or card.vocabulary):
        raise InputError("This model weighs whole dishes. --names and --fndds are for a starter or geoportion.")
    dishes = read_dishes(Path(names)) if names else []
    checkpoint = load_checkpoint(run)
    table = open_table(fndds) if card.foods or dishes else None
    if dishes:
        checkpoint = with_names(checkpoint, dishes, table)
    source = source_of(checkpoint)
    precisions = precisions_to_try(source, target, precision)
    samples = gate_photos(run, checkpoint.card, None if data is None else Path(data), table)
    return export_source(source, checkpoint, samples, precisions, Path(out), thumbnails)


def precisions_to_try(source: ExportSource, target: str, precision: Precision | Literal["auto"]) -> Precisions:
    if target != "all" and target not in TARGETS:
        raise InputError(f"There is no target {target}. Choose from {', '.join(TARGETS)} or all.")
    found = {}
    for name in TARGETS if target == "all" else [target]:
        if not (reason := TARGETS[name].why_unavailable()):
            found[name] = _precisions(source, name, precision)
        elif target == "all":
            note(f"{reason} It is left out.")
        else:
            raise InputError(reason)
    return found


def export_source(
    source: ExportSource,
    reference: Estimator,
    samples: list[Sample],
    precisions: Precisions,
    out: Path,
    thumbnails: bool = False,
) -> list[Report]:
    """`reference` runs the source in float, and each file is compared with it on `samples`."""
    for target in precisions:
        check_ours(out, target)
    with exclusive(out):
        gate = Gate(source, reference, samples)
        return [_export_target(gate, target, tried, out, thumbnails) for target, tried in precisions.items()]


class _RejectedError(Exception):
    """Leaves a `replacing` block, which discards the file."""


def _export_target(gate: Gate, target: str, precisions: list[Precision], out: Path, thumbnails: bool) -> Report:
    card = gate.source.card
    rejected: dict[Precision, list[str]] = {}
    for precision in precisions:
        note(f"{TARGETS[target].title}: converting to {precision} and checking on {len(gate.samples)} pictures")
        with suppress(_RejectedError), replacing(out, target, passed=True) as folder:
            report, answers = gate.attempt(target, precision, folder)
            report.rejected = dict(rejected)
            file = folder / TARGETS[target].file
            report.size_bytes = size_bytes(file) or None
            if not report.passed:
                raise _RejectedError
            report.file = file.name
            report.sha256 = checksum(part.read_bytes() for part in parts(file))
            write_report(folder, report, card, gate.reference, answers, gate.samples, thumbnails)
            write_seen(card.seen, folder)
            if card.foods:
                write_names(card, folder)
        if report.passed:
            return report
        rejected[precision] = report.failures
    with replacing(out, target, passed=False) as folder:
        write_report(folder, report, card, gate.reference, answers, gate.samples, thumbnails)
    return report


def _precisions(source: ExportSource, name: str, precision: Precision | Literal["auto"]) -> list[Precision]:
    target = TARGETS[name]
    lacks = {target.lacks.get(source.plan.scheme), None if source.computes_in_int8 else "int8"}
    offered = [each for each in target.auto + target.on_request if each not in lacks]
    if precision == "auto":
        return [each for each in offered if each in target.auto and (name, each) not in source.plan.known_failures]
    if precision not in offered:
        choices = ", ".join(["auto", *offered])
        recipe = source.card.recipe
        raise InputError(f"{target.title} has no {precision} form of this {recipe} model. Choose from {choices}.")
    return [precision]
