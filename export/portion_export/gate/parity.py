"""An exported file's answers against the float model's, photo by photo. Each output is compared as its kind says."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from portion_export.benchmark.timing import Timing
from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.comparisons import Difference, Drift, Pair, drift
from portion_toolkit.artifact.kinds import KINDS
from portion_toolkit.data import Sample
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.inference.labels import labels_of, without_empty_slots
from portion_toolkit.inference.metrics import pmae

PMAE_LIMIT = 1.0  # points worse than float
LATENCY_LIMIT = 1.5  # times float's. A file that is slower has lost its fast kernels, on any CPU


class Check(BaseModel):
    name: str
    passed: bool
    detail: str
    output: str | None = None
    value: float | None = None
    limit: float | None = None

    def __str__(self) -> str:
        return f"{self.output or ''} {self.name}: {self.detail}".strip()


@np.errstate(invalid="ignore", over="ignore")
def compare(
    card: Card, samples: Sequence[Sample], reference: Outputs, exported: Outputs
) -> tuple[dict[str, Drift], list[Check]]:
    broken = sum(int((~np.isfinite(values)).sum()) for values in exported.values())
    checks = [_check(None, Difference("values that are not finite", broken, 0, ""))]
    drifts = {}
    reference = without_empty_slots(card, samples, reference)
    exported = without_empty_slots(card, samples, exported)
    for port in card.outputs:
        kind = KINDS[port.kind]
        pair = Pair(reference[port.name], exported[port.name], reference[port.of or port.name])
        if not pair.reference.size:
            continue
        differences = kind.compare(pair)
        if kind.estimates:
            drifts[port.name] = drift(pair.reference, pair.exported)
            label = labels_of(port, samples)
            if label[known := ~np.isnan(label)].any():
                cost = pmae(pair.exported[known], label[known]) - pmae(pair.reference[known], label[known])
                differences.append(Difference("PMAE above float", cost, PMAE_LIMIT, " points"))
        checks += [_check(port.name, each) for each in differences]
    return drifts, checks


def compare_latency(exported: Timing, reference: Timing) -> Check:
    return _check(None, Difference("latency", exported.median_ms / reference.median_ms, LATENCY_LIMIT, " times float"))


def _check(output: str | None, difference: Difference) -> Check:
    name, value, limit, unit = difference
    detail = f"{round(value, 2):g}{unit} (limit {limit:g}{unit})"
    return Check(name=name, output=output, passed=value <= limit, detail=detail, value=value, limit=limit)  # NaN fails
