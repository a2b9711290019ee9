"""A per-food model, from its dataset to an exported file's nutrients."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from conftest import TINY, command, write_csv
from mock_llm import MockLLM, foods, says
from portion_export import bundle, evaluate, export, open_model, predict
from portion_export.gate.parity import compare
from portion_export.gate.photos import gate_photos
from portion_toolkit.data import read_dataset
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.inference.estimator import answer_samples
from portion_toolkit.meals import name_encoder
from portion_toolkit.meals.detector import Detector
from portion_toolkit.training import MobileRecipe, train
from tiny_fndds import write_fndds
from tiny_models import sentence_encoder

MENU = {"White rice": ((235, 230, 210), 1.0), "broccoli": ((40, 130, 40), 0.4), "=tomato<b>": ((200, 40, 30), 0.7)}


@pytest.fixture(scope="module")
def meals(tmp_path_factory):
    """One to three discs, side by side. Each weighs its area times its food's density, and there is a pinch of salt."""
    folder, random = tmp_path_factory.mktemp("meals"), np.random.default_rng(0)
    plates, listed = (
        [["photo", "mass_g", "group", "frame_width_cm"]],
        [["photo", "name", "mass_g", "x0", "y0", "x1", "y1"]],
    )
    for n in range(90):
        image, total = Image.new("RGB", (192, 144), (70, 70, 90)), 1
        for name, x in zip(
            random.permutation(list(MENU))[: 1 + n % 3], random.permutation([32, 96, 160]), strict=False
        ):
            radius, y = random.uniform(12, 31), random.uniform(35, 110)
            ImageDraw.Draw(image).circle((x, y), radius, MENU[name][0])
            total += (grams := round(MENU[name][1] * radius**2 / 4, 1))
            box = np.array([x - radius, y - radius, x + radius, y + radius]) / [192, 144, 192, 144]
            listed.append([f"secret-{n}.png", name, grams, *box.round(3)])
        image.save(folder / f"secret-{n}.png")
        plates.append([f"secret-{n}.png", round(total, 1), n, 30])
        listed.append([f"secret-{n}.png", "salt", 1])
    write_csv(folder / "foods.csv", listed)
    return write_csv(folder / "labels.csv", plates)


@pytest.fixture(scope="module")
def fndds(tmp_path_factory):
    return write_fndds(tmp_path_factory.mktemp("fndds"))


@pytest.fixture(scope="module")
def recipe(tiny_geoportion):
    return tiny_geoportion


@pytest.fixture(scope="module")
def run(tmp_path_factory, meals, recipe, fndds):
    train(meals, run := tmp_path_factory.mktemp("run"), recipe=replace(recipe, epochs=50), fndds=fndds)
    return run


@pytest.fixture(scope="module")
def exports(tmp_path_factory, run, meals, fndds):
    out = tmp_path_factory.mktemp("exports")
    (out / "more.txt").write_text("Fried rice\n\nalmonds\n")
    more = {"out": out, "names": out / "more.txt", "fndds": fndds}
    precisions = {"coreml": "w8", "onnx": "w8", "executorch": "fp32"}  # each of ExecuTorch's takes half a minute
    return out, [export(run, target=target, precision=each, **more)[0] for target, each in precisions.items()]


def asking(tmp_path, *items):
    (tmp_path / "foods.json").write_text(json.dumps(items))
    return tmp_path / "foods.json"


def test_it_learns_each_food_and_says_what_it_was_given(run, meals):
    scores = evaluate(run, data=meals, split="all")
    several = scores.per_food["several"]
    assert several.model["pmae"].value < 0.6 * min(several.shared_out["pmae"].value, several.name_means["pmae"].value)
    assert scores.per_food["all"].foods == several.foods + scores.per_food["one"].foods
    assert 98 < scores.food_coverage < 100 and scores.given == ["the dataset's own names and boxes"]
    shown = command("eval", run, "--data", meals).stdout
    assert "given the dataset's own names and boxes" in shown and "plates of several" in shown


