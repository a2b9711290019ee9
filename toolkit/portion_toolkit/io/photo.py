"""The only place where a photo is decoded and resized.

The apps follow the same rule to the pixel: see "The resize rule" in docs/apps.md. A crop or a stretch would change the
portion, and even another filter moves the grams by several percent.
"""

import base64
import hashlib
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import register_heif_opener

from portion_toolkit.errors import InputError
from portion_toolkit.food import Box
from portion_toolkit.io.colour import in_8_bits, profile_of, to_srgb
from portion_toolkit.io.files import check_size
from portion_toolkit.io.jpeg import supply_end_marker
from portion_toolkit.io.listing import find_files, is_dead_link, why_dead
from portion_toolkit.io.threads import ahead

Pixels = NDArray[np.uint8]  # [H, W, 3], sRGB
Size = tuple[int, int]  # width, height

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535
MAX_BYTES = 1_000_000_000
FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF")
_SPARE = 2  # times the size needed that a shortcut keeps, to leave the filter its work
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The orientation that also turns the upright photo a quarter clockwise, so that its pixels are moved once.
_THEN_CLOCKWISE = {1: 6, 2: 7, 3: 8, 4: 5, 5: 2, 6: 3, 7: 4, 8: 1}
_PNG_METADATA = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_DAMAGED = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)

register_heif_opener()
# Pillow's own limit refuses a 200 MP phone photo.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def load_photo(path: Path, size: Size) -> Pixels:
    """Decode a photo and apply the resize rule."""
    with opened(path) as file:
        _decode(file, size)
        image = to_srgb(file, profile_of(file, path))
        orientation = _orientation(file)
        width, height = _upright_size(image.size, orientation)
        return fit(_turned(image, _THEN_CLOCKWISE[orientation] if height > width else orientation), size)


def load_upright(path: Path, size: Size) -> Image.Image:
    """Upright and sRGB, with enough pixels to be shrunk into `size`, and with no metadata. Not for a model's input."""
    with opened(path) as file:
        _decode(file, size)
        image = in_8_bits(file)
        if (factor := int(max(max(image.size) / size[0], min(image.size) / size[1]) / _SPARE)) > 2:
            image = image.reduce(factor)
        image = _turned(to_srgb(image, profile_of(file, path)), _orientation(file)).copy()
    image.info = {}  # a profile or an orientation in it would be applied again by whoever saves it
    return image


def check_photo(path: Path) -> None:
    """Raises what `load_photo` would, in less time. A PNG whose checksums hold need not be unpacked."""
    with opened(path) as file, suppress(*_DAMAGED):
        if file.format == "PNG":
            file.verify()
            return
    with opened(path) as file:
        if file.format != "HEIF":
            file.draft("L", (1, 1))
        file.load()


def _decode(file: Image.Image, size: Size) -> None:
    """A JPEG decodes much faster at a fraction of its size. A HEIC's embedded copy would move the answer by 2%."""
    if isinstance(file, JpegImageFile):
        shrink = _SPARE * min(size[0] / max(file.size), size[1] / min(file.size))
        file.draft(None, (max(1, round(file.width * shrink)), max(1, round(file.height * shrink))))
    file.load()


def upright(file: Image.Image) -> Image.Image:
    file.load()
    return _turned(file, _orientation(file))


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _orientation(file: Image.Image) -> int:
    """Damaged EXIF is no reason to refuse a photo."""
    with suppress(*_DAMAGED):
        return int(found) if (found := file.getexif().get(ExifTags.Base.Orientation)) in _TURNS else 1
    return 1


def upright_size(path: Path) -> Size:
    with opened(path) as image:
        # Pillow unpacks a whole PNG to see if an orientation follows its pixels.
        if image.format == "PNG":
            content = path.read_bytes()
            if not any(name in content for name in _PNG_METADATA):
                return image.size
        return _upright_size(image.size, _orientation(image))


def _upright_size(stored: Size, orientation: int) -> Size:
    return (stored[1], stored[0]) if orientation in (5, 6, 7, 8) else stored


def upright_box(path: Path, box: Box, drawn_on: Size) -> Box:
    """Some labelling tools ignore EXIF. A box is taken to be on the stored pixels if `drawn_on` has their shape."""
    with opened(path) as image:
        orientation = _orientation(image)
        if (drawn_on[0] > drawn_on[1]) != (image.width > image.height):
            return box
    x0, y0, x1, y1 = box
    if orientation in (5, 6, 7, 8):
        x0, y0, x1, y1 = y0, x0, y1, x1
    if orientation in (2, 3, 6, 7):
        x0, x1 = 1 - x1, 1 - x0
    if orientation in (3, 4, 7, 8):
        y0, y1 = 1 - y1, 1 - y0
    return x0, y0, x1, y1


@contextmanager
def opened(path: Path, formats: tuple[str, ...] = FORMATS) -> Iterator[Image.Image]:
    """Whatever goes wrong in decoding within the block is an `InputError`."""
    try:
        if is_dead_link(path):
            raise InputError(f"{why_dead(path)}.")
        check_size(path, MAX_BYTES)
        with Image.open(path, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            if isinstance(image, JpegImageFile):
                supply_end_marker(image, path)
            yield image
    except UnidentifiedImageError:
        kinds = "JPEG, PNG, HEIC, WebP or AVIF photo" if formats == FORMATS else f"{' or '.join(formats)} image"
        raise InputError(f"{path} is not a {kinds}.") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE:,} a side.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in this machine's free memory.") from None
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def fit(image: Image.Image, size: Size) -> Pixels:
    """The geometry of the resize rule. Lengths round half up; an odd margin's spare pixel goes right or below."""
    if image.height > image.width:
        image = image.transpose(Image.Transpose.ROTATE_270)
    width, height = size
    inner = fitted_size(image.size, size)
    frame = Image.new(image.mode, size)
    frame.paste(image.resize(inner, Image.Resampling.BILINEAR), ((width - inner[0]) // 2, (height - inner[1]) // 2))
    return np.array(frame)


def fitted_size(photo: Size, size: Size) -> Size:
    """What a photo, turned if it is a portrait, measures between the black bars."""
    width, height = size
    w = max(photo)
    h = min(photo)
    if w * height >= h * width:
        return width, max(1, (2 * h * width + w) // (2 * w))
    return max(1, (2 * w * height + h) // (2 * h)), height


def fitted_width_cm(path: Path, size: Size, frame_width_cm: float) -> float:
    """From what a photo's long side spans to what the fitted frame does, bars included: the model's input."""
    return frame_width_cm * size[0] / fitted_size(upright_size(path), size)[0]


def load_ahead(paths: Iterable[Path], size: Size) -> Iterator[Future[Pixels]]:
    return ahead(partial(load_photo, size=size), paths)


def find_photos(folder: Path) -> list[Path]:
    return find_files(folder, SUFFIXES)


def fingerprint(path: Path) -> str:
    """48 bits of the file's SHA-256, in base64: how a model remembers a photo without keeping it or its name."""
    with path.open("rb") as file:
        return base64.b64encode(hashlib.file_digest(file, "sha256").digest()[:6]).decode()
