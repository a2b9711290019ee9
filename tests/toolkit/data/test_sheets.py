"""Label sheets as spreadsheets save them."""

import csv
import io
import unicodedata

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import command
from portion_toolkit.data import Dataset, Sample, read_dataset, read_with_faults
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)
A, B = "photos/a.jpg", "photos/é 午.JPG"


def with_photos(folder):
    (folder / "photos").mkdir()
    for name in (A, B):
        (folder / name).write_bytes(name.encode())
    return folder


@pytest.fixture
def folder(tmp_path):
    return with_photos(tmp_path)


@pytest.fixture(scope="module")
def reused(tmp_path_factory):
    return with_photos(tmp_path_factory.mktemp("sheets"))


def save(path, content):
    if isinstance(content, str):
        path.write_bytes(content.encode())
        return path
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in content.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


def labels(path):
    return [dict(sample.labels) for sample in read_dataset(path).samples]


@pytest.mark.parametrize(
    "text",
    [
        f"photo,mass_g,energy_kcal\n{A},1250,12.5\n{B},,0",
        f"\ufeffMeals, May;;\r\n;;\r\nPhoto ;Weight (g);Calories\r\n{A};1.250;12,5\r\n;;\r\n{B};;0\r\n",
        f"sep=;\nImage;Weight, g;Energy [kcal];Energy (kJ)\n{A};1\u00a0250;12,5;52\n{B};;0;0",
        f'Photos\n"File name"\t"Weight\nin kg"\tEnergy (kJ)\n{A}\t1.25\t52.3\n{B}\t\t0',
        f'photo, notes, mass_g, total_calories\r{A}, "soup, cold", "1,250", 12.5 kcal\r{B}, , , 0',
        f'photo,mass_g,energy_kcal\n{A},"1,25 kg","12,5"\n{unicodedata.normalize("NFD", B)},,0',
        'photo,mass_g,energy_kcal\nPhotos\\A.JPG,1250,12.5\n"""C:\\Users\\ann\\photos\\é 午.jpg""",,0',
        f"photo,Calories,mass_g,energy_kcal,Weight,Fat %,Fat per 100 g\n{A},7,1250,12.5,7,7,7\n{B},7,,0,7,7,7",
    ],
)
def test_the_same_dataset_however_it_was_saved(folder, text):
    save(folder / "Labels.CSV", text)
    assert labels(folder) == [pytest.approx({"mass_g": 1250, "energy_kcal": 12.5}), {"energy_kcal": 0}]
    assert [sample.photo for sample in read_dataset(folder).samples] == [folder / A, folder / B]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Lunch\n\nphoto;mass_g\n{A};1.250", 'row 4: mass_g is "1.250", which may be 1.25 or 1250'),
        (f"photo;mass_g;fat_g\n{A};1,250;1.5\n{B};9;1,5", "row 2: .*may be 1.25 or 1250"),
        (f"Lunch\nPhoto,Weight,Calories\n{A},12,9", r'row 2: "Weight" has no unit: write it as in "Weight \(g\)"'),
        (f"photo;Weight (g);Mass (g)\n{A};1;2", "row 1: .* could both be mass_g"),
        (f"image,file,mass_g\n{A},{A},1", "row 1: .* could both be photo"),
        (f"photo,mass_g,mass_g\n{A},1,2", "more than one `mass_g`"),
        (f"photo,mass_g\n{A},12 ml", 'row 2: mass_g is "12 ml"'),
        (f'photo,food\n{A},pie\n{B},"pie', "row 3: a quotation mark"),
        ("photo\nC:\\mon\\photos\\a.jpg\nC:\\tue\\photos\\a.jpg", "row 3: .* would both be"),
        (f"photo\n{'x' * 5000}.jpg", "row 2: there is no photo"),
        ("dish,grams\nsoup,300", "no `photo` column.* dish,grams"),
        ("", "it is empty"),
    ],
)
def test_what_is_ambiguous_is_named(folder, text, message):
    with pytest.raises(InputError, match=message):
        read_dataset(save(folder / "labels.csv", text))


def test_a_plain_csv_is_taken_at_its_word(folder):
    result = command("data", "check", save(folder / "labels.csv", f"photo,weight\n{A},photo;mass_g;fat_g"))
    assert 'row 1: not using the columns weight. "weight" has no unit' in result.stderr and labels(folder) == [{}]
    assert labels(save(folder / "labels.csv", f"photo,mass_g\n{A},1.250")) == [{"mass_g": 1.25}]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_other_encodings_are_refused_with_the_remedy(folder, encoding, line):
    (folder / "labels.csv").write_bytes(f"photo,food\n{A},crème".encode(encoding))
    result = command("data", "check", folder)
    assert result.exit_code == 2 and f'line {line}. Save it as "CSV UTF-8"' in result.stderr


