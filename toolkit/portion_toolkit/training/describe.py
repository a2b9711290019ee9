"""The card of a model that is being trained."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import timm

from portion_toolkit.card import QUANTITIES, Card, MeasuredError, Seen, Source, dish_ports, tool_versions
from portion_toolkit.checkpoint import Checkpoint
from portion_toolkit.data import Sample, Split, label_column
from portion_toolkit.errors import InputError
from portion_toolkit.estimator import answer_samples
from portion_toolkit.metrics import pmae
from portion_toolkit.training.recipe import Recipe

_LIMITS = [
    "It reads size from the framing of its training photos: from another distance, or in another kitchen, it can be "
    "no better than guessing the mean.",
    "It answers any photo, with or without food in it, and gives no interval.",
    "It cannot see oil, sugar or food that is hidden. It is not a medical device.",
]


def inherited_seen(*cards: Card | None) -> Seen:
    train = {fingerprint for card in cards if card for fingerprint in card.seen.train}
    return Seen(train=sorted(train), val=sorted({each for card in cards if card for each in card.seen.val} - train))


def new_card(
    recipe: Recipe, splits: dict[Split, list[Sample]], sources: list[Source], init: Card | None, teacher: Card | None
) -> Card:
    """What the starting model and the teacher have seen and were made from carries over."""
    train, parents = splits["train"], [card for card in (init, teacher) if card]
    columns = {name: label_column(train, name) for name in QUANTITIES}
    means = {name: float(np.nanmean(column)) for name, column in columns.items() if (column > 0).any()}
    means = means or (teacher.means if teacher else {})
    if not means:
        raise InputError(
            f"No training photo has a label above zero. Add a column named one of {', '.join(QUANTITIES)}."
        )
    foods = sorted({sample.food for sample in train if sample.food})
    classes = foods if len(foods) > 1 else []
    inputs, outputs = dish_ports(init.image_size if init else recipe.image_size, list(means), classes)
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
        limits=_LIMITS,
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
    outputs = answer_samples(checkpoint, samples)
    error = MeasuredError(
        photos=len(samples), rendered=sum(s.rendered for s in samples), pmae={}, pmae_of_guessing_the_mean={}
    )
    for name, mean in checkpoint.card.means.items():
        label = label_column(samples, name)
        if label[known := ~np.isnan(label)].any():
            error.pmae[name] = round(pmae(outputs[name][known], label[known]), 2)
            error.pmae_of_guessing_the_mean[name] = round(pmae(np.full(known.sum(), mean), label[known]), 2)
    return error
