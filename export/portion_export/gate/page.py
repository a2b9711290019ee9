"""Write a report: as JSON, and as one self-contained page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from portion_export.gate.report import HTML, JSON, Report
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.comparisons import DRIFT_LIMITS
from portion_toolkit.artifact.kinds import KINDS
from portion_toolkit.data import Sample
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.inference.labels import without_empty_slots
from portion_toolkit.io.photo import load_photo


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
    (folder / JSON).write_text(report.model_dump_json(indent=1) + "\n", encoding="utf-8")
    sides = [without_empty_slots(card, samples, side) for side in (reference, exported) if side]
    pages = Environment(loader=PackageLoader("portion_export.gate", "."), autoescape=True, undefined=StrictUndefined)
    shown = {case.photo for case in report.worst}
    page = pages.get_template("report.html.jinja").render(
        report=report,
        card=card,
        target=TARGETS[report.target],
        limits=DRIFT_LIMITS,
        units={port.name: port.unit for port in card.outputs},
        has_slots=any(KINDS[port.kind].per_slot for port in card.outputs),
        plots={name: _plot(*(side[name] for side in sides)) for name in report.drift},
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
