"""All that the rest of the toolkit knows about a recipe."""

from dataclasses import dataclass

from portion_toolkit.recipes.options import Option
from portion_toolkit.recipes.settings import Recipe

IMAGENET = "imagenet"  # as a start: no trained model, only the backbone's pretrained weights

# Limits that several recipes' cards state.
UNSEEN = "It cannot see oil, sugar or food that is hidden. It is not a medical device."
FRAMING = (
    "It reads size from the framing of its training photos: from another distance, or in another kitchen, it can "
    "be no better than guessing the mean."
)
ANY_PHOTO = "It answers any photo, with or without food in it, and gives no interval."


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Classes that need torch are named as "module:Class", and imported when they are used."""

    settings: type[Recipe]
    summary: str  # a few words for --help
    model: str  # a `models.base.Model`, built from a card
    trainer: str  # a `training.trainer.Trainer`
    checkpoint: str = "portion_toolkit.inference.checkpoint:Checkpoint"  # runs the float model
    limits: tuple[str, ...]  # for the card
    epochs: int
    fine_tuning_epochs: int | None = None  # from a trained model, if they differ
    start: str = IMAGENET  # without --init: this, or a starter's name
    options: tuple[Option, ...] = ()  # of portion-train, beyond those that every recipe takes
    teachers: tuple[str, ...] = ()  # the recipes whose runs it can be given as --teacher
    takes_foods: bool = False  # it is told which foods are on the plate, so it takes a detector and FNDDS
    exports: bool = True

    @property
    def name(self) -> str:
        return self.settings.name

    def usual_epochs(self, fine_tuning: bool) -> int:
        return (self.fine_tuning_epochs if fine_tuning else None) or self.epochs

    @property
    def flags(self) -> set[str]:
        """The options that it takes and that some recipes do not."""
        flags = {option.flag for option in self.options}
        if self.teachers:
            flags.add("--teacher")
        if self.takes_foods:
            flags.update(("--llm-url", "--fndds"))
        return flags
