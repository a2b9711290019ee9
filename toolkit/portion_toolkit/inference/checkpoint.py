"""A trained model on disk: safetensors plus a JSON card, so that loading a stranger's model runs no code."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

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
from portion_toolkit.models.base import Model, build_model
from portion_toolkit.recipes.table import spec_of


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
        return as_arrays(self.model(*(torch.from_numpy(each).to(device) for each in inputs), *extra))

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def accelerate(self) -> None:
        """Move a large model to the GPU, if there is one, for a job of many photos. It is loaded on the CPU."""
        if self.model.gains_from_gpu:
            self.model.to(best_device())

    @property
    def takes_clouds(self) -> bool:
        return self.model.takes_clouds


class Teacher(Checkpoint, ABC):
    """A run that can teach what it knows of the food's shape."""

    @property
    @abstractmethod
    def feature_width(self) -> int: ...

    @abstractmethod
    def teach(self, sample: Sample, pixels: Pixels) -> tuple[dict[str, Tensor], Tensor]:
        """Its answers from all that the sample has, and features [1, C] that hold what it knows of the food's shape."""


def as_arrays(outputs: dict[str, Tensor]) -> Outputs:
    return {name: value.cpu().numpy() for name, value in outputs.items()}


def as_tensors(cloud: Cloud, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(cloud.points)[None].to(device), torch.tensor([cloud.metric], device=device)


def as_checkpoint(card: Card, model: Model) -> Checkpoint:
    """Of the class that the card's recipe runs its model with."""
    checkpoint: Checkpoint = resolve_name(spec_of(card.recipe).checkpoint)(card, model.eval())
    return checkpoint


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """The card is written last: a folder that has one is finished."""
    save_tensors(checkpoint.model.stored_tensors(), folder / WEIGHTS)
    write_card(folder, checkpoint.card)


def load_checkpoint(folder: Path) -> Checkpoint:
    card = read_card(folder)
    tensors = load_tensors(folder / WEIGHTS)
    try:
        model = build_model(card)
        model.load_stored(tensors)
    except (RuntimeError, LookupError, ValueError, TypeError, AssertionError):
        raise InputError(f"{folder / WEIGHTS} does not hold the model that {CARD} describes.") from None
    return as_checkpoint(card, model)
