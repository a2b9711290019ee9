"""The `foodmap` recipe: from the starter, and on a small random backbone where any would serve."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from conftest import command, draw_plates, write_csv
from portion_export import open_model
from portion_toolkit.artifact.tensors import load_tensors
from portion_toolkit.data import label_column, read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import answer_samples
from portion_toolkit.inference.metrics import pmae
from portion_toolkit.models.foodmap import variants
from portion_toolkit.quantization.packing import rounded_weight
from portion_toolkit.training import FoodMapRecipe, loop, train
from small_foodmap import SMALL, hub_weights, registered

FROZEN = FoodMapRecipe(variant="small", width=32, views=2, epochs=2, batch=4)
TUNED = replace(FROZEN, tune_backbone=True, image_size=(48, 32))


@pytest.fixture(scope="module", autouse=True)
def small_variant():
    with registered():
        yield


def only(sheet, *columns):
    """The sheet with just these labels. Each gram takes 2 mL."""
    rows = [row | {"volume_ml": 2 * float(row["mass_g"])} for row in csv.DictReader(sheet.read_text().splitlines())]
    header = ["photo", "group", *columns]
    return write_csv(sheet.with_name(f"{'-'.join(columns)}.csv"), [header, *(map(row.get, header) for row in rows)])


def same(one, other):
    return all(torch.equal(tensor, other.state_dict()[name]) for name, tensor in one.state_dict().items())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return draw_plates(tmp_path_factory.mktemp("data"), 12)


@pytest.fixture(scope="module")
def frozen(tmp_path_factory, data):
    train(only(data, "mass_g", "energy_kcal"), run := tmp_path_factory.mktemp("frozen"), init="imagenet", recipe=FROZEN)
    return run


@pytest.fixture(scope="module")
def starter():
    return open_model()


@pytest.fixture(scope="module")
def fine_tuned(tmp_path_factory):
    """The starter, on photos that have only their mass."""
    folder = tmp_path_factory.mktemp("fine-tuned")
    sheet = only(draw_plates(folder / "data", 24), "mass_g")
    train(sheet, folder / "run", recipe=FoodMapRecipe(epochs=20, views=2, batch=4))
    return open_model(folder / "run")


def test_fine_tuning_on_mass_alone_keeps_every_output_and_the_backbone(starter, fine_tuned):
    assert (fine_tuned.card.inputs, fine_tuned.card.outputs) == (starter.card.inputs, starter.card.outputs)
    assert same(fine_tuned.model.backbone, starter.model.backbone)
    assert torch.equal(fine_tuned.model.table, starter.model.table)
    assert not same(fine_tuned.model.reader, starter.model.reader)


def test_fine_tuning_inherits_the_starters_credits_and_what_it_knows(starter, fine_tuned):
    card = fine_tuned.card
    assert all(source in card.training_data for source in starter.card.training_data)
    assert card.pretrained == starter.card.pretrained
    assert set(starter.card.seen.train) < set(card.seen.train)
    known = starter.model.confidence.components
    assert torch.equal(fine_tuned.model.confidence.components[: len(known)], known)


def test_fine_tuning_learns_and_accepts_new_photos_of_its_kind(starter, fine_tuned, tmp_path):
    samples = read_dataset(draw_plates(tmp_path, 10, seed=1)).samples
    grams = label_column(samples, "mass_g")
    before, after = (answer_samples(model, samples) for model in (starter, fine_tuned))
    guessed = np.full_like(grams, fine_tuned.card.means["mass_g"])
    assert pmae(after["mass_g"], grams) < 0.5 * min(pmae(before["mass_g"], grams), pmae(guessed, grams))
    assert np.median(after["refusal"]) < 0


def test_fine_tuning_gains_the_classes_and_the_volume_that_are_labelled(frozen, data, tmp_path):
    recipe = replace(FROZEN, epochs=45, views=8, learning_rate=3e-3)
    card = train(only(data, "mass_g", "volume_ml", "food"), tmp_path, init=frozen, recipe=recipe)
    before, after = ({port.name for port in each.outputs} for each in (open_model(frozen).card, card))
    assert before < after and after - before == {"volume_ml", "volume_ml_low", "volume_ml_high", "class_scores"}
    samples = read_dataset(data).samples
    answers = answer_samples(open_model(tmp_path), samples)
    assert np.median(answers["volume_ml"] / answers["mass_g"]) == pytest.approx(2, rel=0.2)
    assert np.mean(np.array(card.classes)[answers["class_scores"].argmax(1)] == [each.food for each in samples]) > 0.8


def test_a_blend_lies_between_the_start_and_what_was_learnt(frozen, data, tmp_path):
    for blend in (0.0, 0.75):
        train(data, tmp_path / str(blend), init=frozen, recipe=replace(FROZEN, blend=blend, learning_rate=0.01))
    start, learnt, mixed = (
        open_model(run).model.neck.patches.weight for run in (frozen, tmp_path / "0.0", tmp_path / "0.75")
    )
    assert (learnt - start).abs().max() > 0.01
    torch.testing.assert_close(mixed, learnt.lerp(start, 0.75), atol=5e-4, rtol=0)


def test_a_frozen_backbone_is_left_out_of_the_run_folder_and_comes_from_the_hub(frozen):
    assert not any(name.startswith("backbone.") for name in load_tensors(frozen / "model.safetensors"))
    run = open_model(frozen)
    assert torch.equal(
        run.model.backbone.net.blocks[0].attn.qkv.weight, rounded_weight(hub_weights()["blocks.0.attn.qkv.weight"], 127)
    )
    assert SMALL.hub_name in {source.name for source in run.card.pretrained}


def test_a_backbone_that_cannot_be_downloaded_is_named(frozen, data, monkeypatch):
    def offline(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(variants, "hf_hub_download", offline)
    monkeypatch.setitem(variants.VARIANTS, "small", replace(SMALL, read=variants._read))
    done = command("predict", data.with_name("secret-0.png"), "--model", frozen)
    assert done.exit_code == 2 and "The backbone small cannot be loaded" in done.stderr and "no network" in done.stderr


def test_a_distilled_backbone_ends_on_int8s_grid_and_needs_no_download(frozen, data, tmp_path, monkeypatch):
    card = train(data, tmp_path, init="imagenet", teacher=frozen, recipe=TUNED)
    monkeypatch.setitem(variants.VARIANTS, "small", replace(SMALL, read=None))
    model = open_model(tmp_path).model
    stored = load_tensors(tmp_path / "model.safetensors")
    layers = [name for name, layer in model.backbone.named_modules() if isinstance(layer, nn.Linear)]
    assert layers and card.image_size == TUNED.image_size and model.export_plan().scheme == "dynamic"
    for name in layers:
        codes = stored[f"backbone.{name}.weight"]
        assert codes.dtype == torch.int8 and codes.abs().max() == 64
    first, last = (f"blocks.{n}.attn.qkv.weight" for n in (0, len(model.backbone.net.blocks) - 1))
    assert torch.equal(model.backbone.net.get_parameter(first), rounded_weight(hub_weights()[first]))
    began = rounded_weight(hub_weights()[last])
    assert 0 < (model.backbone.net.get_parameter(last) - began).norm() < 0.1 * began.norm()


class KilledError(Exception):
    pass


@pytest.mark.parametrize("way", ["new", "fine-tuned", "distilled"])
def test_a_run_that_dies_in_every_stage_ends_where_an_unbroken_one_does(way, frozen, data, tmp_path, monkeypatch):
    options, stages = {
        "new": ({"init": "imagenet", "recipe": replace(FROZEN, epochs=5)}, ["foodmap0", "foodmap1"]),
        "fine-tuned": ({"init": frozen, "recipe": FROZEN}, ["foodmap1"]),
        "distilled": (
            {"init": "imagenet", "teacher": frozen, "recipe": replace(TUNED, epochs=3)},
            ["foodmap2", "foodmap1"],
        ),
    }[way]
    train(data, tmp_path / "whole", **options)
    save = loop.save_tensors

    def save_then_die(tensors, path):
        save(tensors, path)
        if tensors["step"] == 1:
            raise KilledError(path.stem)

    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(loop, "save_tensors", save_then_die)
    for stage in stages:
        with pytest.raises(KilledError, match=stage):
            train(data, tmp_path / "broken", **options)
    for cache in (tmp_path / "broken/private/work").glob("*.bin"):  # as if each had been half written
        cache.write_bytes(cache.read_bytes()[: cache.stat().st_size // 2 + 1])
    train(data, tmp_path / "broken", **options)
    for name in ("model.safetensors", "card.json"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.parametrize(
    ("label", "changes", "cause"),
    [
        ("energy_kcal", {}, "needs mass_g"),
        ("mass_g", {"image_size": (56, 42)}, "multiples of 16"),
        ("mass_g", {"variant": "huge"}, "no variant huge"),
        ("mass_g", {"width": 40}, "multiple of 32"),
        ("mass_g", {"blend": 1}, "below 1"),
        ("mass_g", {"views": -1}, "0 or more"),
    ],
)
def test_mistakes_stop_before_the_folder_is_tied_up(label, changes, cause, data, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(only(data, label), tmp_path, init="imagenet", recipe=replace(FROZEN, **changes))
    assert not (tmp_path / "private/plan.json").exists()
