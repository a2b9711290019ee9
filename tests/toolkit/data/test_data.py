from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import write_csv
from portion_toolkit.artifact.card import Seen
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.splits import cut, unseen, without_leaks
from portion_toolkit.errors import InputError


def sheet(folder, rows):
    for name in "abcdef":
        (folder / f"{name}.jpg").write_text(name)
    return write_csv(folder / "labels.csv", rows)


def sample(photo, group, split=None, guessed=False):
    return Sample(
        photo=Path(str(photo)),
        ref=str(photo),
        fingerprint=str(photo),
        group=str(group),
        split=split,
        group_is_guessed=guessed,
    )


def test_empty_cell_is_missing_not_zero(tmp_path):
    sheet(
        tmp_path, [["\ufeffPhoto", " Mass_g ", "energy_kcal"], ["a.jpg", "120", ""], [], ["b.jpg", "", "0"], ["c.jpg"]]
    )
    samples = read_dataset(tmp_path).samples
    assert [(s.ref, s.labels) for s in samples] == [
        ("row 2", {"mass_g": 120}),
        ("row 4", {"energy_kcal": 0}),
        ("row 5", {}),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["gone.jpg", "1", "1", ""], "no photo at"),
        (["a.jpg", "-5", "1", ""], "mass_g is -5"),
        (["a.jpg", "1,500", "1", ""], 'mass_g is "1,500", which may be 1.5 or 1500'),
        (["a.jpg", "nan", "1", ""], 'mass_g is "nan"'),
        (["a.jpg", "100", "5000", ""], "pure fat"),
        (["a.jpg", "1", "1", "holdout"], 'split is "holdout"'),
        (["a.jpg", "1", "5", "20", "train"], "5 cells"),
    ],
)
def test_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"row 3: .*{cause}"):
        read_dataset(sheet(tmp_path, [["photo", "mass_g", "energy_kcal", "split"], ["b.jpg", "1", "1", ""], row]))


def test_without_groups_equal_labels_are_one_plate(tmp_path):
    path = sheet(
        tmp_path, [["photo", "mass_g"], ["a.jpg", "10"], ["b.jpg", "10.0"], ["c.jpg", "11"], ["d.jpg"], ["e.jpg"]]
    )
    a, b, *others = (s.group for s in read_dataset(path).samples)
    assert a == b and len({a, *others}) == 4


def test_nutrition5k_layout(tmp_path):
    dishes = {
        "dish_1000": "100,200,1,2,3",
        "dish_1060": "0,50,0,0,0,i1,rice,20,26,1,5,2,i2,oil,30,200,20,0,0",
        "dish_2000": "9486,159,1,1,1",
        "dish_3000": "10,20,1,1,1",
        "dish_3010": "10,30,1,1,1",
    }
    for dish in dishes:
        (folder := tmp_path / "imagery/realsense_overhead" / dish).mkdir(parents=True)
        (folder / ("rgb.png" if dish == "dish_1000" else "rgb.jpg")).write_text(dish)
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/dish_metadata_cafe1.csv").write_text("".join(f"{k},{v}\n" for k, v in dishes.items()))
    (splits := tmp_path / "dish_ids/splits").mkdir(parents=True)
    (splits / "depth_train_ids.txt").write_text("\n".join(list(dishes)[:4]))
    (splits / "depth_test_ids.txt").write_text("dish_3010\n")
    samples = read_dataset(tmp_path).samples
    assert [(s.ref, s.group, s.split) for s in samples] == [
        ("dish_1000", "dish_1000", "train"),
        ("dish_1060", "dish_1000", "train"),
        ("dish_3000", "dish_3000", "train"),
        ("dish_3010", "dish_3010", "test"),
    ]
    assert samples[1].labels == {"energy_kcal": 226, "mass_g": 50, "fat_g": 21, "carb_g": 5, "protein_g": 2}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 40)), max_size=60), st.integers(0, 9))
