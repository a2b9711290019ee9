"""Depth from the photo alone, by ZoeDepth."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from portion_toolkit.errors import InputError, require
from portion_toolkit.photo import fingerprint, load_upright

_STRIDE = 32
_BORDER = 0.03  # of each side, where the network's depth curls towards the camera
_MEDIAN = 10_000


class DepthEstimator:
    def __init__(self, name: str, long_side: int) -> None:
        require("transformers", "depth")
        self.name, self.long_side = name, long_side
        local = sorted(Path(name).glob("*.safetensors"))
        self.identity = (long_side, *(map(fingerprint, local) if local else [name]))  # all that its answers depend on
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

    @cached_property
    def network(self) -> torch.nn.Module:
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            network = transformers.ZoeDepthForDepthEstimation.from_pretrained(self.name, use_safetensors=True)
        except Exception as error:  # transformers and the hub's client raise many kinds
            # Not an InputError, which would be taken for a fault of the photo at hand.
            raise OSError(f"The depth model {self.name} cannot be loaded. It is downloaded once: {error}") from None
        return network.to(self.device).eval()

    @torch.inference_mode()
    def __call__(self, photo: Path) -> Image.Image:
        """A 16-bit depth map of the upright photo, in no unit: ZoeDepth's metres put a plate four times too far."""
        image = load_upright(photo, (self.long_side, self.long_side))
        width, height = (max(1, round(side * self.long_side / max(image.size))) for side in image.size)
        size = [_STRIDE * max(1, round(side / _STRIDE)) for side in (width, height)]
        pixels = torch.from_numpy(np.array(image.resize((size[0], size[1]), Image.Resampling.BILINEAR)))
        depth = self.network(pixels.to(self.device).permute(2, 0, 1)[None] / 127.5 - 1).predicted_depth
        depth = torch.nn.functional.interpolate(depth[None], (height, width), mode="bilinear")[0, 0].cpu().numpy()
        if not (np.isfinite(depth).all() and np.median(depth) > 0):
            raise InputError(f"The depth model found no depth in {photo}.")
        levels = np.zeros((height, width), np.uint16)
        inner = tuple(slice(round(_BORDER * side), side - round(_BORDER * side)) for side in (height, width))
        levels[inner] = (_MEDIAN * depth[inner] / np.median(depth)).clip(0, 65535).round()
        return Image.fromarray(levels)
