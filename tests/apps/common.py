"""What the apps' tests share. `.ci/apps` installs their toolchains and sets the environment that they read."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image, ImageOps

from patterns import STORED, pattern
from portion_export import open_model, predict
from portion_export.self_test import PICTURE
from portion_toolkit.artifact.card import CARD_KEY
from portion_toolkit.inference.overlay import over_photo
from portion_toolkit.io.colour import profile_with
from portion_toolkit.io.photo import find_photos, load_photo

HERE = Path(__file__).parent
EXPORTS = Path(os.environ["PORTION_EXPORTS"])
CARD = open_model(EXPORTS / "onnx").card
SIZE = CARD.image_size
(MAP,) = CARD.outputs_of_kind("amount_map")
SHAPES = {"4-3": (640, 480), "16-9": (1280, 720), "square": (600, 600), "3-4": (768, 1024), "9-16": (405, 720)}
WIDE_COLOUR = "photo-formats/display_p3/P3-sRGB-color-bars.jpg"
FORMAT_2 = HERE.parent / "format-2/mobile/onnx/model.onnx"
DRAWN_PLATE = HERE.parent / "format-2/photos/plate-0.jpg"
PLAIN_CLASS = "=tomato<script>"


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout[:6000] + done.stderr[:6000]
    return done.stdout


def bundle(app, out, exports=EXPORTS):
    run(os.environ.get("PORTION_BUNDLE", "portion-bundle"), exports, "--app", app, "--out", out, cwd=out.parent)
    return out


def plain_export(folder):
    """A format-1 model of another size, with classes and with no width, intervals, refusal or map."""
    folder.mkdir()
    file = Path(shutil.copy(HERE.parent / "format-1/model.onnx", folder))
    report = json.loads((EXPORTS / "onnx/report.json").read_text())
    report |= {"sha256": hashlib.sha256(file.read_bytes()).hexdigest(), "self_test": None}
    (folder / "report.json").write_text(json.dumps(report))
    return folder


def renamed(path):
    """The model of format 2 in today's format, with outputs whose names say nothing."""
    model = onnx.load(FORMAT_2)
    card = open_model(FORMAT_2).card
    names = {port.name: f"output {n}" for n, port in enumerate(card.outputs)}
    for node in model.graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
    for output in model.graph.output:
        output.name = names[output.name]
    for port in card.outputs:
        port.name = names[port.name]
        port.of = names.get(port.of)
    card.means = {names[name]: mean for name, mean in card.means.items()}
    onnx.helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    onnx.save(model, path)
    return path


def assert_answers_as_format_2(found):
    """`found` is what an estimator gave for the drawn plate: each amount's unit and figures, the class, and the map."""
    (answer,) = predict(DRAWN_PLATE, FORMAT_2)
    figures = [pytest.approx([value, *answer.interval[name]], rel=0.03) for name, value in answer.estimate.items()]
    assert found == {"units": ["g", "kcal"], "figures": figures, "food": answer.food, "has_map": True}


def example(language):
    """The one in the manual."""
    (code,) = re.findall(rf"```{language}\n(.*?)```", (HERE.parents[1] / "docs/apps.md").read_text(), re.DOTALL)
    return code


def save(upright, path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = upright.transpose(Image.Transpose[STORED[orientation]]) if STORED[orientation] else upright
    stored.save(path, exif=exif, quality=92)


def plate():
    return ImageOps.exif_transpose(Image.open(PICTURE))


def pixel_cases(folder):
    """Every shape in every orientation, and each case of the resize rule."""
    folder.mkdir()
    for name, size in SHAPES.items():
        for orientation in STORED:
            save(Image.fromarray(pattern(*size)), folder / f"{name}-{orientation}.jpg", orientation)
    colours = pattern(300, 200)
    Image.fromarray(np.dstack([colours, colours[..., 0]])).save(folder / "transparent.png")
    save(plate().resize((4032, 3024)).transpose(Image.Transpose.ROTATE_90), folder / "large.jpg", 6)
    width = SIZE[0]
    for shrink in (2, 4, 8):  # sides that it does not divide
        save(plate().resize((2 * shrink * width + 133, shrink * width + 201)), folder / f"odd-{shrink}.jpg", 5)
    for height in (2 * width - 1, 2 * width + 1):  # only the second is halved
        save(plate().resize((4 * width, height)), folder / f"tie-{height}.jpg", 1)
    stripes = Image.fromarray(pattern(1800, 1350))
    stripes.resize((50 * width, 2400), Image.Resampling.NEAREST).save(folder / "huge.jpg")
    stripes.resize((3600, 4800), Image.Resampling.NEAREST).save(folder / "huge-portrait.png", compress_level=1)
    stripes.save(folder / "lossless.webp", lossless=True, method=0)
    plate().resize((1800, 1200)).save(folder / "lossy.webp", method=0)
    for suffix in ("jpg", "png"):
        stripes.save(folder / f"p3-{suffix}.{suffix}", icc_profile=profile_with(12))
    return find_photos(folder)


def pixel_gaps(found):
    """`found` has each photo's input as bytes."""
    return {
        photo.stem: np.abs(np.frombuffer(rgb, np.uint8) - load_photo(photo, SIZE).ravel().astype(int))
        for photo, rgb in found.items()
    }


def assert_same_pixels(found, language):
    worst = {name: int(gap.max()) for name, gap in pixel_gaps(found).items()}
    print(f"\n{language}: the worst pixel of {len(worst)} photos is {max(worst.values())} levels off")
    assert len(worst) == 8 * len(SHAPES) + 13 and max(worst.values()) <= 1, {k: v for k, v in worst.items() if v}


def real_photos(data):
    """Overhead, hand-held and home photos."""
    folders = ["nutrition5k", "ecustfd", "photos/meals"]
    found = [[path for path in find_photos(data / folder) if "depth" not in path.name] for folder in folders]
    return [path for photos in found for path in photos[:: len(photos) // 10][:10]]


def worst_gap(found, predictions):
    """In percent of Python's figure. As in the gate, an interval's lower end is measured against its estimate."""
    gaps = []
    for amounts, prediction in zip(found, predictions, strict=True):
        assert (amounts is None) == (prediction.status == "refused"), prediction
        for name, value in (prediction.estimate or {}).items():
            expected = np.array([value, *(prediction.interval[name] if prediction.interval else [])])
            apart = (np.abs(amounts[name] - expected) - 0.005).clip(0)  # Python rounds to two places
            gaps += list(100 * apart / expected.clip(max(value, 0.01)))
    return max(gaps)


def portrait(folder):
    """Its food is off centre, and it leaves bars at the sides of the model's input."""
    plate().crop((0, 0, 900, 800)).transpose(Image.Transpose.ROTATE_90).save(folder / "portrait.png")
    return folder / "portrait.png"


def assert_map_over_food(alpha, photo, grams=None):
    """`alpha` is that of an app's heat map, which is at its most from 35% of the heaviest patch."""
    grams = open_model(EXPORTS / "onnx")(load_photo(photo, SIZE))[MAP.name][0] if grams is None else grams
    expected = over_photo(grams, alpha.shape[::-1], SIZE).clip(0, 0.35 * grams.max())
    assert alpha.shape == (128, 114) and np.corrcoef(alpha.ravel(), expected.ravel())[0, 1] > 0.95
