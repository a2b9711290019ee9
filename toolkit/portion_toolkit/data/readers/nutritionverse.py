"""NutritionVerse-Real: hand-held phone photos of dishes whose every food was weighed."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, PositiveInt, ValidationError

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.readers.pieces import boxed_foods, one_per_name
from portion_toolkit.data.sample import Dataset, Sample, Split, published_labels
from portion_toolkit.data.sheets.text import read_records, read_text
from portion_toolkit.errors import InputError
from portion_toolkit.food import Box, Food
from portion_toolkit.io.listing import find_files

SOURCE = Source(
    name="NutritionVerse-Real",
    licence="CC BY-NC-SA 4.0",
    credit="Tai et al., NutritionVerse: Empirical Study of Various Dietary Intake Estimation Approaches, 2023",
)
_DISHES, _SPLITS = "nutritionverse_dish_metadata3.csv", "updated-manual-dataset-splits.csv"
_QUANTITIES = {
    "mass_g": "total_food_weight",
    "energy_kcal": "total_calories",
    "fat_g": "total_fats",
    "carb_g": "total_carbohydrates",
    "protein_g": "total_protein",
}
# It has no test photos, and results are published on its "Val" ones.
_SIDES: dict[str, Split] = {"train": "train", "val": "test", "test": "test"}

Boxes = dict[str, Box | None]  # by food


class _Image(BaseModel):
    id: int
    file_name: str
    width: PositiveInt
    height: PositiveInt


class _Category(BaseModel):
    id: int
    name: str


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]  # left, top, width, height


class _Coco(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def matches(path: Path) -> bool:
    return (path / _DISHES).is_file()


def read(root: Path) -> Dataset:
    if not (splits := next((path for path in find_files(root, {".csv"}) if path.name == _SPLITS), None)):
        raise InputError(f"{root} has NutritionVerse-Real's labels but no {_SPLITS}.")
    rows = {row["dish_id"]: row for row in read_records(root / _DISHES, ["dish_id", *_QUANTITIES.values()])}
    sides = {row["file_name"]: row["category"].lower() for row in read_records(splits, ["file_name", "category"])}
    dataset = Dataset(SOURCE, [])
    dishes: dict[str, dict[Path, Boxes]] = defaultdict(dict)
    for photo, boxes in _read_boxes(splits.with_name("images")).items():
        if (number := re.match(r"dish_(\d+)_", photo.name)) and photo.is_file():
            dishes[number[1]][photo] = boxes
        else:
            dataset.left_out.append(f"{photo.name}: there is no such photo of a dish")
    for dish, photos in dishes.items():
        try:
            if dish not in rows:
                raise InputError(f"{_DISHES} has no row for it")
            labels, foods = published_labels(rows[dish], _QUANTITIES), _foods(rows[dish])
            boxed_as = _pair([food.name for food in foods], photos.values())
        except InputError as reason:
            dataset.left_out.append(f"dish {dish}: {reason}")
            continue
        for n, (photo, boxes) in enumerate(photos.items(), 1):
            sample = Sample(
                photo=photo,
                ref=f"dish {dish}, view {n}",
                labels=labels,
                foods=tuple(replace(food, box=boxes.get(boxed_as[food.name])) for food in foods),
                group=f"dish {dish}",
                split=_SIDES.get(sides.get(photo.name, "")),
                published=True,
            )
            dataset.samples.append(sample)
    return dataset


def _read_boxes(folder: Path) -> dict[Path, Boxes]:
    try:
        coco = _Coco.model_validate_json(read_text(path := folder / "_annotations.coco.json"))
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from None
    names, objects = {category.id: _name(category.name) for category in coco.categories}, defaultdict(list)
    for found in coco.annotations:
        x, y, width, height = found.bbox
        objects[found.image_id].append((names.get(found.category_id, "unknown"), (x, y, x + width, y + height)))
    photos = {folder / Path(image.file_name).name: image for image in coco.images}
    return {photo: boxed_foods(photo, (i.width, i.height), objects[i.id]) for photo, i in sorted(photos.items())}


def _foods(row: dict[str, str]) -> tuple[Food, ...]:
    numbers = [title.rpartition("_")[2] for title, cell in row.items() if title.startswith("food_item_type_") and cell]
    grams = {n: published_labels(row, {"mass_g": f"food_weight_g_{n}"}).get("mass_g") for n in numbers}
    return one_per_name(Food(name=_name(row[f"food_item_type_{n}"]), mass_g=grams[n]) for n in numbers)


def _name(written: str) -> str:
    """The two files differ by a shop's name and a serial number."""
    return re.sub(r"^costco-|-\d+$", "", written.lower()).replace("-", " ")


def _pair(weighed: list[str], views: Collection[Boxes]) -> dict[str, str]:
    """Each food's name among the boxes. Some photos have another dish's number, and then the foods do not pair up."""
    boxed = Counter(name for view in views for name in view)
    pairs = {name: name for name in weighed if name in boxed}
    for name in weighed:
        alike = [other for other in boxed if other not in pairs.values() and other.split()[-1:] == name.split()[-1:]]
        if name not in pairs and len(alike) == 1:  # half bread loaf, full bread loaf
            pairs[name] = alike[0]
    # A food may be hidden in some views, and wrongly named in a few.
    if len(pairs) < len(weighed) or any(2 * boxed[name] > len(views) for name in boxed.keys() - pairs.values()):
        raise InputError(f"its photos show {', '.join(boxed) or 'nothing'}, but its row has {', '.join(weighed)}")
    return pairs
