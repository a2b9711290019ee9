"""A model's error, intervals, refusals and steadiness on real photos that it has not seen.

DATA holds nutrition5k/, ecustfd/, menu-match/, diary/, textures/, photos/things/ and photos/nonfood/. SHEETS is what
scripts/starter_data.py wrote. MODEL is a starter's name, a run folder or an exported file.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from portion_export import open_model
from portion_toolkit.artifact.card import MASS_MAP, REFUSAL, Card, bounds
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.splits import unseen
from portion_toolkit.food import KCAL_PER_G
from portion_toolkit.inference.estimator import Estimator, Outputs, answer_samples, answer_with_widths
from portion_toolkit.inference.metrics import score
from portion_toolkit.io.photo import find_photos, fit, load_upright
from portion_toolkit.meals.vocabulary import vocabulary

SHOWN = ("energy_kcal", "mass_g", "carb_g")
ZOOMS = (0.6, 0.75, 1.33, 1.5)
IN_FRAME = 0.95  # of a photo's grams, for it to be zoomed in on
NO_ENERGY = {"water", "sparkling water", "tea", "green tea", "herbal tea", "black coffee", "espresso"}
SCREEN = (1170, 2532)
MEALS = 60  # of each set, for the checks that answer a photo several times


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def error(model: Estimator, name: str, samples: list[Sample], outputs: Outputs) -> None:
    scores = score(model.card, samples, outputs)
    found = [scores.quantities[quantity] for quantity in SHOWN if quantity in scores.quantities]
    quantities = [quantity for quantity in SHOWN if quantity in scores.quantities]
    pmaes = [each.model["pmae"] for each in found]
    means = [np.mean([sample.labels[quantity] for sample in samples]) for quantity in quantities]
    low, high = (outputs[end][outputs["energy_kcal"] > 100] for end in bounds("energy_kcal"))
    row(
        f"{name}, {len(samples)}",
        " / ".join(f"{each.value:.1f} [{each.low:.0f}, {each.high:.0f}]" for each in pmaes),
        " / ".join(
            f"{100 * (outputs[each].mean() / mean - 1):+.0f}" for each, mean in zip(quantities, means, strict=True)
        ),
        " / ".join(f"{each.interval['coverage'].value:.0f}" for each in found),
        f"{np.median(high / low.clip(1e-6)):.1f}",
        f"{100 * (outputs[REFUSAL] <= 0).mean():.1f}",
    )


def drinks(samples: list[Sample], outputs: Outputs) -> None:
    plain = [bool(sample.foods) and all(food.name in NO_ENERGY for food in sample.foods) for sample in samples]
    print(f"Water, tea and black coffee, {sum(plain)} photos: {np.median(outputs['energy_kcal'][plain]):.1f} kcal")


def energy_against_macros(outputs: Outputs) -> None:
    def gap(amounts: Outputs) -> str:
        off = np.abs(sum(kcal * amounts[name] for name, kcal in KCAL_PER_G.items()) - amounts["energy_kcal"])
        return f"{100 * off.mean() / amounts['energy_kcal'].mean():.1f}%"

    table = {name: np.array([f.per_100g[name] for f in vocabulary().values()]) for name in ("energy_kcal", *KCAL_PER_G)}
    print(f"Energy is {gap(outputs)} from 9, 4 and 4 kcal a gram; in the vocabulary's FNDDS entries, {gap(table)}")


def refusals(model: Estimator, data: Path) -> None:
    """The threshold was set on the other half of the things."""
    sets = {"things": find_photos(data / "photos/things")[1::2], "nonfood": find_photos(data / "photos/nonfood")}
    for name, photos in sets.items():
        scores = answer_samples(model, [Sample(photo=photo, ref=photo.name) for photo in photos])[REFUSAL]
        print(f"{name}: {(scores > 0).sum()} of {len(scores)} refused")


def _saved_at_half_size(photo: Image.Image) -> Image.Image:
    photo.reduce(2).save(file := io.BytesIO(), "JPEG", quality=85)
    return Image.open(file)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "mirrored": ImageOps.mirror,
    "saved at half size": _saved_at_half_size,
    "a phone's screenshot": lambda photo: ImageOps.pad(photo, SCREEN),
}


def steadiness(model: Estimator, name: str, samples: list[Sample], before: Outputs) -> None:
    rows = np.linspace(0, len(samples) - 1, MEALS).astype(int)
    photos = [load_upright(samples[n].photo, (640, 480)) for n in rows]
    for change, changed in CHANGES.items():
        after = [model(fit(changed(photo), model.card.image_size)) for photo in photos]
        mass, refusal = (np.concatenate([each[output] for each in after]) for output in ("mass_g", REFUSAL))
        kept = (refusal > 0) == (before[REFUSAL][rows] > 0)
        row(name, change, f"{100 * np.abs(mass / before['mass_g'][rows] - 1).mean():.1f}", f"{kept.sum()} of {MEALS}")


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


def test_sets(data: Path, sheets: Path, card: Card) -> dict[str, list[Sample]]:
    places = {name: data / name for name in ("menu-match", "nutrition5k", "ecustfd")} | {"diary": sheets / "diary"}
    sets = {name: unseen(read_dataset(place).samples, card.seen, "test") for name, place in places.items()}
    sets["ecustfd"] = [sample for sample in sets["ecustfd"] if "T(" in sample.ref]  # from above
    return sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sheets", type=Path)
    parser.add_argument("model")
    parser.add_argument("--errors-only", action="store_true", help="Leave out the checks of steadiness.")
    arguments = parser.parse_args()
    data, model = arguments.data, open_model(arguments.model, accelerated=True)
    sets = test_sets(data, arguments.sheets, model.card)
    print("Figures are kcal / mass / carbohydrate, as far as a set has labels, in percent.")
    row("photos", "PMAE", "bias", "within the interval", "its top over its bottom", "accepted")
    outputs = {}
    for name, samples in sets.items():
        outputs[name] = answer_samples(model, samples)
        error(model, name, samples, outputs[name])
        if measured := [sample for sample in samples if sample.frame_width_cm and sample.is_weighed]:
            error(model, f"{name}, given the width", measured, answer_with_widths(model, measured))
    drinks(sets["diary"], outputs["diary"])
    energy_against_macros(outputs["diary"])
    refusals(model, data)
    if not arguments.errors_only:
        dead_frames(model)
        row("photos", "change", "mean change in grams", "same verdict")
        for name in ("menu-match", "diary", "nutrition5k"):
            steadiness(model, name, sets[name], outputs[name])
        zoom(model, sets["nutrition5k"], find_photos(data / "textures"))
        real_zoom(model, sets["ecustfd"])


if __name__ == "__main__":
    main()
