"""timm's pretrained models, from safetensors only. Left to itself, timm falls back on a pickle."""

from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError

_WEIGHTS = "model.safetensors"
_ONLY_A_PICKLE = "it comes only as a pickle, and none is ever loaded"


def create_pretrained(name: str, **options: Any) -> timm.models.VisionTransformer:
    """`name` is one of timm's, "hf-hub:OWNER/NAME" or "local-dir:FOLDER"."""
    source, place = timm.models.parse_model_name(name)
    if source == "local-dir":
        _check_folder(Path(place))
    elif source == "hf-hub":
        _download(place)  # timm then finds it in the cache, and prefers it
    else:
        config = timm.get_pretrained_cfg(name)
        if config is None:
            raise ValueError("timm has no such model")
        if not config.hf_hub_id:
            raise ValueError(_ONLY_A_PICKLE if config.url else "timm has no weights for it")
        file = _download(config.hf_hub_id, config.hf_hub_filename)
        options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
    return timm.create_model(name, pretrained=True, **options)


def _check_folder(folder: Path) -> None:
    """timm takes model.safetensors first, and otherwise may prefer a pickle to other safetensors."""
    names = {file.name for file in folder.glob("*")}
    if "open_clip_model.safetensors" in names:
        names = {name for name in names if not name.startswith("open_clip")}
    if _WEIGHTS not in names and any(name.endswith((".bin", ".pth", ".tar")) for name in names):
        raise ValueError(f"it has no {_WEIGHTS}, so {_ONLY_A_PICKLE}")


def _download(repository: str, filename: str | None = None) -> str:
    repository, _, revision = repository.partition("@")
    safe = Path((filename or _WEIGHTS).replace("pytorch_model", "model")).with_suffix(".safetensors")
    try:
        return hf_hub_download(repository, safe.as_posix(), revision=revision or None)
    except RemoteEntryNotFoundError:
        raise ValueError(_ONLY_A_PICKLE) from None
