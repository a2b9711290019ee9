"""A picture whose every pixel is known, and how each EXIF orientation stores it."""

import numpy as np

STORED = {1: None, 2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM"}
STORED |= {5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}


def pattern(width, height):
    y, x = np.mgrid[:height, :width]
    return np.stack([255 * x // (width - 1), 255 * y // (height - 1), 255 * ((x // 7 + y // 5) % 2)], -1).astype(
        np.uint8
    )
