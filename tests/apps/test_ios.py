"""The Swift package and the Xcode project. Off a Mac, Swift runs in the Debian folder that SWIFT_ROOT names, if set."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from openstep_parser import OpenStepDecoder
from PIL import ExifTags

from common import (
    EXPORTS,
    HERE,
    MAP,
    SIZE,
    assert_map_over_food,
    assert_same_pixels,
    bundle,
    example,
    pixel_cases,
    pixel_gaps,
    portrait,
    run,
)
from portion_export import open_model
from portion_export.self_test import PICTURE, PIXEL_LIMIT
from portion_toolkit.io.colour import profile_of, to_srgb
from portion_toolkit.io.photo import _decode, opened

ROOT = os.environ.get("SWIFT_ROOT")
ON_A_MAC = sys.platform == "darwin"


@pytest.fixture(scope="module")
def app():
    with tempfile.TemporaryDirectory(dir=ROOT and Path(ROOT, "tmp")) as folder:
        yield bundle("ios", Path(folder, "app"))


def swift(app, *command):
    inside = ["unshare", "--mount", "--pid", "--fork", f"--root={ROOT}", "--mount-proc"] if ROOT else []
    return run(*inside, *([f"--wd=/{app.relative_to(ROOT)}"] if ROOT else []), *command, cwd=app)


def sources(app, folder):
    return sorted(path.relative_to(app) for path in (app / folder).rglob("*.swift"))


def store_pixels(photo):
    """What ImageIO hands over: the pixels as they are stored, in sRGB and premultiplied, and the orientation."""
    with opened(photo) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        _decode(image, SIZE)
        profile = profile_of(image, photo)
        stored = (to_srgb(image, profile) if profile else image).convert("RGBA").convert("RGBa")
    photo.with_name(f"{photo.name}.rgba").write_bytes(stored.tobytes())
    return {"width": stored.width, "height": stored.height, "orientation": orientation}


@pytest.fixture(scope="module")
def seen(app):
    cases = pixel_cases(work := app / "work")
    photos = [*cases, portrait(work), Path(shutil.copy(PICTURE, work))]
    model = open_model(EXPORTS / "coreml")
    outputs = json.loads((EXPORTS / "coreml/report.json").read_text())["self_test"]["outputs"]
    job = {
        "photos": {p.name: store_pixels(p) for p in photos},
        "card": model.card.model_dump_json(),
        "outputs": {port.name: [0] * int(np.prod(port.shape)) for port in model.card.outputs} | outputs,
    }
    (work / "job.json").write_text(json.dumps(job))
    shutil.copy(HERE / "ios/Driver.swift", work)
    swift(app, "swiftc", "-O", "-wmo", *sources(app, "PortionKit/Sources"), "work/Driver.swift", "-o", "work/driver")
    swift(app, "work/driver", "PortionDemo/Model", "work")
    return work, {photo: photo.with_name(f"{photo.name}.rgb").read_bytes() for photo in cases}, outputs


def test_the_package_passes_its_tests(app):
    count = sum((app / path).read_text().count("func test") for path in sources(app, "PortionKit/Tests"))
    assert f"Executed {count} tests, with 0 failures" in swift(app, "swift", "test", "--package-path", "PortionKit")


def test_the_apps_sources_and_the_manuals_example_parse(app):
    (app / "Example.swift").write_text(example("swift"))
    files = [*sources(app, "PortionDemo"), *sources(app, "PortionKit/Sources"), "Example.swift"]
    assert len(files) > 10 and not swift(app, "swiftc", "-parse", *files)


def test_every_id_in_the_project_resolves(app):
    project = OpenStepDecoder.ParseFromString((app / "PortionDemo.xcodeproj/project.pbxproj").read_text())
    objects = project["objects"]
    reached, waiting = set(), [project["rootObject"]]
    while waiting:
        reached.add(name := waiting.pop())
        waiting += set(re.findall(r"\b[0-9A-F]{24}\b", json.dumps(objects[name]))) - reached
    assert reached == set(objects)
    kinds = {each["isa"]: each for each in objects.values()}
    assert (app / kinds["PBXFileSystemSynchronizedRootGroup"]["path"] / "Model/model.mlpackage/Manifest.json").is_file()
    package = (app / kinds["XCLocalSwiftPackageReference"]["relativePath"] / "Package.swift").read_text()
    assert f'.library(name: "{kinds["XCSwiftPackageProductDependency"]["productName"]}"' in package
    scheme = (app / "PortionDemo.xcodeproj/xcshareddata/xcschemes/PortionDemo.xcscheme").read_text()
    assert {objects[name]["isa"] for name in re.findall('BlueprintIdentifier = "(.*)"', scheme)} == {"PBXNativeTarget"}


def test_pixels_are_pythons(seen):
    _, found, _ = seen
    if ON_A_MAC:  # Apple's JPEG decoder is not Python's
        assert max(gap.mean() for gap in pixel_gaps(found).values()) <= PIXEL_LIMIT
    else:
        assert_same_pixels(found, "Swift")


def test_the_map_lies_over_the_food_of_a_portrait(seen):
    work, _, replayed = seen
    alpha = np.fromfile(work / "heat.rgba", np.uint8)[3::4].reshape(128, -1)
    grams = None if ON_A_MAC else np.float32(replayed[MAP.name]).reshape(MAP.shape[1:])
    assert_map_over_food(alpha, work / "portrait.png", grams)


def test_the_self_test_passes_and_is_shared(seen):
    (result,) = json.loads((seen[0] / "shared.json").read_text())
    assert result["passed"] and len(result["checks"]) == 1 + len(seen[2]), result
    assert result["model_p95_ms"] >= result["model_median_ms"] and ("Core ML" in result["runtime"]) == ON_A_MAC
