"""The web app in headless Chromium, at a phone's size, from a subfolder of a plain static host."""

import base64
import json
import re
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browser import chromium, serving
from common import (
    DRAWN_PLATE,
    EXPORTS,
    FORMAT_2,
    MAP,
    PLAIN_CLASS,
    WIDE_COLOUR,
    assert_answers_as_format_2,
    assert_map_over_food,
    assert_same_pixels,
    bundle,
    example,
    pixel_cases,
    pixel_gaps,
    plain_export,
    portrait,
    real_photos,
    renamed,
    worst_gap,
)
from conftest import draw_plates
from portion_export import predict
from portion_export.opening import open_model
from portion_export.self_test import PICTURE, PIXEL_LIMIT, checked_outputs

PHONE = {"viewport": {"width": 390, "height": 844}, "device_scale_factor": 2, "is_mobile": True, "locale": "en-GB"}
MODEL = EXPORTS / "onnx"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return bundle("web", tmp_path_factory.mktemp("host") / "app")


@contextmanager
def visit(browser, site):
    """Whatever a test does, the page raises no error and asks no other host for anything."""
    with serving(site.parent) as host, browser.new_context(**PHONE) as context:
        asked, errors = [], []
        context.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(f"{host}/{site.name}/")
        yield page
        assert not errors and all(url.startswith(f"{host}/") for url in asked)
        assert any(url.endswith("model.onnx") for url in asked), "the worker's requests are seen too"


@pytest.fixture(scope="module")
def page(browser, site):
    with visit(browser, site) as page:
        yield page


def choose(page, photo, button="Choose photo"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    page.evaluate("document.getElementById('answer').ariaBusy = null")
    chooser.value.set_files(photo)
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")


def figures(page):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,.]*", page.inner_text("#headline"))]


def with_estimator(page, photo, body):
    """Run JavaScript that has the drop-in `estimator` and the photo's `blob`."""
    script = f"""async (data) => {{
        const {{ PortionEstimator }} = await import("./portion/estimator.js");
        const estimator = (window.estimator ??= await PortionEstimator.load("model/model.onnx"));
        const blob = new Blob([Uint8Array.fromBase64(data)]);
        {body}
    }}"""
    return page.evaluate(script, base64.b64encode(photo.read_bytes()).decode())


def pixels_of(page, photo):
    return base64.b64decode(with_estimator(page, photo, "return (await estimator.prepare(blob)).pixels.toBase64()"))


def self_test(page):
    page.get_by_role("link", name="Self-test").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Share JSON").click()
    return json.loads(Path(download.value.path()).read_text())


def test_pixels_are_pythons(page, tmp_path):
    assert_same_pixels({photo: pixels_of(page, photo) for photo in pixel_cases(tmp_path / "cases")}, "JavaScript")


def test_a_browser_with_no_image_decoder_comes_close(browser, site, tmp_path):
    """As Safari does, it decodes a JPEG whole, which Python does not."""
    photos = [photo for photo in pixel_cases(tmp_path / "cases") if photo.stem.startswith(("16-9", "large"))]
    with visit(browser, site) as page:
        page.evaluate("window.ImageDecoder = undefined")
        worst = max(gap.mean() for gap in pixel_gaps({photo: pixels_of(page, photo) for photo in photos}).values())
    print(f"\nJavaScript, decoding whole: the worst photo's mean difference is {worst:.2f} levels")
    assert 0 < worst <= PIXEL_LIMIT


def test_wide_colour_becomes_srgb(page, real_data):
    photo = real_data / WIDE_COLOUR
    assert pixel_gaps({photo: pixels_of(page, photo)})[photo.stem].mean() <= PIXEL_LIMIT


@pytest.mark.parametrize("width", [0, 35])
def test_answers_on_real_photos_are_pythons(page, real_data, width):
    body = f"""const {{ refused, amounts }} = await estimator.estimate(blob, {width});
        return refused ? null : Object.fromEntries(amounts.map((a) => [a.name, [a.value, a.low, a.high]]))"""
    photos = real_photos(real_data)
    gap = worst_gap([with_estimator(page, p, body) for p in photos], predict(photos, MODEL, frame_width_cm=width))
    print(f"\nweb: worst gap {gap:.2f}% on {len(photos)} real photos, width {width}")
    assert gap <= 3


def test_a_picture_of_no_food_is_refused(page, real_data):
    choose(page, PICTURE)
    choose(page, real_data / "photos/nonfood/rocket.jpg")
    expect(page.locator("#notice")).to_contain_text("shows no food")
    assert not figures(page) and page.locator("#heat").is_hidden()


