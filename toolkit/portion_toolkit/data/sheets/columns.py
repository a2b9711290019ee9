"""From the titles that people give columns to the names that the toolkit uses."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

_GRAMS = {"g": 1, "gram": 1, "grams": 1, "kg": 1000, "mg": 0.001, "oz": 28.349523125, "lb": 453.59237, "lbs": 453.59237}
UNITS: dict[str, dict[str, float]] = {
    "mass_g": _GRAMS,
    "volume_ml": {"ml": 1, "cm3": 1, "cc": 1, "cl": 10, "dl": 100, "l": 1000},
    "energy_kcal": {"kcal": 1, "cal": 1, "calories": 1, "kj": 1 / 4.184},
    "fat_g": _GRAMS,
    "carb_g": _GRAMS,
    "protein_g": _GRAMS,
    "frame_width_cm": {"cm": 1, "mm": 0.1, "m": 100, "in": 2.54},
}
_WORDS = {
    "photo": "photos image images picture file filename file_name path photo_file photo_path image_file image_path "
    "image_name photo_name",
    "name": "food food_name ingredient item",
    "mass_g": "mass weight food_weight grams",
    "volume_ml": "volume",
    "energy_kcal": "energy calories kcal",
    "fat_g": "fat fats",
    "carb_g": "carb carbs carbohydrate carbohydrates",
    "protein_g": "protein proteins",
    "frame_width_cm": "frame_width",
    "model_labelled": "model_labeled",
    "x0": "xmin x_min left",
    "y0": "ymin y_min top",
    "x1": "xmax x_max right",
    "y1": "ymax y_max bottom",
}
_NAMES = {word: name for name, words in _WORDS.items() for word in words.split()}
_NEED_A_UNIT = {"mass", "weight", "food_weight", "volume", "energy", "frame_width"}


@dataclass(frozen=True)
class Column:
    index: int
    factor: float = 1  # to the unit in its name
    exact: bool = False  # its title is its name


@dataclass
class Header:
    columns: dict[str, Column] = field(default_factory=dict)
    twice: list[str] = field(default_factory=list)  # names that stand over two columns
    unclear: list[str] = field(default_factory=list)  # why a title that looks like a column's is not taken for it
    unused: list[str] = field(default_factory=list)


def read_header(titles: Sequence[str], names: Collection[str]) -> Header:
    """Of several columns for one name, the one that is titled so wins, and then one that needs no conversion."""
    header, found, unitless = Header(), defaultdict(list), {}
    for index, title in enumerate(titles):
        if title.lower() in names:
            found[title.lower()].append(Column(index, exact=True))
        elif (meaning := _meaning(title, names)) and meaning[1]:
            found[meaning[0]].append(Column(index, meaning[1]))
        elif meaning:
            unitless[meaning[0]] = title
    for name, columns in found.items():
        best = [c for c in columns if c.exact] or [c for c in columns if c.factor == 1] or columns
        header.columns[name] = best[0]
        if len(best) > 1 and best[0].exact:
            header.twice.append(name)
        elif len(best) > 1:
            first, second = (titles[column.index] for column in best[:2])
            header.unclear.append(f'"{first}" and "{second}" could both be {name}: rename the right one {name}')
            if name != "photo":
                del header.columns[name]
    for name, title in unitless.items():
        if name not in found:
            header.unclear.append(f'"{title}" has no unit: write it as in "{title} ({name.rpartition("_")[2]})"')
    used = {column.index for column in header.columns.values()}
    header.unused = [title for index, title in enumerate(titles) if title and index not in used]
    return header


def _meaning(title: str, names: Collection[str]) -> tuple[str, float | None] | None:
    """The name, and the factor to its unit if the title settles that."""
    # "Fat %" is no amount of fat, and "Photo #" no path.
    key = "_".join(re.findall(r"[^\W_]+|[%#]", unicodedata.normalize("NFKC", title).casefold()))
    key = key.removeprefix("total_")
    if key in names:
        return key, 1
    if _NAMES.get(key) in names:
        return _NAMES[key], None if key in _NEED_A_UNIT else 1
    word, _, unit = key.rpartition("_")
    name = _NAMES.get(word.removesuffix("_in"), "")
    return (name, UNITS[name][unit]) if name in names and unit in UNITS.get(name, ()) else None
