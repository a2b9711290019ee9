"""The names that go with an exported per-food model, so that an app can weigh them with no name encoder."""

from pathlib import Path

from pydantic import TypeAdapter

from portion_toolkit.artifact.card import Card, Name
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference.food_queries import with_densities
from portion_toolkit.inference.slots import learn
from portion_toolkit.meals.nutrients import Table
from portion_toolkit.meals.queries import checked_name

NAMES = "names.json"
MOST_NAMES = 10_000


def add_names(card: Card, path: Path, table: Table | None) -> None:
    """From a text file with one on each line."""
    try:
        names = [checked_name(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except ValueError as error:
        raise InputError(f"{path} must be UTF-8 text with one food's name on each line: {error}.") from None
    if len(names) > MOST_NAMES:
        raise InputError(f"{path} has {len(names)} names. The most is {MOST_NAMES}.")
    learn(card, with_densities((Food(name=name) for name in names), table))


def write_names(card: Card, folder: Path) -> None:
    assert card.foods is not None
    (folder / NAMES).write_bytes(TypeAdapter(dict[str, Name]).dump_json(card.foods.names))
