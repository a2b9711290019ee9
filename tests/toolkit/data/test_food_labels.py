"""Labels for each food on a plate."""

from dataclasses import replace

import openpyxl
import pytest
from PIL import Image

from conftest import write_csv
from portion_toolkit.data import read_dataset
from portion_toolkit.data.check import check
from portion_toolkit.data.readers import ecustfd
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.io.photo import load_upright

HEADER = ["photo", "name", "mass_g", "x0", "y0", "x1", "y1", "density_low", "density_high"]


def meals(folder, foods, labels=(["photo"], ["a.png"], ["b.png"], ["c.png"])):
    folder.mkdir(exist_ok=True)
    for n, name in enumerate("abcd"):
        Image.new("RGB", (8, 6), (n, 0, 0)).save(folder / f"{name}.png")
    write_csv(folder / "foods.csv", [HEADER, *foods])
    return write_csv(folder / "labels.csv", labels)


def test_foods_are_read_joined_by_name_and_written_back(tmp_path):
    rows = [
        ["a.png", "=rice", 100, 0.1, 0.2, 0.3, 0.4, 0.6, 0.9],
        ["./a.png", "egg", 50, 0.5, 0.5, 0.6, 0.6],
        ["a.png", "Egg", 55, 0.7, 0.4, 0.8, 0.55],
        ["b.png", "soup"],
        ["d.png", "tea", 200],
    ]
    dataset = read_dataset(meals(tmp_path / "meals", rows))
    assert [sample.foods for sample in dataset.samples] == [
        (
            Food(name="=rice", mass_g=100, box=(0.1, 0.2, 0.3, 0.4), density=(0.6, 0.9)),
            Food(name="egg", mass_g=105, box=(0.5, 0.4, 0.8, 0.6)),
        ),
        (Food(name="soup"),),
        (),
    ]
    assert not dataset.samples[0].labels and dataset.left_out[0].startswith("foods.csv, row 6")
    copy = read_dataset(sheet.write(tmp_path, dataset))
    assert [s.foods for s in copy.samples] == [s.foods for s in dataset.samples]
    sheet.refuse_if_edited(tmp_path)
    write_csv(tmp_path / "foods.csv", [HEADER])
    with pytest.raises(InputError, match=r"foods\.csv has been edited"):
        sheet.refuse_if_edited(tmp_path)
    sheet.write(tmp_path, replace(dataset, samples=dataset.samples[2:]))
    assert not (tmp_path / "foods.csv").exists()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["gone.png", "egg"], "no photo at"),
        (["a.png", "", 5], "names no food"),
        (["a.png", "egg", -5], "mass_g is -5"),
        (["a.png", "egg", 5, 10, 20, 300, 400], "fractions"),
        (["a.png", "egg", 5, 0.5, 0.1, 0.2, 0.9], "left, top, right and bottom"),
        (["a.png", "egg", 5, 0.1, 0.1], "only some of x0"),
        (["a.png", "egg", 5, "", "", "", "", 900, 1100], "g/mL"),
        (["a.png", "rice", 90], "repeats foods.csv, row 2"),
    ],
)
def test_a_bad_food_is_named_by_its_row(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"foods.csv, row 3: .*{cause}"):
        read_dataset(meals(tmp_path, [["a.png", "rice", 90], row]))


def test_foods_alone_make_a_plate_and_are_checked(tmp_path):
    rows = [["a.png", "rice", 90], ["a.png", "egg", 50], ["b.png", "egg", 50, 0, 0, 1, 1], ["b.png", "rice", 90]]
    labels = [["photo", "mass_g"], ["a.png"], ["b.png"], ["c.png"], ["d.png", 20]]
    path = meals(tmp_path, [*rows, ["c.png", "rice", 91], ["d.png", "rice", 200]], labels)
    a, b, c, _ = (sample.group for sample in read_dataset(path).samples)
    found = check(path)
    assert a == b != c and found.passed and found.groups == 3
    assert found.unusual == ["row 5: mass_g is 20, but its foods add up to 200"]
    assert found.foods.model_dump() == {
        "photos": 4,
        "count": 6,
        "names": 2,
        "with_box": 1,
        "most_on_a_plate": 2,
        "mass_g": {"photos": 4, "lowest": 50, "median": 90, "highest": 200},
    }


