import csv
import io
import json
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from conftest import command
from mock_llm import MockLLM, failure, says
from portion_toolkit.data import read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.meals.detector import EndpointError
from portion_toolkit.meals.labelling import label
from portion_toolkit.meals.vocabulary import known_food
from tiny_fndds import write_fndds


def food(name, grams, box=(100, 200, 600, 900)):
    return {"name": name, "box": box, "mass_g": grams}


def sees(*foods, scene="food", width=30):
    return says(json.dumps({"scene": scene, "frame_width_cm": width, "foods": foods}))


RICE = sees(food("white rice", 150))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for n in range(4):
        Image.new("RGB", (112, 84), (n, 0, 0)).save(tmp_path / "photos" / f"{n}.png")
    return tmp_path / "photos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "meals"


def run(server, photos, out, **settings):
    return label(photos, out, url=server.url, model="qwen3-vl", connections=1, **settings)


def run_command(server, photos, out, *more):
    llm = ["--llm-url", server.url, "--llm-model", "/home/me/qwen3-vl", "--llm-connections", 1]
    return command("data", "label", photos, *llm, "--out", out, *more)


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_the_sheets_hold_each_food_and_totals_that_are_whole_or_empty(photos, out, tmp_path):
    pieces = [food("Dried currants", 30, (0, 0, 100, 100)), food("dried currants", 20, (300, 300, 500, 400))]
    replies = [sees(*pieces, food("cinnamon bread", 100)), sees(food("cinnamon bread", 100), food("zzyzx", 1))]
    with MockLLM(*replies, sees(scene="empty dish"), sees(scene="no food")) as server:
        result = run_command(server, photos, out, "--fndds", write_fndds(tmp_path / "fndds"))
    assert result.exit_code == 0 and "zzyzx (1)" in result.stdout and "3.png: it shows no food" in result.stdout
    dataset = read_dataset(out)
    whole, partly, empty = dataset.samples
    assert whole.foods[0] == Food(name="dried currants", box=(0, 0, 0.5, 0.4), mass_g=50)
    assert whole.labels == {"mass_g": 150, "energy_kcal": 195, "fat_g": 0.7, "carb_g": 42, "protein_g": 4.5}
    assert partly.labels == {"mass_g": 101} and empty.labels == dict.fromkeys(whole.labels, 0)
    assert [row["energy_kcal"] for row in rows(out / "foods.csv")] == ["65.0", "130.0", "130.0", ""]
    assert all(sample.model_labelled and sample.frame_width_cm == 30 for sample in dataset.samples)
    assert dataset.source.name == "Private photos, model-labelled by qwen3-vl"
    assert command("data", "check", out).exit_code == 0


@pytest.mark.parametrize("with_fndds", [False, True])
def test_everyday_foods_and_drinks_need_no_download_and_come_before_fndds(photos, out, tmp_path, with_fndds):
    fndds = write_fndds(tmp_path / "fndds", kcal=500) if with_fndds else None
    with MockLLM(sees(food("White Rice", 200), food("water", 250))) as server:
        assert not run(server, photos / "0.png", out, fndds=fndds).unmatched
    (sample,) = read_dataset(out).samples
    assert sample.labels == pytest.approx({"mass_g": 450, **known_food("white rice").amounts(200)}, abs=0.06)


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (says('{"foods": []}'), "left_out", "no food"),
        (sees(food("crackers", 50), scene="unclear"), "left_out", "cannot be made out"),
        (says("Sorry."), "failed", "instead of JSON"),
        (sees(), "failed", "the grams of none"),
        (sees(food("white rice", 0)), "failed", "the grams of none"),
        (sees(food("white rice", 90), food("peas", None)), "failed", "mass_g"),
        (sees(food("white rice", 90), scene="empty dish"), "failed", "empty dish, but"),
        (sees(scene=["kitchen"]), "failed", "its scene"),
    ],
)
def test_a_photo_without_a_label_is_named_and_never_0_g(photos, out, reply, kind, cause):
    with MockLLM(reply, RICE) as server:
        result = run_command(server, photos, out, "--json")
    (line,) = json.loads(result.stdout)[kind]
    assert "0.png" in line and cause in line and result.exit_code == (2 if kind == "failed" else 0)
    assert [row["photo"] for row in rows(out / "labels.csv")] == [f"../photos/{n}.png" for n in (1, 2, 3)]


