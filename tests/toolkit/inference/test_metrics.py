import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portion_toolkit.inference.metrics import bootstrap, errors, mean_of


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


def test_counts_stand_for_repeated_rows():
    estimate, label, counts = (
        np.array([5.0, 9, 40, 7]),
        np.array([0.0, 10, 30, 10]),
        np.array([[2, 0, 3, 1], [0, 1, 0, 2]]),
    )
    found = errors(estimate, label, counts.astype(float))
    for n, each in enumerate(counts):
        wanted = errors(estimate.repeat(each), label.repeat(each))
        assert {name: values[n] for name, values in found.items()} == pytest.approx(wanted, nan_ok=True)


def test_more_photos_of_the_same_plates_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=20).repeat(16)

    def width(groups):
        figure = bootstrap(lambda counts: {"mean": mean_of(values, counts)}, groups.astype(str))["mean"]
        return figure.high - figure.low

    assert width(np.arange(320) // 16) / width(np.arange(320)) == pytest.approx(4, rel=0.15)


def test_what_is_undefined_is_none():
    figures = bootstrap(lambda counts: errors(np.ones(1), np.zeros(1), counts), np.array(["a"]))
    assert figures["mae"].model_dump() == {"value": 1, "low": None, "high": None}
    assert [figures[name].value for name in ("pmae", "mape", "r2", "agreement_low")] == [None] * 4


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(1, 999)), min_size=2), st.floats(0.01, 100), st.randoms())
def test_errors_keep_their_laws(pairs, unit, random):
    estimate, label = np.array(pairs, float).T
    found, order = errors(estimate, label), random.sample(range(len(pairs)), len(pairs))
    assert abs(found["bias"]) <= found["mae"] and found["agreement_low"] <= found["bias"] <= found["agreement_high"]
    assert found["pmae"] == pytest.approx(100 * found["mae"] / label.mean()) and not found["r2"] > 1
    scaled = {name: value * (1 if name in ("pmae", "mape", "r2") else unit) for name, value in found.items()}
    assert errors(unit * estimate[order], unit * label[order]) == pytest.approx(scaled, abs=1e-6, nan_ok=True)
    assert errors(label, label)["pmae"] == 0 and errors(0 * label, label)["mape"] == 100
    assert not abs(errors(np.full(len(label), label.mean()), label)["r2"]) > 1e-9


@settings(derandomize=True, deadline=None, database=None, max_examples=10)
@given(st.lists(st.sampled_from("abcd"), min_size=2, max_size=12).filter(lambda groups: len(set(groups)) > 1))
def test_resampling_draws_whole_groups(groups):
    groups = np.array(groups)

    def uneven(drawn):
        return {"rows": (drawn != drawn[..., (groups[:, None] == groups).argmax(1)]).sum(-1), "first": drawn[..., 0]}

    figures = bootstrap(uneven, groups)
    assert figures["rows"].high == 0 and figures["first"].low == 0 and figures["first"].high >= 2
