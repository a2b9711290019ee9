from pathlib import Path

import numpy as np
import pytest

from portion_export.benchmark.timing import Timing
from portion_export.gate.parity import compare, compare_latency
from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.data import Sample

INPUTS, OUTPUTS = dish_ports((32, 32), ["mass_g"], ["a", "b"])
CARD = Card(recipe="test", architecture={}, inputs=INPUTS, outputs=OUTPUTS, means={"mass_g": 100}, classes=["a", "b"])
ALTERNATE = np.resize([1, -1], 100)


def failures(shift=0, label=None, scores=(0.9, 0.1), swapped=0, grams=100.0):
    samples = [Sample(photo=Path(), ref="", labels={} if label is None else {"mass_g": label})] * 100
    reference = {"mass_g": np.full(100, grams), "class_scores": np.tile(scores, (100, 1))}
    exported = {"mass_g": reference["mass_g"] + shift, "class_scores": reference["class_scores"].copy()}
    exported["class_scores"][:swapped] = scores[::-1]
    return {check.name for check in compare(CARD, samples, reference, exported)[1] if not check.passed}


def first(count, grams):
    return np.where(np.arange(100) < count, grams * ALTERNATE, 0)


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("mean drift", {"shift": 2.9 * ALTERNATE}, {"shift": 3.1 * ALTERNATE}),
        ("signed drift", {"shift": -1.4}, {"shift": -1.6}),
        ("95th-percentile drift", {"shift": first(6, 9.9)}, {"shift": first(6, 10.1)}),
        ("worst drift", {"shift": first(1, 24)}, {"shift": first(1, 26)}),
        ("PMAE above float", {"shift": 0.9, "label": 100}, {"shift": 1.1, "label": 100}),
        ("photos in another class", {"swapped": 3}, {"swapped": 4}),
        ("photos in another class", {"swapped": 50, "scores": (0.52, 0.48)}, {"swapped": 50, "scores": (0.6, 0.4)}),
    ],
)
def test_each_limit_on_both_sides(name, inside, outside):
    assert failures(**inside) == set()
    assert failures(**outside) == {name}


def test_a_small_portion_is_judged_against_half_the_mean():
    grams = np.r_[1.0, np.full(99, 101.0)]
    assert failures(first(1, 12), grams=grams) == set()
    assert failures(first(1, 13), grams=grams) == {"worst drift"}


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_value_that_is_not_finite_fails(value):
    assert "values that are not finite" in failures(first(1, value))


def test_latency():
    usual, slower, lost = (Timing(median_ms=ms, lower_quartile_ms=0.98 * ms, p95_ms=ms) for ms in (283, 420, 430))
    assert compare_latency(slower, usual).passed and not compare_latency(lost, usual).passed


def judged(**changes):
    inputs, outputs = dish_ports((32, 32), ["mass_g"], [], uncertainty=True, patch=16)
    card = Card(recipe="test", architecture={}, inputs=inputs, outputs=outputs, means={"mass_g": 100})
    values = {"mass_g": 100.0, "mass_g_low": 5.0, "mass_g_high": 200.0, "refusal": -5.0}
    reference = {name: np.full(100, value) for name, value in values.items()} | {"mass_map": np.full((100, 2, 2), 25.0)}
    exported = {name: value + changes.get(name, 0) for name, value in reference.items()}
    checks = compare(card, [Sample(photo=Path(), ref="")] * 100, reference, exported)[1]
    return {f"{check.output} {check.name}" for check in checks if not check.passed}


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("mass_g_low signed drift", {"mass_g_low": 1.4}, {"mass_g_low": 1.6}),
        ("mass_g_high signed drift", {"mass_g_high": 2.9}, {"mass_g_high": 3.1}),
        ("mass_map amount in another patch", {"mass_map": np.array([2.4, -2.4])}, {"mass_map": np.array([2.6, -2.6])}),
    ],
)
def test_intervals_and_the_map_are_under_the_gate(name, inside, outside):
    assert judged(**inside) == set() and judged(**outside) == {name}


def test_refusal_is_under_the_gate():
    def moved(was, change):
        inputs, outputs = dish_ports((32, 32), ["fat_g"], [], uncertainty=True)
        card = Card(recipe="test", architecture={}, inputs=inputs, outputs=outputs, means={"fat_g": 1})
        reference = {port.name: np.ones(100) for port in outputs} | {"refusal": np.full(100, was)}
        checks = compare(card, [Sample(photo=Path(), ref="")] * 100, reference, reference | {"refusal": was + change})[
            1
        ]
        return {check.name for check in checks if not check.passed}

    assert moved(-1, 2.0 * (np.arange(100) < 3)) == moved(-0.2, np.full(100, 0.4)) == set()
    assert moved(-1, 2.0 * (np.arange(100) < 4)) == {"photos with another verdict"}
    assert moved(-9, np.full(100, 0.6)) == {"mean change"}
