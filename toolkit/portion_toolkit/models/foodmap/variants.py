"""The table of variants: the pretrained vision transformers that a food map can stand on."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor

from portion_toolkit.errors import InputError

Weights = dict[str, Tensor]


def _read(hub_name: str, prefix: str = "") -> Weights:
    with safe_open(hf_hub_download(hub_name, "model.safetensors"), "pt") as file:
        return {key.removeprefix(prefix): file.get_tensor(key) for key in list(file.keys()) if key.startswith(prefix)}


_SIGLIP_NAMES = {
    r"embeddings\.patch_embedding": "patch_embed.proj",
    r"embeddings\.position_embedding\.weight": "pos_embed",
    r"encoder\.layers": "blocks",
    r"layer_norm(\d)": r"norm\1",
    r"self_attn\.out_proj": "attn.proj",
    r"post_layernorm": "norm",
    r"head\.probe": "attn_pool.latent",
    r"head\.attention\.out_proj": "attn_pool.proj",
    r"head\.layernorm": "attn_pool.norm",
    r"head\.mlp": "attn_pool.mlp",
}


def _read_siglip(hub_name: str) -> Weights:
    """The image tower of a model in transformers' layout, under timm's names."""
    weights = {}
    for name, tensor in _read(hub_name, "vision_model.").items():
        for theirs, ours in _SIGLIP_NAMES.items():
            name = re.sub(theirs, ours, name)
        weights[name] = tensor
    weights["pos_embed"] = weights["pos_embed"][None]
    for name in [name for name in weights if "self_attn.q_proj" in name]:
        parts = [weights.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[name.replace("self_attn.q_proj", "attn.qkv")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        query, key, value = weights.pop(f"head.attention.in_proj_{kind}").chunk(3)
        weights[f"attn_pool.q.{kind}"] = query
        weights[f"attn_pool.kv.{kind}"] = torch.cat([key, value])
    return weights


@dataclass(frozen=True, kw_only=True)
class Variant:
    architecture: str  # timm's name
    hub_name: str
    licence: str
    patch: int
    image_size: tuple[int, int]
    read: Callable[[str], Weights] = _read
    knows_names: bool = False  # it is the image tower of the model whose text tower embedded the vocabulary

    def create(self, size: tuple[int, int]) -> VisionTransformer:
        """With random weights."""
        net: VisionTransformer = timm.create_model(self.architecture, img_size=size[::-1], num_classes=0)
        return net

    def load_into(self, net: VisionTransformer) -> None:
        """The pretrained weights, with their positions resampled once to the network's grid."""
        try:
            weights = self.read(self.hub_name)
        except Exception as error:  # the hub's client raises many kinds
            raise InputError(f"The backbone {self.hub_name} cannot be loaded. It is downloaded once: {error}") from None
        net.load_state_dict(checkpoint_filter_fn(weights, net))


VARIANTS = {
    "dinov2-small": Variant(
        licence="apache-2.0",
        architecture="vit_small_patch14_dinov2",
        hub_name="timm/vit_small_patch14_dinov2.lvd142m",
        patch=14,
        image_size=(224, 168),
    ),
    "siglip2-base": Variant(
        licence="apache-2.0",
        architecture="vit_base_patch16_siglip_224",
        hub_name="google/siglip2-base-patch16-224",
        patch=16,
        image_size=(256, 192),
        read=_read_siglip,
        knows_names=True,
    ),
}


def variant_of(name: str) -> Variant:
    if name not in VARIANTS:
        raise InputError(f"There is no variant {name}, only {', '.join(VARIANTS)}.")
    return VARIANTS[name]
