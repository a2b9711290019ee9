"""A trained MFP3D: the network, behind the stage that makes its masked photo and its cloud."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds import Cloud
from portion_toolkit.inference.checkpoint import Teacher, as_arrays
from portion_toolkit.inference.estimator import Outputs
from portion_toolkit.inference.slots import Slots
from portion_toolkit.io.photo import Pixels
from portion_toolkit.models.encoders import planar
from portion_toolkit.papers.mfp3d.model import MFP3D
from portion_toolkit.papers.mfp3d.reconstruction import Reconstruction


class Mfp3dCheckpoint(Teacher):
    model: MFP3D

    @cached_property
    def reconstruct(self) -> Reconstruction:
        return Reconstruction(self.card, self.model)

    def __call__(
        self, pixels: Pixels, frame_width_cm: float = 0.0, foods: Slots | None = None, *, cloud: Cloud | None = None
    ) -> Outputs:
        return self.answer_sample(None, pixels)

    def answer_sample(self, sample: Sample | None, pixels: Pixels) -> Outputs:
        return as_arrays(self._look(sample, pixels)[0])

    def uses(self, samples: Sequence[Sample]) -> list[str]:
        return self.reconstruct.uses(samples)

    @property
    def feature_width(self) -> int:
        return self.model.width

    def teach(self, sample: Sample, pixels: Pixels) -> tuple[dict[str, Tensor], Tensor]:
        answers, features = self._look(sample, pixels)
        return answers, F.layer_norm(features, features.shape[1:])

    @torch.inference_mode()
    def _look(self, sample: Sample | None, pixels: Pixels) -> tuple[dict[str, Tensor], Tensor]:
        masked, points = (torch.from_numpy(part)[None].to(self.device) for part in self.reconstruct(pixels, sample))
        return self.model(planar(masked), points)
