"""A trained model on disk: safetensors plus a JSON card, so that loading a stranger's model runs no code."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from portion_toolkit.card import Card
from portion_toolkit.clouds import Cloud
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import Outputs, feed
from portion_toolkit.files import whole_file, write_text
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.models.portionnet import PortionNet
from portion_toolkit.photo import Pixels
from portion_toolkit.run_folder import CARD, WEIGHTS, read_card


@dataclass
class Checkpoint:
    """Calling it runs the float model: plain float32 on the CPU, with no simulated quantization."""

    card: Card
    model: Mobile | PortionNet
    runtime: str = f"PyTorch {torch.__version__}, float32"

    @torch.inference_mode()
    def __call__(self, pixels: Pixels, frame_width_cm: float = 0.0, *, cloud: Cloud | None = None) -> Outputs:
        """Only a model that `takes_clouds` can be given one."""
        inputs = map(torch.from_numpy, feed(self.card, pixels, frame_width_cm).values())
        extra = [as_tensors(cloud, torch.device("cpu"))] if cloud else []
        return {name: value.numpy() for name, value in self.model(*inputs, *extra).items()}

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


def as_tensors(cloud: Cloud, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(cloud.points)[None].to(device), torch.tensor([cloud.metric], device=device)


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """The card is written last: a folder that has one is finished."""
    save_tensors(checkpoint.model.state_dict(), folder / WEIGHTS)
    write_text(folder / CARD, checkpoint.card.model_dump_json(indent=1) + "\n")


def load_checkpoint(folder: Path) -> Checkpoint:
    card = read_card(folder)
    tensors = load_tensors(folder / WEIGHTS)
    try:
        model = PortionNet(card) if card.recipe == "portionnet" else Mobile(card)
        model.load_state_dict(tensors)
        return Checkpoint(card, model.eval())
    except (RuntimeError, KeyError, ValueError):
        raise InputError(f"{folder / WEIGHTS} does not hold the model that {CARD} describes.") from None


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    with whole_file(path) as scratch:
        scratch.write_bytes(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is missing or damaged: {error}.") from None


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}/"): value for name, value in tensors.items() if name.startswith(f"{prefix}/")}