def test_a_start_with_no_screen_gains_one(meals, recipe, tmp_path):
    assert not train(meals, tmp_path / "start", recipe=replace(recipe, screen=False)).refuses
    assert train(meals, tmp_path / "run", init=tmp_path / "start", recipe=recipe).refuses
    model = load_checkpoint(tmp_path / "run")
    photo = meals.with_name("secret-2.png")
    assert next(predict(photo, model, foods=[Food(name="broccoli")])).status == "ok"
    model.model.screen.threshold += 100
    (refused,) = predict(photo, model, foods=[Food(name="broccoli")])
    assert (refused.status, refused.foods) == ("refused", None)


def test_grams_go_with_the_square_of_a_given_width(run, meals, tmp_path):
    dataset = read_dataset(meals)
    sample = dataset.samples[2]
    guessed, same, double = (
        next(predict(sample.photo, run, foods=sample.foods[:3], frame_width_cm=width)).estimate["mass_g"]
        for width in (None, 30, 60)
    )
    assert (same, double) == pytest.approx((guessed, 4 * guessed), rel=0.01)
    stated = load_checkpoint(run).card.error["test"]
    assert stated.pmae_given_frame_width == pytest.approx(stated.pmae, abs=0.1)
    farther = sheet.write(tmp_path, replace(dataset, samples=[replace(s, frame_width_cm=60) for s in dataset.samples]))
    errors = [evaluate(run, data=farther, frame_width=told).per_food["all"].model["pmae"].value for told in (0, 1)]
    assert errors[0] == pytest.approx(stated.pmae["food_mass_g"], abs=0.1) and errors[1] > 200


def test_model_labelled_foods_are_scored_apart(run, meals, tmp_path):
    dataset = read_dataset(meals)
    marked = [replace(sample, model_labelled=len(sample.foods) > 2) for sample in dataset.samples]
    scores = evaluate(run, data=sheet.write(tmp_path, replace(dataset, samples=marked)), split="all")
    guessed = scores.against_model_labels
    assert (set(scores.per_food), set(guessed.per_food)) == ({"all", "one"}, {"all", "several"})
    assert scores.food_coverage < guessed.food_coverage and scores.given == guessed.given


def test_the_card_knows_its_names_and_no_path(run, recipe):
    card = load_checkpoint(run).card
    assert set(card.foods.names) == {"white rice", "broccoli", "=tomato<b>"} and "food_mass_g" in card.error["val"].pmae
    assert card.foods.names["white rice"].density and not card.foods.names["=tomato<b>"].density
    assert recipe.name_encoder not in (run / "card.json").read_text()


def test_foods_nutrients_csv_and_picture(run, meals, fndds, tmp_path):
    sample = read_dataset(meals).samples[2]
    listed = asking(tmp_path, *({"name": food.name, "box": food.box} for food in sample.foods if food.box))
    options = ["--foods", listed, "--fndds", fndds, "--per-food", tmp_path / "out.csv", "--overlay", tmp_path]
    line = json.loads(command("predict", sample.photo, "--model", run, *options, "--json").stdout)
    found = {food["name"]: food for food in line["foods"]}
    assert line["estimate"]["mass_g"] == pytest.approx(sum(food["mass_g"] for food in line["foods"]), abs=0.02)
    rice, broccoli, unknown = (found[name] for name in MENU)
    assert rice["fndds_description"].startswith("Rice, white") and unknown["nutrients"] is None
    assert line["nutrients"]["iron_mg"] == pytest.approx(0.012 * (rice["mass_g"] + broccoli["mass_g"]), abs=0.01)
    assert line["unmatched"] == ["=tomato<b>"] and Image.open(line["overlay"]).width == 960
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        *rows, total = csv.DictReader(file)
    assert {row["name"]: row["energy_kcal"] != "" for row in rows} == {"White rice": 1, "broccoli": 1, "'=tomato<b>": 0}
    assert (total["row"], total["note"]) == ("meal", "nutrients leave out: =tomato<b>")
    assert "[unmatched]" in command("predict", sample.photo, "--model", run, *options).stdout


