"""The training photos with their foods, as scenes are staged from them.

Shapes: N photos, K foods in each at most, Q quantities.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.data import Sample
from portion_toolkit.food import Food
from portion_toolkit.io.photo import load_upright, upright_size
from portion_toolkit.io.threads import ahead
from portion_toolkit.meals.vocabulary import known_food
from portion_toolkit.models.foodmap.model import FoodMap
from portion_toolkit.models.foodmap.network import NAME_WIDTH, USUAL_WIDTH_CM
from portion_toolkit.recipes.settings import Recipe
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.job import Job

SIDE = 352  # every photo is kept stretched to this square
CELLS = 24  # across its maps
_TAUGHT_CELLS = 12  # and across a teacher's
_SLOTS = 10
_WHOLE = (0.0, 0.0, 1.0, 1.0)
_MARGIN = 0.1  # round a box, in half sides of the photo
_ANY_FOOD = 0.02  # a patch's least chance of being a food that is listed for it


def frame_places(columns: int, rows: int, device: torch.device) -> Tensor:
    """[1, 2, rows, columns]: x and y of each cell's centre, in half widths from the middle."""
    x, y = ((2 * torch.arange(count, device=device) + 1 - count) / columns for count in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))[None]


def box_cover(boxes: Tensor, at: Tensor) -> Tensor:
    """[B, K, H, W]: 1 inside each box [B, K, 4], fading out round it. `at` is [B, H, W, 2], on -1..1."""
    corners = (2 * boxes - 1)[:, :, None, None]
    outside = torch.maximum(corners[..., :2] - at[:, None], at[:, None] - corners[..., 2:])
    return (1 - torch.maximum(*outside.unbind(-1)) / _MARGIN).clamp(0, 1)


def chances_of(names: Tensor, chances: Tensor) -> Tensor:
    """[B, P, K], from chances [B, P, V]. A name [B, K] of -1 is not in the vocabulary, so it may be any food."""
    names = names.long()[:, None]
    return torch.where(names >= 0, chances.gather(2, names.clamp_min(0).expand(-1, chances.shape[1], -1)), 1.0)


