"""The trained models that a run builds on, each credited in its card."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import timm

from portion_toolkit.artifact.card import Card, Source
from portion_toolkit.artifact.starters import FOOD_FINDER, STARTERS
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.io.photo import Size
from portion_toolkit.models.encoders import create_encoder
from portion_toolkit.models.finder import FoodFinder, as_finder

_LICENCES = {
    "facebook/sam-vit-base": "apache-2.0",
    "google/siglip2-base-patch16-224": "apache-2.0",
    "Intel/zoedepth-nyu-kitti": "mit",
    "sentence-transformers/all-MiniLM-L6-v2": "apache-2.0",
}


@contextmanager
def downloading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # timm and the hub's client raise many kinds
        raise InputError(f"{what} cannot be loaded. It is downloaded once: {error}") from None


def pretrained_encoders(
    card: Card, names: Sequence[str], size: Size
) -> tuple[list[timm.models.VisionTransformer], list[str]]:
    """timm's models, and their architectures' names."""
    with downloading(f"The encoder {' or '.join(names)}"):
        encoders = [create_encoder(name, size, pretrained=True) for name in names]
    credit(card, *map(pretrained_source, names))
    return encoders, [encoder.pretrained_cfg["architecture"] for encoder in encoders]


def food_finder() -> tuple[FoodFinder, Card]:
    """The starter that says where the food is, and its own card."""
    checkpoint = load_checkpoint(STARTERS[FOOD_FINDER])
    return as_finder(checkpoint.model), checkpoint.card


def use_pretrained(card: Card, job: str, name: str) -> None:
    """Note a transformers model that this one calls on whenever it runs."""
    if local := Path(name).is_dir():
        card.local_models[job] = str(Path(name).absolute())
    else:
        card.hub_models[job] = name
    credit(card, Source(name=f"A local model for {job}" if local else name, licence=_LICENCES.get(name, "not stated")))


def pretrained_source(name: str) -> Source:
    if name.startswith("local-dir:"):  # the rest is a local path, which a card must not hold
        return Source(name="A local timm model", licence="not stated")
    config = timm.get_pretrained_cfg(name)
    return Source(name=name, licence=(config and config.license) or "not stated")


def credit(card: Card, *sources: Source) -> None:
    card.pretrained = once([*card.pretrained, *sources])


def once(sources: Iterable[Source]) -> list[Source]:
    return list({source.name: source for source in sources}.values())