def test_no_group_or_photo_is_in_two_splits(pairs, seed):
    samples = [sample(photo, group) for photo, group in [*pairs, (100, 100), (101, 101), (102, 102)]]
    splits = cut(samples, Seen(), seed)
    assert all(splits.values()) and sum(map(len, splits.values())) == len(samples)
    for key in ("group", "fingerprint"):
        sides = [{getattr(s, key) for s in part} for part in splits.values()]
        assert sum(map(len, sides)) == len(set.union(*sides))
    assert {s.ref for s in cut(samples[::-1], Seen(), seed)["test"]} == {s.ref for s in splits["test"]}


@pytest.mark.parametrize(
    ("twin", "cause"), [(sample("x", 0, "test"), "one group"), (sample(0, "x", "test"), "one photo")]
)
def test_a_leak_in_the_users_splits_is_refused(twin, cause):
    with pytest.raises(InputError, match=cause):
        cut([*(sample(n, n, "train") for n in range(9)), twin], Seen(), 0)


def test_equal_labels_across_splits_leave_training():
    samples = [sample(n, n, "train", guessed=True) for n in range(9)] + [sample("x", 0, "test", guessed=True)]
    splits = cut(samples, Seen(), 0)
    assert [s.ref for s in splits["test"]] == ["x"]
    assert "0" not in {s.ref for s in splits["train"] + splits["val"]}


def test_what_the_starting_model_knows_is_not_held_out():
    splits = cut([sample(n, n) for n in range(30)], Seen(train=[str(n) for n in range(20)]), 0)
    assert splits["test"] and all(int(s.ref) >= 20 for s in splits["val"] + splits["test"])


def test_one_plate_is_too_few():
    with pytest.raises(InputError, match="Too few plates"):
        cut([sample(n, "same") for n in range(9)], Seen(), 0)


def test_unseen_leaves_out_whole_plates():
    samples = [sample("a", 1), sample("b", 1), sample("c", 2), sample("d", 3), sample("e", 4, "train")]
    seen = Seen(train=["a"], val=["c"])
    found = {split: [s.ref for s in unseen(samples, seen, split)] for split in ("test", "val", "train", "all")}
    assert found == {"test": ["d"], "val": ["c"], "train": ["e"], "all": ["c", "d", "e"]}


def test_beside_real_labels_rendered_scenes_only_train():
    real = [replace(sample(n, f"plate {n}"), labels={"mass_g": n}) for n in range(30)]
    rendered = [replace(sample(n, f"scene {n}"), labels={"mass_g": n}, rendered=True) for n in range(30, 300)]
    splits = cut(real + rendered, Seen(), 0)
    assert len(splits["test"]) == len(splits["val"]) == 3 and not any(
        s.rendered for s in splits["test"] + splits["val"]
    )
    assert len(cut(rendered, Seen(), 0)["test"]) == 27


def test_a_frame_width_in_another_unit_is_named(tmp_path):
    rows = [["photo", "mass_g", "frame_width_cm"], ["a.jpg", 1, 35], ["b.jpg", 2, 350], ["c.jpg", 3, 0.35]]
    with pytest.raises(InputError, match=r"row 3: frame_width_cm is 350.*\n.*row 4"):
        read_dataset(sheet(tmp_path, rows))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 12), st.sampled_from(["train", "val", "test"]))))
def test_official_splits_lose_their_leaks_and_none_of_their_test_photos(rows):
    samples = [sample(*row) for row in rows]
    kept, named = without_leaks(samples)
    assert len(kept) + len(named) == len(samples)
    assert [s for s in kept if s.split == "test"] == [s for s in samples if s.split == "test"]
    for key in ("group", "fingerprint"):
        assert len({(getattr(s, key), s.split) for s in kept}) == len({getattr(s, key) for s in kept})
    assert without_leaks(kept) == (kept, [])
