"""Convert at one precision, load the saved file back and judge it."""

import re
import tempfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from portion_export.benchmark.timing import cpu_name, time_together
from portion_export.gate.parity import Check, compare, compare_latency
from portion_export.gate.photos import ENOUGH
from portion_export.gate.report import Latency, Report, worst_cases
from portion_export.quiet import quietly
from portion_export.runners import Runner, open_file
from portion_export.self_test import record
from portion_export.targets import TARGETS, Precision, TargetName
from portion_toolkit.artifact.card import Exported, tool_versions
from portion_toolkit.data import Sample
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.inference.estimator import Outputs, answer_samples, answer_with_widths
from portion_toolkit.io.photo import load_photo
from portion_toolkit.models.uncertainty import USUAL_WIDTH_CM


def convert(checkpoint: Checkpoint, target: TargetName, precision: Precision, folder: Path) -> Path:
    """Write the file with its card inside, unchecked."""
    spec, card = TARGETS[target], checkpoint.card
    exported = Exported(target=target, precision=precision, minimum_runtime=spec.minimum_runtime)
    card = card.model_copy(update={"exported": exported, "tools": card.tools | tool_versions(*spec.packages)})
    with quietly():
        import_module(f"portion_export.targets.{target}").convert(checkpoint, precision, card, folder / spec.file)
    return folder / spec.file


class Gate:
    def __init__(self, checkpoint: Checkpoint, samples: list[Sample]) -> None:
        self.checkpoint, self.samples = checkpoint, samples
        self.real = [sample for sample in samples if not sample.rendered]
        self.reference = answer_samples(checkpoint, self.samples)
        # Photos with no frame width are given the usual one. It may be wrong, so their labels are left out.
        some = samples[:: max(1, len(samples) // ENOUGH)] if checkpoint.card.takes_frame_width else []
        self.measured = [s if s.frame_width_cm else replace(s, frame_width_cm=USUAL_WIDTH_CM, labels={}) for s in some]
        self.measured_reference = answer_with_widths(checkpoint, self.measured) if some else {}
        self._float_exports: dict[TargetName, Runner] = {}

    def attempt(self, target: TargetName, precision: Precision, folder: Path) -> tuple[Report, Outputs]:
        """Leaves the file in `folder`, passed or not. Returns the verdict and the file's answers."""
        card, answers = self.checkpoint.card, {}
        report = Report(
            target=target,
            precision=precision,
            photos="real" if len(self.real) == len(self.samples) else "rendered",
            real_photos=len(self.real),
            rendered_photos=len(self.samples) - len(self.real),
            float_weights_bytes=4 * self.checkpoint.shipped_parameters,
            cpu=cpu_name(),
        )
        try:
            runner = open_file(target, convert(self.checkpoint, target, precision, folder))
            report.runtime = runner.runtime
            with quietly():
                report.operators = runner.operators()
            answers = answer_samples(runner, self.samples)
            measured = answer_with_widths(runner, self.measured) if self.measured else {}
        except (OSError, ImportError):  # the machine's fault, and no verdict on the precision
            raise
        except Exception as error:  # a converter or a runtime may raise anything
            if "MIL FileWriter" in str(error):  # coremltools' word for a write that failed
                raise OSError(f"The Core ML weights could not be written. Is the disk full? {error}") from None
            report.checks = [Check(name="converts and runs", passed=False, detail=_without_paths(error, folder))]
            return report, answers

        report.drift, report.checks = compare(card, self.samples, self.reference, answers)
        if self.measured:
            for check in compare(card, self.measured, self.measured_reference, measured)[1]:
                report.checks.append(check.model_copy(update={"name": f"{check.name}, given the frame's width"}))
        report.worst = worst_cases(card, self.samples, self.reference, answers)
        faults = report.operators.faults
        report.checks.append(Check(name="operators", passed=not faults, detail="; ".join(faults) or "no known faults"))
        if runner.real_runtime and not report.failures:
            pixels = load_photo(self.samples[0].photo, card.image_size)
            runners = [runner] if precision == "fp32" else [runner, self._float_export(target)]
            timings = time_together([partial(each, pixels) for each in runners])
            report.latency = Latency(exported=timings[0], fp32=timings[-1])
            if precision != "fp32":
                report.checks.append(compare_latency(*timings))
        report.passed = not report.failures
        report.self_test = record(runner) if report.passed and card.kind == "dish" else None
        return report, answers

    def _float_export(self, target: TargetName) -> Runner:
        if target not in self._float_exports:
            with tempfile.TemporaryDirectory() as folder:
                self._float_exports[target] = open_file(target, convert(self.checkpoint, target, "fp32", Path(folder)))
        return self._float_exports[target]


def _without_paths(error: Exception, folder: Path) -> str:
    """Reports get shared, and libraries' messages name local files."""
    line = (str(error).strip() or type(error).__name__).splitlines()[0].replace(str(folder), "")
    return re.sub(r"(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)*[/\\](?=\S)", "", line)
