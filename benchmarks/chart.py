"""Draw error against latency, from the results.json of side_by_side.py."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import ScalarFormatter

COLOURS = {"starter-tiny": "#d1410c", "MobileNetV4-S": "#1f6fb2", "PortionNet": "#555555"}
RUNTIMES = {"onnx": "ONNX Runtime", "executorch": "ExecuTorch, XNNPACK"}


def draw(results: Path, out: Path) -> None:
    found = json.loads(results.read_text())
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for axis, (target, title) in zip(axes, RUNTIMES.items(), strict=True):
        for model, colour in COLOURS.items():
            rows = [row for row in found["rows"] if (row["model"], row["target"]) == (model, target) and "ms" in row]
            for row in rows:
                fill = colour if row["passes"] else "white"
                axis.scatter(row["ms"], sum(row["pmae"]) / 2, 55, facecolors=fill, edgecolors=colour, zorder=2)
            best = min(rows, key=lambda row: (not row["passes"], sum(row["pmae"])))
            place = (best["ms"], sum(best["pmae"]) / 2)
            offset, side = ((9, -8), "left") if model == "MobileNetV4-S" else ((0, -15), "center")
            axis.annotate(model, place, offset, textcoords="offset points", ha=side, color=colour)
        axis.set(title=title, xscale="log", xlim=(1, 1200), ylim=(8, 66), xlabel="ms on one x86 server core")
        axis.xaxis.set_major_formatter(ScalarFormatter())
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("PMAE %, mean of kcal and mass")
    axes[1].text(1100, 62, "hollow: a stock int8 export\nthat fails the gate", ha="right", va="top")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("out", type=Path, help="A PNG to write.")
    draw(**vars(parser.parse_args()))
