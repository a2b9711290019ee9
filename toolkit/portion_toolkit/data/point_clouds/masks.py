"""A sample's own mask of the food, fitted to a frame as its photo is."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from portion_toolkit.data.point_clouds.depth import read_mask
from portion_toolkit.data.sample import Sample
from portion_toolkit.io.photo import Size, fit, upright_size


def fitted_mask(sample: Sample, size: Size) -> NDArray[np.bool_]:
    return fitted_mask_share(sample, size) > 0.5


def fitted_mask_share(sample: Sample, size: Size) -> NDArray[np.float32]:
    """[H, W] on 0..1, through the resize rule."""
    assert sample.mask is not None
    photo = upright_size(sample.photo)
    shape = [max(1, round(side * min(1, 2 * size[0] / max(photo)))) for side in reversed(photo)]
    return np.asarray(fit(Image.fromarray(read_mask(sample.mask, photo, tuple(shape)).astype(np.float32)), size), "f")
