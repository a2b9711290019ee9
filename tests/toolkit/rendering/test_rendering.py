import csv
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from conftest import command
from portion_toolkit import errors
from portion_toolkit.data import read_dataset
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.data.point_clouds.depth import from_depth
from portion_toolkit.errors import InputError
from portion_toolkit.rendering import dataset, render
from portion_toolkit.rendering.dish import new_plate, serve

SMALL = {"width": 64, "samples": 1}


def foods_of(sheet):
    with sheet.with_name("foods.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_every_scenes_files_and_labels_agree(scenes):
    samples, foods = read_dataset(scenes).samples, foods_of(scenes)
    assert len({s.group for s in samples}) == len(samples) and all(s.rendered for s in samples)
    assert np.ptp([s.frame_width_cm for s in samples]) > 10 and 0.2 < np.mean([s.food is None for s in samples]) < 0.9
    for sample in samples[:30]:
        own = [row for row in foods if scenes.parent / row["photo"] == sample.photo]
        for name, value in sample.labels.items():
            assert sum(float(row[name]) for row in own) == pytest.approx(value, abs=0.01)
        mask = np.array(Image.open(sample.mask))
        for number, row in enumerate(own, 1):
            ys, xs = np.nonzero(mask == number)
            box = [xs.min() / 128, ys.min() / 96, (xs.max() + 1) / 128, (ys.max() + 1) / 96]
            assert [float(row[key]) for key in ("x0", "y0", "x1", "y1")] == pytest.approx(box, abs=1e-4)
        # The depth map and the intrinsics give the same height as the shapes themselves, plate aside.
        tall = np.ptp(load_cloud(sample).points[:, 2])
        assert tall - 0.003 < from_depth(sample).heights.max() < tall + 0.03


@pytest.mark.parametrize("seed", range(6))
def test_pieces_do_not_pass_through_one_another(seed):
    """Along a vertical line, a surface that is entered twice before it is left means an overlap."""
    random = np.random.default_rng(seed)
    served = serve(random, new_plate(random), None)
    triangles, step = np.concatenate([food.shape.triangles for food in served]), 0.4
    low, high, union = triangles.min(1), triangles.max(1), 0.0
    for x in np.arange(low[:, 0].min(), high[:, 0].max(), step):
        strip = triangles[(low[:, 0] < x) & (x < high[:, 0])]
        for y in np.arange(low[:, 1].min(), high[:, 1].max(), step):
            a = strip[:, :, :2] - [x, y]
            b = np.roll(a, -1, 1)
            weights = np.roll(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0], -1, 1)
            hit = (weights > 0).all(1) | (weights < 0).all(1)
            z = (weights[hit] * strip[hit, :, 2]).sum(1) / weights[hit].sum(1)
            inside = np.sign(weights[hit, 0])[z.argsort()].cumsum() != 0
            union += step**2 * np.diff(np.sort(z))[inside[:-1]].sum()
    assert union == pytest.approx(sum(food.labels["volume_ml"] for food in served), rel=0.02)


def test_a_stopped_render_resumes_to_the_same_files(tmp_path, monkeypatch):
    render(tmp_path / "whole", 4, **SMALL)
    render(tmp_path / "broken", 2, **SMALL)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(dataset, "_write_sheets", lambda *_: 1 / 0)
        render(tmp_path / "broken", 4, **SMALL)
    render(tmp_path / "broken", 4, **SMALL)
    for name in ("labels.csv", "foods.csv", "depth/000003.png", "clouds/000003.ply"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    with pytest.raises(InputError, match="other settings"):
        render(tmp_path / "whole", 4, seed=1, **SMALL)
    (tmp_path / "whole/labels.csv").write_text("photo,split")
    with pytest.raises(InputError, match="has been edited"):
        render(tmp_path / "whole", 5, **SMALL)
    with pytest.raises(InputError, match="already holds"):
        render(tmp_path, 1)


def test_a_users_scan_is_one_group_with_a_volume_and_its_name_stays_text(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    box = trimesh.creation.box([0.06, 0.05, 0.04])
    box.export(scans / "=tofu.glb")
    assert (
        command("data", "render", "--out", tmp_path / "out", "--scenes", 5, "--scans", scans, "--width", 64).exit_code
        == 0
    )
    with_scan = read_dataset(tmp_path / "out").samples[::2]
    assert len({s.group for s in with_scan}) == 1 and all(list(s.labels) == ["volume_ml"] for s in with_scan)
    volumes = [float(row["volume_ml"]) for row in foods_of(tmp_path / "out/labels.csv") if row["name"] == "'=tofu"]
    assert len(set(volumes)) == 3 and all(120 * 0.75**3 < volume < 120 * 1.25**3 for volume in volumes)
    trimesh.Trimesh(box.vertices, box.faces[:-1]).export(scans / "open.ply")
    with pytest.raises(InputError, match=r"open\.ply is not a closed surface"):
        render(tmp_path / "other", 1, scans=scans)


def test_real_scans_keep_their_textures(real_data, tmp_path):
    shutil.copytree(real_data / "scans/banana", tmp_path / "scans/banana")
    sheet = render(tmp_path / "out", 1, scans=tmp_path / "scans", tables=real_data / "textures", width=128)
    (sample,) = read_dataset(sheet).samples
    red, green, blue = np.array(Image.open(sample.photo))[np.array(Image.open(sample.mask)) == 1].mean(0)
    assert foods_of(sheet)[0]["name"] == "banana" and min(red, green) > 1.4 * blue


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    result = command("data", "render", "--out", tmp_path, "--scenes", 1)
    assert result.exit_code == 2 and 'pip install "portion-toolkit[render]"' in result.stderr


def test_snacks_are_seen_from_closer_and_a_known_scan_is_weighed(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    trimesh.creation.box([0.06, 0.05, 0.04]).export(scans / "brownie.glb")
    samples = read_dataset(render(tmp_path / "out", 6, menu="snacks", scans=scans, width=64, samples=1)).samples
    assert all(24 <= sample.frame_width_cm <= 44 and sample.labels["energy_kcal"] > 0 for sample in samples)
    rows = [row for row in foods_of(tmp_path / "out/labels.csv") if row["name"] == "brownie"]
    assert len(rows) >= 3 and all(float(r["mass_g"]) == pytest.approx(0.7 * float(r["volume_ml"]), 0.01) for r in rows)
    with pytest.raises(InputError):
        render(tmp_path / "out", 7, scans=scans, width=64, samples=1)