def test_no_foods_and_bad_requests(run, meals, tmp_path):
    photo = meals.with_name("secret-0.png")
    (nothing,) = predict(photo, run, foods=[])
    assert (nothing.status, nothing.estimate, nothing.foods) == ("ok", {"mass_g": 0}, [])
    five, boxed = [Food(name="broccoli")] * 5, [Food(name="broccoli", box=(0, 0, 1, 1))]
    for photos, model, options, cause in [
        (photo, run, {}, "either --foods or --llm-url"),
        (photo, run, {"foods": five}, "5 foods, and the model weighs at most 4"),
        ([photo, photo], run, {"foods": boxed}, "Boxes belong to one photo"),
        (photo, run, {"foods": [], "per_food": meals}, "not an earlier per-food file"),
        (photo, TINY, {"foods": boxed}, "weighs whole dishes"),
    ]:
        with pytest.raises(InputError, match=cause):
            predict(photos, model, **options)
    with pytest.raises(InputError, match="only to geoportion"):
        train(meals, tmp_path, recipe=MobileRecipe(), fndds=tmp_path)


def test_a_new_name_needs_the_same_encoder(run, meals, tmp_path):
    photo, new = meals.with_name("secret-0.png"), [Food(name="Käsespätzle")]
    assert next(predict(photo, run, foods=new)).foods[0].mass_g > 0
    shutil.copytree(run, tmp_path / "run")
    (tmp_path / "run/private/local_models.json").write_text(json.dumps({"names": sentence_encoder(tmp_path / "b", 1)}))
    with pytest.raises(OSError, match="no longer the name encoder"):
        next(predict(photo, tmp_path / "run", foods=new))


def test_an_llm_finds_the_foods(run, meals, tmp_path):
    rice = {"name": "steamed white rice", "box": [100, 200, 400, 700], "density": [0.6, 0.9], "mass_g": 123}
    photos = [meals.with_name(f"secret-{n}.png") for n in range(3)]
    with MockLLM(foods(rice), foods(), says("no"), foods(rice)) as server:
        llm = ["--llm-url", server.url, "--llm-model", "gemini", "--llm-grams", "--llm-connections", 1]
        lines = [json.loads(command("predict", photo, "--model", run, *llm, "--json").stdout) for photo in photos]
    assert [line["status"] for line in lines] == ["ok", "refused", "error"]
    assert (lines[0]["foods"][0]["box"], lines[0]["foods"][0]["llm_mass_g"]) == ([0.2, 0.1, 0.7, 0.4], 123)
    assert "both --llm-url and --llm-model" in command("predict", photos[0], "--model", run, *llm[:2]).stderr


def test_training_and_scoring_on_detections(run, meals, recipe, tmp_path):
    """The detector always sees rice in the left third and a lemon. Only rice that is really there has a label."""
    items = [
        {"name": name, "box": [0, 0.2, 0.33, 0.8], "density": [0.5, 1], "mass_g": 99} for name in ("rice", "lemon")
    ]
    with MockLLM(foods(*items)) as server:
        detector = Detector(server.url, "/home/me/llava.gguf", boxes="xyxy-fractions", ask_grams=True, cache=tmp_path)
        card = train(meals, tmp_path / "run", init=run, recipe=recipe, detector=detector)
        scores = evaluate(tmp_path / "run", data=meals, split="all", detector=detector, per_photo=tmp_path / "rows.csv")
    assert len(server.requests) == 90 and card.foods.trained_on == "detections by llava.gguf"
    assert card.foods.names["rice"].mean_g and card.foods.names["lemon"].mean_g is None
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        labels = [float(row["mass_g"]) for row in csv.DictReader(file) if row["mass_g"]]
    assert scores.per_food["all"].detector["mae"].value == pytest.approx(np.abs(99 - np.array(labels)).mean())
    assert 0 < scores.food_coverage < 50
    with pytest.raises(InputError, match="other foods"):
        train(meals, tmp_path / "run", init=run, recipe=recipe)


