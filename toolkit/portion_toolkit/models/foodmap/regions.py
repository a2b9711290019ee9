"""Patches taken together, where they seem to show one food."""

import torch
from timm.layers import AttentionPoolLatent
from torch import Tensor
from torch.nn import functional as F

_LOOKALIKE = 7.0  # how strongly a patch keeps to those that look most like it
_KINSHIP = 4.0  # how strongly a region keeps to the patches that seem to be one food
_THIN = 0.2  # of the densest patch's grams. A patch with less counts for less


def consensus(patches: Tensor, density: Tensor) -> Tensor:
    """[B, P, P]: the say that each patch has in another's name, by their tokens [B, P, C] and their grams.

    Left alone, the patches of one doubtful food take several names, and it would be listed as several foods.
    """
    looks = F.layer_norm(patches - patches.mean(1, keepdim=True), patches.shape[2:]) * patches.shape[2] ** -0.5
    return (_LOOKALIKE * (looks @ looks.transpose(1, 2)) + density.log()[:, None]).softmax(2)


def embed_regions(pool: AttentionPoolLatent, features: Tensor, chances: Tensor, density: Tensor) -> Tensor:
    """[B, P, C], of unit length: what a backbone that was trained on captions makes of the food round each patch.

    Its own pooling attends to the whole photo. Held to one food's patches, by a first reading of the features, it names
    that food, even one that no label ever named.
    """
    roots = (chances + 1e-7).sqrt()
    kinship = _KINSHIP * (roots @ roots.transpose(1, 2) + 1e-3).log()
    fullness = (density / density.amax(1, keepdim=True)).clamp(1e-3, _THIN).log()
    keys, values = (each.unflatten(2, (pool.num_heads, -1)).transpose(1, 2) for each in pool.kv(features).chunk(2, 2))
    query = pool.q(pool.latent).view(1, pool.num_heads, 1, -1)
    attention = (pool.scale * (query * keys).sum(3))[:, :, None] + (kinship + fullness[:, None])[:, None]
    pooled = pool.proj(torch.matmul(attention.softmax(3), values).transpose(1, 2).flatten(2))
    pooled = pooled + pool.mlp(pool.norm(pooled))
    return F.layer_norm(pooled, pooled.shape[2:]) * pooled.shape[2] ** -0.5
