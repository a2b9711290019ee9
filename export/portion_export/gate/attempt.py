"""Convert at one precision, load the saved file back and check it."""

import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from portion_export.benchmark.timing import cpu_name, time_together
from portion_export.gate.parity import Check, compare, compare_latency
from portion_export.gate.photos import ENOUGH
from portion_export.gate.report import RUNS, Latency, Report, worst_cases
from portion_export.opening import open_file
from portion_export.quiet import quietly
from portion_export.runners import Runner
from portion_export.seen import seen_checksum
from portion_export.self_test import record
from portion_export.source import ExportSource
from portion_export.targets import TARGETS, Precision
from portion_toolkit.artifact.card import CARD_KEY, Exported, Seen, tool_versions
from portion_toolkit.artifact.comparisons import Drift
from portion_toolkit.data import Sample
from portion_toolkit.inference.estimator import Estimator, Outputs, answer_samples, answer_with_widths
from portion_toolkit.io.photo import load_photo

_SOME_WIDTH_CM = 40.0
_TIMING = {"rounds": 6, "calls": 5}  # enough for a limit as wide as the gate's


def convert(source: ExportSource, target: str, precision: Precision, folder: Path) -> Path:
    """Write the file, unchecked. Its card is inside it, without the hashes of the photos that the model has seen."""
    spec = TARGETS[target]
    exported = Exported(
        target=target,
        precision=precision,
        minimum_runtime=spec.minimum_runtime,
        seen_sha256=seen_checksum(source.card.seen),
    )
    tools = source.card.tools | tool_versions(*spec.packages)
    card = source.card.model_copy(update={"exported": exported, "tools": tools, "seen": Seen()})
    with quietly():
        resolve_name(spec.converter)(source, precision, {CARD_KEY: card.model_dump_json()}, folder / spec.file)
    return folder / spec.file


class Gate:
    def __init__(self, source: ExportSource, reference: Estimator, samples: list[Sample]) -> None:
        self.source = source
        self.samples = samples
        self.reference = answer_samples(reference, samples)
        self.with_widths = _with_widths(samples) if source.card.takes_frame_width else []
        self.reference_with_widths = answer_with_widths(reference, self.with_widths) if self.with_widths else {}
        self._float_exports: dict[str, Runner] = {}

    def attempt(self, target: str, precision: Precision, folder: Path) -> tuple[Report, Outputs]:
        """Leaves the file in `folder`, passed or not. Returns the verdict and the file's answers."""
        card = self.source.card
        rendered = sum(sample.rendered for sample in self.samples)
        report = Report(
            target=target,
            precision=precision,
            photos="rendered" if rendered else "real",
            real_photos=len(self.samples) - rendered,
            rendered_photos=rendered,
            float_weights_bytes=4 * self.source.parameters,
            cpu=cpu_name(),
        )
        try:
            runner = open_file(target, convert(self.source, target, precision, folder))
            report.runtime = runner.runtime
            with quietly():
                report.operators = runner.operators()
            answers = answer_samples(runner, self.samples)
            answers_with_widths = answer_with_widths(runner, self.with_widths) if self.with_widths else {}
        except (OSError, ImportError):  # the machine's fault, and no verdict on the precision
            raise
        except Exception as error:  # a converter or a runtime may raise anything
            report.checks = [Check(name=RUNS, passed=False, detail=_without_paths(error, folder))]
            return report, {}

        report.drift, report.checks = self._compare(self.samples, self.reference, answers)
        if self.with_widths:
            _, checks = self._compare(self.with_widths, self.reference_with_widths, answers_with_widths)
            report.checks += _qualified(checks, "given the frame's width")
        report.worst = worst_cases(card, self.samples, self.reference, answers)
        faults = report.operators.faults
        report.checks.append(Check(name="operators", passed=not faults, detail="; ".join(faults) or "no known faults"))
        if runner.real_runtime:
            report.latency = self._latency(runner, target, precision)
            if precision != "fp32":
                report.checks.append(compare_latency(report.latency.exported, report.latency.fp32))
        report.passed = not report.failures
        report.self_test = record(runner) if report.passed and card.kind == "dish" else None
        return report, answers

    def _compare(
        self, samples: list[Sample], reference: Outputs, answers: Outputs
    ) -> tuple[dict[str, Drift], list[Check]]:
        """Real photos are also compared by themselves, so that rendered pictures cannot dilute them."""
        drifts, checks = compare(self.source.card, samples, reference, answers)
        real = [n for n, sample in enumerate(samples) if not sample.rendered]
        if 0 < len(real) < len(samples):
            sides = ({name: values[real] for name, values in side.items()} for side in (reference, answers))
            _, alone = compare(self.source.card, [samples[n] for n in real], *sides)
            checks += _qualified(alone, "on the real photos alone")
        return drifts, checks

    def _latency(self, runner: Runner, target: str, precision: Precision) -> Latency:
        pixels = load_photo(self.samples[0].photo, self.source.card.image_size)
        runners = [runner] if precision == "fp32" else [runner, self._float_export(target)]
        timings = time_together([partial(each, pixels) for each in runners], **_TIMING)
        return Latency(exported=timings[0], fp32=timings[-1])

    def _float_export(self, target: str) -> Runner:
        if target not in self._float_exports:
            with tempfile.TemporaryDirectory() as folder:
                self._float_exports[target] = open_file(target, convert(self.source, target, "fp32", Path(folder)))
        return self._float_exports[target]


def _with_widths(samples: list[Sample]) -> list[Sample]:
    """Some of the real photos and of the rendered. One with no frame width is given any, and so loses its labels."""
    chosen = []
    for rendered in (False, True):
        alike = [sample for sample in samples if sample.rendered == rendered]
        chosen += alike[:: max(1, len(alike) // ENOUGH)]
    return [each if each.frame_width_cm else _with_any_width(each) for each in chosen]


def _with_any_width(sample: Sample) -> Sample:
    foods = tuple(replace(food, mass_g=None) for food in sample.foods)
    return replace(sample, frame_width_cm=_SOME_WIDTH_CM, labels={}, foods=foods)


def _qualified(checks: list[Check], how: str) -> list[Check]:
    return [check.model_copy(update={"name": f"{check.name}, {how}"}) for check in checks]


def _without_paths(error: Exception, folder: Path) -> str:
    """Reports get shared, and libraries' messages name local files."""
    line = (str(error).strip() or type(error).__name__).splitlines()[0].replace(str(folder), "")
    return re.sub(r"(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)*[/\\](?=\S)", "", line)