def test_every_target_passes_food_by_food(exports, run, meals):
    out, reports = exports
    sample = read_dataset(meals).samples[5]
    (wanted,) = predict(sample.photo, run, foods=sample.foods[:3])
    for report in reports:
        assert report.passed and report.drift["food_mass_g"].mean < 3, report.failures
        assert {"refusal", "food_mass_g"} <= {c.output for c in report.checks if "frame's width" in c.name}
        (found,) = predict(sample.photo, out / report.target, foods=sample.foods[:3])
        assert [f.mass_g for f in found.foods] == pytest.approx([f.mass_g for f in wanted.foods], rel=0.05)
        assert "secret" not in (out / report.target / "report.html").read_text()


def test_the_apps_refuse_it(exports, tmp_path):
    with pytest.raises(InputError, match="only whole-dish models"):
        bundle(exports[0], app="android", out=tmp_path / "app")


def test_the_gate_sees_grams_that_move_between_foods(run):
    model = load_checkpoint(run)
    samples = gate_photos(run, model.card, None)
    assert {len(sample.foods) for sample in samples[-2:]} == {0, 4}
    reference = answer_samples(model, samples)
    assert reference["mass_map"].sum((1, 2)) == pytest.approx(reference["mass_g"], rel=1e-3)
    swapped = {name: values.copy() for name, values in reference.items()}
    for name in ("food_mass_g", "ownership"):
        swapped[name][:, :2] = reference[name][:, [1, 0]]
    failed = {check.output for check in compare(model.card, samples, reference, swapped)[1] if not check.passed}
    assert failed == {"food_mass_g", "ownership"}


def test_an_app_weighs_from_the_table_of_names(exports, meals, tmp_path):
    folder, photo = exports[0] / "onnx", meals.with_name("secret-0.png")
    names = json.loads((folder / "names.json").read_text())
    assert {"fried rice", "almonds", "broccoli"} < set(names) and len(names["almonds"]["embedding"]) == 16
    script = f"""import sys; from portion_export import predict
print(next(predict({str(photo)!r}, {str(folder)!r}, foods={str(asking(tmp_path, {"name": "Almonds"}))!r})).status)
print("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split() == [
        "ok",
        "False",
    ]
    (unknown,) = predict(photo, open_model(folder), foods=[Food(name="quince")])
    assert unknown.status == "error" and '"quince" is not among its names' in unknown.reason


def test_a_stopped_run_ends_the_same(meals, recipe, tmp_path, monkeypatch):
    from portion_toolkit.papers.geoportion import stages as geoportion
    from portion_toolkit.training import loop

    recipe, calls, real = replace(recipe, epochs=2), [], geoportion.food_loss

    def dies(*arguments):
        calls.append(1)
        return real(*arguments) * (torch.nan if len(calls) == 9 else 1)

    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(loop, "SAVING_SHARE", np.inf)
    monkeypatch.setattr(geoportion, "food_loss", dies)
    with pytest.raises(InputError, match="structured volume: the loss is nan at step 4"):
        train(meals, tmp_path / "run", recipe=recipe)
    train(meals, tmp_path / "run", recipe=recipe)
    with_the_stop = len(calls)
    train(meals, tmp_path / "whole", recipe=recipe)
    assert with_the_stop == len(calls) - with_the_stop + 1
    assert (tmp_path / "run/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()


def test_the_default_name_encoder_is_siglip_and_its_absence_is_named(meals, tiny_teacher, tmp_path, monkeypatch):
    def offline(kind, name, what, **_):
        raise OSError(f"The {what} {name} cannot be loaded.")

    monkeypatch.setattr(name_encoder.hub, "load", offline)
    done = command("train", meals, "--recipe", "geoportion", "--encoder", tiny_teacher, "--out", tmp_path)
    assert done.exit_code == 2 and "name encoder google/siglip2-base-patch16-224 cannot be loaded" in done.stderr
