"""A picture of where a model puts the grams, or of which food it takes each patch for."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageOps

from portion_toolkit.io.files import whole_file
from portion_toolkit.io.photo import Size, fitted_size, load_upright

SUFFIX = ".overlay.jpg"
_LONG_SIDE = 960
_LINE, _MARGIN = 28, 16
_GOLDEN_ANGLE = 137  # between hues, so that neighbours in a list differ most


def over_photo(grams: np.ndarray, photo: Size, size: Size) -> np.ndarray:
    """Undo the resize rule: from a map of the model's input of `size` to one with a value for each pixel of `photo`."""
    (width, height), portrait = fitted_size(photo, size), photo[1] > photo[0]
    left, top, patch = (size[0] - width) // 2, (size[1] - height) // 2, size[0] / grams.shape[1]
    box = (left / patch, top / patch, (left + width) / patch, (top + height) / patch)
    spread = Image.fromarray(grams).resize((max(photo), min(photo)), Image.Resampling.BICUBIC, box)
    return np.asarray(spread.transpose(Image.Transpose.ROTATE_90) if portrait else spread).clip(0)


def write_overlay(photo: Path, grams: np.ndarray, unit: str, size: Size, path: Path) -> None:
    image = _backdrop(photo)
    levels = Image.fromarray((255 * over_photo(grams, image.size, size) / max(grams.max(), 1)).clip(0, 255).astype("B"))
    heat = ImageOps.colorize(levels, black="#4020a0", mid="#f04060", white="#fff060")
    image = Image.composite(heat, image, levels.point(lambda v: min(170, 3 * v)))
    caption = f"{grams.sum():.0f} {unit} in all. Yellow: {max(grams.max(), 1):.0f} {unit} in one patch."
    _save(image, [(caption, "white")], path)


def write_ownership(
    photo: Path, shares: np.ndarray, grams: np.ndarray, captions: list[str], size: Size, path: Path
) -> None:
    """`shares` is [foods, h, w]. A place takes the colour of the food that owns most of it, if it has any grams."""
    image = _backdrop(photo)
    colours = [f"hsv({n * _GOLDEN_ANGLE % 360}, {85 - 30 * (n // 8 % 2)}%, 100%)" for n in range(len(captions))]
    if captions:
        maps = np.stack([over_photo(share, image.size, size) for share in np.ascontiguousarray(shares)])
        palette = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
        cover = Image.fromarray(
            (170 * (4 * over_photo(grams, image.size, size) / max(grams.max(), 1e-3)).clip(0, 1)).astype("B")
        )
        image = Image.composite(Image.fromarray(palette[maps.argmax(0)]), image, cover)
    _save(image, list(zip(captions, colours, strict=True)), path)


def _backdrop(photo: Path) -> Image.Image:
    image = load_upright(photo, (_LONG_SIDE // 2, _LONG_SIDE // 2))
    return ImageOps.contain(image, (_LONG_SIDE, _LONG_SIDE)).point(lambda v: 0.7 * v)


def _save(image: Image.Image, captions: list[tuple[str, str]], path: Path) -> None:
    """Each caption has its colour. The picture has none of the photo's EXIF."""
    page = Image.new("RGB", (max(image.width, 480), image.height + _MARGIN + _LINE * len(captions)))
    page.paste(image)
    for n, (caption, colour) in enumerate(captions):
        ImageDraw.Draw(page).text((12, image.height + _MARGIN // 2 + _LINE * n), caption, colour, font_size=22)
    with whole_file(path) as scratch:
        page.save(scratch, "JPEG", quality=88)
