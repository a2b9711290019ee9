"""What the gate found, as report.json and as one self-contained page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from pydantic import BaseModel

from portion_export.benchmark.timing import Timing
from portion_export.gate.parity import DRIFT_LIMITS, DRIFT_NAMES, Check, Drift, by_food, photo_drift
from portion_export.runners import Operators
from portion_export.self_test import SelfTest
from portion_export.targets import TARGETS, Precision, TargetName
from portion_toolkit.artifact.card import FORMAT_VERSION, Card
from portion_toolkit.data import Sample
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.io.photo import load_photo

JSON, HTML = "report.json", "report.html"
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
    target: TargetName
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
    def photos_in_words(self) -> str:
        counts = {"real photos": self.real_photos, "rendered pictures": self.rendered_photos}
        return " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)


@np.errstate(invalid="ignore", over="ignore")
def worst_cases(card: Card, samples: Sequence[Sample], reference: Outputs, exported: Outputs) -> list[WorstCase]:
    """The photos that moved most, each with the quantity that did."""
    drifts = np.array([photo_drift(reference[name], exported[name]) for name in card.quantities])
    cases = []
    for row in drifts.max(0).argsort()[::-1][:_WORST_SHOWN]:
        name = card.quantities[drifts[:, row].argmax()]
        values = {"float_model": reference[name][row], "exported": exported[name][row], "drift": drifts[:, row].max()}
        cases.append(WorstCase(photo=samples[row].ref, quantity=name, **values))
    return cases


def write_report(
    folder: Path,
    report: Report,
    card: Card,
    reference: Outputs,
    exported: Outputs,
    samples: Sequence[Sample],
    thumbnails: bool,
) -> None:
    """Only with `thumbnails` does the page show the pictures and the file names of the worst cases."""
    reference, exported = by_food(samples, reference), by_food(samples, exported)
    (folder / JSON).write_text(report.model_dump_json(indent=1) + "\n", encoding="utf-8")
    pages = Environment(loader=PackageLoader("portion_export.gate", "."), autoescape=True, undefined=StrictUndefined)
    shown = {case.photo for case in report.worst}
    page = pages.get_template("report.html.jinja").render(
        report=report,
        card=card,
        target=TARGETS[report.target],
        names=DRIFT_NAMES,
        limits=DRIFT_LIMITS,
        plots={name: _plot(reference[name], exported[name]) for name in report.drift},
        thumbnails={s.ref: (s.photo.name, _thumbnail(s.photo)) for s in samples if thumbnails and s.ref in shown},
    )
    (folder / HTML).write_text(page, encoding="utf-8", errors="replace")


def _plot(reference: np.ndarray, exported: np.ndarray) -> dict[str, object]:
    """Points on a square from 0 to 100, and the value at its far corner."""
    finite = np.isfinite(reference) & np.isfinite(exported)
    points = np.stack([reference[finite], exported[finite]], 1).astype(float)
    top = float(f"{1.1 * points.max(initial=1e-3):.2g}")
    return {"top": top, "points": (100 * points.clip(0) / top).round(1).tolist()}


def _thumbnail(photo: Path) -> str:
    Image.fromarray(load_photo(photo, (128, 96))).save(buffer := io.BytesIO(), "JPEG")
    return base64.b64encode(buffer.getvalue()).decode()
