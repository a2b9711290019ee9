"""Other people's pretrained models, through transformers: by hub name or from a folder, and never from a pickle."""

from pathlib import Path
from typing import Any

import torch

from portion_toolkit.io.photo import fingerprint


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def load(kind: str, name: str, what: str, **options: object) -> Any:
    """`kind` names a class of transformers, and `what` the model's job."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        return getattr(transformers, kind).from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # transformers and the hub's client raise many kinds
        # Not an InputError, which would be taken for a fault of the photo at hand.
        raise OSError(f"The {what} {name} cannot be loaded. It is downloaded once: {error}") from None


def load_network(kind: str, name: str, what: str) -> Any:
    return load(kind, name, what, use_safetensors=True, dtype=torch.float32).to(best_device()).eval()


def identity(name: str) -> list[str]:
    """What tells one model from another, for a cache."""
    return [fingerprint(file) for file in sorted(Path(name).glob("*.safetensors"))] or [name]
