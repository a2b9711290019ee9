"""The foods that a model is asked about: checked alike from a file or an LLM, and paired with weighed ones."""

import json
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from portion_toolkit.errors import InputError, listed
from portion_toolkit.food import Box, Food
from portion_toolkit.io.files import check_size
from portion_toolkit.meals import words

MAX_FOODS = 64
MAX_NAME = 120
MAX_BYTES = 1_000_000
_DENSITIES = (0.01, 3.0)  # g/mL: popcorn is 0.03 and salt 2.2
_MAX_MASS_G = 10_000
_SLACK = 0.02  # of the photo, that a box may overshoot its edge by
_LEAST_SIDE = 0.002
_LEAST_IOU = 0.3


def read_foods(path: str | Path) -> list[Food]:
    """A JSON list of `{"name": ..., "box": [x0, y0, x1, y1], "density": [low, high]}`. Only the name is needed."""
    try:
        check_size(Path(path), MAX_BYTES)
        items = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    if not isinstance(items, list):
        raise InputError(f'{path} must hold a list, such as [{{"name": "rice", "box": [0.1, 0.2, 0.6, 0.9]}}].')
    if len(items) > MAX_FOODS:
        raise InputError(f"{path} lists {len(items)} foods; the most is {MAX_FOODS}.")
    foods, faults = [], []
    for n, item in enumerate(items, 1):
        try:
            foods.append(_food(item))
        except ValueError as error:
            faults.append(f"{mention(n, item)}: {error}")
    if faults:
        raise InputError(listed(f"{path} cannot be used:", faults))
    return foods


def _food(item: object) -> Food:
    if not isinstance(item, dict):
        raise ValueError('it must be an object, such as {"name": "rice"}')
    if unknown := item.keys() - {"name", "box", "density"}:
        raise ValueError(f"{min(unknown)[:MAX_NAME]!r} is not one of name, box and density")
    box, density = item.get("box"), item.get("density")
    return Food(
        name=checked_name(item.get("name")),
        box=None if box is None else checked_box(box),
        density=None if density is None else checked_density(density),
    )


def mention(n: int, item: object) -> str:
    name = item.get("name") if isinstance(item, dict) else None
    return f"food {n} ({plain(name)[:MAX_NAME]})" if isinstance(name, str) and plain(name) else f"food {n}"


def plain(text: str) -> str:
    """One line, with nothing that a terminal would obey or an encoder refuse."""
    return " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text).split())


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not (text := plain(name)):
        raise ValueError("it has no name")
    if len(text) > MAX_NAME:
        raise ValueError(f"its name is longer than {MAX_NAME} characters")
    return text


def numbers(value: object, count: int, what: str) -> list[float]:
    listing = value if isinstance(value, list) else []
    if len(listing) != count or not all(type(n) in (int, float) and abs(n) < 1e9 for n in listing):
        raise ValueError(f"its {what} is not a list of {count} numbers")
    return [float(n) for n in listing]


def checked_box(box: object) -> Box:
    sides = numbers(box, 4, "box")
    if min(sides) < -_SLACK or max(sides) > 1 + _SLACK:
        raise ValueError("its box leaves the photo: a box is in fractions from 0 to 1, not in pixels")
    x0, y0, x1, y1 = (min(max(side, 0.0), 1.0) for side in sides)
    if min(x1 - x0, y1 - y0) < _LEAST_SIDE:
        raise ValueError("its box is empty: a box is [x0, y0, x1, y1], the top left corner and then the bottom right")
    return x0, y0, x1, y1


def checked_density(density: object) -> tuple[float, float]:
    low, high = numbers(density, 2, "density")
    if not _DENSITIES[0] <= low <= high <= _DENSITIES[1]:
        raise ValueError(f"its density must be [low, high] in g/mL, from {_DENSITIES[0]} to {_DENSITIES[1]}")
    return low, high


def checked_mass(mass_g: object) -> float:
    if isinstance(mass_g, bool) or not isinstance(mass_g, int | float) or not 0 <= mass_g <= _MAX_MASS_G:
        raise ValueError(f"its mass_g is not a number from 0 to {_MAX_MASS_G}")
    return float(mass_g)


def pair(found: Sequence[Food], weighed: Sequence[Food]) -> list[int | None]:
    """For each found food, the index of the weighed food that it is, or None. No index is given twice."""
    from scipy.optimize import linear_sum_assignment

    scores = np.array([[_score(a, b) for b in weighed] for a in found]).reshape(len(found), len(weighed))
    best = dict(zip(*linear_sum_assignment(scores, maximize=True), strict=True))
    return [int(best[n]) if n in best and scores[n, best[n]] > 0 else None for n in range(len(found))]


def _score(a: Food, b: Food) -> float:
    """0 for two foods that cannot be one."""
    overlap = _iou(a.box, b.box) if a.box and b.box else None
    if overlap is not None and overlap < _LEAST_IOU:
        return 0.0
    said = [words.name_words(food.name) or (food.name,) for food in (a, b)]
    said[0] = tuple(words.respelt(word, said[1]) for word in said[0])
    (kinds, own), (other_kinds, others) = (_identity(name) for name in said)
    # "Orange juice" is "juice", and is "apple juice" only if it stands where the apple juice does.
    if said[0] != said[1] and not (kinds & other_kinds and (own <= others or others <= own or overlap)):
        return 0.0
    likeness = SequenceMatcher(None, " ".join(sorted(said[0])), " ".join(sorted(said[1]))).ratio()
    return (1 + 3 * likeness**4) * (1 + (overlap or 0))  # two loose pairs do not outweigh an exact one


def _identity(name: words.Words) -> tuple[set[str], set[str]]:
    """What the food is, with what that is a kind of; and all the words that narrow it down."""
    nouns = [word for word in words.nouns(name) if word not in words.PARTS | words.SEASONINGS] or words.nouns(name)
    kinds = {*nouns[-1:], *(kind for word in nouns[-1:] for kind in words.KIND_OF.get(word, ()))}
    return kinds, kinds.union(nouns)


def _iou(a: Box, b: Box) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / (sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b)) - shared)