def test_a_workbook_with_notes_merged_cells_and_its_foods(folder):
    dishes = [["May"], [], [None, "Photo", "Weight (g)", "Group"], [None, A, 1.25, 7], [None, B, "12,5"]]
    foods = [["Image", "Food", "Weight (oz)"], [A, "rice", 1], [None, "egg"]]
    path = save(folder / "labels.xlsx", {"Notes": [["hello"]], "Foods": foods, "May": dishes})
    book = openpyxl.load_workbook(path)
    book["May"].merge_cells("D4:D5")
    book["Foods"].merge_cells("A2:A3")
    book.save(path)
    first, second = read_dataset(folder).samples
    assert [(s.ref, s.labels["mass_g"], s.group) for s in (first, second)] == [
        ("row 4", 1.25, "7"),
        ("row 5", 12.5, "7"),
    ]
    assert first.foods == (Food(name="rice", mass_g=28.349523125), Food(name="egg"))


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [["photo", "mass_g"], [A, "#DIV/0!"]]}, "row 2: mass_g is the error #DIV/0!"),
        ({"a": [["photo", "mass_g"], [A, True]]}, 'row 2: mass_g is "True"'),
        ({"a": [["photo", "mass_g"], [A, "=1+2"]]}, "cell B2 has never been calculated"),
        ({"May": [["photo"], [A]], "June": [["photo"], [B]]}, 'sheets May, June. Name the one to use "labels"'),
    ],
)
def test_a_workbook_loses_nothing_silently(folder, sheets, message):
    with pytest.raises(InputError, match=message):
        read_dataset(save(folder / "meals.xlsx", sheets))


def test_foods_are_read_as_labels_are_and_a_table_of_nutrients_is_passed_over(folder):
    save(folder / "labels.csv", f"photo\n{A}")
    save(folder / "foods.csv", "Photo;Ingredient;Weight (g);X0;Y0;X1;Y1\r\nphotos\\a.jpg;rice;90,5;0;0,1;0,5;1")
    assert read_dataset(folder).samples[0].foods == (Food(name="rice", mass_g=90.5, box=(0, 0.1, 0.5, 1)),)
    save(folder / "foods.csv", f"photo,name,weight\n{A},rice,90")
    with pytest.raises(InputError, match=r"foods\.csv, row 1: .* has no unit"):
        read_dataset(folder)
    save(folder / "foods.csv", "name,kcal\nrice,130")
    assert read_dataset(folder).samples[0].foods == ()


@SEEDED
@given(
    st.lists(st.one_of(st.none(), st.integers(0, 99_999_99)), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
    st.integers(0, 3),
)
def test_a_number_is_read_right_or_its_row_is_named(reused, amounts, separator, marks, decimals):
    amounts = [amount and round(amount / 100, decimals) for amount in amounts]
    local = str.maketrans({".": marks[0], ",": marks[1]})
    rows = [[A, "" if amount is None else f"{amount:,.{decimals}f}".translate(local)] for amount in amounts]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["photo", "mass_g"], *rows])
    dataset = read_with_faults(save(reused / "numbers.csv", text.getvalue()))
    if (separator, marks, decimals) != (",", (",", "."), 0):  # which no reader could tell from three decimals
        assert all(s.labels.get("mass_g") == amounts[int(s.ref.split()[1]) - 2] for s in dataset.samples)
    assert len(dataset.samples) + sum("which may be" in fault for fault in dataset.faults) == len(amounts)
    assert not dataset.faults or decimals in (0, 3)


NAMES = st.text('=+-@,;"\n aé午1', min_size=1, max_size=6).map(str.strip).filter(bool)
GRAMS = st.one_of(st.none(), st.floats(0, 9999))
BOXES = st.one_of(st.none(), st.tuples(*2 * [st.floats(0, 0.4)], *2 * [st.floats(0.5, 1)]))


@SEEDED
@given(
    st.lists(st.builds(Food, name=NAMES, mass_g=GRAMS, box=BOXES), max_size=3, unique_by=lambda f: f.name), NAMES, GRAMS
)
def test_what_is_written_is_read_back_and_runs_no_formula(reused, foods, name, grams):
    known = {"labels": {} if grams is None else {"mass_g": grams}, "food": name, "group": name, "foods": tuple(foods)}
    (out := reused / "copy").mkdir(exist_ok=True)
    (sample,) = read_dataset(
        sheet.write(out, Dataset(sheet.SOURCE, [Sample(photo=reused / B, ref="", **known)]))
    ).samples
    assert {key: getattr(sample, key) for key in known} == known and sample.photo.samefile(reused / B)
    for path in out.glob("*.csv"):
        assert not any(
            cell.startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(path.read_text("utf-8"))) for cell in row
        )


@SEEDED
@given(st.lists(st.sampled_from([*',;\t\n\r"\0 .-e1', "photo", "mass_g", "split", A, "C:\\", "..", "kg"])).map("".join))
def test_any_text_gives_a_dataset_or_a_message(reused, text):
    try:
        dataset = read_with_faults(save(reused / "noise.csv", f"photo,mass_g\n{text}"))
    except InputError as error:
        assert str(error).startswith(str(reused / "noise.csv"))
    else:
        assert all(fault.startswith("row ") for fault in dataset.faults)
        assert all(s.photo.is_file() and s.labels.get("mass_g", 0) >= 0 for s in dataset.samples)
