"""The food map as a whole: a photo in, the card's outputs out. Shapes are as in `network`."""

from typing import NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import CLASS_SCORES, FOOD_MAP, MASS_MAP, REFUSAL, Card, bounds
from portion_toolkit.models.base import Model
from portion_toolkit.models.foodmap.confidence import Confidence, describe
from portion_toolkit.models.foodmap.network import NAME_WIDTH, USUAL_WIDTH_CM, Backbone, Neck, Reader, Reading
from portion_toolkit.models.foodmap.regions import consensus, embed_regions
from portion_toolkit.models.foodmap.variants import variant_of
from portion_toolkit.quantization.packing import packed, rounded_weight, unpacked
from portion_toolkit.quantization.plan import VIT_FAILURES, ExportPlan
from portion_toolkit.quantization.weights import LARGEST_CODE

_VOLUME = "volume_ml"
_LEARNT = 0.7  # the weight of the labels' opinion on which food it is, beside that of a backbone that knows names
_LIKENESS = 75.0  # and of that one's cosines
_FAVOUR = 2.0  # what the logit of a dish that a user added gains

# It passes the gate, but a browser rounds otherwise than a phone does, and their answers then differ by up to 6%.
_ONNX_INT8 = ("onnx", "int8")


class Architecture(BaseModel):
    variant: str
    width: int = Field(gt=0, le=1024)
    layers: int = Field(ge=0, le=12)  # of attention in the neck
    tuned: bool  # the backbone was trained. Otherwise it is the hub's, and is not stored
    components: int = Field(gt=0, le=10_000)  # that describe the photos which it knows


class Estimate(NamedTuple):
    reading: Reading
    chances: Tensor  # [B, P, V]: of each food
    per_gram: Tensor  # [B, P, Q]
    per_area: Tensor  # [B, Q]: what the frame would hold if it were 1 cm wide
    width: Tensor  # [B]: the guess at the frame's, in cm

    def totals(self, width: Tensor | None = None) -> Tensor:
        """[B, Q], at this width [B] of the frame, or else at the guessed one."""
        width = self.width if width is None else width
        return self.per_area * (width * width)[:, None]


def _per_gram(card: Card) -> Tensor:
    """[Q, V]: what a gram of each food holds. Mass and volume are 1: the head says how many mL a gram takes."""
    return torch.tensor([[food.per_100g.get(name, 100) / 100 for food in card.vocabulary] for name in card.quantities])


