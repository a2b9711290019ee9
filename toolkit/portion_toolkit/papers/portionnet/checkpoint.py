"""A trained PortionNet, as a teacher."""

import torch
from torch import Tensor

from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.inference.checkpoint import Teacher, as_tensors
from portion_toolkit.io.photo import Pixels
from portion_toolkit.papers.portionnet.model import PortionNet


class PortionNetCheckpoint(Teacher):
    model: PortionNet

    @property
    def feature_width(self) -> int:
        return self.model.width

    def teach(self, sample: Sample, pixels: Pixels) -> tuple[dict[str, Tensor], Tensor]:
        cloud = as_tensors(load_cloud(sample), self.device) if sample.has_cloud else None
        rgb, geometry = self.model.tokens(torch.from_numpy(pixels)[None].to(self.device), cloud)
        return self.model.outputs(rgb, geometry), geometry[:, 0]
