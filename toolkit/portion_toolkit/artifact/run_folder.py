"""The layout of a run folder. Whatever holds a photo or a local path is under `private/`, so the rest can be shared."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from portion_toolkit.artifact.card import Card, parse_card
from portion_toolkit.artifact.starters import DEFAULT_STARTER, STARTERS
from portion_toolkit.errors import InputError
from portion_toolkit.io.files import write_text

STARTER = STARTERS[DEFAULT_STARTER]
CARD = "card.json"
WEIGHTS = "model.safetensors"
PRIVATE = "private"
PLAN = "private/plan.json"  # the data and settings that the run began with
WORK = "private/work"  # caches and the state to resume from; removed when the run finishes
HELD_OUT = "private/held_out.json"
LOCAL_MODELS = "private/local_models.json"

_FOLDERS = TypeAdapter(dict[str, str])


def locate(model: str | Path | None) -> Path:
    """None is the default starter. A starter's name is that starter, unless a folder here has the name."""
    if model is None:
        return STARTER
    if str(model) in STARTERS and not Path(model).exists():
        return STARTERS[str(model)]
    if not Path(model).exists():
        raise InputError(f"There is no model at {model}. The package's own are: {', '.join(STARTERS)}.")
    return Path(model)


def read_card(run: Path) -> Card:
    if (run / CARD).is_file():
        card = parse_card((run / CARD).read_bytes(), run)
        try:
            if (run / LOCAL_MODELS).is_file():
                card.local_models = _FOLDERS.validate_json((run / LOCAL_MODELS).read_bytes())
        except ValidationError:
            raise InputError(f"{run / LOCAL_MODELS} is damaged.") from None
        return card
    if (run / PLAN).is_file():
        raise InputError(f"{run} has not finished training. Repeat its portion-train command to resume it.")
    raise InputError(f"{run} is not a run folder: it has no {CARD}.")


def write_card(run: Path, card: Card) -> None:
    if card.local_models:
        (run / PRIVATE).mkdir(exist_ok=True)
        write_text(run / LOCAL_MODELS, _FOLDERS.dump_json(card.local_models).decode())
    write_text(run / CARD, card.model_dump_json(indent=1) + "\n")
