import numpy as np
import pytest

from portion_toolkit.metrics import bootstrap, errors


def test_errors_by_hand():
    found = errors(np.array([10.0, 110, 170]), np.array([0.0, 100, 200]))
    spread = 1.96 * np.sqrt((2 * (40 / 3) ** 2 + (80 / 3) ** 2) / 2)
    assert found == pytest.approx(
        {
            "mae": 50 / 3,
            "pmae": 50 / 3,
            "mape": 12.5,
            "r2": 1 - 1100 / 20000,
            "bias": -10 / 3,
            "agreement_low": -10 / 3 - spread,
            "agreement_high": -10 / 3 + spread,
        }
    )


def test_more_photos_of_the_same_plates_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=20).repeat(16)

    def width(groups):
        figure = bootstrap(lambda rows: {"mean": values[rows].mean()}, groups.astype(str))["mean"]
        return figure.high - figure.low

    assert width(np.arange(320) // 16) / width(np.arange(320)) == pytest.approx(4, rel=0.15)


def test_what_is_undefined_is_none():
    figures = bootstrap(lambda rows: errors(np.ones(1)[rows], np.zeros(1)[rows]), np.array(["a"]))
    assert figures["mae"].model_dump() == {"value": 1, "low": None, "high": None}
    assert [figures[name].value for name in ("pmae", "mape", "r2", "agreement_low")] == [None] * 4
