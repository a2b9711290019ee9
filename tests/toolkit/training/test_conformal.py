from pathlib import Path

import numpy as np
import pytest

from portion_toolkit.data import Sample
from portion_toolkit.training.conformal import conformal_bound


def photos(count, plates):
    return [Sample(photo=Path(f"{n}.png"), ref="", fingerprint=str(n), group=str(n % plates)) for n in range(count)]


def test_the_bound_holds_nine_new_errors_in_ten():
    """An error that is uniform on 0..1 lies under a bound as often as the bound says."""
    trials = np.random.default_rng(0).random((300, 50))
    assert 0.9 <= np.mean([conformal_bound(errors, photos(50, 50)) for errors in trials]) < 0.93


def test_few_plates_widen_the_bound_and_very_few_put_it_beyond_the_worst_error():
    errors = np.linspace(0, 1, 100)
    assert conformal_bound(errors, photos(100, 100)) < conformal_bound(errors, photos(100, 4)) < 1
    assert conformal_bound(errors[-3:], photos(3, 3)) == pytest.approx(1.2)


def test_photos_without_a_label_do_not_count():
    errors = np.array([0.1, 0.3, *[np.nan] * 98])
    assert conformal_bound(errors, photos(100, 100)) == conformal_bound(errors[:2], photos(2, 2))
    assert conformal_bound(errors[2:], photos(98, 98)) is None
