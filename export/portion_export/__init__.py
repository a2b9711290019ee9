"""A model in, a checked file for a phone out: `export`, `predict`, `evaluate`, `bench`, `bundle` and `open_model`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# ONNX Runtime sends telemetry by default, and reads this once, when it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from portion_export.benchmark.measure import bench
    from portion_export.bundling import bundle
    from portion_export.exporting import export
    from portion_export.inference import evaluate, predict
    from portion_export.opening import open_model

__all__ = ["bench", "bundle", "evaluate", "export", "open_model", "predict"]
_HOMES = {
    "bench": "benchmark.measure",
    "bundle": "bundling",
    "evaluate": "inference",
    "export": "exporting",
    "open_model": "opening",
    "predict": "inference",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `--help` and predicting from an ONNX file never load torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
