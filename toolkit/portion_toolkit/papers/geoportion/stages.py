"""The `geoportion` recipe: a head on cached tokens, first with a scalar volume and then with the structured one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from portion_toolkit.artifact.card import FOOD_INPUTS, Card, Foods, dish_ports, food_ports
from portion_toolkit.data import Sample
from portion_toolkit.data.sample import weighed
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference import slots
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.inference.estimator import given_width
from portion_toolkit.inference.food_queries import LIGHTEST_G, asked, source_of, with_weighed_foods
from portion_toolkit.io.photo import upright_size
from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.models.encoders import planar
from portion_toolkit.models.finder import FoodFinder
from portion_toolkit.papers.geoportion.model import PATCH, Architecture, GeoPortion, Head, Slots, Weighed
from portion_toolkit.papers.geoportion.probes import fit_ridge, fit_screen
from portion_toolkit.papers.geoportion.recipe import GeoPortionRecipe
from portion_toolkit.training.cache import RowCache
from portion_toolkit.training.describe import Setup, Splits
from portion_toolkit.training.device import mixed_precision
from portion_toolkit.training.frozen import VIEWS, encode_once
from portion_toolkit.training.job import Job
from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps
from portion_toolkit.training.pretrained import credit, food_finder, pretrained_encoders, use_pretrained
from portion_toolkit.training.trainer import Trainer

_STATISTICS_PHOTOS = 256
_WARM_START = 0.2  # the share of the epochs that train the scalar-volume model
_DROPOUT = 0.05
_TOKEN_DROPOUT = 0.1  # of the encoder's channels
_NAME_NOISE = 0.1  # the length of the noise on a name's unit vector
_RULER_PHOTOS = 4096
_ALIKE = 0.5  # of the usual squared distance between two names. A nearer one may mean the same food


class GeoPortionTrainer(Trainer[GeoPortionRecipe]):
    model: GeoPortion

    @staticmethod
    def select(recipe: GeoPortionRecipe, samples: list[Sample]) -> list[Sample]:
        return with_weighed_foods(samples)

    @staticmethod
    def prepare(setup: Setup[GeoPortionRecipe]) -> Splits:
        table = open_table(setup.fndds)
        slots = setup.recipe.slots
        return {name: part and asked(part, slots, setup.detector, table) for name, part in setup.splits.items()}

    @staticmethod
    def describe(setup: Setup[GeoPortionRecipe]) -> Card:
        """The ports for the foods follow in `__init__`, once the name encoder has given their width."""
        samples = setup.splits["train"]
        totals = [sum(food.mass_g or 0 for food in sample.foods) for sample in samples]
        means = {"mass_g": setup.label_means().get("mass_g") or float(np.mean(totals))}
        best = [weighed(setup.splits[name]) or setup.splits[name] for name in ("train", "val")]
        takes_width = all(any(sample.frame_width_cm for sample in part) for part in best)
        card = setup.card(dish_ports(setup.image_size, list(means), [], takes_width=takes_width), means)
        card.kind = "foods"
        card.foods = Foods(trained_on=source_of(samples, setup.detector), mean_g=0, names={})
        return card

    def __init__(self, job: Job[GeoPortionRecipe], start: Checkpoint | None, teacher: None) -> None:
        self.job = job
        self.warm = start is not None
        recipe = job.recipe
        card = job.card
        with torch.random.fork_rng([]):  # so that the head's first weights do not depend on which model finds the food
            self.finder, finder_card = food_finder()
        credit(card, *finder_card.pretrained, *finder_card.training_data)
        foods = [food for sample in job.samples for food in sample.foods]
        encoders: list[nn.Module] = []
        if start:
            assert start.card.foods and card.foods
            card.foods.names = dict(start.card.foods.names)
            card.foods.mean_g = start.card.foods.mean_g
            shape = Architecture.model_validate(start.card.architecture)
        else:
            use_pretrained(card, "names", recipe.name_encoder)
            encoders, (name,) = pretrained_encoders(card, [recipe.encoder], card.image_size)
            settings = ("width", "layers", "context", "ownership", "heights", "centred")
            parts = {part: getattr(recipe, part) for part in settings}
            shape = Architecture(encoder=name, boxes=False, densities=False, **parts)
        shape.boxes |= any(food.box for food in foods)
        shape.densities |= any(food.density for food in foods)
        shape.screen |= recipe.screen
        self.widths = torch.tensor([given_width(card, sample.photo, sample.frame_width_cm) for sample in job.samples])
        if card.takes_frame_width and not shape.usual_width_cm:
            shape.usual_width_cm = round(float(self.widths[self.widths > 0].median()), 2)
        if not shape.boxes:
            card.limits.append("It trained without boxes, so it ignores them and goes by each food's name.")
        card.architecture = shape.model_dump()
        _describe_names(card, foods, fresh=start is None)
        card.inputs, card.outputs = food_ports(
            card.image_size, recipe.slots, _embedding_size(card), PATCH, card.takes_frame_width, shape.screen
        )
        self.model = GeoPortion(card, encoders, _DROPOUT)
        if start:  # which may lack the probes
            self.model.load_state_dict(self.model.state_dict() | start.model.state_dict())
        elif shape.centred:
            assert card.foods is not None
            names = torch.tensor([name.embedding for name in card.foods.names.values()])
            self.model.head.name_centre.copy_(names.mean(0))

    def train(self) -> None:
        job = self.job
        recipe = self.job.recipe
        head = self.model.head
        self.model.to(job.device).eval()
        objective = Objective(job, self.model, self.finder, self.widths)
        if not self.warm:
            objective.standardise()
        objective.fit_screen()
        objective.fit_ruler()
        scalar = 1 if not head.shape.ownership else 0 if self.warm else _WARM_START
        for title, structured, share in (("scalar volume", False, scalar), ("structured volume", True, 1 - scalar)):
            head.train().structured = structured
            if share:
                fit(
                    f"GeoPortion, {title}",
                    head,
                    objective,
                    photos=len(job.samples),
                    epochs=share * job.epochs,
                    batch=recipe.batch,
                    accumulate=recipe.accumulate,
                    steps=Steps(learning_rate=recipe.learning_rate, clip=1.0),
                    seed=recipe.seed,
                    state=job.work / f"{title.split()[0]}.safetensors",
                    replay=objective.tokens.kept is not None,
                )
        head.structured = head.shape.ownership


class Objective(nn.Module):
    def __init__(self, job: Job[GeoPortionRecipe], model: GeoPortion, finder: FoodFinder, widths: Tensor) -> None:
        """`widths` [N] is what each photo's frame spans in cm, or 0."""
        super().__init__()
        self.recipe = job.recipe
        self.device = job.device
        card = job.card
        self.model = model
        self.head: Head = model.head
        self.widths = widths.to(job.device)
        self.photos = photos = job.photos()
        self.maps = _find_food(finder.to(job.device), photos, self.head.grid)
        bare = 1 - (20 * self.maps[:, :1].to(job.device)).clamp(0, 1)
        self.bare = torch.stack([bare.flip(axes).flatten(1) for axes in VIEWS[: job.recipe.views]], 1).half()
        self.tokens = encode_once(job, photos, lambda pixels: model.encoders(pixels)[:, 1:], job.recipe.views)
        self.tokens.keep_on(job.device)
        filled = [slots.fill(card, sample.foods, upright_size(sample.photo)) for sample in job.samples]
        self.slots = [torch.from_numpy(np.concatenate([each[port] for each in filled])) for port in FOOD_INPUTS]
        self.slots = [part.to(job.device) for part in self.slots]
        grams = np.full((len(filled), card.slots), np.nan, np.float32)
        for row, sample in zip(grams, job.samples, strict=True):
            row[: len(sample.foods)] = [food.mass_g for food in sample.foods]
        self.grams = torch.from_numpy(grams).to(job.device)
        self.decoys = Decoys(Slots(*self.slots), job.recipe.decoys)

    def standardise(self) -> None:
        some = torch.linspace(0, len(self.tokens) - 1, min(len(self.tokens), _STATISTICS_PHOTOS)).long()
        spread, centre = torch.std_mean(self.tokens[some].float(), (0, 1))
        self.head.centre.copy_(centre)
        self.head.gain.copy_(1 / (spread + 1e-3))

    def fit_screen(self) -> None:
        if not (screen := self.model.screen):
            return

        def encode(images: Tensor) -> Tensor:
            with mixed_precision():
                parts = [self.model.encoders(part.to(self.device))[:, 1:] for part in images.split(4)]
            return torch.cat(parts).half().cpu()

        torch.manual_seed(self.recipe.seed)  # a resumed run must draw the same pictures
        with_food = self.slots[3].any(1).nonzero().flatten().cpu()
        some = with_food[torch.randperm(len(with_food))[:_STATISTICS_PHOTOS]]
        fit_screen(
            screen.cpu(), self.photos[some], self.tokens[self.recipe.views * some].cpu(), self.maps[some], encode
        )
        screen.to(self.device)

    def fit_ruler(self) -> None:
        widths = self.widths.cpu()
        known = widths.nonzero().flatten()
        if not (len(known) and self.model.ruler and (usual := self.model.shape.usual_width_cm)):
            return
        known = known[:: 1 + len(known) // _RULER_PHOTOS]
        means = [self.tokens[self.recipe.views * rows].float().mean(1).cpu() for rows in known.split(64)]
        fit_ridge(self.model.ruler, torch.cat(means), (widths[known] / usual).log())

    def forward(self, rows: Tensor) -> Tensor:
        recipe = self.recipe
        centre = self.head.centre
        rows = rows.to(self.device)
        view = torch.randint(recipe.views, rows.shape, device=self.device)
        tokens = self.tokens[recipe.views * rows + view].to(self.device).float()
        seen = self.model.look(tokens, self.widths[rows])
        tokens = centre + (tokens - centre) * F.dropout(torch.ones_like(tokens[:, :1]), _TOKEN_DROPOUT)
        queries = flipped(Slots(*(part[rows] for part in self.slots)), view)
        grams = self.grams[rows]
        if self.device.type == "cpu":  # the slots that no photo of this batch fills would take most of the time
            used = max(1, int(self.slots[3][rows].sum(1).max()))
            queries = Slots(*(part[:, :used] for part in queries))
            grams = grams[:, :used]
        if recipe.decoys:
            queries, grams = self.decoys.added_to(queries, grams)
        queries = as_detected(queries, recipe)
        with mixed_precision():
            found = self.head(tokens, queries, *seen)
        loss = food_loss(found, grams, queries.present, recipe)
        if self.head.structured:
            loss = loss + stray_loss(found.volumes, self.bare[rows, view], queries.present * (grams != 0))
        return loss


class Decoys:
    """Foods of other photos, which weigh nothing in this one."""

    def __init__(self, everything: Slots, share: float) -> None:
        self.share = share
        self.names = everything.names[everything.present > 0]
        self.densities = everything.densities[everything.present > 0]
        self.near = _ALIKE * 2 * self.names.var(0, correction=0).sum() + 1e-6

    def added_to(self, queries: Slots, grams: Tensor) -> tuple[Slots, Tensor]:
        """In one more slot. A photo that gets one loses its boxes, or the lack of a box would give the decoy away."""
        drawn = torch.randint(len(self.names), (len(grams), 1), device=grams.device)
        alike = ((queries.names - self.names[drawn]).square().sum(2) < self.near) * queries.present
        asked = (torch.rand_like(grams[:, :1]) < self.share) * (1 - alike.amax(1, keepdim=True))
        queries = queries._replace(boxes=queries.boxes * (1 - asked[..., None]))
        decoy = Slots(self.names[drawn], torch.zeros_like(queries.boxes[:, :1]), self.densities[drawn], asked)
        return Slots(*(torch.cat(both, 1) for both in zip(queries, decoy, strict=True))), F.pad(grams, (0, 1))


def flipped(queries: Slots, view: Tensor) -> Slots:
    """With its boxes where they are in each photo's view."""
    x0, y0, x1, y1 = queries.boxes.unbind(2)
    across = view[:, None] % 2 == 1
    down = view[:, None] >= 2
    boxed = x1 > x0
    sides = [(across, x0, x1), (down, y0, y1), (across, x1, x0), (down, y1, y0)]
    return queries._replace(boxes=torch.stack([torch.where(flip & boxed, 1 - far, own) for flip, own, far in sides], 2))


def as_detected(queries: Slots, recipe: GeoPortionRecipe) -> Slots:
    """As an LLM would give them: boxes a little off, other words, and some boxes, ranges and foods missing."""
    names, boxes, densities, present = queries

    def kept(dropped: float) -> Tensor:
        return torch.rand_like(present)[..., None] >= dropped

    sizes = (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2)
    boxes = (boxes + sizes * (recipe.jitter * torch.randn_like(boxes)).clamp(-0.4, 0.4)).clamp(0, 1)
    names = names + _NAME_NOISE * torch.randn_like(names) / names.shape[2] ** 0.5
    share = recipe.dropped
    return Slots(names, boxes * kept(share), densities * kept(2 * share), present * kept(recipe.missed)[..., 0])


def food_loss(found: Weighed, grams: Tensor, present: Tensor, recipe: GeoPortionRecipe) -> Tensor:
    """Match and mask: only a food with a label adds to the mass terms, and every food to the density's hinge."""
    matched = present * grams.isfinite()
    grams = grams.nan_to_num(1)
    least = torch.where(grams > 0, 1e-2, LIGHTEST_G)  # for a decoy, a few grams are as good as none
    in_logs = F.smooth_l1_loss((found.grams + least).log(), (grams + least).log(), reduction="none", beta=0.1)
    error = in_logs + recipe.linear * F.smooth_l1_loss(found.grams, grams, reduction="none")
    together = ((found.grams - grams) * matched).sum(1).abs().sum()
    return ((error * matched + recipe.hinge * found.implausible * present).sum() + recipe.dish * together) / len(grams)


def stray_loss(volumes: Tensor, bare: Tensor, present: Tensor) -> Tensor:
    """The share of each food that lies where there is none. ViT tokens know the whole photo, so it would be much."""
    return ((volumes * bare[..., None]).sum(1) / (volumes.sum(1) + 1e-6) * present).sum() / len(present)


@torch.no_grad()
def _find_food(finder: FoodFinder, photos: RowCache, grid: tuple[int, int]) -> Tensor:
    """[N, 2, *grid], on the CPU: the finder's grams and chances."""
    maps = (torch.cat(finder.find_food(planar(photos[rows])), 1) for rows in torch.arange(len(photos)).split(16))
    return torch.cat([F.interpolate(each, grid, mode="bilinear").cpu() for each in maps])


def _describe_names(card: Card, foods: Sequence[Food], fresh: bool) -> None:
    assert card.foods is not None
    if not (grams := [food.mass_g for food in foods if food.mass_g]):
        raise InputError(f"None of the foods to train on, which are {card.foods.trained_on}, has a weight.")
    if fresh:
        card.foods.mean_g = float(np.mean(grams))
    slots.learn(card, foods)
    by_name = defaultdict(list)
    for food in foods:
        by_name[slots.key(food.name)].append(food)
    for name, alike in by_name.items():
        weights = [f.mass_g for f in alike if f.mass_g]
        ranges = [f.density for f in alike if f.density]
        found = {"mean_g": round(float(np.mean(weights)), 1)} if weights else {}
        found |= {"density": tuple(np.median(ranges, 0).round(3).tolist())} if ranges else {}  # type: ignore[dict-item]
        card.foods.names[name] = card.foods.names[name].model_copy(update=found)


def _embedding_size(card: Card) -> int:
    assert card.foods is not None
    return len(next(iter(card.foods.names.values())).embedding)
