"""A picture of where a model puts the grams."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from portion_toolkit.files import whole_file
from portion_toolkit.photo import Size, fitted_size, load_upright

SUFFIX = ".overlay.jpg"
_LONG_SIDE = 960
_BAR = 44


def over_photo(grams: np.ndarray, photo: Size, size: Size) -> np.ndarray:
    """Undo the resize rule: from a map of the model's input of `size` to one with a value for each pixel of `photo`."""
    (width, height), portrait = fitted_size(photo, size), photo[1] > photo[0]
    left, top, patch = (size[0] - width) // 2, (size[1] - height) // 2, size[0] / grams.shape[1]
    box = (left / patch, top / patch, (left + width) / patch, (top + height) / patch)
    spread = Image.fromarray(grams).resize((max(photo), min(photo)), Image.Resampling.BICUBIC, box)
    return np.asarray(spread.transpose(Image.Transpose.ROTATE_90) if portrait else spread).clip(0)


def write_overlay(photo: Path, grams: np.ndarray, size: Size, path: Path) -> None:
    """The picture has none of the photo's EXIF."""
    image = load_upright(photo, (_LONG_SIDE // 2, _LONG_SIDE // 2))
    image = ImageOps.contain(image, (_LONG_SIDE, _LONG_SIDE))
    levels = Image.fromarray((255 * over_photo(grams, image.size, size) / max(grams.max(), 1)).clip(0, 255).astype("B"))
    heat = ImageOps.colorize(levels, black="#4020a0", mid="#f04060", white="#fff060")
    image = Image.composite(heat, image.point(lambda v: 0.7 * v), levels.point(lambda v: min(170, 3 * v)))
    page = Image.new("RGB", (max(image.width, 480), image.height + _BAR))
    page.paste(image)
    caption = f"{grams.sum():.0f} g in all. Yellow: {max(grams.max(), 1):.0f} g in one patch."
    ImageDraw.Draw(page).text((12, image.height + _BAR // 2), caption, "white", anchor="lm", font_size=22)
    with whole_file(path) as scratch:
        page.save(scratch, "JPEG", quality=88)
