import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portion_toolkit.errors import InputError
from portion_toolkit.meals import fndds
from portion_toolkit.meals.nutrients import fetch_fndds, open_table
from tiny_fndds import PORTIONS, VALUES, write_fndds


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    return write_fndds(tmp_path_factory.mktemp("fndds"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def opened(path, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return open_table(path)


@pytest.fixture(scope="module")
def table(book, tmp_path_factory):
    return opened(book, tmp_path_factory)


@pytest.fixture
def server(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=write_fndds(tmp_path / "served"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.005,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_an_entry_has_amounts_under_the_projects_names(table):
    amounts = table.match("white rice").amounts(200)
    assert list(amounts) == table.nutrients
    assert list(amounts.items()) == [
        *{"energy_kcal": 260, "fat_g": 1, "carb_g": 56, "protein_g": 6, "iron_mg": 2.4, "vitamin_d_ug": 0}.items(),
        *{"vitamin_b12_ug": 0, "folate_dfe_ug": 18, "fatty_acid_22_6_n3_g": 0}.items(),
    ]


def test_density_spans_the_cups_of_the_food_as_served(table):
    assert table.match("white rice").density == pytest.approx((0.85 * 160 / 236.6, 1.15 * 200 / 236.6), abs=0.001)
    assert table.match("apple").density is None


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Steamed white rice", 56000001),
        ("white rice with butter", 56000002),
        ("a bowl of basmati rice", 56000003),
        ("chicken fried rice", 58000001),
        ("grilled chicken breast with herbs", 24000001),
        ("breaded chicken breasts", 24000002),
        ("turkey salad", 27000001),
        ("grated cheddar", 14000001),
        ("havarti", 14000002),
        ("parmesan cheese", 14000003),
        ("chocolate milk", 11000001),
        ("milk chocolate", 91000001),
        ("Aubergines", 75000001),
        ("roasted egg plant", 75000002),
        ("eggplant (boiled)", 75000003),
        ("6 cherry tomatoes, halved", 74000001),
        ("brocoli", 72000001),
        ("Granny Smith apple", 63000001),
        ("blueberry muffin", 52000001),
    ],
)
def test_names_as_people_write_them_find_their_entry(table, name, code):
    assert table.match(name).code == code


@pytest.mark.parametrize(
    "name",
    [
        *("", "?!", "米饭", "asdfgh", "plate", "sliced", "plastic apple", "apple peel", "almond flour", "cinnamon"),
        *("cauliflower rice", "uncooked rice", "currants", "pancakes with syrup", "roasted beans", "fried apple"),
        *("cherries and tomatoes", "broccoli with cheese sauce", "rice " * 30),
    ],
)
def test_what_is_not_clearly_an_entry_is_unmatched(table, name):
    assert table.match(name) is None


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["rice", "with", "or", "raw", "fried", "cheese", "(", ","]) | st.text(), max_size=5))
def test_no_name_matches_beside_a_word_that_is_unknown(table, parts):
    table.match(" ".join(parts))
    assert table.match(" ".join([*parts, "xq"])) is None


def test_the_workbooks_are_read_once_and_again_when_either_changes(tmp_path, cache, monkeypatch):
    folder, reads, read = write_fndds(tmp_path / "fndds"), [], fndds._read
    monkeypatch.setattr(fndds, "_read", lambda *books: reads.append(books) or read(*books))
    assert open_table(folder).match("white rice") == open_table(str(folder / VALUES)).match("white rice")
    assert len(reads) == 1
    next(cache.rglob("*.npz")).write_bytes(b"PK\x03\x04 damaged")
    assert open_table(folder).match("white rice").density
    (folder / PORTIONS).unlink()
    assert open_table(folder).match("white rice").density is None
    assert open_table(write_fndds(folder, kcal=99)).match("white rice").per_100g["energy_kcal"] == 99


def test_a_cache_that_cannot_be_written_is_no_fault(book, cache):
    cache.write_text("a file in the way")
    assert open_table(book).match("apple")


def test_a_wrong_path_or_workbook_is_named(tmp_path, book):
    (tmp_path / "notes.xlsx").write_text("not a workbook")
    blank = write_fndds(tmp_path / "blank", kcal=None)
    for path, cause in {
        tmp_path / "missing": "nor a folder",
        tmp_path / "notes.xlsx": "cannot be read",
        book / PORTIONS: "no sheet",
        blank: "Rice, white.*energy.*not an amount",
    }.items():
        with pytest.raises(InputError, match=cause):
            open_table(path)


def test_a_fetch_becomes_the_default_table(server):
    assert open_table() is None
    fetch_fndds(url=server)
    assert open_table().match("white rice").density


@pytest.mark.parametrize("name", [VALUES, PORTIONS])
@pytest.mark.parametrize("content", [None, b"<html>Log in</html>"])
def test_a_failed_fetch_leaves_what_was_there(server, tmp_path, name, content):
    good = fetch_fndds(tmp_path / "good", url=server)
    before = {path.name: path.read_bytes() for path in good.glob("*.xlsx")}
    broken = write_fndds(tmp_path / "served", kcal=99) / name
    broken.write_bytes(content) if content else broken.unlink()
    for out in (good, None):
        with pytest.raises(InputError, match="does not serve"):
            fetch_fndds(out, url=server)
    assert {path.name: path.read_bytes() for path in good.glob("*.xlsx")} == before
    assert open_table() is None


def test_usdas_own_workbooks(real_data, tmp_path_factory):
    table = opened(real_data / "fndds", tmp_path_factory)
    assert len(table.nutrients) == 65
    for name, description in {
        "pan-seared salmon fillet": "Fish, salmon, baked or broiled",
        "courgette": "Summer squash, green, raw",
        "spring rolls": "Egg roll",
        "hard-boiled egg": "Egg, whole, boiled or poached",
        "spaghetti bolognese": "Pasta with tomato-based sauce and meat",
        "green tea": "Tea, hot, leaf, green",
    }.items():
        assert table.match(name).description.startswith(description)
    others = "fork, paper napkin, coffee cup, wine glass, fish tank, rubber duck, coin, hand, food, unknown, chips"
    assert not any(map(table.match, others.split(", ")))
    low, high = table.match("water").density
    assert low < 1 < high < 1.3
