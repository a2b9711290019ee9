"""Food names as vectors, by the text tower of SigLIP or CLIP, or by a sentence encoder."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file

from portion_toolkit.errors import require
from portion_toolkit.io import hub
from portion_toolkit.meals.vocabulary import EMBEDDINGS, ENCODER, vocabulary

_BATCH = 32
_WHAT = "name encoder"
_placed: dict[str, NDArray[np.float32]] = {}


@cache
def _load(name: str) -> tuple[Any, Any]:
    require("transformers", "foods")
    kind = "SiglipTextModel" if hub.load("AutoConfig", name, _WHAT).model_type == "siglip" else "AutoModel"
    return hub.load("AutoTokenizer", name, _WHAT), hub.load_network(kind, name, _WHAT)


@torch.inference_mode()
def embed(encoder: str, names: list[str]) -> list[list[float]]:
    """Of unit length."""
    vectors = [_encode(*_load(encoder), names[start : start + _BATCH]) for start in range(0, len(names), _BATCH)]
    return torch.nn.functional.normalize(torch.cat(vectors).cpu().double()).round(decimals=4).tolist()


def place_names(names: list[str]) -> NDArray[np.float32]:
    """[N, D]: in the space of the starters' vocabulary. Its own names need no encoder."""
    stored = {key: values.astype(np.float32) for key, values in load_file(EMBEDDINGS).items()}
    _placed.update(zip(vocabulary(), stored["names"] * stored["lengths"][:, None], strict=True))
    if new := [name for name in dict.fromkeys(names) if name not in _placed]:
        vectors = (np.array(embed(ENCODER, new), np.float32) - stored["mean"]) @ stored["projection"]
        _placed.update(zip(new, vectors, strict=True))
    return np.stack([_placed[name] for name in names])


def _encode(tokenizer: Any, network: Any, names: list[str]) -> torch.Tensor:
    """A model that has no text projection of its own gives the sum of its tokens."""
    if network.config.model_type == "siglip_text_model":
        # It knows captions in lower case, and reads its answer off the last place, so each is padded in full.
        captions = [f"a photo of {name.lower()}." for name in names]
        length = network.config.max_position_embeddings
        words = tokenizer(captions, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        return network(input_ids=words["input_ids"].to(network.device)).pooler_output
    words = tokenizer(names, padding=True, truncation=True, return_tensors="pt")
    inputs = {key: words[key].to(network.device) for key in ("input_ids", "attention_mask")}
    if hasattr(network, "get_text_features"):
        return network.get_text_features(**inputs).pooler_output
    return (network(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
