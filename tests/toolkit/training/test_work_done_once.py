"""The slow steps of a run are not repeated."""

from collections import Counter
from dataclasses import replace

from conftest import draw_plates
from portion_toolkit.data import point_clouds
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.meals.matching import Matcher
from portion_toolkit.meals.nutrients import open_table
from portion_toolkit.papers.mfp3d.reconstruction import Reconstruction
from portion_toolkit.training import MobileRecipe, train
from tiny_fndds import write_fndds


def counting(monkeypatch, owner, name, key):
    calls, real = Counter(), getattr(owner, name)

    def counted(*arguments, **options):
        calls[key(*arguments)] += 1
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_a_depth_map_is_read_once(few_scenes, tiny_portionnet, tmp_path, monkeypatch):
    calls = counting(monkeypatch, point_clouds, "from_depth", lambda sample: sample.ref)
    train(few_scenes, tmp_path, recipe=tiny_portionnet)
    assert set(calls.values()) == {1}


def test_a_photo_is_reconstructed_once(few_scenes, tiny_mfp3d, tmp_path, monkeypatch):
    calls = counting(monkeypatch, Reconstruction, "__call__", lambda _, pixels, sample: sample.ref)
    train(few_scenes, tmp_path, recipe=replace(tiny_mfp3d, cloud="scanned", freeze_encoders=True))
    assert set(calls.values()) == {1}


def test_validation_is_measured_once_before_rounding_and_once_after(tmp_path, monkeypatch):
    calls = counting(monkeypatch, Checkpoint, "__call__", lambda _, pixels: pixels.tobytes())
    train(draw_plates(tmp_path / "data", 10), tmp_path / "run", recipe=MobileRecipe(epochs=1, image_size=(64, 48)))
    assert max(calls.values()) == 2


def test_a_name_is_matched_once(tmp_path, monkeypatch):
    calls = counting(monkeypatch, Matcher, "__call__", lambda _, name: name)
    table = open_table(write_fndds(tmp_path))
    assert [bool(table.match(name)) for name in ("white rice", "gravel") * 2] == [True, False] * 2
    assert calls == {"white rice": 1, "gravel": 1}
