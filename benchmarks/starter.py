"""The starter's error and drift on Nutrition5k's test photos, for each file that a user gets with no --data.

    python benchmarks/starter.py NUTRITION5K [FOLDER OF OTHER PHOTOS...]

The files are checked on the rendered pictures only, so every real photo here is new to them.
"""

import argparse
import tempfile
from pathlib import Path

from portion_export import export, open_model
from portion_export.parity import compare
from portion_export.targets import TargetName
from portion_toolkit.data import read_dataset
from portion_toolkit.data.splits import unseen
from portion_toolkit.estimator import Estimator, answer_samples
from portion_toolkit.metrics import score

SHOWN = ("energy_kcal", "mass_g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    datasets = parser.parse_args().data
    starter = open_model()
    files: dict[str, Estimator] = {}
    targets: list[TargetName] = ["coreml", "executorch", "onnx"]
    with tempfile.TemporaryDirectory() as out:
        for target in targets:
            (report,) = export(target=target, out=out)
            files[f"{target} {report.precision}, {(report.size_bytes or 0) / 1e6:.2f} MB"] = open_model(
                Path(out, target)
            )
        (report,) = export(target="coreml", precision="int8", out=Path(out, "int8"))
        files[f"coreml int8, {(report.size_bytes or 0) / 1e6:.2f} MB"] = open_model(Path(out, "int8", "coreml"))

    for data in datasets:
        samples = unseen(read_dataset(data).samples, starter.card.seen, "test")
        reference = answer_samples(starter, samples)
        print(f"\n{data.name}: {len(samples)} photos. Pairs are kcal / mass, in percent.\n")
        print("| file | PMAE | mean drift | worst photo | gate |\n|---|--:|--:|--:|---|")
        for name, model in {"float": starter, **files}.items():
            answers = answer_samples(model, samples)
            errors = score(starter.card, samples, answers).quantities
            drifts, checks = compare(starter.card, samples, reference, answers)
            cells = [
                " / ".join(f"{errors[q].model['pmae'].value:.1f}" for q in SHOWN if q in errors),
                " / ".join(f"{drifts[q].mean:.2f}" for q in SHOWN),
                " / ".join(f"{drifts[q].worst:.1f}" for q in SHOWN),
                "; ".join(str(check) for check in checks if not check.passed) or "passes",
            ]
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