def test_nutrition5k_ingredients(tmp_path):
    (folder := tmp_path / "imagery/realsense_overhead/dish_1").mkdir(parents=True)
    (folder / "rgb.png").touch()
    (splits := tmp_path / "dish_ids/splits").mkdir(parents=True)
    (splits / "depth_train_ids.txt").write_text("dish_1")
    (splits / "depth_test_ids.txt").touch()
    foods = [(1, "rice", 20), (2, "salt", 0.01), (1, "rice", 30), (555, "", 4), (423, "plate only", 1)]
    cells = [cell for key, name, grams in foods for cell in (f"ingr_{key:010}", name, grams, 0, 0, 0, 0)]
    (tmp_path / "metadata").mkdir()
    write_csv(tmp_path / "metadata/dish_metadata_cafe1.csv", [["dish_1", 90, 54, 1, 1, 1, *cells]])
    write_csv(tmp_path / "metadata/ingredients_metadata.csv", [["ingr", "id"], ["oil", 555]])
    (sample,) = read_dataset(tmp_path).samples
    assert [(food.name, food.mass_g) for food in sample.foods] == [("rice", 50), ("salt", 0.01), ("oil", 4)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ecustfd_boxes_are_upright_and_survive_a_wrong_name(tmp_path, monkeypatch, orientation):
    for folder in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("trainval.txt", "test.txt"):
        (tmp_path / "ImageSets/Main" / name).touch()
    book = openpyxl.Workbook()
    header = ["id", "type", "volume(mm^3)", "weight(g)"]
    for row in (["A title"], header, ["mix012", "qiwi", 90, 92], ["mix012", "orange", 250, 222]):
        book.active.append(row)
    book.save(tmp_path / "density.xlsx")
    read_rows = ecustfd.read_rows  # nothing at hand writes the older format
    monkeypatch.setattr(ecustfd, "read_rows", lambda path, columns: read_rows(path.with_suffix(".xlsx"), columns))
    image, exif = Image.new("RGB", (80, 40)), Image.Exif()
    image.paste("white", (8, 0, 32, 16))
    exif[0x0112] = orientation
    image.save(photo := tmp_path / "JPEGImages/mix012T(4).JPG", exif=exif)
    boxes = [("qiwi", 8, 0, 16, 8), ("coin", 70, 30, 78, 38), ("qiwi", 24, 8, 32, 16), ("mango", 0, 0, 80, 41)]
    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    box += "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    (tmp_path / "Annotations/mix012T(4).xml").write_text(
        f"<a><size><width>80</width><height>40</height></size>{''.join(box.format(*b) for b in boxes)}</a>"
    )
    kiwi, orange = ecustfd.read(tmp_path).samples[0].foods
    upright = load_upright(photo, (80, 80)).convert("L").point(lambda level: 255 * (level > 127))
    assert kiwi.box == pytest.approx([at / side for at, side in zip(upright.getbbox(), 2 * upright.size, strict=True)])
    assert (kiwi.name, kiwi.mass_g, orange) == ("kiwi", 92, Food(name="orange", box=(0, 0, 1, 1), mass_g=222))


def test_real_foods_add_up_to_their_dishes(real_data):
    samples = read_dataset(real_data / "ecustfd").samples
    assert sum(len(s.foods) for s in samples) == sum(f.box is not None for s in samples for f in s.foods) == 1302
    assert all(sum(f.mass_g for f in s.foods) == pytest.approx(s.labels["mass_g"]) for s in samples)
