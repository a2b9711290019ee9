import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from patterns import STORED, pattern
from portion_toolkit.errors import InputError
from portion_toolkit.io import photo
from portion_toolkit.io.colour import profile_with
from portion_toolkit.io.photo import find_photos, fit, load_photo

GOLDEN = json.loads((Path(__file__).parents[2] / "golden_pixels.json").read_text())
SIZE = (256, 192)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def triangle_filter(source, target):
    """The antialiased bilinear filter from its definition, as a [target, source] matrix."""
    scale = source / target
    distance = (np.arange(source) + 0.5) - (np.arange(target)[:, None] + 0.5) * scale
    weights = np.clip(1 - np.abs(distance) / max(scale, 1), 0, None)
    return weights / weights.sum(1, keepdims=True)


def difference(a, b):
    return np.abs(a.astype(float) - b)


@pytest.mark.parametrize("case", GOLDEN["cases"], ids=lambda case: str(case["source"]))
def test_golden_pixels(case):
    pixels = fit(Image.fromarray(pattern(*case["source"])), tuple(GOLDEN["frame"]))
    assert [[x, y, *pixels[y, x].tolist()] for x, y, *_ in case["pixels"]] == case["pixels"]


def test_portrait_is_turned_clockwise_filtered_and_centred_on_black():
    source = pattern(360, 640)
    expected = np.zeros((192, 256, 3))
    turned = np.rot90(source, -1)
    expected[24:168] = np.einsum(
        "ay,yxc,bx->abc", triangle_filter(360, 144), turned, triangle_filter(640, 256), optimize=True
    )
    assert difference(fit(Image.fromarray(source), SIZE), expected).max() <= 1


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(1, 900), st.integers(1, 900))
def test_whole_frame_keeps_its_shape(width, height):
    lit = fit(Image.new("RGB", (width, height), "white"), SIZE)[..., 0] > 0
    across, down = lit.any(0).sum(), lit.any(1).sum()
    long, short = max(width, height), min(width, height)
    scale = min(256 / long, 192 / short)
    assert abs(across - long * scale) <= 0.5 and abs(down - max(1, short * scale)) <= 0.5
    assert (lit.any(0).argmax(), lit.any(1).argmax()) == ((256 - across) // 2, (192 - down) // 2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientation_is_applied_once(tmp_path, orientation, suffix):
    upright = Image.fromarray(pattern(320, 240) * np.uint8([1, 1, 0]))
    stored = upright.transpose(Image.Transpose[STORED[orientation]]) if STORED[orientation] else upright
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored.save(path := tmp_path / f"photo.{suffix}", exif=exif.tobytes(), quality=95)
    assert difference(load_photo(path, SIZE), fit(upright, SIZE)).mean() < 2


def test_large_jpeg_decoded_small_matches_the_full_decode(tmp_path):
    Image.fromarray(pattern(2400, 3200)).save(path := tmp_path / "large.jpg", quality=95)
    assert difference(load_photo(path, SIZE), fit(Image.open(path), SIZE)).mean() < 1


def test_deep_grey_is_scaled_and_transparency_is_black(tmp_path):
    Image.fromarray(np.full((30, 40), 0x8080, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (40, 30), (200, 100, 50, 0)).save(tmp_path / "clear.png")
    assert (load_photo(tmp_path / "deep.png", SIZE) == 128).all()
    assert not load_photo(tmp_path / "clear.png", SIZE).any()


def test_bad_files_name_their_cause(tmp_path, monkeypatch):
    Image.fromarray(pattern(320, 240)).save(good := tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:3000])
    (tmp_path / "text.jpg").write_text("lunch")
    monkeypatch.setattr(photo, "MAX_PIXELS", 100_000)
    Image.new("RGB", (400, 300)).save(tmp_path / "huge.jpg")
    for name, cause in {"cut": "truncated", "text": "not a JPEG", "gone": "No such file", "huge": "megapixels"}.items():
        with pytest.raises(InputError, match=f"{name}.jpg.*{cause}"):
            load_photo(tmp_path / f"{name}.jpg", SIZE)


def test_folders_may_hold_other_files(tmp_path):
    for name in ["b.JPG", "a/午餐.heic", "._b.JPG", ".trash/c.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == [tmp_path / "a/午餐.heic", tmp_path / "b.JPG"]


def test_real_formats_decode(real_data):
    files = find_photos(real_data / "photo-formats")
    assert len(files) > 25
    assert all(load_photo(path, SIZE).any() for path in files)
    turned = [load_photo(path, SIZE) for path in files if "exif_orientation" in path.parts]
    assert max(difference(turned[0], other).mean() for other in turned) < 4
    p3 = real_data / "photo-formats/display_p3/P3-sRGB-color-bars.jpg"
    assert difference(load_photo(p3, SIZE), fit(Image.open(p3).convert("RGB"), SIZE)).max() > 20


@pytest.mark.parametrize("profile", [None, SRGB, profile_with(12)], ids=["plain", "sRGB", "P3"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
def test_only_a_jpeg_is_decoded_small_and_colours_are_converted_before_the_filter(tmp_path, suffix, profile):
    """The input is as small beside this photo as a real one is beside 200 megapixels."""
    path = tmp_path / f"photo.{suffix}"
    heic = {"thumbnails": [200], "enc_params": {"preset": "ultrafast"}} if suffix == "heic" else {}
    stored = Image.fromarray(pattern(96, 128)).resize((768, 1024), Image.Resampling.NEAREST)
    stored.save(path, icc_profile=profile, method=0, **heic)
    with Image.open(path) as file:
        if suffix == "jpg":
            file.draft(None, (96, 128))
        decoded = file.convert("RGB")
    if profile not in (None, SRGB):
        decoded = ImageCms.profileToProfile(decoded, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert np.array_equal(load_photo(path, (16, 12)), fit(decoded, (16, 12)))


@pytest.mark.parametrize("shape", [(90, 60), (60, 90), (60, 60)])
@pytest.mark.parametrize("orientation", STORED)
def test_how_a_photo_is_stored_changes_no_pixel(tmp_path, orientation, shape):
    upright = Image.fromarray(pattern(*shape))
    stored = upright.transpose(Image.Transpose[STORED[orientation]]) if STORED[orientation] else upright
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored.save(path := tmp_path / "photo.png", exif=exif.tobytes())
    assert np.array_equal(load_photo(path, (32, 24)), fit(upright, (32, 24)))


def test_colours_are_converted_before_transparency_darkens_them(tmp_path):
    for alpha in (255, 51):
        Image.new("RGBA", (4, 3), (200, 90, 60, alpha)).save(tmp_path / f"{alpha}.png", icc_profile=profile_with(12))
    opaque, faint = (load_photo(tmp_path / f"{alpha}.png", (4, 3)) for alpha in (255, 51))
    assert opaque[0, 0, 0] > 210 and difference(faint, opaque / 5).max() <= 0.5


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(2, 200), st.integers(1, 100), st.tuples(st.integers(48, 96), st.integers(16, 48)))
def test_holding_the_phone_upright_changes_nothing_and_fitting_twice_is_fitting_once(short, more, size):
    landscape = Image.fromarray(pattern(short + more, short))
    fitted = fit(landscape, size)
    assert np.array_equal(fit(landscape.transpose(Image.Transpose.ROTATE_90), size), fitted)
    assert np.array_equal(fit(Image.fromarray(fitted), size), fitted)
