import pytest

from portion_export.gate.photos import gate_photos
from portion_toolkit.artifact.run_folder import read_card
from portion_toolkit.data import read_dataset


@pytest.mark.parametrize("from_data", [False, True])
def test_the_gate_never_takes_a_photo_that_calibration_saw(trained, plates, from_data):
    card = read_card(trained)
    real = {s.fingerprint for s in gate_photos(trained, card, plates if from_data else None) if not s.rendered}
    assert card.seen.val and 0 < len(real) < 30
    assert real == {s.fingerprint for s in read_dataset(plates).samples} - {*card.seen.train, *card.seen.val}
