"""Embed the vocabulary's names with SigLIP 2's text tower. Run it after changing `meals/vocabulary.csv`.

A name's row is its embedding, less the mean, on the first principal components, half whitened and of unit length.
`mean` and `projection` are kept so that other names can be placed among these.
"""

import torch
from torch.nn import functional as F

from portion_toolkit.artifact.tensors import save_tensors
from portion_toolkit.meals.name_encoder import embed
from portion_toolkit.meals.vocabulary import EMBEDDINGS, ENCODER, vocabulary
from portion_toolkit.models.foodmap.network import NAME_WIDTH


def main() -> None:
    texts = torch.tensor(embed(ENCODER, list(vocabulary())))
    mean = texts.mean(0)
    _, spreads, axes = torch.linalg.svd(texts - mean, full_matrices=False)
    projection = axes[:NAME_WIDTH].T / spreads[:NAME_WIDTH].sqrt()
    names = (texts - mean) @ projection
    parts = {"names": F.normalize(names), "lengths": names.norm(dim=1), "projection": projection}
    save_tensors({key: part.half() for key, part in parts.items()} | {"mean": mean}, EMBEDDINGS)


if __name__ == "__main__":
    main()
