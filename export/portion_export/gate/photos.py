"""Which photos the gate compares on."""

from dataclasses import replace
from pathlib import Path

from portion_export.gate.synthetic_foods import synthetic_foods
from portion_toolkit.artifact.card import Card, Seen
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.held_out import read_held_out
from portion_toolkit.data.splits import unseen
from portion_toolkit.errors import InputError
from portion_toolkit.inference.food_queries import asked
from portion_toolkit.io.console import note
from portion_toolkit.meals.nutrients import Table

CHECK_PICTURES = Path(__file__).parents[1] / "check_pictures"
ENOUGH = 30


def gate_photos(run: Path, card: Card, data: Path | None, table: Table | None = None) -> list[Sample]:
    """A per-food model is also asked about no foods and about the most, on the first photo."""
    samples = _photos(run, card, data)
    if not card.foods:
        return samples
    samples = [
        sample
        if sample.foods
        else replace(sample, labels={}, foods=synthetic_foods(card, min(1 + n % 4, card.slots), n))
        for n, sample in enumerate(samples if data is None else asked(samples, card.slots, table=table))
    ]
    first = replace(samples[0], labels={})
    ends = [replace(first, ref=f"{first.ref}, {n} foods", foods=synthetic_foods(card, n, 0)) for n in (0, card.slots)]
    return samples + ends


def _photos(run: Path, card: Card, data: Path | None) -> list[Sample]:
    """Photos that neither training nor calibration saw, and the rendered pictures that top up too small a set."""
    used = Seen(train=[*card.seen.train, *card.seen.val])  # validation photos chose the model and calibrated it
    if data is None:
        given = unseen([sample for sample in read_held_out(run) if sample.split != "val"], used, "all")
    else:
        fair = unseen(read_dataset(data).samples, used, "all")
        if not fair:
            raise InputError(
                f"The model trained on every plate in {data}, or was calibrated on it. The gate needs others."
            )
        tests = [sample for sample in fair if sample.split in (None, "test")]
        given = tests if len(tests) >= ENOUGH else fair
    if len(given) >= ENOUGH:
        return given
    pictures = sorted(CHECK_PICTURES.glob("*.jpg"))
    if given:
        note(f"Only {len(given)} photos to check on: adding {len(pictures)} rendered pictures.")
    return given + [Sample(photo=picture, ref=f"rendered {picture.stem}", rendered=True) for picture in pictures]
