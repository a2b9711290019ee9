"""What the gate found."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from portion_export.benchmark.timing import Timing
from portion_export.gate.parity import Check
from portion_export.runners import Operators
from portion_export.self_test import SelfTest
from portion_export.targets import Precision
from portion_toolkit.artifact.card import FORMAT_VERSION, Card
from portion_toolkit.artifact.comparisons import Drift, photo_drift
from portion_toolkit.data import Sample
from portion_toolkit.inference.estimator import Outputs

JSON = "report.json"
HTML = "report.html"
RUNS = "converts and runs"  # the check that fails where there are no answers to compare
_WORST_SHOWN = 8


class Latency(BaseModel):
    exported: Timing
    fp32: Timing  # the same runtime's float export


class WorstCase(BaseModel):
    photo: str  # its row or id in the dataset, never its file name
    quantity: str
    float_model: float
    exported: float
    drift: float


class Report(BaseModel):
    format_version: int = FORMAT_VERSION
    passed: bool = False
    target: str
    precision: Precision
    photos: Literal["real", "rendered"]  # "real" only if every one is
    real_photos: int
    rendered_photos: int
    drift: dict[str, Drift] = {}
    checks: list[Check] = []
    worst: list[WorstCase] = []
    rejected: dict[Precision, list[str]] = {}  # what `auto` tried first, and why it failed
    file: str | None = None
    sha256: str | None = None
    size_bytes: int | None = None
    float_weights_bytes: int
    runtime: str | None = None
    cpu: str
    latency: Latency | None = None
    operators: Operators | None = None
    self_test: SelfTest | None = None

    @property
    def failures(self) -> list[str]:
        return [str(check) for check in self.checks if not check.passed]

    @property
    def answered(self) -> bool:
        """Whether the file ran, so that it could be compared."""
        return all(check.passed for check in self.checks if check.name == RUNS)

    @property
    def summary(self) -> list[str]:
        """A line for each sort of check that failed, with the worst of them."""
        sorts = defaultdict(list)
        for check in self.checks:
            if not check.passed:
                sorts[check.name.partition(",")[0]].append(check)
        lines = []
        for failed in sorts.values():
            worst = max(failed, key=lambda check: check.value or 0)
            lines.append(f"{worst}, and {len(failed) - 1} more like it" if len(failed) > 1 else str(worst))
        return lines

    @property
    def photos_in_words(self) -> str:
        counts = {"real photos": self.real_photos, "rendered pictures": self.rendered_photos}
        return " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)


@np.errstate(invalid="ignore", over="ignore")
def worst_cases(card: Card, samples: Sequence[Sample], reference: Outputs, exported: Outputs) -> list[WorstCase]:
    """The photos that moved most, each with the amount that did."""
    if not (names := [port.name for port in card.outputs_of_kind("amount")]):
        return []
    drifts = np.array([photo_drift(reference[name], exported[name]) for name in names])
    cases = []
    for row in drifts.max(0).argsort()[::-1][:_WORST_SHOWN]:
        name = names[drifts[:, row].argmax()]
        values = {"float_model": reference[name][row], "exported": exported[name][row], "drift": drifts[:, row].max()}
        cases.append(WorstCase(photo=samples[row].ref, quantity=name, **values))
    return cases