def test_the_screen_shows_pythons_figures_and_takes_a_width(browser, site, tmp_path):
    with visit(browser, site) as page:
        page.screenshot(path=tmp_path / "welcome.png")
        page.get_by_role("button", name="Try a sample").click()
        for width in (None, 25):
            if width:
                page.get_by_role("spinbutton").fill(str(width))
                page.keyboard.press("Enter")
            expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
            (answer,) = predict(PICTURE, MODEL, frame_width_cm=width)
            expected = [
                n for name in ("mass_g", "energy_kcal") for n in (answer.estimate[name], *answer.interval[name])
            ]
            assert figures(page) == pytest.approx(expected, rel=0.03)
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=tmp_path / f"{scheme}-{width}.png")
        assert np.mean(Image.open(tmp_path / "dark-25.png")) < 100 < np.mean(Image.open(tmp_path / "light-25.png"))
        assert re.findall("[A-Z][a-z]+", page.inner_text("#macros")) == ["Fat", "Carbs", "Protein"]
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        page.get_by_role("spinbutton").fill("0.3")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("in cm, from 5 to 200")


def test_the_map_lies_over_the_food_of_a_portrait(page, tmp_path):
    choose(page, photo := portrait(tmp_path), "Take photo")
    assert page.locator("#heat").bounding_box() == pytest.approx(page.locator("#photo").bounding_box(), abs=1)
    rgba = page.evaluate("[...heat.getContext('2d').getImageData(0, 0, heat.width, heat.height).data]")
    assert_map_over_food(np.reshape(rgba[3::4], (128, -1)), photo)


def test_a_file_that_is_no_photo_says_so(page, tmp_path):
    (tmp_path / "lunch.jpg").write_text("lunch")
    choose(page, tmp_path / "lunch.jpg")
    expect(page.locator("#notice")).to_contain_text("cannot read that file")


def test_the_self_test_passes_with_its_host_gone(browser, site, tmp_path):
    with browser.new_context(**PHONE) as context:
        page = context.new_page()
        with serving(site.parent) as host:
            page.goto(f"{host}/{site.name}/")
            page.evaluate("navigator.serviceWorker.ready.then(() => true)")
        context.new_cdp_session(page).send("Network.clearBrowserCache")
        page.reload()
        result = self_test(page)
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=tmp_path / "self-test.png")
        expect(page.locator("#verdict h2")).to_have_text("Passed")
    print("\nweb self-test:", {c["name"]: round(c["difference"] / c["tolerance"], 2) for c in result["checks"]})
    assert result["passed"] and len(result["checks"]) == 1 + len(checked_outputs(open_model(MODEL).card))
    assert 0 < result["model_median_ms"] <= result["model_p95_ms"]


def test_the_self_test_fails_where_orientation_is_ignored(browser, site, tmp_path):
    shutil.copytree(site, broken := tmp_path / "app")
    Image.open(PICTURE).save(broken / "model/self_test.jpg", quality=95)  # with no EXIF
    with visit(browser, broken) as page:
        result = self_test(page)
        expect(page.locator("#verdict h2")).to_have_text("Failed")
    assert {"pixels", MAP.name} <= {check["name"] for check in result["checks"] if not check["passed"]}


def test_another_model_needs_no_change_and_its_class_stays_text(browser, site, tmp_path):
    shutil.copytree(site, other := tmp_path / "app")
    bundle("web", other, export := plain_export(tmp_path / "export"))
    red = draw_plates(tmp_path / "plates", 2).with_name("secret-1.png")
    with visit(browser, other) as page:
        choose(page, red)
        (answer,) = predict(red, export)
        assert page.inner_text("#food") == answer.food == PLAIN_CLASS
        assert figures(page) == pytest.approx(list(answer.estimate.values()), rel=0.03)
        assert all(page.locator(part).is_hidden() for part in ("#span", "#macros", "#map-switch", "#footnote"))
        assert self_test(page)["passed"]


def test_outputs_are_read_by_their_kind_and_in_format_2_by_their_name(page, site):
    for model in (Path(shutil.copy(FORMAT_2, site / "old.onnx")), renamed(site / "renamed.onnx")):
        body = f"""const {{ amounts, food, heat }} = await (await PortionEstimator.load("{model.name}")).estimate(blob);
            const figures = amounts.map((a) => [a.value, a.low, a.high]);
            return {{ units: amounts.map((a) => a.unit), figures, food, has_map: !!heat }}"""
        assert_answers_as_format_2(with_estimator(page, DRAWN_PLATE, body))


def test_a_photo_that_comes_before_the_model_waits_for_it(browser, site):
    with serving(site.parent) as host, browser.new_context(**PHONE) as context:
        held = []
        context.route("**/model.onnx", lambda route: held.append(route), times=1)
        page = context.new_page()
        page.goto(f"{host}/{site.name}/")
        page.get_by_role("button", name="Try a sample").click()
        expect(page.locator("#notice")).to_contain_text("Loading the model")
        deadline = time.monotonic() + 60
        while not held and time.monotonic() < deadline:
            page.wait_for_timeout(50)
        held[0].continue_()
        expect(page.locator("#headline")).to_contain_text("kcal")


def test_the_manuals_example(page, site):
    (site / "example.js").write_text(example("js"))
    text = with_estimator(page, PICTURE, "return (await import('./example.js')).describe(blob)")
    (answer,) = predict(PICTURE, MODEL)
    assert float(text.removesuffix(" kcal")) == pytest.approx(answer.estimate["energy_kcal"], rel=0.03)
