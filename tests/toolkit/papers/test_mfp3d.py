import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import torch
import trimesh
from PIL import Image

from conftest import command, write_csv
from portion_export import evaluate, predict
from portion_toolkit.clouds.estimate import DepthEstimator
from portion_toolkit.clouds.segment import Segmenter, food_chances, joined, prompts_for
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.point_clouds.masks import fitted_mask
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.io.photo import load_photo
from portion_toolkit.models.encoders import planar
from portion_toolkit.papers.mfp3d.reconstruction import given_cloud, lifted
from portion_toolkit.training import train
from portion_toolkit.training.pretrained import food_finder


@pytest.fixture(scope="module")
def recipe(tiny_mfp3d):
    return tiny_mfp3d


@pytest.fixture(scope="module")
def unmasked(tmp_path_factory, few_scenes):
    dataset = read_dataset(few_scenes)
    samples = [replace(sample, mask=None, cloud=None, depth=None) for sample in dataset.samples]
    return sheet.write(tmp_path_factory.mktemp("unmasked"), replace(dataset, samples=samples))


@pytest.fixture(scope="module")
def run(tmp_path_factory, unmasked, recipe):
    train(unmasked, run := tmp_path_factory.mktemp("run"), recipe=recipe)
    return run


def test_it_answers_one_photo_as_it_answers_a_dataset(run, unmasked, recipe, tmp_path):
    assert evaluate(run, data=unmasked, per_photo=tmp_path / "rows.csv").given == []
    photo, _, _, mass = (tmp_path / "rows.csv").read_text(encoding="utf-8-sig").splitlines()[1].split(",")[:4]
    line = json.loads(command("predict", photo, "--model", run, "--json").stdout)
    assert line["estimate"]["mass_g"] == float(mass) > 0
    assert recipe.segmenter not in (run / "card.json").read_text()


