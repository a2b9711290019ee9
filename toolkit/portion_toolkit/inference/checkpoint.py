"""A trained model on disk: safetensors plus a JSON card, so that loading a stranger's model runs no code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.run_folder import CARD, WEIGHTS, read_card, write_card
from portion_toolkit.artifact.tensors import load_tensors, save_tensors
from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds import Cloud
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import Outputs, feed
from portion_toolkit.inference.slots import Slots
from portion_toolkit.io.hub import best_device
from portion_toolkit.io.photo import Pixels
from portion_toolkit.models.encoders import planar
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.papers.geoportion.model import GeoPortion
from portion_toolkit.papers.mfp3d.model import MFP3D
from portion_toolkit.papers.mfp3d.reconstruction import Reconstruction
from portion_toolkit.papers.portionnet.model import PortionNet

Model = Mobile | PortionNet | GeoPortion | MFP3D
_MODELS: dict[str, type[Model]] = {"mobile": Mobile, "portionnet": PortionNet, "geoportion": GeoPortion, "mfp3d": MFP3D}


@dataclass
class Checkpoint:
    """Calling it runs the float model: plain float32, with no simulated quantization."""

    card: Card
    model: Model
    runtime: str = f"PyTorch {torch.__version__}, float32"

    @torch.inference_mode()
    def __call__(
        self, pixels: Pixels, frame_width_cm: float = 0.0, foods: Slots | None = None, *, cloud: Cloud | None = None
    ) -> Outputs:
        """Only a model that `takes_clouds` can be given one."""
        device, inputs = self.device, feed(self.card, pixels, frame_width_cm, foods).values()
        extra = [as_tensors(cloud, device)] if cloud else []
        return _as_arrays(self.model(*(torch.from_numpy(each).to(device) for each in inputs), *extra))

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def accelerate(self) -> None:
        """Move a large model to the GPU, if there is one, for a job of many photos. It is loaded on the CPU."""
        if not isinstance(self.model, Mobile):
            self.model.to(best_device())

    @property
    def shipped_parameters(self) -> int:
        return sum(p.numel() for name, p in self.model.named_parameters() if not name.startswith("teacher."))

    @property
    def has_ranges(self) -> bool:
        """Whether its activations can be int8."""
        return isinstance(self.model, Mobile) and self.model.body.has_ranges

    @property
    def takes_clouds(self) -> bool:
        return isinstance(self.model, PortionNet) and self.model.teacher is not None


class Mfp3dCheckpoint(Checkpoint):
    """The network, behind the stage that makes its masked photo and its cloud."""

    model: MFP3D

    @cached_property
    def reconstruct(self) -> Reconstruction:
        return Reconstruction(self.card, self.model)

    def __call__(
        self, pixels: Pixels, frame_width_cm: float = 0.0, foods: Slots | None = None, *, cloud: Cloud | None = None
    ) -> Outputs:
        return self.answer_sample(None, pixels)

    def answer_sample(self, sample: Sample | None, pixels: Pixels) -> Outputs:
        return _as_arrays(self.look(sample, pixels)[0])

    def uses(self, samples: Sequence[Sample]) -> list[str]:
        return self.reconstruct.uses(samples)

    @torch.inference_mode()
    def look(self, sample: Sample | None, pixels: Pixels) -> tuple[dict[str, Tensor], Tensor]:
        masked, points = (torch.from_numpy(part)[None].to(self.device) for part in self.reconstruct(pixels, sample))
        return self.model(planar(masked), points)


def _as_arrays(outputs: dict[str, Tensor]) -> Outputs:
    return {name: value.cpu().numpy() for name, value in outputs.items()}


def as_tensors(cloud: Cloud, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(cloud.points)[None].to(device), torch.tensor([cloud.metric], device=device)


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """The card is written last: a folder that has one is finished."""
    save_tensors(checkpoint.model.state_dict(), folder / WEIGHTS)
    write_card(folder, checkpoint.card)


def load_checkpoint(folder: Path) -> Checkpoint:
    card = read_card(folder)
    tensors = load_tensors(folder / WEIGHTS)
    try:
        model = _MODELS[card.recipe](card)
        model.load_state_dict(tensors)
        return (Mfp3dCheckpoint if isinstance(model, MFP3D) else Checkpoint)(card, model.eval())
    except (RuntimeError, LookupError, ValueError, TypeError, AssertionError):
        raise InputError(f"{folder / WEIGHTS} does not hold the model that {CARD} describes.") from None
