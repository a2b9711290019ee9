"""What the apps' tests share. `.ci/apps` installs their toolchains and sets the environment that they read."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from patterns import STORED, pattern
from portion_export import open_model
from portion_export.self_test import PICTURE
from portion_toolkit.inference.overlay import over_photo
from portion_toolkit.io.photo import find_photos, load_photo

HERE = Path(__file__).parent
EXPORTS = Path(os.environ["PORTION_EXPORTS"])
SIZE = open_model(EXPORTS / "onnx").card.image_size
SHAPES = {"4-3": (640, 480), "16-9": (1280, 720), "square": (600, 600), "3-4": (768, 1024), "9-16": (405, 720)}
WIDE_COLOUR = "photo-formats/display_p3/P3-sRGB-color-bars.jpg"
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
    """Every shape in every orientation, transparency, a phone camera's size, and a size that cannot be halved."""
    folder.mkdir()
    for name, size in SHAPES.items():
        for orientation in STORED:
            save(Image.fromarray(pattern(*size)), folder / f"{name}-{orientation}.jpg", orientation)
    colours = pattern(300, 200)
    Image.fromarray(np.dstack([colours, colours[..., 0]])).save(folder / "transparent.png")
    save(plate().resize((4032, 3024)).transpose(Image.Transpose.ROTATE_90), folder / "large.jpg", 6)
    save(plate().resize((901, 601)), folder / "odd.jpg", 5)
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
    assert len(worst) == 8 * len(SHAPES) + 3 and max(worst.values()) <= 1, worst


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
    grams = open_model(EXPORTS / "onnx")(load_photo(photo, SIZE))["mass_map"][0] if grams is None else grams
    expected = over_photo(grams, alpha.shape[::-1], SIZE).clip(0, 0.35 * grams.max())
    assert alpha.shape == (128, 114) and np.corrcoef(alpha.ravel(), expected.ravel())[0, 1] > 0.95
