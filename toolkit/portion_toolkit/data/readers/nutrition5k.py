"""Nutrition5k's overhead photos, in the layout of its public bucket."""

from pathlib import Path

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.readers.pieces import one_per_name
from portion_toolkit.data.sample import Dataset, Sample, Split, impossible
from portion_toolkit.data.sheets.text import csv_rows, read_csv_text, read_text
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food

SOURCE = Source(
    name="Nutrition5k",
    licence="CC BY 4.0",
    credit="Thames et al., Nutrition5k: Towards Automatic Nutritional Understanding of Generic Food, CVPR 2021",
)
PHOTOS = "imagery/realsense_overhead"
DEPTH = "depth_raw.png"
SPLIT_LISTS: dict[Split, str] = {
    "train": "dish_ids/splits/depth_train_ids.txt",
    "test": "dish_ids/splits/depth_test_ids.txt",
}
_TOTALS = ("energy_kcal", "mass_g", "fat_g", "carb_g", "protein_g")
_INGREDIENT = ("id", "name", "mass_g", "energy_kcal", "fat_g", "carb_g", "protein_g")
_NO_FOOD, _NAMELESS = "plate only", "deprecated"  # the dataset's own words
_IN_MILLIMETRES = "dish_1556572657"
# At the paper's 35.9 cm from the camera. Its area of a pixel implies 49.4 cm and 465 px, but then the 143 g apples
# would be 9 cm across and the almonds 3 cm long. The focal length here gives 6.7 and 2.3.
_FRAME_WIDTH_CM, _FOCAL_PX = 37.4, 615.0
_SAME_PLATE_S = 300
_HEAVIEST_G = 3000  # heavier rows are slips in the records: the photos show ordinary plates


def matches(path: Path) -> bool:
    return (path / PHOTOS).is_dir()


def read(root: Path) -> Dataset:
    (labels, foods), dataset = _read_labels(root), Dataset(SOURCE, [])
    for split, name in SPLIT_LISTS.items():
        if not (root / name).is_file():
            raise InputError(f"{root} has no {name}. If `portion-data fetch` was stopped, repeat it.")
        listed = read_text(root / name).split()
        for dish, plate in _plates([dish for dish in listed if dish in labels]).items():
            folder, mass = root / PHOTOS / dish, labels[dish]["mass_g"]
            photo = next((path for kind in ("png", "jpg") if (path := folder / f"rgb.{kind}").exists()), None)
            if photo is None:
                continue
            if reason := f"{mass:g} g on one plate" if mass > _HEAVIEST_G else impossible(labels[dish]):
                dataset.left_out.append(f"{dish}: {reason}")
                continue
            depth = folder / DEPTH if (folder / DEPTH).exists() else None
            sample = Sample(
                photo=photo,
                ref=dish,
                labels=labels[dish],
                foods=foods[dish],
                group=plate,
                split=split,
                published=True,
                frame_width_cm=_FRAME_WIDTH_CM,
                depth=depth,
                depth_unit_m=(1e-3 if dish == _IN_MILLIMETRES else 1e-4) if depth else None,
                focal_px=_FOCAL_PX,
            )
            dataset.samples.append(sample)
    return dataset


def _read_labels(root: Path) -> tuple[dict[str, dict[str, float]], dict[str, tuple[Food, ...]]]:
    labels, foods, names = {}, {}, _ingredient_names(root)
    for path in sorted(root.glob("metadata/dish_metadata_cafe*.csv")):
        for number, row in csv_rows(path, read_csv_text(path)):
            try:
                labels[row[0]], foods[row[0]] = _totals(row), _foods(row, names)
            except ValueError:
                raise InputError(f"{path}, row {number}: not a dish id followed by totals and foods.") from None
    if not labels:
        raise InputError(f"{root} has Nutrition5k's photos but no metadata/dish_metadata_cafe1.csv.")
    return labels, foods


def _ingredient_names(root: Path) -> dict[str, str]:
    if not (path := root / "metadata/ingredients_metadata.csv").is_file():
        return {}
    return {f"ingr_{row[1]:0>10}": row[0] for _, row in csv_rows(path, read_csv_text(path)) if len(row) > 1}


def _foods(row: list[str], names: dict[str, str]) -> tuple[Food, ...]:
    """Some rows give an ingredient's id and no name."""
    ids, written, grams = (_of_ingredients(row, field) for field in ("id", "name", "mass_g"))
    return one_per_name(
        Food(name=name or names.get(key) or _NAMELESS, mass_g=float(mass))
        for key, name, mass in zip(ids, written, grams, strict=False)
        if name != _NO_FOOD
    )


def _of_ingredients(row: list[str], field: str) -> list[str]:
    return row[1 + len(_TOTALS) + _INGREDIENT.index(field) :: len(_INGREDIENT)]


def _totals(row: list[str]) -> dict[str, float]:
    totals = dict(zip(_TOTALS, map(float, row[1:6]), strict=True))
    if totals["energy_kcal"] == 0:  # the second cafe recorded nutrients for each ingredient only
        for name in set(_TOTALS) - {"mass_g"}:
            totals[name] = sum(map(float, _of_ingredients(row, name)))
    return totals


def _plates(dishes: list[str]) -> dict[str, str]:
    """Each dish's group. Ids are Unix times, and a plate was scanned again after each food was added to it."""
    plates, first, previous = {}, "", 0
    for dish in sorted(dishes):
        scanned = int(dish.removeprefix("dish_"))
        if scanned - previous > _SAME_PLATE_S:
            first = dish
        plates[dish], previous = first, scanned
    return plates
