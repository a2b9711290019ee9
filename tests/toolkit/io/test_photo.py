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
from portion_toolkit.io.photo import find_photos, fit, load_photo

GOLDEN = json.loads((Path(__file__).parents[2] / "golden_pixels.json").read_text())
SIZE = (256, 192)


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


@pytest.mark.parametrize("suffix", ["jpg", "png", "heic"])
def test_shortcuts_for_a_large_turned_photo_with_a_profile_keep_its_pixels(tmp_path, suffix):
    upright = Image.fromarray(pattern(320, 240) * np.uint8([1, 1, 0])).resize((1600, 1200))
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[0x0112] = 6
    heic = {"thumbnails": [200], "enc_params": {"preset": "ultrafast"}} if suffix == "heic" else {}
    stored, path = upright.transpose(Image.Transpose.ROTATE_90), tmp_path / f"photo.{suffix}"
    stored.save(path, exif=exif.tobytes(), icc_profile=profile, quality=95, **heic)
    for size in [(128, 96), (256, 192)]:
        assert difference(load_photo(path, size), fit(upright, size)).mean() < 3


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(2, 200), st.integers(1, 100), st.tuples(st.integers(48, 96), st.integers(16, 48)))
def test_holding_the_phone_upright_changes_nothing_and_fitting_twice_is_fitting_once(short, more, size):
    landscape = Image.fromarray(pattern(short + more, short))
    fitted = fit(landscape, size)
    assert np.array_equal(fit(landscape.transpose(Image.Transpose.ROTATE_90), size), fitted)
    assert np.array_equal(fit(Image.fromarray(fitted), size), fitted)
