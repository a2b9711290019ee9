"""The frame's width, intervals, refusal and the map of grams, from calibration to the command line."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from conftest import TINY, command, draw_plates
from portion_export import evaluate, open_model, predict
from portion_export.gate.photos import CHECK_PICTURES
from portion_export.targets import TARGETS
from portion_toolkit.data import read_dataset
from portion_toolkit.inference.estimator import answer_samples
from portion_toolkit.inference.overlay import over_photo
from portion_toolkit.io.photo import fit, load_photo
from portion_toolkit.models.uncertainty import FLOOR
from portion_toolkit.training.mobile.calibration import calibrate

PICTURE = CHECK_PICTURES / "plate-03.jpg"


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    path = tmp_path_factory.mktemp("noise") / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(144, 192, 3), dtype=np.uint8)).save(path)
    return path


def lines(*arguments):
    result = command("predict", *arguments, "--model", TINY, "--json")
    assert result.exit_code == 0
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("target", [None, *TARGETS])
def test_every_file_refuses_and_takes_the_frames_width(tiny_exports, noise, target):
    model = open_model(tiny_exports / target if target else TINY)
    dish, refused = predict([PICTURE, noise], model)
    assert (dish.status, refused.status, refused.estimate, refused.interval) == ("ok", "refused", None, None)
    assert all(0 <= low < dish.estimate[name] < high for name, (low, high) in dish.interval.items())
    near, far = (next(predict(PICTURE, model, frame_width_cm=width)).estimate["mass_g"] for width in (25, 50))
    assert far == pytest.approx(4 * near, rel=0.001)
    outputs = model(load_photo(PICTURE, model.card.image_size), 33)
    assert outputs["mass_map"].sum() == pytest.approx(outputs["mass_g"].item(), rel=0.001)


def test_force_gives_the_numbers_of_a_refused_photo(noise):
    (plain,), (forced,) = lines(noise), lines(noise, "--force")
    assert set(plain) == {"photo", "status", "estimate", "reason"} and plain["estimate"] is None
    assert forced["status"] == "refused" and forced["reason"] == plain["reason"]
    assert forced["interval"]["mass_g"][1] > forced["estimate"]["mass_g"] >= 0
    assert "refused: It shows no food" in command("predict", noise, "--model", TINY).stdout


@pytest.mark.parametrize("level", [0, 60, 128, 255])
@pytest.mark.parametrize("name", ["starter", TINY])
def test_blank_frames_are_refused(name, level):
    model = open_model(name)
    assert model(np.full((*model.card.image_size[::-1], 3), level, np.uint8))["refusal"] > 0


def test_a_square_photos_width_is_that_of_its_side_and_not_of_the_bars(tmp_path):
    model, photo = open_model(TINY), Image.open(PICTURE)
    square = photo.crop((0, 0, photo.height, photo.height))
    square.save(tmp_path / "square.png")
    (answer,) = predict(tmp_path / "square.png", model, frame_width_cm=30, force=True)
    expected = model(fit(square, model.card.image_size), 40)["mass_g"].item()
    assert answer.estimate["mass_g"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("size", [(400, 300), (300, 400), (400, 225), (300, 300)])
def test_the_map_lies_where_the_food_is_in_the_upright_photo(size):
    photo = Image.new("F", size)
    photo.paste(1.0, (200, 30, 270, 100))
    grams = fit(photo, (192, 144)).reshape(9, 16, 12, 16).mean((1, 3))
    spread = over_photo(grams, size, (192, 144))
    middle = [(axis * spread).sum() / spread.sum() for axis in np.indices(spread.shape)]
    assert spread.shape == size[::-1] and middle == pytest.approx([65, 235], abs=6)


def test_overlays_replace_no_photo_and_no_other_overlay(tmp_path, noise):
    for name in ("a/lunch.jpg", "b/Lunch.jpg", "b/lunch-2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(PICTURE, tmp_path / name)
    for _ in range(2):
        *dishes, refused = lines(tmp_path, noise, "--overlay", tmp_path / "a")
        assert len({line["overlay"].lower() for line in dishes}) == len(dishes) == 3 and "overlay" not in refused
    assert (tmp_path / "a/lunch.jpg").read_bytes() == PICTURE.read_bytes()
    picture = np.asarray(Image.open(dishes[0]["overlay"]), int)
    assert ((picture[..., 0] > 170) & (picture[..., 0] - picture[..., 2] > 60)).mean() > 0.005


def with_noisy_labels(sheet):
    """The tiny starter's own answers, with a known noise."""
    samples, random = read_dataset(sheet).samples, np.random.default_rng(0)
    grams = answer_samples(open_model(TINY), samples)["mass_g"] * np.exp(random.normal(0, 0.25, len(samples)))
    return [replace(sample, labels={"mass_g": mass}) for sample, mass in zip(samples, grams, strict=True)], grams


def test_intervals_hold_nine_new_labels_in_ten_and_widen_for_other_photos(tmp_path):
    model, (samples, grams) = open_model(TINY), with_noisy_labels(draw_plates(tmp_path, 300, seed=5))
    calibrate(model.model, model.card, samples[:60], samples[60:180])
    new = answer_samples(model, samples[180:])
    assert 0.82 < ((new["mass_g_low"] <= grams[180:]) & (grams[180:] <= new["mass_g_high"])).mean() < 0.97
    assert (new["refusal"] < 0).mean() > 0.95
    other = answer_samples(model, read_dataset(CHECK_PICTURES).samples)
    floor = FLOOR * model.card.means["mass_g"]
    factors = [np.median((each["mass_g_high"] + floor) / (each["mass_g"] + floor)) for each in (new, other)]
    assert factors[1] > 1.1 * factors[0]


def test_few_plates_give_wider_intervals(plates):
    samples, spreads = with_noisy_labels(plates)[0], []
    for groups in (40, 3):
        model = open_model(TINY)
        held_out = [replace(sample, group=str(n % groups)) for n, sample in enumerate(samples[20:])]
        calibrate(model.model, model.card, samples[:20], held_out)
        spreads.append(model.model.head.judge.spread[0, 0].clone())
    assert spreads[1] > 1.15 * spreads[0] and torch.isfinite(spreads[1])


def test_a_fine_tuned_model_is_recalibrated_and_still_refuses(trained, plates, noise):
    scores = evaluate(trained, data=plates, split="all")
    assert scores.refused <= 1 and scores.quantities["mass_g"].interval["coverage"].value >= 70
    assert next(predict(noise, trained)).status == "refused"
    refused = command("predict", PICTURE, "--model", trained, "--frame-width-cm", 30)
    assert refused.exit_code == 2 and "takes no frame width" in refused.stderr


def test_eval_gives_the_frames_width_only_on_request(scenes):
    guessed, given = (
        json.loads(command("eval", TINY, "--data", scenes, "--json", *more).stdout)["quantities"]["mass_g"]["model"][
            "mae"
        ]
        for more in ([], ["--frame-width"])
    )
    assert guessed["value"] != pytest.approx(given["value"], rel=0.01)