def test_a_broken_photo_costs_only_its_row_and_no_label_at_all_is_an_error(photos, out):
    (photos / "0.png").write_text("not a photo")
    with MockLLM(RICE) as server:
        with pytest.raises(InputError, match=r"No photo could be labelled:\n.*0\.png"):
            run(server, photos / "0.png", out)
        assert not (out / "labels.csv").exists()
        assert run(server, [photos, photos / "1.png"], out).photos == 3


@pytest.mark.parametrize(("width", "long_side"), [(20, 40), (0, None), (150, None), ("wide", None)])
def test_the_width_is_of_the_upright_photo_whose_metadata_stays_here(tmp_path, out, width, long_side):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "secret"})
    Image.new("RGB", (112, 56)).save(photo := tmp_path / "secret.jpg", exif=exif, comment="secret")
    with MockLLM(sees(food("white rice", 150), width=width)) as server:
        run(server, photo, out)
    assert read_dataset(out).samples[0].frame_width_cm == long_side
    (request,) = server.requests
    assert Image.open(io.BytesIO(request.photo)).size == (56, 112)
    assert b"secret" not in request.photo and "secret" not in repr(request)
    schema = request.json["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["scene", "frame_width_cm", "foods"]
    assert all(f'"{key}"' in request.prompt for key in [*schema["required"], "name", "box", "mass_g"])


def test_it_resumes_after_an_outage_and_asks_about_no_photo_twice(photos, out):
    with MockLLM(RICE, RICE, failure(429, code="insufficient_quota"), RICE) as server:
        with pytest.raises(EndpointError, match="Stopped at photo 3 of 4"):
            run(server, photos, out)
        assert run(server, photos, out).photos == 4
        (photos / "0.png").unlink()
        assert run(server, photos, out).photos == 3
    assert len(server.requests) == 5


@pytest.mark.parametrize("name", ["labels.csv", "foods.csv"])
@pytest.mark.parametrize("meanwhile", [False, True])
def test_an_edited_sheet_is_never_replaced(photos, out, name, meanwhile):
    def edit(request=None):
        (out / name).write_bytes((out / name).read_bytes().replace(b"150", b"175"))
        return RICE

    with MockLLM(RICE, edit) as server:
        run(server, photos / "0.png", out)
        if not meanwhile:
            edit()
        with pytest.raises(InputError, match="has been edited"):
            run(server, photos, out)
    assert rows(out / name)[0]["mass_g"] == "175.0" and len(server.requests) == (4 if meanwhile else 1)


@pytest.mark.parametrize("name", ["labels.csv", "foods.csv"])
def test_dying_between_the_two_sheets_neither_blocks_a_rerun_nor_hides_an_edit(photos, out, monkeypatch, name):
    def die(scratch, path, replace=Path.replace):
        replace(scratch, path)
        if path.name == name:
            raise KeyboardInterrupt

    with MockLLM(RICE) as server:
        for count in (1, 2):
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(Path, "replace", die)
                run(server, sorted(photos.iterdir())[:count], out)
        (out / name).write_text("mine")
        with pytest.raises(InputError, match="has been edited"):
            run(server, photos, out)


def test_bad_input_is_refused_before_any_photo_is_sent(photos, out, tmp_path):
    (tmp_path / "bare").mkdir()
    with MockLLM(RICE) as server:
        run(server, photos / "0.png", out)
        for given, folder, settings, cause in [
            (tmp_path / "missing", out, {}, "does not exist"),
            (tmp_path / "bare", out, {}, "has no photos"),
            (photos, photos, {}, "already holds"),
            (photos / "1.png", out, {}, r"0\.png, which would be lost"),
            (photos, out, {"fndds": tmp_path / "bare"}, "FNDDS"),
        ]:
            with pytest.raises(InputError, match=cause):
                run(server, given, folder, **settings)
    assert len(server.requests) == 1
