"""NutritionVerse-Real, the Food Portion Benchmark and SimpleFood45, on tiny datasets in their layouts."""

import csv
import json
import shutil

import pytest
from PIL import Image

from conftest import write_csv
from portion_toolkit.artifact.card import Seen
from portion_toolkit.data import read_dataset
from portion_toolkit.data.check import check
from portion_toolkit.data.splits import cut
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food

TOTALS = ["total_food_weight", "total_calories", "total_fats", "total_carbohydrates", "total_protein"]


def photo(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 20)).save(path, comment=path.name)


def nutritionverse(root, views):
    """Each view is a dish's number, a split and the boxes by name."""
    folder = root / "nutritionverse-manual/nutritionverse-manual"
    names = sorted({name for *_, boxes in views for name, _ in boxes})
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": name} for n, name in enumerate(names)]}
    splits = [["file_name", "category"]]
    for n, (dish, split, boxes) in enumerate(views):
        photo(folder / "images" / (file := f"dish_{dish}_IMG_{n}_jpg.rf.0a.jpg"))
        splits.append([file, split])
        coco["images"].append({"id": n, "file_name": file, "width": 40, "height": 20})
        coco["annotations"] += [{"image_id": n, "category_id": names.index(name), "bbox": box} for name, box in boxes]
    write_csv(folder / "updated-manual-dataset-splits.csv", splits)
    (folder / "images/_annotations.coco.json").write_text(json.dumps(coco))
    return folder


def test_nutritionverse(tmp_path):
    header = ["dish_id", *TOTALS, *(f"{t}_{n}" for n in (1, 2, 3) for t in ("food_item_type", "food_weight_g"))]
    dishes = [
        [1, 130, 200, 5, 9, 8, "rib", 50, "rib", 60, "costco-salad-sushi-roll-1", 20],
        [2, 127, 187, 2, 21, 20, "half-bread-loaf", 43, "lobster", 84],
        [3, 43, 112, 1, 21, 4, "half-bread-loaf", 43],
        [4, 84, 75, 1, 0, 16, "lobster", 84],
    ]
    write_csv(tmp_path / "nutritionverse_dish_metadata3.csv", [header, *dishes])
    whole, ribs = [0, 0, 40, 20], [("rib", [4, 2, 4, 2]), ("rib", [10, 8, 10, 2])]
    views = [
        (1, "Train", [*ribs, ("costco-salad-sushi-roll", whole)]),
        (1, "Train", ribs),
        (2, "Train", [("red-yellow-apple", whole)]),
        (3, "Val", [("full-bread-loaf", whole)]),
        (3, "Train", [("full-bread-loaf", whole)]),
        (4, "Train", [("lobster", whole), ("carrot", whole)]),
        (9, "Val", ribs),
    ]
    folder = nutritionverse(tmp_path, views)
    dataset = read_dataset(tmp_path)
    first, second, bread = dataset.samples
    assert first.labels == {"mass_g": 130, "energy_kcal": 200, "fat_g": 5, "carb_g": 9, "protein_g": 8}
    rib = Food(name="rib", mass_g=110, box=(0.1, 0.1, 0.5, 0.5))
    assert first.foods == (rib, Food(name="salad sushi roll", mass_g=20, box=(0, 0, 1, 1)))
    assert second.foods == (rib, Food(name="salad sushi roll", mass_g=20)) and first.group == second.group
    assert (first.split, bread.split, bread.foods[0].box) == ("train", "test", (0, 0, 1, 1))
    assert [line.split(":")[0] for line in dataset.left_out] == ["dish 2", "dish 4", "dish 9", "dish 3, view 2"]
    assert "show red yellow apple, but its row has half bread loaf, lobster" in dataset.left_out[0]
    assert check(tmp_path).passed
    (folder / "images/_annotations.coco.json").write_text("{")
    with pytest.raises(InputError, match=r"coco\.json is damaged"):
        read_dataset(tmp_path)


