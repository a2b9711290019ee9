import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from conftest import command, write_csv
from portion_toolkit.clouds.adding import add_clouds
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.errors import InputError
from portion_toolkit.training import train
from tiny_models import zoedepth

BOX = [0.12, 0.08, 0.04]
HEADER = ["photo", "mass_g", "cloud", "cloud_is_metric", "depth", "depth_unit_m", "focal_px", "frame_width_cm"]


def sides(cloud):
    return np.ptp(cloud.points, axis=0)


@pytest.fixture
def ball(tmp_path):
    """Half a ball of 5 cm radius, on a table 40 cm from a camera that is tilted by 25 degrees. Depth is in mm."""
    x, y = np.meshgrid((np.arange(320) - 159.5) / 280, (np.arange(240) - 119.5) / 280)
    rays, centre = np.stack([x, y, np.ones_like(x)], -1), np.array([0, 0, 400])
    normal = np.array([0, math.sin(math.radians(25)), math.cos(math.radians(25))])
    table, along, length = centre @ normal / (rays @ normal), rays @ centre, (rays**2).sum(-1)
    inside = along**2 - length * (400**2 - 50**2)
    depth = np.minimum(table, np.where(inside > 0, (along - np.sqrt(inside.clip(0))) / length, np.inf))
    mask = depth < table
    depth[::9, ::7], depth[4::9, ::7] = 0, 65535
    Image.fromarray(depth.round().astype(np.uint16)).save(tmp_path / "depth.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.new("RGB", (640, 480)).save(tmp_path / "photo.jpg")
    return Sample(
        photo=tmp_path / "photo.jpg", ref="ball", depth=tmp_path / "depth.png", depth_unit_m=1e-3, focal_px=560
    )


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb"])
def test_a_mesh_keeps_its_size_and_stands_up(tmp_path, suffix):
    trimesh.creation.box(np.array(BOX)[[0, 2, 1]] if suffix == "glb" else BOX).export(path := tmp_path / f"a.{suffix}")
    sample = Sample(photo=path, ref="", cloud=path, cloud_is_metric=True)
    assert load_cloud(sample).metric and sides(load_cloud(sample)) == pytest.approx(BOX, abs=1e-4)
    free = load_cloud(replace(sample, cloud_is_metric=False))
    assert not free.metric and sides(free) == pytest.approx([1, 2 / 3, 1 / 3], abs=1e-3)


def test_a_small_cloud_is_repeated_and_nothing_is_invented(tmp_path):
    points = np.random.default_rng(0).random((50, 3)) / 10
    trimesh.PointCloud(points).export(path := tmp_path / "a.ply")
    found = load_cloud(Sample(photo=path, ref="", cloud=path, cloud_is_metric=True)).points
    assert len(found) == 1024
    np.testing.assert_allclose(
        np.unique(found - found.min(0), axis=0), np.unique(points - points.min(0), axis=0), atol=1e-6
    )


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(b"ply\nformat nonsense"), "cannot be read as a scan"),
        (lambda path: path.write_bytes(b""), "cannot be read as a scan"),
        (trimesh.PointCloud(np.ones((99, 3))).export, "1 distinct points"),
        (trimesh.PointCloud(np.full((99, 3), np.nan)).export, "0 distinct points"),
        (trimesh.creation.box(1000 * np.array(BOX)).export, "120 m across"),
    ],
)
def test_a_broken_scan_is_an_error(tmp_path, write, cause):
    write(path := tmp_path / "a.ply")
    with pytest.raises(InputError, match=cause):
        load_cloud(Sample(photo=path, ref="", cloud=path, cloud_is_metric=True))


@pytest.mark.parametrize(
    "known", [{}, {"focal_px": None, "frame_width_cm": 45.7}, {"depth_unit_m": None, "frame_width_cm": 45.7}]
)
def test_a_depth_map_gives_true_sizes_from_any_two_of_unit_focal_length_and_frame_width(ball, known):
    for mask in (None, ball.photo.with_name("mask.png")):
        cloud = load_cloud(replace(ball, mask=mask, **known))
        assert cloud.metric and sides(cloud) == pytest.approx([0.1, 0.095, 0.048], abs=0.007)
        assert cloud.heights.max() == pytest.approx(0.05, abs=0.002) and not cloud.heights[:40].any()


def test_a_depth_map_with_no_unit_and_no_frame_width_is_scale_free(ball):
    cloud = load_cloud(replace(ball, depth_unit_m=None))
    assert not cloud.metric and cloud.heights is None and sides(cloud).max() == pytest.approx(1)


def test_a_metric_depth_map_outranks_a_scale_free_scan(ball):
    trimesh.creation.box(BOX).export(scan := ball.photo.with_name("a.obj"))
    assert sides(load_cloud(replace(ball, cloud=scan))) == pytest.approx(sides(load_cloud(ball)))
    both = load_cloud(replace(ball, cloud=scan, cloud_is_metric=True))
    assert sides(both) == pytest.approx(BOX, abs=1e-4) and both.heights.any()