def test_masks_and_clouds_are_made_once_until_the_photo_or_the_model_changes(run, unmasked, monkeypatch, tmp_path):
    calls, model, sample = [], load_checkpoint(run), read_dataset(unmasked).samples[0]
    for kind, name in ((Segmenter, "__call__"), (DepthEstimator, "of_image")):
        real = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given, real=real, kind=kind: calls.append(kind) or real(*given))
    pixels = load_photo(sample.photo, model.card.image_size)
    model.answer_sample(sample, pixels)
    assert calls == []
    model.answer_sample(sample, pixels // 2)
    assert calls == [Segmenter, DepthEstimator]
    model = load_checkpoint(run)
    model.model.finder.head.amount.bias[0] += 1e-3
    model.answer_sample(sample, pixels)
    assert calls[2] is Segmenter


def test_gradients_reach_both_encoders(run):
    model = load_checkpoint(run).model.train()
    model.regress(model.features(model.encode(255 * torch.rand(4, 3, 64, 64)), torch.randn(4, 64, 3))).sum().backward()
    idle = {name.split(".")[0] for name, p in model.named_parameters() if p.grad is None or not p.grad.any()}
    assert idle == {"finder"}


def test_a_scan_s_size_is_what_it_learns_from(tmp_path, recipe):
    """Cubes of many sizes: once normalised, they are all one cube."""
    rows = [["photo", "volume_ml", "cloud", "cloud_is_metric"]]
    for n, side in enumerate(np.linspace(3, 8, 60)):
        Image.new("RGB", (32, 24), (n, 0, 0)).save(tmp_path / f"{n}.png")
        trimesh.creation.box([side / 100] * 3).export(tmp_path / f"{n}.ply")
        rows.append([f"{n}.png", side**3, f"{n}.ply", True])
    data, found = write_csv(tmp_path / "labels.csv", rows), {}
    for cloud in ("scanned", "normalised"):
        train(
            data,
            tmp_path / cloud,
            recipe=replace(recipe, cloud=cloud, rgb=False, points=32, epochs=10, learning_rate=5e-3),
        )
        scores = evaluate(tmp_path / cloud, data=data, split="all")
        found[cloud] = scores.quantities["volume_ml"].model["pmae"].value
    assert found["scanned"] < found["normalised"] / 2 and scores.given == ["the dataset's clouds"]
    (answer,) = predict(tmp_path / "0.png", tmp_path / "scanned")
    assert answer.status == "error" and "--cloud depth needs only the photo" in answer.reason


def test_the_kinds_of_cloud(tmp_path):
    trimesh.creation.box([0.08, 0.04, 0.02]).export(tmp_path / "box.obj")
    sample = Sample(photo=tmp_path, ref="row 2", cloud=tmp_path / "box.obj", cloud_is_metric=True)
    sides = {kind: np.ptp(given_cloud(sample, kind), axis=0) for kind in ("scanned", "normalised", "mesh")}
    assert np.array(list(sides.values())) == pytest.approx(np.array([[0.8, 0.4, 0.2], [1, 1, 1], [1, 0.5, 0.25]]))
    with pytest.raises(InputError, match="row 2 is not metric"):
        given_cloud(replace(sample, cloud_is_metric=False), "scanned")
    depth, mask = np.full((30, 40), 10_000, np.uint16), np.zeros((30, 40), bool)
    depth[10:15], mask[10:21, 5:26] = 9_500, True
    assert np.ptp(lifted(depth, mask), axis=0) == pytest.approx([2, 1, 0.2]) and not lifted(depth, ~mask & mask).any()


def test_outlines_of_food_are_joined_and_the_plate_is_not():
    food, outlines = torch.zeros(6, 8), torch.full((4, 48, 64), -5.0)
    food[1:3, 1:3] = food[3:5, 5:7] = food[4:, :2] = 1
    outlines[0, 8:24, 8:24] = outlines[1, 24:40, 40:56] = outlines[2, 2:46, 2:62] = outlines[0, 44, 30] = 5
    outlines[3, 32:, :16] = 0.5  # SAM is unsure of it
    mask = joined(outlines, food, (48, 64))
    assert mask.sum() == 2 * 16 * 16 and mask[8:24, 8:24].all()


def test_the_starter_points_sam_at_the_food(scenes):
    finder, _ = food_finder()
    hits = []
    for sample in read_dataset(scenes).samples[:20]:
        image = planar(torch.from_numpy(load_photo(sample.photo, (256, 192)))[None])
        x, y = (256 * prompts_for(food_chances(finder, image))).long().T
        hits.append(fitted_mask(sample, (256, 192))[y, x].mean())
    assert np.mean(hits) > 0.5


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    """MetaFood3D, TripoSR's meshes of its photos, and SimpleFood45, all tiny."""
    root, book, random = tmp_path_factory.mktemp("public"), openpyxl.Workbook(), np.random.default_rng(0)

    def picture(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(255, size=(48, 64, 3), dtype=np.uint8)).save(path)

    def box(path, height):
        path.parent.mkdir(parents=True)
        trimesh.creation.box([0.05, 0.04, height]).export(path)

    columns = ["Weight (g)", "Energy (Kcal)", "Protein (g)", "Fat (g)", "Carbs (g)", "Volume"]
    book.active.append(["Object_name", "Food_Type", "FNDDS Food Code", *columns])
    rows = [["image", "label", "weight", "volume", "energy"]]
    for n in range(10):
        food = ("carrot", "pie")[n % 2]
        book.active.append([food, item := f"{food}_{n}", 1, 100 + n, 50 + n, 1, 2, 3, 90 + n])
        box(root / f"meta/3D_Mesh/{food}/{item}/a.obj", 0.01 + n / 100)
        for view in range(2):
            picture(root / f"meta/RGBD_videos/{food}/{item}/original/{view}.jpg")
            picture(root / f"meta/RGBD_videos/{food}/{item}/masks/{view}.jpg")
            box(root / f"meshes/{food}/{item}/original/{view}/0/mesh.obj", 0.03)
        picture(root / f"simple/{n}.jpg")
        rows.append([f"{n}.jpg", "Apple", 80 + n, 70 + n, 40 + n])
    book.save(root / "meta/labels.xlsx")
    write_csv(root / "simple/labels.csv", rows)
    return root


def test_meshes_are_found_by_their_photos(public, tmp_path):
    done = command("data", "clouds", public / "meta", "--meshes", public / "meshes", "--out", tmp_path, "--json")
    assert json.loads(done.stdout)["scale_free"] == 20
    done = command("data", "clouds", public / "meta", "--meshes", public / "simple", "--out", tmp_path)
    assert done.exit_code == 2 and str(public / "simple/carrot/carrot_0/original/0.obj") in done.stderr


@pytest.mark.parametrize(
    ("paper", "rows"),
    [
        ("mfp3d", ["scanned", "normalised", "depth", "mesh", "mesh + RGB", "depth + RGB, trained on SimpleFood45"]),
        ("portionnet", ["RGB", "RGB+PC", "RGB, tested on SimpleFood45"]),
    ],
)
def test_one_command_gives_a_paper_s_tables(
    paper, rows, public, recipe, tiny_portionnet, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[3] / "benchmarks"), *sys.path])
    import papers

    monkeypatch.setattr(papers, "MFP3D", replace(recipe, points=32, image_size=(64, 64)))
    monkeypatch.setattr(papers, "PORTIONNET", tiny_portionnet)
    others = ["--simplefood45", public / "simple", "--meshes", public / "meshes", *["--cpu"] * (paper == "mfp3d")]
    papers.main([paper, *map(str, [public / "meta", tmp_path, *others])])
    table = {
        cells[1].strip(): cells[2:6] for cells in (line.split("|") for line in capsys.readouterr().out.splitlines())
    }
    assert all(float(cell.split()[0]) > 0 for row in ["guessing the mean", *rows] for cell in table[row])
    sides = {(sample.group, sample.split) for sample in read_dataset(tmp_path / "data").samples}
    assert len(sides) == 10 and sum(split == "test" for _, split in sides) == 2