def test_nutritionverses_real_rows(real_data, tmp_path):
    shutil.copy(real_data / "label-samples/nutritionverse_dish_metadata3.csv", tmp_path)
    nutritionverse(tmp_path, [(7, "Val", [(name, [0, 0, 9, 9]) for name in ("carrot", "lasagna", "meatball")])])
    (sample,) = read_dataset(tmp_path).samples
    assert [food.mass_g for food in sample.foods] == [307, 37, 9] and sample.labels["mass_g"] == 353


@pytest.mark.parametrize("names", ["['plov', 'black_tea']", "{0: plov, 1: black_tea}"])
def test_food_portion_benchmark(tmp_path, names):
    root, box = tmp_path / "FPB_Dataset/RGB", "0.5 0.5 0.5 1"
    labels = {
        "train/a_jpg.rf.1": f"0 0.25 0.25 0.5 0.5 100\n0 0.75 0.5 0.5 0.5 50\n1 {box} 200\n",
        "train/b_jpg.rf.1": f"0 {box} 300\n1 {box} -1",
        "train/b_jpg.rf.2": f"0 {box} 301",
        "train/c_jpg.rf.1": f"1 {box} -1",
        "train/d_jpg.rf.1": f"0 {box} 77",
        "train/e_jpg.rf.1": f"5 {box} 10",
        "val/c_jpg.rf.2": f"1 {box}",
        "test/f_jpg.rf.1": f"0 {box} 77",
    }
    for name, text in labels.items():
        split, stem = name.split("/")
        photo(root / split / "images" / f"{stem}.jpg")
        (root / split / "labels").mkdir(exist_ok=True)
        (root / split / "labels" / f"{stem}.txt").write_text(text)
    (root / "data.yaml").write_text(f"nc: 2\nnames: {names}\n")
    dataset = read_dataset(tmp_path)
    a, b, copy, c, f = dataset.samples
    tea = Food(name="black tea", mass_g=200, box=(0.25, 0, 0.75, 1))
    assert a.foods == (Food(name="plov", mass_g=150, box=(0, 0, 1, 0.75)), tea) and a.labels == {"mass_g": 350}
    assert not b.labels and [food.mass_g for food in b.foods] == [300, None] and b.group == copy.group != a.group
    assert (c.split, c.labels, f.split, f.food) == ("val", {}, "test", "plov")
    assert [line.split(":")[0] for line in dataset.left_out] == ["train/e_jpg", "train/c_jpg", "train/d_jpg"]
    assert read_dataset(root).samples == dataset.samples and check(root).passed


def test_simplefood45_is_split_by_item(tmp_path):
    rows = [[f"{item}{view}.jpg", "corn_cob", 90 + item // 2, 100 + item, 50] for item in range(9) for view in range(3)]
    for name, *_ in rows[:-1]:
        photo(tmp_path / name)
    path = write_csv(tmp_path / "labels.csv", [["image", "label", "weight", "volume", "energy"], *rows])
    dataset = read_dataset(tmp_path)
    assert dataset.source.name == read_dataset(path).source.name == "SimpleFood45" and len(dataset.left_out) == 1
    assert dataset.samples[0].labels == {"mass_g": 90, "volume_ml": 100, "energy_kcal": 50}
    assert dataset.samples[0].foods == (Food(name="corn cob", mass_g=90),)
    sides = {(s.ref[0], split) for split, part in cut(dataset.samples, Seen(), 0).items() for s in part}
    assert len(sides) == len({s.group for s in dataset.samples}) == 9


def test_simplefood45s_real_rows(real_data, tmp_path):
    shutil.copy(real_data / "label-samples/simplefood45_labels.csv", tmp_path / "labels.csv")
    names = [row["image"] for row in csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())]
    for name in names:
        (tmp_path / name).write_text(name)
    samples = read_dataset(tmp_path).samples
    assert len(samples) == len(names) and len({s.group for s in samples}) == 38
