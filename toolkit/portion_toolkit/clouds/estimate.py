"""Depth from the photo alone, by ZoeDepth."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from portion_toolkit.errors import InputError, require
from portion_toolkit.io import hub
from portion_toolkit.io.photo import load_upright

MEDIAN = 10_000  # of every map
_STRIDE = 32
_BORDER = 0.03  # of each side, where the network's depth curls towards the camera


class DepthEstimator:
    def __init__(self, name: str, long_side: int) -> None:
        require("transformers", "depth")
        self.name = name
        self.long_side = long_side
        self.identity = (long_side, *hub.identity(name))  # all that its answers depend on
        self.device = hub.best_device()

    @cached_property
    def network(self) -> torch.nn.Module:
        return hub.load_network("ZoeDepthForDepthEstimation", self.name, "depth model")

    def __call__(self, photo: Path) -> Image.Image:
        return self.of_image(load_upright(photo, (self.long_side, self.long_side)), photo)

    @torch.inference_mode()
    def of_image(self, image: Image.Image, photo: object = "the photo") -> Image.Image:
        """A 16-bit depth map, in no unit: ZoeDepth's metres put a plate four times too far."""
        width, height = (max(1, round(side * self.long_side / max(image.size))) for side in image.size)
        size = [_STRIDE * max(1, round(side / _STRIDE)) for side in (width, height)]
        pixels = torch.from_numpy(np.array(image.resize((size[0], size[1]), Image.Resampling.BILINEAR)))
        depth = self.network(pixels.to(self.device).permute(2, 0, 1)[None] / 127.5 - 1).predicted_depth
        depth = torch.nn.functional.interpolate(depth[None], (height, width), mode="bilinear")[0, 0].cpu().numpy()
        if not (np.isfinite(depth).all() and np.median(depth) > 0):
            raise InputError(f"The depth model found no depth in {photo}.")
        levels = np.zeros((height, width), np.uint16)
        inner = tuple(slice(round(_BORDER * side), side - round(_BORDER * side)) for side in (height, width))
        levels[inner] = (MEDIAN * depth[inner] / np.median(depth)).clip(0, 65535).round()
        return Image.fromarray(levels)
