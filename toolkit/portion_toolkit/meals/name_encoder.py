"""Food names as vectors, by CLIP's text encoder or a sentence encoder."""

from functools import cache
from typing import Any

import torch

from portion_toolkit.errors import require
from portion_toolkit.io import hub

_BATCH = 128


@cache
def _load(name: str) -> tuple[Any, Any]:
    require("transformers", "foods")
    return hub.load("AutoTokenizer", name, "name encoder"), hub.load_network("AutoModel", name, "name encoder")


@torch.inference_mode()
def embed(encoder: str, names: list[str]) -> list[list[float]]:
    """Of unit length. A model that has no text projection of its own gives the mean of its tokens."""
    (tokenizer, network), vectors = _load(encoder), []
    for start in range(0, len(names), _BATCH):
        words = tokenizer(names[start : start + _BATCH], padding=True, truncation=True, return_tensors="pt")
        inputs = {key: words[key].to(network.device) for key in ("input_ids", "attention_mask")}
        if hasattr(network, "get_text_features"):
            vectors.append(network.get_text_features(**inputs).pooler_output)
        else:
            vectors.append((network(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1))
    return torch.nn.functional.normalize(torch.cat(vectors).cpu().double()).round(decimals=4).tolist()
