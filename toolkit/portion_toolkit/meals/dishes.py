"""A user's own dishes, from a list of names or from a sheet that has their nutrients too."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from portion_toolkit.data.sheets import workbook
from portion_toolkit.data.sheets.numerals import readings
from portion_toolkit.data.sheets.text import SEPARATORS, csv_rows, read_text
from portion_toolkit.errors import InputError, listed
from portion_toolkit.food import KCAL_PER_G, NUTRIENTS, KnownFood, Serving
from portion_toolkit.io.console import note
from portion_toolkit.meals.naming import Names, plain_name
from portion_toolkit.meals.nutrients import Table
from portion_toolkit.meals.queries import checked_name

MOST_NAMES = 10_000
COLUMNS = ("name", *NUTRIENTS, "serving", "serving_g")
_MOST = {"energy_kcal": 902, "fat_g": 100, "carb_g": 100, "protein_g": 100, "serving_g": 5000}

Rows = Iterable[tuple[int, Sequence[object]]]


@dataclass(frozen=True)
class Dish:
    name: str
    per_100g: dict[str, float] = field(default_factory=dict)  # as many of `NUTRIENTS` as were given
    serving: Serving | None = None


def read_dishes(path: Path) -> list[Dish]:
    """A sheet has a header with `name` in it. Any other text has a name on each line."""
    (_, first), *rows = list(_rows(path)) or [(0, [])]
    header = [plain_name(workbook.as_text(cell)).replace(" ", "_").removesuffix("_per_100g") for cell in first]
    if "name" not in header:
        if any(first[1:]):
            raise InputError(f"{path} needs a first row that names its columns, from: {', '.join(COLUMNS)}.")
        header, rows = ["name"], list(_rows(path))
    titles = [title for title in header if title]
    if odd := [title for title in titles if title not in COLUMNS or titles.count(title) > 1]:
        raise InputError(
            f"{path} cannot have the column `{odd[0][:50]}`. It may have one each of {', '.join(COLUMNS)}."
        )
    if not 0 < len(rows) <= MOST_NAMES:
        raise InputError(f"{path} has {len(rows)} names. The most is {MOST_NAMES}, and the fewest 1.")
    dishes: dict[str, Dish] = {}
    faults = []
    for number, cells in rows:
        try:
            dish = _dish(header, cells)
            if replace(dishes.setdefault(plain_name(dish.name), dish), name=dish.name) != dish:
                raise ValueError(f"{dish.name} is listed already, with other numbers")
        except ValueError as error:
            faults.append(f"row {number}: {error}")
    if faults:
        raise InputError(listed(f"{path} cannot be used:", faults))
    return list(dishes.values())


def with_dishes(foods: Sequence[KnownFood], dishes: Sequence[Dish], table: Table | None) -> list[KnownFood]:
    """The vocabulary with the dishes at its end. One that it has already stays in its place, with any new numbers."""
    names = Names(foods)
    places = {plain_name(food.name): row for row, food in enumerate(foods)}
    new = [dish.name for dish in dishes if plain_name(dish.name) not in places]
    likest = dict(zip(new, names.likeness(new).argmax(1), strict=True)) if new else {}
    result = list(foods)
    borrowed = []
    for dish in dishes:
        if (row := places.get(plain_name(dish.name))) is not None:
            result[row] = _with_numbers(foods[row], dish)
            continue
        same = names.find(dish.name)
        like = foods[next(row for row in (same, names.nearest(dish.name), likest[dish.name]) if row is not None)]
        food = replace(like, name=dish.name, aliases=())
        if same is None and table and (entry := table.match(dish.name)):
            amounts = {name: entry.per_100g[name] for name in NUTRIENTS}
            food = replace(food, per_100g=amounts, fndds_code=entry.code, fndds_description=entry.description)
            food = replace(food, stand_in=False, serving=None)
        elif same is None:
            food = replace(food, stand_in=True, serving=None)
            borrowed += [f"{dish.name}: {like.name}"] * (len(dish.per_100g) < len(NUTRIENTS))
        result.append(_with_numbers(food, dish))
    if borrowed:
        note(listed("These take the nutrients that you did not give from the most similar food:", borrowed))
    return result


def _with_numbers(food: KnownFood, dish: Dish) -> KnownFood:
    """Macronutrients that are not given make up the energy that is left, and energy that is not given is theirs."""
    food = replace(food, added=True, serving=dish.serving or food.serving)
    if not (given := dish.per_100g):
        return food
    amounts = food.per_100g | given
    missing = KCAL_PER_G.keys() - given.keys()
    if "energy_kcal" not in given:
        amounts["energy_kcal"] = _energy(amounts)
    elif usual := _energy({name: amounts[name] for name in missing}):
        factor = max(0, given["energy_kcal"] - _energy(given)) / usual
        amounts |= {name: round(factor * amounts[name], 2) for name in missing}
    return replace(food, per_100g=amounts, fndds_code=None, fndds_description=None, stand_in=False)


def _energy(amounts: dict[str, float]) -> float:
    return sum(kcal * amounts.get(name, 0) for name, kcal in KCAL_PER_G.items())


def _rows(path: Path) -> Rows:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    if workbook.is_workbook(path):
        sheets = [sheet for sheet in workbook.read_sheets(path).values() if sheet]
        if len(sheets) != 1:
            raise InputError(f"{path} has {len(sheets)} sheets with something in them. It must have one.")
        return sheets[0].items()
    text = read_text(path)
    first = text.strip().partition("\n")[0]
    separator = max(SEPARATORS, key=first.count)
    if path.suffix.lower() in (".csv", ".tsv") or "name" in (
        cell.strip(' "\r') for cell in first.lower().split(separator)
    ):
        return csv_rows(path, text, separator)
    return [(number, [line]) for number, line in enumerate(text.splitlines(), 1) if line.strip()]


def _dish(header: list[str], cells: Sequence[object]) -> Dish:
    if any(cells[len(header) :]):
        raise ValueError(f"it has {len(cells)} cells under {len(header)} columns")
    row = {title: cell for title, cell in zip(header, cells, strict=False) if cell != ""}
    numbers = {title: _number(title, row[title]) for title in _MOST if title in row}
    if sum(numbers.get(name, 0) for name in KCAL_PER_G) > 101:
        raise ValueError("its macronutrients weigh more than 100 g: give nutrients per 100 g")
    if _energy(numbers) > 1.5 * numbers.get("energy_kcal", float("inf")) + 20:
        raise ValueError("its macronutrients hold far more than its energy_kcal: give all of them per 100 g")
    serving = None
    if grams := numbers.pop("serving_g", None):
        one, _, several = checked_name(workbook.as_text(row.get("serving", "serving/servings"))).partition("/")
        serving = Serving(one=one.strip(), several=(several or one).strip(), mass_g=grams)
    elif "serving" in row:
        raise ValueError("its serving needs serving_g")
    return Dish(checked_name(workbook.as_text(row.get("name", ""))), numbers, serving)


def _number(title: str, cell: object) -> float:
    """No amount here has thousands, but for a serving's."""
    found = [float(cell)] if type(cell) in (int, float) else readings(workbook.as_text(cell)).values()  # type: ignore[arg-type]
    fitting = {value for value in found if 0 <= value <= _MOST[title]}
    if len(fitting) != 1:
        per = "" if title == "serving_g" else ", per 100 g"
        raise ValueError(f'{title} is "{workbook.as_text(cell)[:50]}": write a number from 0 to {_MOST[title]}{per}')
    return fitting.pop()