class FoodMap(Model):
    table: Tensor
    lift: Tensor
    favour: Tensor
    units: Tensor

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.shape = shape = Architecture.model_validate(card.architecture)
        self.variant = variant_of(shape.variant)
        self.quantities = card.quantities
        self.foods = [food.name for food in card.vocabulary]
        self.size = width, height = card.image_size
        self.grid = (width // self.variant.patch, height // self.variant.patch)
        self.backbone = Backbone(self.variant.create(self.size))
        self.neck = Neck(self.backbone.channels, shape.width, shape.layers)
        self.reader = Reader(shape.width, len(card.vocabulary))
        self.classify = nn.Linear(2 * shape.width, len(card.classes)) if card.classes else None
        self.confidence = Confidence(shape.components, self.backbone.channels, len(card.means))
        self.register_buffer("table", _per_gram(card), persistent=False)
        self.register_buffer("units", torch.tensor(list(card.means.values())), persistent=False)
        self.register_buffer(
            "favour", _FAVOUR * torch.tensor([food.added for food in card.vocabulary]), persistent=False
        )
        self.names_regions = self.variant.knows_names and not shape.tuned
        if self.names_regions:  # from the backbone's embeddings to the space of the names
            self.register_buffer("lift", torch.zeros(NAME_WIDTH, self.backbone.channels))

    def estimate(self, tokens: Tensor) -> Estimate:
        """From the neck's tokens."""
        reading = self.reader(tokens)
        return self._weigh(reading, self._chances(reading))

    def _chances(self, reading: Reading) -> Tensor:
        return (self.reader.logits(reading.query, reading.embedding) + self.favour).softmax(2)

    def _weigh(self, reading: Reading, chances: Tensor) -> Estimate:
        per_gram = F.linear(chances, self.table)
        if _VOLUME in self.quantities:
            is_volume = self.units.new_tensor([name == _VOLUME for name in self.quantities])
            per_gram = per_gram * (1 + is_volume * (reading.bulk[..., None] - 1))
        per_area = (reading.density[..., None] * per_gram).mean(1) * (self.size[1] / self.size[0])
        return Estimate(reading, chances, per_gram, per_area, USUAL_WIDTH_CM * reading.log_width.exp())

    def look(self, pixels: Tensor) -> tuple[Estimate, Tensor]:
        """With each photo's strangeness [B]. `pixels` is [B, 3, H, W] on 0..255."""
        return self.interpret(*self.backbone(pixels))

    def interpret(self, tokens: Tensor, features: Tensor) -> tuple[Estimate, Tensor]:
        """From what the backbone saw."""
        reading = self.reader(self.neck(tokens))
        if self.names_regions:
            first = F.linear(reading.query, self.reader.names).softmax(2)
            regions = embed_regions(self.backbone.net.attn_pool, features, first, reading.density)
            reading = reading._replace(
                query=_LEARNT * reading.query, embedding=_LIKENESS * F.linear(regions, self.lift)
            )
        chances = consensus(tokens[:, 1:], reading.density) @ self._chances(reading)
        return self._weigh(reading, chances), self.confidence.strangeness(describe(tokens, reading.density))

    def cues(self, estimate: Estimate, strangeness: Tensor, width: Tensor) -> Tensor:
        """For the intervals. The doubt is how far the amounts would differ, were the foods others that they may be."""
        variance = (F.linear(estimate.chances, self.table * self.table) - estimate.per_gram * estimate.per_gram).relu()
        density = estimate.reading.density[..., None]
        doubt = ((density * variance).mean(1) * density.mean(1) + 1e-8).sqrt() * (self.size[1] / self.size[0])
        doubt = doubt * (width * width)[:, None]
        return self.confidence.cues(estimate.totals(width) / self.units, doubt / self.units, strangeness)

    def forward(self, image: Tensor, frame_width_cm: Tensor | None = None) -> dict[str, Tensor]:
        """`image` is [B, H, W, 3] uint8. `frame_width_cm` [B] is what its width spans, or 0 for the model to guess."""
        estimate, strangeness = self.look(image.float().permute(0, 3, 1, 2).contiguous())
        if frame_width_cm is None:
            frame_width_cm = torch.zeros_like(estimate.width)
        given = (1000 * frame_width_cm).clamp(0, 1)  # arithmetic, which every accelerator has
        width = estimate.width + given * (frame_width_cm - estimate.width)
        totals = estimate.totals(width)
        ends = self.confidence.interval(totals / self.units, self.cues(estimate, strangeness, width), given[:, None])
        lows, highs = zip(*map(bounds, self.quantities), strict=True)
        values = torch.cat([totals, *(end * self.units for end in ends)], 1)
        outputs = dict(zip((*self.quantities, *lows, *highs), values.unbind(1), strict=True))
        if self.classify:
            outputs[CLASS_SCORES] = self.classify(estimate.reading.pooled).softmax(1)
        outputs[REFUSAL] = self.confidence.refusal(strangeness, estimate.reading.no_food)
        side = width[:, None] * (1 / self.grid[0])
        grams = estimate.reading.density * side * side
        outputs[MASS_MAP] = grams.unflatten(1, self.grid[::-1])
        outputs[FOOD_MAP] = (grams[..., None] * estimate.chances).unflatten(1, self.grid[::-1])
        return outputs

    def extended(self, card: Card, names: Tensor) -> "FoodMap":
        """For a card whose vocabulary goes on from this one's. `names` [N, NAME_WIDTH] are the new foods'."""
        model = FoodMap(card).eval()
        rows = {"reader.names": F.normalize(names), "reader.lengths": names.norm(dim=1)}
        state = self.state_dict()
        model.load_state_dict(state | {key: torch.cat([state[key], added]) for key, added in rows.items()})
        return model

    def export_plan(self) -> ExportPlan:
        return ExportPlan(
            body=("backbone", "neck") if self.shape.layers else ("backbone",),
            scheme="dynamic" if self.shape.tuned else "weights",
            spared=("backbone.net.patch_embed.proj",),
            known_failures=(*VIT_FAILURES, _ONNX_INT8),
        )

    def stored_tensors(self) -> dict[str, Tensor]:
        return packed({name: tensor for name, tensor in self.state_dict().items() if self._is_stored(name)})

    @torch.no_grad()
    def download_backbone(self) -> None:
        """One that stays frozen is rounded to 8 bits at once, so the model that is measured is the one that ships."""
        self.variant.load_into(self.backbone.net)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.Linear) and not self.shape.tuned:
                layer.weight.copy_(rounded_weight(layer.weight, LARGEST_CODE))

    def load_stored(self, tensors: dict[str, Tensor]) -> None:
        if not self.shape.tuned:
            self.download_backbone()
        downloaded = {name: tensor for name, tensor in self.state_dict().items() if not self._is_stored(name)}
        self.load_state_dict(downloaded | unpacked(tensors))

    def _is_stored(self, name: str) -> bool:
        return self.shape.tuned or not name.startswith("backbone.")
