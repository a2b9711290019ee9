"""Which photos the gate compares on."""

from pathlib import Path

from portion_toolkit.card import Card
from portion_toolkit.console import note
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.splits import unseen
from portion_toolkit.errors import InputError
from portion_toolkit.run_folder import read_held_out

CHECK_PICTURES = Path(__file__).parent / "check_pictures"
ENOUGH = 30


def gate_photos(run: Path, card: Card, data: Path | None) -> list[Sample]:
    """Photos that neither training nor calibration saw, and the rendered pictures that top up too small a set."""
    if data is None:
        given = unseen(read_held_out(run), card.seen, "all")
    else:
        samples = read_dataset(data).samples
        given = unseen(samples, card.seen, "test")
        if len(given) < ENOUGH:
            given = unseen(samples, card.seen, "all")
        if not given:
            raise InputError(f"The model trained on every plate in {data}. The gate needs photos that it has not seen.")
    if len(given) >= ENOUGH:
        return given
    pictures = sorted(CHECK_PICTURES.glob("*.jpg"))
    if given:
        note(f"Only {len(given)} photos to check on: adding {len(pictures)} rendered pictures.")
    return given + [Sample(photo=picture, ref=f"rendered {picture.stem}", rendered=True) for picture in pictures]
