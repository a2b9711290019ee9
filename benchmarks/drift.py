"""Each exported file's drift from its float model, and the gate's verdict, on all the test photos of some datasets.

EXPORTS is what `portion-export MODEL --target all` wrote with no --data, so no real photo had a say in what shipped.
"""

import argparse
from pathlib import Path

from portion_export import open_model
from portion_export.gate.parity import compare
from portion_export.targets import TARGETS
from portion_toolkit.data import read_dataset
from portion_toolkit.data.splits import unseen
from portion_toolkit.inference.estimator import answer_samples

SHOWN = ("energy_kcal", "mass_g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A starter's name or a run folder.")
    parser.add_argument("exports", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    arguments = parser.parse_args()
    model = open_model(arguments.model)
    files = [open_model(arguments.exports / target) for target in TARGETS]
    print(f"| mean drift of kcal / mass on | {' | '.join(TARGETS)} |")
    for data in arguments.data:
        samples = unseen(read_dataset(data).samples, model.card.seen, "test")
        reference = answer_samples(model, samples)
        cells = []
        for file in files:
            drift, checks = compare(model.card, samples, reference, answer_samples(file, samples))
            verdict = "; ".join(str(check) for check in checks if not check.passed) or "passes"
            cells.append(f"{' / '.join(f'{drift[name].mean:.2f}' for name in SHOWN)}, {verdict}")
        print(f"| {data.name}, {len(samples)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
