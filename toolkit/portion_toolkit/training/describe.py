"""The card of a model that is about to be trained."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic

from portion_toolkit.artifact.card import QUANTITIES, Card, Seen, Source, tool_versions
from portion_toolkit.artifact.ports import Output, Port
from portion_toolkit.data import Sample, Split, label_column
from portion_toolkit.data.sample import weighed
from portion_toolkit.errors import InputError
from portion_toolkit.food import KnownFood
from portion_toolkit.io.photo import Size
from portion_toolkit.recipes.table import spec_of
from portion_toolkit.training.job import R_co
from portion_toolkit.training.pretrained import once

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector

Splits = dict[Split, list[Sample]]


@dataclass(frozen=True)
class Setup(Generic[R_co]):
    """What a run was asked for, once its data has been split."""

    recipe: R_co
    splits: Splits
    sources: list[Source]  # of the data
    start: Card | None
    teacher: Card | None
    detector: "Detector | None"
    fndds: str | Path | None

    @property
    def image_size(self) -> Size:
        """The start's, if there is one: most weights fit only the size that they were trained at."""
        return self.start.image_size if self.start else self.recipe.image_size or self.recipe.usual_size

    @property
    def has_frame_widths(self) -> bool:
        """Without widths to learn from and to check on, an answer at a given width could be anything."""
        return all(any(sample.frame_width_cm for sample in weighed(self.splits[name])) for name in ("train", "val"))

    def label_means(self, wanted: Collection[str] = QUANTITIES) -> dict[str, float]:
        """Of the quantities that some training photo has above zero."""
        means = {}
        for name in QUANTITIES:
            labels = label_column(weighed([sample for sample in self.splits["train"] if name in sample.labels]), name)
            if name in wanted and labels.any():
                means[name] = float(labels.mean())
        return means

    def means(self, wanted: Collection[str] = QUANTITIES) -> dict[str, float]:
        """The labels' means or, with no labels, the teacher's."""
        if means := self.label_means(wanted) or (self.teacher and self.teacher.means):
            return means
        raise InputError(
            f"No training photo has a label above zero. Add a column named one of {', '.join(QUANTITIES)}."
        )

    def classes(self) -> list[str]:
        """The training photos' foods, if there are several."""
        foods = sorted({sample.food for sample in self.splits["train"] if sample.food})
        return foods if len(foods) > 1 else []

    def card(
        self,
        ports: tuple[list[Port], list[Output]],
        means: dict[str, float],
        classes: Sequence[str] = (),
        vocabulary: Sequence[KnownFood] = (),
    ) -> Card:
        """What the start and the teacher have seen and were made from carries over."""
        parents = [card for card in (self.start, self.teacher) if card]
        before = inherited_seen(*parents)
        train = {sample.fingerprint for sample in self.splits["train"]}
        val = {sample.fingerprint for sample in self.splits["val"]}
        return Card(
            recipe=self.recipe.name,
            architecture={},
            inputs=ports[0],
            outputs=ports[1],
            means=means,
            classes=list(classes),
            vocabulary=list(vocabulary),
            training_data=once([*(source for card in parents for source in card.training_data), *self.sources]),
            pretrained=once(source for card in parents for source in card.pretrained),
            hub_models=self.start.hub_models if self.start else {},
            local_models=self.start.local_models if self.start else {},
            limits=list(spec_of(self.recipe.name).limits),
            tools=tool_versions("torch", "timm"),
            seen=Seen(train=sorted(train.union(before.train)), val=sorted(val.union(before.val) - train)),
        )


def inherited_seen(*cards: Card | None) -> Seen:
    train = {fingerprint for card in cards if card for fingerprint in card.seen.train}
    return Seen(train=sorted(train), val=sorted({each for card in cards if card for each in card.seen.val} - train))
