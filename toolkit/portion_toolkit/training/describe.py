"""The card of a model that is being trained."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm

from portion_toolkit.artifact.card import (
    CLASS_SCORES,
    FOOD_MASS,
    QUANTITIES,
    Card,
    MeasuredError,
    Seen,
    Source,
    dish_ports,
    tool_versions,
)
from portion_toolkit.data import Sample, Split, label_column
from portion_toolkit.data.sample import weighed
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.inference.estimator import answer_samples, answer_with_widths
from portion_toolkit.inference.metrics import pmae, score_foods
from portion_toolkit.models.encoders import create_encoder
from portion_toolkit.training.recipe import GeoPortionRecipe, MobileRecipe, PortionNetRecipe, Recipe

_UNSEEN = "It cannot see oil, sugar or food that is hidden. It is not a medical device."
_FRAMING = (
    "It reads size from the framing of its training photos: from another distance, or in another kitchen, it can "
    "be no better than guessing the mean."
)
_ANY_PHOTO = "It answers any photo, with or without food in it, and gives no interval."
_LIMITS = {
    "mobile": [
        "Without the frame's width, it guesses size from the plate and the food. An odd plate misleads it.",
        "It cannot tell how deep a bowl is, and underestimates portions far larger than those it was trained on.",
        "Its intervals are calibrated on photos like its own, and are only widened for others.",
        _UNSEEN,
    ],
    "portionnet": [_FRAMING, _ANY_PHOTO, _UNSEEN],
    "mfp3d": [_FRAMING, _ANY_PHOTO, _UNSEEN],
    "geoportion": [_FRAMING, "It weighs whatever it is asked about, on the plate or not, with no interval.", _UNSEEN],
}
_LICENCES = {
    "facebook/sam-vit-base": "apache-2.0",
    "Intel/zoedepth-nyu-kitti": "mit",
    "sentence-transformers/all-MiniLM-L6-v2": "apache-2.0",
}


def inherited_seen(*cards: Card | None) -> Seen:
    train = {fingerprint for card in cards if card for fingerprint in card.seen.train}
    return Seen(train=sorted(train), val=sorted({each for card in cards if card for each in card.seen.val} - train))


def new_card(
    recipe: Recipe, splits: dict[Split, list[Sample]], sources: list[Source], init: Card | None, teacher: Card | None
) -> Card:
    """What the starting model and the teacher have seen and were made from carries over."""
    train, parents = splits["train"], [card for card in (init, teacher) if card]
    mobile = isinstance(recipe, MobileRecipe)
    emits = recipe.emits if isinstance(recipe, MobileRecipe) and recipe.emits else (*QUANTITIES, CLASS_SCORES)
    columns = {name: label_column(weighed([s for s in train if name in s.labels]), name) for name in QUANTITIES}
    means = {name: float(column.mean()) for name, column in columns.items() if name in emits and column.any()}
    means = means or (teacher.means if teacher else {})
    if isinstance(recipe, GeoPortionRecipe):
        totals = [sum(food.mass_g or 0 for food in sample.foods) for sample in train]
        means = {"mass_g": means.get("mass_g") or float(np.mean(totals))}
    if not means:
        raise InputError(
            f"No training photo has a label above zero. Add a column named one of {', '.join(QUANTITIES)}."
        )
    classifies = isinstance(recipe, MobileRecipe | PortionNetRecipe)
    foods = sorted({sample.food for sample in train if sample.food})
    classes = foods if len(foods) > 1 and CLASS_SCORES in emits and classifies else []
    # Without widths to learn from and to check on, an answer at a given width could be anything.
    measured = all(any(sample.frame_width_cm for sample in weighed(splits[name])) for name in ("train", "val"))
    size = init.image_size if init and not (mobile and recipe.image_size) else recipe.image_size or recipe.usual_size
    inputs, outputs = dish_ports(size, list(means), classes, judges=mobile, takes_width=mobile and measured)
    before = inherited_seen(init, teacher)
    return Card(
        recipe=recipe.name,
        architecture={},
        inputs=inputs,
        outputs=outputs,
        means=means,
        classes=classes,
        training_data=once([*(source for card in parents for source in card.training_data), *sources]),
        pretrained=once(source for card in parents for source in card.pretrained),
        hub_models=init.hub_models if init else {},
        local_models=init.local_models if init else {},
        limits=list(_LIMITS[recipe.name]),
        tools=tool_versions("torch", "timm"),
        seen=Seen(
            train=sorted({*before.train, *(sample.fingerprint for sample in train)}),
            val=sorted(
                {*before.val, *(sample.fingerprint for sample in splits["val"])} - {s.fingerprint for s in train}
            ),
        ),
    )


@contextmanager
def downloading(what: str) -> Iterator[None]:
    """Where a model has no safetensors, timm would fall back on torch.load."""
    try:
        with patch("torch.load", side_effect=ValueError("it comes only as a pickle, and none is ever loaded")):
            yield
    except Exception as error:  # timm and the hub's client raise many kinds
        raise InputError(f"{what} cannot be loaded. It is downloaded once: {error}") from None


def pretrained_encoders(
    card: Card, names: Sequence[str], size: tuple[int, int]
) -> tuple[list[timm.models.VisionTransformer], list[str]]:
    """timm's models and their architectures' names. The card gets their credit."""
    with downloading(f"The encoder {' or '.join(names)}"):
        encoders = [create_encoder(name, size, pretrained=True) for name in names]
    card.pretrained = once([*card.pretrained, *map(pretrained_source, names)])
    return encoders, [encoder.pretrained_cfg["architecture"] for encoder in encoders]


def use_pretrained(card: Card, job: str, name: str) -> None:
    """Note a transformers model that this one calls on whenever it runs."""
    if local := Path(name).is_dir():
        card.local_models[job] = str(Path(name).absolute())
    else:
        card.hub_models[job] = name
    source = Source(name=f"A local model for {job}" if local else name, licence=_LICENCES.get(name, "not stated"))
    card.pretrained = once([*card.pretrained, source])


def pretrained_source(name: str) -> Source:
    if name.startswith("local-dir:"):  # the rest is a local path, which a card must not hold
        return Source(name="A local timm model", licence="not stated")
    config = timm.get_pretrained_cfg(name)
    return Source(name=name, licence=(config and config.license) or "not stated")


def once(sources: Iterable[Source]) -> list[Source]:
    return list({source.name: source for source in sources}.values())


def measure(checkpoint: Checkpoint, samples: Sequence[Sample], with_widths: bool = True) -> MeasuredError:
    samples = [sample for sample in samples if sample.labels or checkpoint.card.foods] or samples
    outputs = answer_samples(checkpoint, samples)
    error = MeasuredError(
        photos=len(samples), rendered=sum(s.rendered for s in samples), pmae={}, pmae_of_guessing_the_mean={}
    )
    for name, mean in checkpoint.card.means.items():
        label = label_column(samples, name)
        if label[known := ~np.isnan(label)].any():
            error.pmae[name] = round(pmae(outputs[name][known], label[known]), 2)
            error.pmae_of_guessing_the_mean[name] = round(pmae(np.full(known.sum(), mean), label[known]), 2)
    if checkpoint.card.foods and (per_food := score_foods(checkpoint.card, samples, outputs).get("all")):
        for into, figures in ((error.pmae, per_food.model), (error.pmae_of_guessing_the_mean, per_food.name_means)):
            into[FOOD_MASS] = round(figures["pmae"].value or 0, 2)
    measured = [sample for sample in samples if sample.frame_width_cm]
    if with_widths and checkpoint.card.takes_frame_width and measured:
        outputs = answer_with_widths(checkpoint, measured)
        for name in error.pmae:
            label = label_column(measured, name)
            if label[known := ~np.isnan(label)].any():
                error.pmae_given_frame_width[name] = round(pmae(outputs[name][known], label[known]), 2)
    return error
