"""The starter's error, intervals, refusals and drift on photos that it has not seen.

DATA holds nutrition5k/, ecustfd/, textures/, photos/meals/ and photos/nonfood/. EXPORTS is what
`portion-export --target all` wrote with no --data, so no real photo had a say in whether those files shipped.
"""

import argparse
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from portion_export import open_model
from portion_export.gate.parity import compare
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import MASS_MAP, REFUSAL
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.splits import unseen
from portion_toolkit.inference.estimator import Estimator, answer_samples, answer_with_widths
from portion_toolkit.inference.metrics import score
from portion_toolkit.io.photo import find_photos, fit, load_upright

SHOWN = ("energy_kcal", "mass_g")
ZOOMS = (0.6, 0.75, 1.33, 1.5)
IN_FRAME = 0.95  # of a photo's grams, for it to be zoomed in on


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def errors(model: Estimator, sets: dict[str, list[Sample]]) -> None:
    row("photos", "frame width", "refused", "PMAE", "guessing the mean", "within the interval", "its width")
    for name, samples in sets.items():
        measured = [sample for sample in samples if sample.frame_width_cm]
        for how, some, answer in (("guessed", samples, answer_samples), ("given", measured, answer_with_widths)):
            if some:
                scores = score(model.card, some, answer(model, some))
                found = [scores.quantities[quantity] for quantity in SHOWN if quantity in scores.quantities]
                pmaes = [each.model["pmae"] for each in found]
                figures = [[each.guessing_the_mean["pmae"], *each.interval.values()] for each in found]
                pairs = [" / ".join(f"{each.value:.0f}" for each in column) for column in zip(*figures, strict=True)]
                pmae = " / ".join(f"{each.value:.1f} [{each.low:.0f}, {each.high:.0f}]" for each in pmaes)
                row(f"{name}, {len(some)}", how, scores.refused, pmae, *pairs)


def dead_frames(model: Estimator) -> None:
    random, shape = np.random.default_rng(0), (*model.card.image_size[::-1], 3)
    colours = [*([level] * 3 for level in range(0, 256, 15)), *random.integers(256, size=(32, 3))]
    frames = [np.full(shape, colour) for colour in colours] + [random.integers(256, size=shape) for _ in range(10)]
    frames += [random.normal(mean, spread, shape) for mean in (10, 60, 128, 200) for spread in (3, 10, 30, 60, 100)]
    refused = sum(model(frame.clip(0, 255).astype(np.uint8))[REFUSAL].item() > 0 for frame in frames)
    print(f"Blank and noisy frames: {refused} of {len(frames)} refused")


def zoom(model: Estimator, samples: list[Sample], tables: list[Path]) -> None:
    """Zooming in crops around the food, and still has more pixels than the model takes. Zooming out adds a table."""
    changes, size = defaultdict(list), model.card.image_size
    for n, sample in enumerate(samples):
        photo = load_upright(sample.photo, (640, 480))
        outputs = model(fit(photo, size))
        grams = np.asarray(Image.fromarray(outputs[MASS_MAP][0]).resize(photo.size, Image.Resampling.NEAREST))
        for factor in ZOOMS:
            width, height = (round(side / factor) for side in photo.size)
            if factor < 1:
                view = load_upright(tables[n % len(tables)], size).resize((width, height))
                view.paste(photo, ((width - photo.width) // 2, (height - photo.height) // 2))
            else:
                left, top = (_best_start(grams.sum(axis), side) for axis, side in enumerate((width, height)))
                if grams[top : top + height, left : left + width].sum() < IN_FRAME * grams.sum():
                    continue
                view = photo.crop((left, top, left + width, top + height))
            changes[factor].append(100 * (model(fit(view, size))["mass_g"] / outputs["mass_g"] - 1).item())
    row("zoom", "photos", "median change", "median of its size")
    for factor, found in sorted(changes.items()):
        row(factor, len(found), f"{np.median(found):+.1f}", f"{np.median(np.abs(found)):.1f}")


def _best_start(profile: np.ndarray, length: int) -> int:
    middle = (profile * np.arange(len(profile))).sum() / profile.sum()
    return int(np.clip(middle - length / 2, 0, len(profile) - length))


def real_zoom(model: Estimator, samples: list[Sample]) -> None:
    """Two photos of one portion, the wider frame at least 1.15 times the other."""
    samples = sorted((s for s in samples if s.frame_width_cm), key=lambda sample: sample.frame_width_cm or 0)
    widths = np.array([sample.frame_width_cm for sample in samples])
    pairs = [(a, b) for a, b in combinations(range(len(samples)), 2) if samples[a].group == samples[b].group]
    near, far = np.transpose([(a, b) for a, b in pairs if widths[b] >= 1.15 * widths[a]])
    print(f"{len(near)} pairs, whose median zoom is {np.median(widths[far] / widths[near]):.2f}")
    for how, answer in (("guessed", answer_samples), ("given", answer_with_widths)):
        mass = answer(model, samples)["mass_g"]
        change = 100 * (mass[near] / mass[far] - 1)
        print(f"  width {how}: median change {np.median(change):+.1f}%, of its size {np.median(np.abs(change)):.1f}%")


def drifts(model: Estimator, exports: Path, sets: dict[str, list[Sample]]) -> None:
    files = {target: open_model(exports / target) for target in TARGETS}
    row("photos", *files)
    for name, samples in sets.items():
        reference, cells = answer_samples(model, samples), []
        for file in files.values():
            found, checks = compare(model.card, samples, reference, answer_samples(file, samples))
            verdict = "; ".join(str(check) for check in checks if not check.passed) or "passes"
            cells.append(" / ".join(f"{found[quantity].mean:.2f}" for quantity in SHOWN) + f", {verdict}")
        row(f"{name}, {len(samples)}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("exports", type=Path)
    arguments = parser.parse_args()
    data, int8 = arguments.data, open_model(arguments.exports / "onnx")
    names = ("nutrition5k", "ecustfd", "photos/meals", "photos/nonfood")
    sets = {name: unseen(read_dataset(data / name).samples, int8.card.seen, "test") for name in names}
    from_above = [sample for sample in sets["ecustfd"] if "T(" in sample.ref]
    print("Pairs are kcal / mass, in percent.\n\nThe ONNX file")
    errors(int8, sets | {"ecustfd from above": from_above})
    dead_frames(int8)
    zoom(int8, sets["nutrition5k"], find_photos(data / "textures"))
    real_zoom(int8, from_above)
    print("\nMean drift from the float model")
    drifts(open_model(), arguments.exports, {name: sets[name] for name in names[:3]})


if __name__ == "__main__":
    main()
