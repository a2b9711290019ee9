"""Our exports of `starter-tiny` beside the stock exports of its peers: time, size, error and drift.

FOLDER keeps the peers and their files, so that a second run only times them. All are timed in one run, taking turns, on
one thread. A peer is timed from normalised floats, and ours from the photo's bytes.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import peer
import stock
from portion_export import export, open_model
from portion_export.benchmark.timing import cpu_name, time_together
from portion_export.gate.parity import compare
from portion_export.quantize import network_for
from portion_export.quantize.form import Form
from portion_export.quiet import quietly
from portion_export.run_source import source_of
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import Card, Seen, dish_ports
from portion_toolkit.artifact.starters import STARTERS
from portion_toolkit.data import Sample, label_column, read_dataset
from portion_toolkit.data.splits import cut
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.inference.estimator import Outputs, answer_samples
from portion_toolkit.inference.metrics import pmae
from portion_toolkit.io.files import size_bytes, whole_file
from portion_toolkit.io.photo import load_photo
from portion_toolkit.training import PortionNetRecipe, train

PORTIONNET = "PortionNet"
PEER = "MobileNetV4-S"
OURS = "starter-tiny"
FLOAT = f"{OURS}, stock export"
CALIBRATION_PHOTOS = {PORTIONNET: 32, PEER: 128, FLOAT: 128}
SHOWN = ("energy_kcal", "mass_g")


class Quantities(nn.Module):
    """A run's quantities as one tensor, in multiples of their means, so that one int8 scale can serve them all."""

    means: Tensor

    def __init__(self, run: Path) -> None:
        super().__init__()
        checkpoint = load_checkpoint(run)
        self.network = network_for(source_of(checkpoint), Form(planar=True))
        self.card, self.means = checkpoint.card, torch.tensor(list(checkpoint.card.means.values()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(self.network(x)[: len(self.means)])[None] / self.means


@dataclass
class Entry:
    model: str
    target: str
    recipe: str
    figures: dict[str, object] = field(default_factory=dict)
    call: Callable[[], object] | None = None


def judge(card: Card, samples: list[Sample], reference: Outputs, answers: Outputs) -> dict[str, object]:
    drift, checks = compare(card, samples, reference, answers)
    return {
        "pmae": [pmae(answers[name], label_column(samples, name)) for name in SHOWN],
        "drift": [drift[name].mean for name in SHOWN],
        "passes": all(check.passed for check in checks),
    }


def stock_entries(name: str, network: peer.Peer | Quantities, data: Path, folder: Path) -> Iterator[Entry]:
    splits = cut(read_dataset(data).samples, Seen(), 0)
    size, test = network.card.image_size if isinstance(network, Quantities) else peer.SIZE, splits["test"]
    means = dict(zip(peer.QUANTITIES, network.means.tolist(), strict=True))
    inputs, outputs = dish_ports(size, list(means), [])
    card = Card(recipe=name, architecture={}, inputs=inputs, outputs=outputs, means=means)

    def prepared(sample: Sample) -> Tensor:
        pixels = torch.from_numpy(load_photo(sample.photo, size)).permute(2, 0, 1)[None].float().contiguous()
        return pixels if isinstance(network, Quantities) else peer.normalise(pixels)

    def answers(run: stock.Run, kept: Path) -> Outputs:
        if not kept.exists():
            found = np.concatenate([run(prepared(sample).numpy()).copy() for sample in test])
            with whole_file(kept) as scratch:
                np.savetxt(scratch, found)
        return dict(zip(means, (np.loadtxt(kept, np.float32) * list(means.values())).T, strict=True))

    network.eval().requires_grad_(False)
    reference = answers(lambda x: network(torch.from_numpy(x)).numpy(), folder / f"{name}.txt")
    photos = [prepared(sample) for sample in splits["train"][::3][: CALIBRATION_PHOTOS[name]]]
    for (target, recipe), convert in stock.recipes(transformer=name == PORTIONNET).items():
        entry = Entry(name, target, recipe)
        path = folder / f"{name}, {recipe}{Path(TARGETS[target].file).suffix}"
        kept, failed = (path.with_name(f"{path.name}.{suffix}") for suffix in ("txt", "failed"))
        try:
            if not failed.exists():
                with quietly():
                    if not kept.exists():
                        convert(network, photos, path)
                    run = stock.load(path) if target != "coreml" or not kept.exists() else None
                    found = answers(run, kept)  # type: ignore[arg-type]
                entry.figures = judge(card, test, reference, found) | {"mb": size_bytes(path) / 1e6}
                entry.call = partial(run, photos[0].numpy()) if run and target != "coreml" else None
        except Exception as error:  # a stock export that does not convert or run is a result too
            failed.write_text(f"{type(error).__name__}: {error}")
        yield entry


def our_entries(data: Path, folder: Path) -> Iterator[Entry]:
    starter = open_model(OURS)
    test = cut(read_dataset(data).samples, Seen(), 0)["test"]
    reference = answer_samples(starter, test)
    for report in export(OURS, target="all", out=folder / "ours"):
        runner = open_model(folder / "ours" / report.target)
        figures = judge(starter.card, test, reference, answer_samples(runner, test))
        call = partial(runner, load_photo(test[0].photo, starter.card.image_size)) if report.latency else None
        yield Entry(OURS, report.target, report.precision, figures | {"mb": (report.size_bytes or 0) / 1e6}, call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Nutrition5k")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    data, folder = arguments.data, arguments.folder
    folder.mkdir(exist_ok=True)
    if not (folder / "portionnet/card.json").exists():
        recipe = PortionNetRecipe(freeze_encoders=True, accumulate=1, points=256, clouds=False)
        train(data, folder / "portionnet", recipe=recipe)
    if not (folder / "peer.safetensors").exists():
        peer.train(data, folder / "peer.safetensors")
    networks: dict[str, peer.Peer | Quantities] = {
        PORTIONNET: Quantities(folder / "portionnet"),
        PEER: peer.load(folder / "peer.safetensors"),
        FLOAT: Quantities(STARTERS[OURS]),
    }
    entries = [entry for name, network in networks.items() for entry in stock_entries(name, network, data, folder)]
    entries += our_entries(data, folder)
    timed = [(entry, entry.call) for entry in entries if entry.call]
    for (entry, _), timing in zip(timed, time_together([call for _, call in timed]), strict=True):
        entry.figures["ms"] = timing.median_ms
    rows = [{"model": each.model, "target": each.target, "recipe": each.recipe} | each.figures for each in entries]
    (folder / "results.json").write_text(json.dumps({"cpu": cpu_name(), "rows": rows}, indent=1))
    print(f"{cpu_name()}\n| runtime | model | export | MB | ms | PMAE | mean drift | gate |")
    for entry in sorted(entries, key=lambda entry: entry.target):
        print(f"| {entry.target} | {entry.model} | {entry.recipe} | {_cells(entry.figures)} |")


def _cells(figures: dict) -> str:
    if not figures:
        return "| | | | does not convert or run"
    error, drift = (" / ".join(f"{value:.1f}" for value in figures[key]) for key in ("pmae", "drift"))
    time = f"{figures['ms']:.3g}" if "ms" in figures else ""
    return f"{figures['mb']:.3g} | {time} | {error} | {drift} | {'passes' if figures['passes'] else 'fails'}"


if __name__ == "__main__":
    main()
