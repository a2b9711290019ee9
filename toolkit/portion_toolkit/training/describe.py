"""The card of a model that is being trained."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import timm

from portion_toolkit.card import CLASS_SCORES, QUANTITIES, Card, MeasuredError, Seen, Source, dish_ports, tool_versions
from portion_toolkit.checkpoint import Checkpoint
from portion_toolkit.data import Sample, Split, label_column
from portion_toolkit.data.sample import weighed
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import answer_samples, answer_with_widths
from portion_toolkit.metrics import pmae
from portion_toolkit.training.recipe import MobileRecipe, Recipe

_UNSEEN = "It cannot see oil, sugar or food that is hidden. It is not a medical device."
_LIMITS = {
    "mobile": [
        "Without the frame's width, it guesses size from the plate and the food. An odd plate misleads it.",
        "It cannot tell how deep a bowl is, and underestimates portions far larger than those it was trained on.",
        "Its intervals are calibrated on photos like its own, and are only widened for others.",
        _UNSEEN,
    ],
    "portionnet": [
        "It reads size from the framing of its training photos: from another distance, or in another kitchen, it can "
        "be no better than guessing the mean.",
        "It answers any photo, with or without food in it, and gives no interval.",
        _UNSEEN,
    ],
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
    if not means:
        raise InputError(
            f"No training photo has a label above zero. Add a column named one of {', '.join(QUANTITIES)}."
        )
    foods = sorted({sample.food for sample in train if sample.food})
    classes = foods if len(foods) > 1 and CLASS_SCORES in emits else []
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
        limits=_LIMITS[recipe.name],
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
    try:
        yield
    except Exception as error:  # timm and the hub's client raise many kinds
        raise InputError(f"{what} cannot be loaded. It is downloaded once: {error}") from None


def pretrained_source(name: str) -> Source:
    if name.startswith("local-dir:"):  # the rest is a local path, which a card must not hold
        return Source(name="A local timm model", licence="not stated")
    config = timm.get_pretrained_cfg(name)
    return Source(name=name, licence=(config and config.license) or "not stated")


def once(sources: Iterable[Source]) -> list[Source]:
    return list({source.name: source for source in sources}.values())


def measure(checkpoint: Checkpoint, samples: Sequence[Sample]) -> MeasuredError:
    samples = [sample for sample in samples if sample.labels] or samples
    outputs = answer_samples(checkpoint, samples)
    error = MeasuredError(
        photos=len(samples), rendered=sum(s.rendered for s in samples), pmae={}, pmae_of_guessing_the_mean={}
    )
    for name, mean in checkpoint.card.means.items():
        label = label_column(samples, name)
        if label[known := ~np.isnan(label)].any():
            error.pmae[name] = round(pmae(outputs[name][known], label[known]), 2)
            error.pmae_of_guessing_the_mean[name] = round(pmae(np.full(known.sum(), mean), label[known]), 2)
    if checkpoint.card.takes_frame_width and (measured := [sample for sample in samples if sample.frame_width_cm]):
        outputs = answer_with_widths(checkpoint, measured)
        for name in error.pmae:
            label = label_column(measured, name)
            if label[known := ~np.isnan(label)].any():
                error.pmae_given_frame_width[name] = round(pmae(outputs[name][known], label[known]), 2)
    return error
