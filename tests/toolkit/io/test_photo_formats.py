"""However a photo is stored, a model gives the answer that it gives for the upright sRGB copy."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import portion_export
from conftest import TINY, command
from portion_export import open_model
from portion_toolkit.artifact.comparisons import DRIFT_LIMITS, drift
from portion_toolkit.errors import InputError
from portion_toolkit.io.colour import profile_with
from portion_toolkit.io.photo import check_photo, fit, load_photo, load_upright, upright_size

PLATES = sorted((Path(portion_export.__file__).parent / "check_pictures").glob("*.jpg"))
SIZE = (256, 192)
STORED = [
    None,
    "FLIP_LEFT_RIGHT",
    "ROTATE_180",
    "FLIP_TOP_BOTTOM",
    "TRANSPOSE",
    "ROTATE_90",
    "TRANSVERSE",
    "ROTATE_270",
]
SRGB_TO = {  # in linear light, by H.273's codes for Display P3 and BT.2020
    12: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
    9: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]],
}


def mixed(image, matrix):
    levels = np.arange(256) / 255
    light = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    wanted = light[np.asarray(image)] @ np.transpose(matrix)
    return Image.fromarray(np.interp(wanted, light, np.arange(256)).round().astype(np.uint8))


def widened(image, code=12):
    return mixed(image, SRGB_TO[code])


def difference(a, b):
    return np.abs(a - b.astype(int)).mean()


def coded(code):
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([code, 13, 0, 1]))
    return chunks


def as_is(image):
    return image


def grey(image):
    return image.convert("L")


def in_palette(image):
    return image.quantize(method=Image.Quantize.FASTOCTREE)


P3, JPEG = {"icc_profile": profile_with(12)}, {"quality": 98, "subsampling": 0}
HEIC = {"quality": 90, "chroma": 444, "enc_params": {"preset": "ultrafast"}}
AVIF = {"quality": 95, "subsampling": "4:4:4", "speed": 10, "max_threads": 1}
# The suffix, what the format keeps of a picture, how that is stored, and the options for saving it.
FORMATS = {
    "progressive": ("jpg", as_is, as_is, JPEG | {"progressive": True}),
    "CMYK": ("jpg", as_is, lambda image: image.convert("CMYK"), JPEG),
    "MPO": ("mpo", as_is, as_is, JPEG | {"save_all": True, "append_images": [Image.new("RGB", (64, 48))]}),
    "JPEG in P3": ("jpg", as_is, widened, JPEG | P3),
    "HEIC in P3": ("heic", as_is, widened, HEIC | P3),
    "HEIC in P3 by its code": ("heic", as_is, widened, HEIC | {"color_primaries": 12, "transfer_characteristics": 13}),
    "alpha in P3": ("png", as_is, lambda image: widened(image).convert("RGBA"), P3),
    "PNG in BT.2020 by its code": ("png", as_is, lambda image: widened(image, 9), {"pnginfo": coded(9)}),
    "palette": ("png", in_palette, as_is, {}),
    "grey with alpha": ("png", grey, lambda image: image.convert("LA"), {}),
    "16-bit": ("png", grey, lambda image: Image.fromarray(257 * np.asarray(image, np.uint16)), {}),
    "WebP in P3": ("webp", as_is, widened, P3 | {"lossless": True, "method": 0, "quality": 0}),
    "AVIF in P3": ("avif", as_is, widened, AVIF | P3),
}


@pytest.fixture(scope="module")
def starter():
    return open_model(TINY)


@pytest.mark.parametrize("kind", FORMATS)
def test_the_starter_gives_the_same_answer_in_every_format_and_orientation(starter, tmp_path, kind):
    suffix, keep, store, options = FORMATS[kind]
    answers, size = [], starter.card.image_size
    for orientation, turn in enumerate(STORED, 1):
        upright, exif = keep(Image.open(PLATES[orientation])), Image.Exif()
        exif[0x0112] = orientation
        stored = store(upright.transpose(Image.Transpose[turn]) if turn else upright)
        stored.save(path := tmp_path / f"photo.{suffix}", exif=exif.tobytes(), compress_level=0, **options)
        plain = upright.convert("RGB")
        if suffix in ("jpg", "mpo", "heic", "avif"):  # a copy of a lossy file has what the encoder left
            plain = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            plain = mixed(plain, np.linalg.inv(SRGB_TO[12])) if store is widened else plain
        ours, copy, original = load_photo(path, size), fit(plain, size), fit(upright.convert("RGB"), size)
        assert difference(ours, copy) < 0.5 and difference(ours, original) < 2 and upright_size(path) == upright.size
        answers.append([starter(copy), starter(ours)])
    for name in starter.card.quantities:
        found = drift(*np.array([[answer[name].item() for answer in pair] for pair in answers]).T)
        assert all(abs(getattr(found, key)) <= limit for key, limit in DRIFT_LIMITS), found


def test_avif_in_p3_by_its_code(tmp_path):
    widened(Image.new("RGB", (64, 48), (220, 40, 30))).save(file := io.BytesIO(), "AVIF", **AVIF)
    (path := tmp_path / "a.avif").write_bytes(file.getvalue().replace(b"colrnclx\0\x01", b"colrnclx\0\x0c"))
    assert load_photo(path, SIZE)[0, 0].tolist() == pytest.approx([220, 40, 30], abs=3)


@pytest.mark.parametrize(
    "name", ["ultra_hdr/Ultra_HDR_Samples_Originals_01.jpg", "pillow/sugarshack.mpo", "pillow_heif/arrow.heic"]
)
def test_real_files_agree_with_their_plain_copies(real_data, name):
    """They show no food, so it is their pixels that are compared."""
    with Image.open(path := real_data / "photo-formats" / name) as image:
        plain = ImageOps.exif_transpose(image)
    plain = plain.reduce(max(1, plain.width // 1000))
    if profile := image.info.get("icc_profile"):
        plain = ImageCms.profileToProfile(plain, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert difference(load_photo(path, SIZE), fit(plain, SIZE)) < 1


@pytest.mark.parametrize(
    "metadata",
    [
        {"icc_profile": b"damaged"},
        {"icc_profile": profile_with(12).replace(b"RGB XYZ ", b"GRAYXYZ ")},
        {"exif": b"Exif\0\0damaged"},
        {"exif": b"Exif\0\0II*\0\x08\0\0\0\x09\0\x12\x01"},
    ],
)
@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_metadata_does_not_spoil_a_photo(tmp_path, metadata, suffix):
    Image.new("RGB", (64, 48), (220, 40, 30)).save(path := tmp_path / f"a.{suffix}", **metadata)
    assert load_photo(path, SIZE)[0, 0].tolist() == pytest.approx([220, 40, 30], abs=2)
    assert not load_upright(path, SIZE).info


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder, exif = tmp_path_factory.mktemp("small"), Image.Exif()
    exif[0x0112] = 6
    for suffix in ("jpg", "png", "webp", "heic", "avif"):
        Image.open(PLATES[0]).resize((32, 24)).save(folder / f"a.{suffix}", exif=exif.tobytes(), **P3)
    return folder


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from(["jpg", "png", "webp", "heic", "avif"]), st.integers(0, 999), st.none() | st.integers(0, 255))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_an_input_error_and_checking_foresees_it(small_files, suffix, place, byte):
    content = bytearray((small_files / f"a.{suffix}").read_bytes())
    at = place * len(content) // 1000
    content[at:] = b"" if byte is None else bytes([byte]) + content[at + 1 :]
    (path := small_files / f"damaged.{suffix}").write_bytes(content)
    try:
        assert load_photo(path, (32, 24)).shape == (24, 32, 3)
    except InputError:
        with pytest.raises(InputError, match="damaged"):
            check_photo(path)
    else:
        check_photo(path)


def test_one_broken_photo_among_stray_files_leaves_the_others_answered(tmp_path):
    good = PLATES[0].read_bytes()
    files = {"a b.JPG": good, "b.jpeg": good[:2000], "Обед 午餐.jfif": good, "._a b.JPG": b"", ".DS_Store": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    result = command("predict", tmp_path, "--model", TINY, "--json", "--force")
    first, broken, last = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 2 and broken["status"] == "error" and "truncated" in broken["reason"]
    assert first["estimate"] and first["estimate"] == last["estimate"]
