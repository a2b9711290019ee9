"""The Android app, compiled against the framework and run on the desktop JVM. ONNX Runtime stands in for ExecuTorch."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from android_tools import Build
from common import (
    DRAWN_PLATE,
    EXPORTS,
    FORMAT_2,
    PLAIN_CLASS,
    WIDE_COLOUR,
    assert_answers_as_format_2,
    assert_map_over_food,
    assert_same_pixels,
    bundle,
    pixel_cases,
    pixel_gaps,
    plain_export,
    portrait,
    real_photos,
    renamed,
    run,
    save,
    worst_gap,
)
from conftest import draw_plates
from portion_export import predict
from portion_export.self_test import PICTURE, PIXEL_LIMIT

MODEL = EXPORTS / "onnx"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("android")
    return Build(bundle("android", folder / "project"), folder)


def assets_with(model, self_test, folder):
    shutil.copytree(self_test, folder, ignore=shutil.ignore_patterns("model.*"))
    shutil.copy(model / "model.onnx", folder / "model.pte")
    return folder


@pytest.fixture(scope="module")
def seen(build, tmp_path_factory):
    """One run of the app on every photo. Its self-test gets the answers of the file that stands in for ExecuTorch's."""
    folder, data = tmp_path_factory.mktemp("starter"), os.environ.get("PORTION_TEST_DATA")
    cases, real = pixel_cases(folder / "cases"), real_photos(Path(data)) if data else []
    turned, wide = portrait(folder), [Path(data, WIDE_COLOUR)] if data else []
    photos = [(photo, 0) for photo in (*cases, turned, *wide)] + [(photo, width) for photo in real for width in (0, 35)]
    job = {"photos": photos, "food": PICTURE, "no_food": cases[0]}
    job |= {"models": [FORMAT_2, renamed(folder / "renamed.onnx")], "drawn": DRAWN_PLATE}
    assets = assets_with(MODEL, build.app / "app/src/main/assets", folder / "assets")
    expected = json.loads((assets / "self_test.json").read_text())
    recorded = json.loads((MODEL / "report.json").read_text())["self_test"]["outputs"]
    expected["outputs"] = [output | {"values": recorded[output["name"]]} for output in expected["outputs"]]
    (assets / "self_test.json").write_text(json.dumps(expected))
    build.drive(assets, folder, job)

    def file(photo, suffix, width=0):
        return folder / f"{photos.index((photo, width))}.{suffix}"

    return SimpleNamespace(folder=folder, cases=cases, real=real, portrait=turned, file=file)


def text(folder, screen):
    return (folder / f"{screen}.txt").read_text()


def assert_shows(screen, answer):
    """Each figure stands below its label, rounded."""
    for name, label in {"mass_g": "Weight", "energy_kcal": "Energy"}.items():
        lines = re.search(rf"{label}\n(.*)\n(\d.*)?", screen).group().replace(",", "")
        expected = [answer.estimate[name], *(answer.interval[name] if answer.interval else [])]
        assert list(map(float, re.findall(r"[\d.]+", lines))) == pytest.approx(expected, abs=0.51, rel=0.01)


def test_it_dexes_and_signs_and_asks_for_no_permission(build):
    apk = build.signed_apk()
    run("apksigner", "verify", apk)
    badging = run(build.aapt2, "dump", "badging", apk)
    assert "launchable-activity" in badging and "permission" not in badging
    with zipfile.ZipFile(apk) as archive:
        assert archive.read("assets/model.pte") == (EXPORTS / "executorch/model.pte").read_bytes()
        assert b"Lorg/portiontoolkit/demo/SelfTestActivity;" in archive.read("classes.dex")


def test_pixels_are_pythons(seen):
    assert_same_pixels({photo: seen.file(photo, "rgb").read_bytes() for photo in seen.cases}, "Kotlin")


def test_wide_colour_becomes_srgb(seen, real_data):
    photo = real_data / WIDE_COLOUR
    assert pixel_gaps({photo: seen.file(photo, "rgb").read_bytes()})[photo.stem].mean() <= PIXEL_LIMIT


@pytest.mark.parametrize("width", [0, 35])
def test_answers_on_real_photos_are_pythons(seen, real_data, width):
    found = [json.loads(seen.file(photo, "json", width).read_text()) for photo in seen.real]
    gap = worst_gap(found, predict(seen.real, MODEL, frame_width_cm=width))
    print(f"\nAndroid: worst gap {gap:.2f}% on {len(found)} real photos, width {width}")
    assert gap <= 1


def test_the_map_lies_over_the_food_of_a_portrait(seen):
    assert_map_over_food(np.array(Image.open(seen.file(seen.portrait, "png")).getchannel("A")), seen.portrait)


def test_the_screen_shows_pythons_figures_or_why_it_has_none(seen):
    for screen, width in {"sample": None, "taken": None, "measured": 25, "dark": 25}.items():
        assert_shows(text(seen.folder, screen), *predict(PICTURE, MODEL, frame_width_cm=width))
    assert re.findall("Fat|Carbs|Protein", text(seen.folder, "sample")) == ["Fat", "Carbs", "Protein"]
    for screen, reason in {"no_food": "shows no food", "no_photo": "cannot be read as a photo"}.items():
        assert reason in text(seen.folder, screen) and "Weight" not in text(seen.folder, screen)
    dark, light = (np.mean(Image.open(seen.folder / f"{name}.png").convert("L")) for name in ("dark", "measured"))
    assert dark < 100 < light


def test_the_self_test_passes_and_is_shared(seen):
    result = json.loads((seen.folder / "shared.json").read_text())
    print("\nAndroid self-test:", {c["name"]: round(c["difference"] / c["tolerance"], 2) for c in result["checks"]})
    assert result["passed"] and "Passed" in text(seen.folder, "self_test") and result["model_median_ms"] > 0
    assert result["sha256"] == json.loads((EXPORTS / "executorch/report.json").read_text())["sha256"]


def test_outputs_are_read_by_their_kind_and_in_format_2_by_their_name(seen):
    for n in range(2):
        assert_answers_as_format_2(json.loads((seen.folder / f"model-{n}.json").read_text()))


def test_the_manuals_example(seen):
    (answer,) = predict(PICTURE, MODEL)
    assert float(text(seen.folder, "example").split()[0]) == pytest.approx(answer.estimate["energy_kcal"], rel=0.01)


def test_another_model_needs_no_change_and_a_wrong_answer_fails_the_self_test(build, tmp_path):
    export = plain_export(tmp_path / "export")
    assets = assets_with(export, bundle("web", tmp_path / "web", export) / "model", tmp_path / "assets")
    expected = json.loads((assets / "self_test.json").read_text())
    expected["outputs"][0]["values"][0] += 2 * expected["outputs"][0]["tolerance"]
    (assets / "self_test.json").write_text(json.dumps(expected))
    save(Image.open(draw_plates(tmp_path / "plates", 2).with_name("secret-1.png")), red := tmp_path / "red.jpg", 3)
    build.drive(assets, tmp_path, {"photos": [], "models": [], "food": red, "no_food": red})
    screen = text(tmp_path, "taken")
    assert_shows(screen, *predict(red, export))
    assert PLAIN_CLASS in screen and not re.search("Food map|long side|90%|Fat", screen)
    result = json.loads((tmp_path / "shared.json").read_text())
    assert [check["name"] for check in result["checks"] if not check["passed"]] == ["mass_g"]
    assert not result["passed"] and "Failed" in text(tmp_path, "self_test")