class Bank:
    def __init__(self, job: Job[Recipe], model: FoodMap) -> None:
        samples = job.samples
        self.work = job.work
        self.device = device = job.device
        sizes = torch.tensor([done.result() for done in ahead(upright_size, (s.photo for s in samples))])
        self.extents = (sizes / sizes.amax(1, keepdim=True)).to(device)  # [N, 2], in long sides
        self.widths = self.extents.new_tensor([s.frame_width_cm or USUAL_WIDTH_CM for s in samples])
        self.has_width = torch.tensor([s.frame_width_cm is not None for s in samples], device=device)
        self.weighed = torch.tensor([s.is_weighed for s in samples], device=device)
        self.rendered = torch.tensor([s.rendered for s in samples], device=device)
        self.classes = job.classes()

        listed = [_slots(sample) for sample in samples]
        rows = {name: row for row, name in enumerate(model.foods)}
        self.names = torch.tensor([[rows.get(food.name, -1) for food in foods] for foods in listed], device=device)
        self.boxes = torch.tensor([[food.box or _WHOLE for food in foods] for foods in listed], device=device)
        self.grams = torch.tensor([[food.mass_g or 0.0 for food in foods] for foods in listed], device=device)
        # Each food gets its part of the dish's labels, by what the table says of it. A missing label is NaN.
        per_gram = torch.where(self.names[..., None] >= 0, model.table.T[self.names], model.table.mean(1))
        parts = self.grams[..., None] * (per_gram + 1e-4)
        self.amounts = parts / parts.sum(1, keepdim=True) * (job.labels() * model.units)[:, None]  # [N, K, Q]

        self.cells = frame_places(CELLS, CELLS, device).permute(0, 2, 3, 1)
        self.maps = _as_shares(box_cover(self.boxes, self.cells))  # [N, K, CELLS, CELLS]: where each food lies
        self.located = False

        def decode(start: int) -> Iterator[np.ndarray]:
            return (done.result() for done in ahead(_square, (sample.photo for sample in samples[start:])))

        shape = (len(samples), SIDE, SIDE, 3)
        self.pixels = RowCache(job.work / "photos.bin", "Decoding photos", shape, np.uint8, decode)
        self.pixels.keep_on(device)

    def __len__(self) -> int:
        return len(self.widths)

    def photos(self, rows: Tensor) -> Tensor:
        """[B, 3, SIDE, SIDE] on 0..255"""
        return self.pixels[rows].to(self.device).permute(0, 3, 1, 2).contiguous().float()

    def locate(self, model: FoodMap, teaches: bool = False) -> None:
        """Have a trained model say where in its box each food lies, and how wide a frame is where no label does.

        If it `teaches`, its own maps are kept too.
        """

        def found(start: int) -> Iterator[np.ndarray]:
            for rows in torch.arange(start, len(self)).split(1 if self.device.type == "cpu" else 64):
                yield from self._look(model.eval(), rows, teaches).cpu().numpy()

        maps = (_SLOTS, CELLS, CELLS)
        taught = (teaches * (1 + 2 * NAME_WIDTH), _TAUGHT_CELLS, _TAUGHT_CELLS)
        shape = (len(self), 1 + math.prod(maps) + math.prod(taught))
        cache = RowCache(self.work / "places.bin", "Finding the foods", shape, np.float16, found)
        places = cache.part(0, (1 + math.prod(maps),), np.float16)
        self._taught = cache.part(2 * places.shape[1], taught, np.float16)
        self._taught.keep_on(self.device)
        for rows in torch.arange(len(self)).split(256):
            row = places[rows].to(self.widths)
            self.widths[rows] = torch.where(self.has_width[rows], self.widths[rows], row[:, 0])
            self.maps[rows] = _as_shares(row[:, 1:].view(-1, *maps))
        self.located = True

    def taught(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The teacher's grams in each cell [B, 1, h, w], and its query and embedding [B, 2 * NAME_WIDTH, h, w]."""
        maps = self._taught[rows].to(self.widths)
        return maps[:, :1], maps[:, 1:]

    @torch.no_grad()
    def _look(self, model: FoodMap, rows: Tensor, teaches: bool) -> Tensor:
        frame = self.extents.new_tensor([1, model.size[1] / model.size[0]])
        scale = (frame / self.extents[rows]).amin(1, keepdim=True)
        half = (self.extents[rows] * scale)[:, None, None]
        at = frame_places(*model.size, self.device).permute(0, 2, 3, 1) / half
        with mixed_precision():
            seen = model.backbone(F.grid_sample(self.photos(rows), at, align_corners=False))
        estimate, _ = model.interpret(seen.tokens.float(), seen.features.float())
        reading = estimate.reading

        def over_photo(patches: Tensor, side: int) -> Tensor:
            cells = frame_places(side, side, self.device).permute(0, 2, 3, 1) * half / frame
            maps = patches.transpose(1, 2).unflatten(2, model.grid[::-1])
            return F.grid_sample(maps, cells, padding_mode="border", align_corners=False)

        density = reading.density[..., None]
        grams = over_photo(density * (chances_of(self.names[rows], estimate.chances) + _ANY_FOOD), CELLS)
        parts = [estimate.width[:, None] * scale, _as_shares(grams * box_cover(self.boxes[rows], self.cells))]
        if teaches:
            weights = over_photo(density, _TAUGHT_CELLS)
            mass = estimate.totals()[:, model.quantities.index("mass_g")]
            meaning = over_photo(density * torch.cat([reading.query, reading.embedding], 2), _TAUGHT_CELLS) / weights
            parts += [_as_shares(weights) * mass.view(-1, 1, 1, 1), meaning]
        return torch.cat([part.flatten(1) for part in parts], 1)


def _as_shares(maps: Tensor) -> Tensor:
    return (maps + 1e-12) / (maps + 1e-12).sum((2, 3), keepdim=True)


def _square(photo: Path) -> np.ndarray:
    return np.asarray(load_upright(photo, (SIDE, SIDE)).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _slots(sample: Sample) -> list[Food]:
    """The foods that matter most by weight or by energy, under the vocabulary's names, and then empty slots.

    A photo with no list shows one food.
    """
    ranked = []
    for food in [food for food in sample.foods if food.mass_g] or [Food(name=sample.food or "", mass_g=1.0)]:
        known = known_food(food.name)
        importance = (food.mass_g or 0) * max(100, known.per_100g["energy_kcal"] if known else 0)
        ranked.append((importance, Food(name=known.name if known else "", mass_g=food.mass_g, box=food.box)))
    foods = [food for _, food in sorted(ranked, key=lambda pair: -pair[0])[:_SLOTS]]
    return foods + [Food(name="")] * (_SLOTS - len(foods))