@pytest.mark.parametrize(
    ("image", "change", "cause"),
    [
        (None, {"depth_unit_m": 1}, "400 m away"),
        (None, {"focal_px": None}, "needs focal_px or frame_width_cm"),
        (None, {"focal_px": 26}, "pixels of the photo"),
        (Image.new("I;16", (320, 240)), {}, "no valid depth"),
        (Image.new("I;16", (320, 240), 400), {}, "0 distinct points of food"),
        (Image.new("I;16", (240, 320), 400), {}, "cannot cover its upright photo"),
        (Image.new("RGB", (320, 240), "red"), {}, "a picture, not a depth map"),
    ],
)
def test_a_broken_depth_map_is_an_error(ball, image, change, cause):
    if image:
        image.save(ball.depth)
    with pytest.raises(InputError, match=cause):
        load_cloud(replace(ball, **change))


def test_nutrition5ks_depth_maps_whatever_their_unit(real_data):
    clouds = [load_cloud(sample) for sample in read_dataset(real_data / "nutrition5k").samples if sample.depth]
    assert len(clouds) == 3
    assert all(cloud.metric and 0.2 < sides(cloud).max() < 0.5 and 0.02 < sides(cloud)[2] < 0.16 for cloud in clouds)


def test_the_command_caches_follows_changes_and_never_fills_in_a_cloud(ball, tmp_path):
    trimesh.creation.box(BOX).export(tmp_path / "a.glb")
    (tmp_path / "bad.ply").write_text("no")
    rows = [[1, "a.glb", "TRUE"], [2, "a.glb"], [3, "", "", "depth.png", 0.001, 560], [4, "bad.ply"], [5]]
    sheet = write_csv(tmp_path / "labels.csv", [HEADER, *(["photo.jpg", *row] for row in rows)])
    first = command("data", "clouds", sheet, "--json")
    added = json.loads(first.stdout)
    assert first.exit_code == 2 and [added[key] for key in ("metric", "scale_free", "without", "cached")] == [
        2,
        1,
        2,
        0,
    ]
    assert len(added["broken"]) == 1 and added["broken"][0].startswith("row 5: ")
    samples = read_dataset(tmp_path / "with-clouds").samples
    assert [s.labels["mass_g"] for s in samples] == [1, 2, 3, 4, 5]
    assert [s.cloud and load_cloud(s).metric for s in samples] == [True, False, True, None, None]

    assert add_clouds(sheet).cached == 3
    trimesh.creation.box(2 * np.array(BOX)).export(tmp_path / "a.glb")
    assert add_clouds(sheet).cached == 1
    assert sides(load_cloud(read_dataset(tmp_path / "with-clouds").samples[0])).max() == pytest.approx(0.24)
    (tmp_path / "with-clouds/labels.csv").write_text("photo\nmine.jpg")
    with pytest.raises(InputError, match="has been edited"):
        add_clouds(sheet)
    with pytest.raises(InputError, match="already holds"):
        add_clouds(sheet, tmp_path)


def test_training_stops_at_a_users_broken_cloud(scenes, tiny_portionnet, tmp_path):
    (tmp_path / "bad.ply").write_text("no")
    Image.new("RGB", (64, 48)).save(tmp_path / "photo.jpg")
    sheet = write_csv(tmp_path / "labels.csv", [["photo", "cloud", "split"], ["photo.jpg", "bad.ply", "train"]])
    with pytest.raises(InputError, match=r"dataset 2, row 2: .*bad.ply cannot be read"):
        train([scenes, sheet], tmp_path / "run", recipe=tiny_portionnet)


def test_estimated_depth_is_metric_only_with_a_frame_width(ball, tmp_path, monkeypatch):
    """A small ZoeDepth runs, and the ball's depth, four times too far, is put in place of its random answer."""
    from transformers import ZoeDepthForDepthEstimation

    zoedepth(tmp_path / "model")
    depth, forward, calls = np.array(Image.open(ball.depth), np.float32), ZoeDepthForDepthEstimation.forward, []
    depth = np.where((depth == 0) | (depth == 65535), np.roll(depth, 1, 1), depth)

    def answer(self, pixels):
        calls.append(found := forward(self, pixels))
        assert found.predicted_depth.shape == (1, 96, 128)
        found.predicted_depth = torch.from_numpy(depth / 250)[None]
        return found

    monkeypatch.setattr(ZoeDepthForDepthEstimation, "forward", answer)
    rows = [["photo", "mass_g", "frame_width_cm"], ["photo.jpg", 1, 45.7], ["photo.jpg", 2, ""]]
    with pytest.raises(InputError, match="Add --estimate"):
        add_clouds(sheet := write_csv(tmp_path / "labels.csv", rows))
    for _ in range(2):
        added = add_clouds(sheet, estimate=True, depth_model=str(tmp_path / "model"), depth_size=128)
    metric, free = map(load_cloud, read_dataset(added.sheet).samples)
    assert len(calls) == 1 and metric.metric and not free.metric
    assert sides(metric)[0] == pytest.approx(0.1, abs=0.01)
