"""A picture of where a model puts the grams, or of which food it takes each patch for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageOps

from portion_toolkit.inference.meal import WeighedFood
from portion_toolkit.io.files import whole_file
from portion_toolkit.io.photo import Size, fitted_size, load_upright

SUFFIX = ".overlay.jpg"
_LONG_SIDE = 960
_FONT = 22
_LINE = 28
_MARGIN = 16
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
    photo: Path, shares: np.ndarray, grams: np.ndarray, foods: Sequence[WeighedFood], size: Size, path: Path
) -> None:
    """`shares` is [foods, h, w]. A place takes the colour of the food with the most grams there, if it has enough."""
    image = _backdrop(photo)
    colours = [f"hsv({n * _GOLDEN_ANGLE % 360}, {85 - 30 * (n // 8 % 2)}%, 100%)" for n in range(len(foods))]
    if foods:
        maps = np.stack([over_photo(each, image.size, size) for each in (shares * grams).astype(np.float32)])
        owners = maps.argmax(0)
        palette = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
        fullness = maps.max(0) / maps.max((1, 2)).clip(grams.max() / 5 + 1e-3)[owners]
        cover = Image.fromarray((110 * (5 * fullness - 0.5).clip(0, 1)).astype("B"))
        image = Image.composite(Image.fromarray(palette[owners]), image, cover)
        for food, place in zip(foods, maps, strict=True):
            if food.mass_g:
                _label(image, food.name, place)
    captions = [", ".join(filter(None, [f"{food.name}: {food.mass_g:.0f} g", food.serving])) for food in foods]
    _save(image, list(zip(captions, colours, strict=True)), path)


def _label(image: Image.Image, name: str, grams: np.ndarray) -> None:
    """On the food, as near its middle as can be, and inside the picture."""
    ys, xs = np.nonzero(grams >= 0.7 * grams.max())
    nearest = ((xs - xs.mean()) ** 2 + (ys - ys.mean()) ** 2).argmin()
    draw = ImageDraw.Draw(image)
    half = draw.textlength(name, font_size=_FONT) / 2 + _MARGIN
    at = np.clip([xs[nearest], ys[nearest]], [half, _LINE], [image.width - half, image.height - _LINE])
    draw.text(tuple(at), name, "white", anchor="mm", font_size=_FONT, stroke_width=3, stroke_fill="black")


def _backdrop(photo: Path) -> Image.Image:
    image = load_upright(photo, (_LONG_SIDE // 2, _LONG_SIDE // 2))
    return ImageOps.contain(image, (_LONG_SIDE, _LONG_SIDE)).point(lambda v: 0.7 * v)


def _save(image: Image.Image, captions: list[tuple[str, str]], path: Path) -> None:
    """Each caption has its colour. The picture has none of the photo's EXIF."""
    page = Image.new("RGB", (max(image.width, 480), image.height + _MARGIN + _LINE * len(captions)))
    page.paste(image)
    for n, (caption, colour) in enumerate(captions):
        ImageDraw.Draw(page).text((12, image.height + _MARGIN // 2 + _LINE * n), caption, colour, font_size=_FONT)
    with whole_file(path) as scratch:
        page.save(scratch, "JPEG", quality=88)
