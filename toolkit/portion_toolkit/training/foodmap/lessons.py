"""What a teacher makes of each photo. It looks once, and its maps then move with the pixels into every scene."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.models.foodmap.model import FoodMap
from portion_toolkit.training.foodmap.bank import CELLS, Bank
from portion_toolkit.training.foodmap.scenes import Scenes


class Lesson(NamedTuple):
    grams: Tensor  # [B, P]
    embedding: Tensor  # [B, P, NAME_WIDTH]
    chances: Tensor  # [B, P, V]
    totals: dict[str, Tensor]  # [B], by quantity


@torch.no_grad()
def lesson(teacher: FoodMap, bank: Bank, scenes: Scenes) -> Lesson:
    grams, meanings = [], []
    for glimpse in scenes.glimpses:
        weights, meaning = bank.taught(glimpse.rows)
        fine = F.interpolate(weights, (CELLS, CELLS), mode="bilinear") * (weights.shape[2] / CELLS) ** 2
        grams.append(glimpse.amounts(fine))
        # An empty patch says nothing of which food it is, so it must not blur its neighbour's.
        meanings.append(grams[-1] * glimpse.values(weights * meaning) / (glimpse.values(weights) + 1e-9))
    total = torch.stack(grams).sum(0)
    query, embedding = (torch.stack(meanings).sum(0) / (total + 1e-9)).transpose(1, 2).chunk(2, 2)
    chances = teacher.reader.logits(query, embedding).softmax(2)
    amounts = F.linear(total @ chances, teacher.table)[:, 0]
    totals = {name: amounts[:, n] for n, name in enumerate(teacher.quantities) if name != "volume_ml"}
    return Lesson(total[:, 0], embedding, chances, totals)
