"""From whatever colours a photo is stored in to sRGB."""

import io
import re
import struct
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageCms

# By the codes of ITU-T H.273, which HEIC, AVIF and PNG may give in place of a profile: Display P3 and BT.2020.
# Each has X, Y and Z of its red, green and blue under D50, as a profile does.
_PRIMARIES = {
    12: ((0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407)),
    9: ((0.67348, 0.27904, -0.00193), (0.16567, 0.67534, 0.02998), (0.12505, 0.04561, 0.79684)),
}
_CODE = {"AVIF": re.compile(rb"colrnclx\0(.)", re.DOTALL), "PNG": re.compile(rb"\0\0\0\x04cICP(.)", re.DOTALL)}
_SPACES = {"RGB": "RGB", "L": "GRAY", "CMYK": "CMYK"}


def profile_of(file: Image.Image, path: Path) -> bytes | None:
    if profile := file.info.get("icc_profile"):
        return bytes(profile)
    code = file.info.get("nclx_profile", {}).get("color_primaries")
    if file.format in _CODE:  # Pillow does not pass it on
        with path.open("rb") as stream:
            code = (found := _CODE[file.format].search(stream.read(4096))) and ord(found[1])
    return profile_with(code) if code in _PRIMARIES else None


@cache
def profile_with(primaries: int) -> bytes:
    """sRGB's profile with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), _PRIMARIES[primaries], strict=True):
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag, 128) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def in_8_bits(image: Image.Image) -> Image.Image:
    """As RGB, L or CMYK, which can all be filtered. What is transparent is black."""
    return _on_black(*_colours_and_alpha(image))


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """As RGB, with what is transparent black. It may change `image` and return it: a large photo is not copied."""
    colours, alpha = _colours_and_alpha(image)
    if transform := profile and _transform(profile, colours.mode):
        colours = transform.apply(colours, colours if colours.mode == "RGB" and not colours.readonly else None)
    return _on_black(colours if colours.mode == "RGB" else colours.convert("RGB"), alpha)


def _colours_and_alpha(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255 instead of scaling
        levels = np.asarray(image)
        levels = np.where(levels == image.info.get("transparency"), 0, levels >> 8)
        return Image.fromarray(levels.astype(np.uint8)), None
    mode = "L" if image.mode in ("1", "LA") else image.mode if image.mode in _SPACES else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode), None
    clear = image if image.mode == f"{mode}A" else image.convert(f"{mode}A")
    return clear.convert(mode), clear.getchannel("A")


def _on_black(colours: Image.Image, alpha: Image.Image | None) -> Image.Image:
    if alpha is not None and alpha.getextrema() != (255, 255):
        colours.paste(0, mask=ImageChops.invert(alpha))
    return colours


@lru_cache(8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB's own profile, and for one that is damaged or left over from another mode, as in viewers."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() != _SPACES[mode]:
            return None
        # Without its cache of one pixel, threads can share a transform.
        transform = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    return None if mode == "RGB" and _keeps_colours(transform) else transform


def _keeps_colours(transform: ImageCms.ImageCmsTransform) -> bool:
    """But for rounding, on a grid of them."""
    grid = np.ascontiguousarray(15 * np.indices((18, 18, 18), np.uint8).reshape(3, 18, -1).T)
    return bool(np.abs(np.asarray(transform.apply(Image.fromarray(grid)), int) - grid).max() <= 1)
