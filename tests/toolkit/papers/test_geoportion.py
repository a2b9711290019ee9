"""The network and its losses. tests/toolkit/papers/test_per_food.py has the commands."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from portion_toolkit.artifact.card import Card, Foods, Name, food_ports
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference import slots
from portion_toolkit.io.photo import fit
from portion_toolkit.meals.name_encoder import embed
from portion_toolkit.papers.geoportion.foodless import erase
from portion_toolkit.papers.geoportion.model import FoodAttention, Head, Probe, Screen, Slots, Weighed
from portion_toolkit.papers.geoportion.probes import fit_logistic, fit_ridge, fit_screen
from portion_toolkit.papers.geoportion.stages import Decoys, as_detected, flipped, food_loss, stray_loss
from portion_toolkit.training import GeoPortionRecipe
from portion_toolkit.training.frozen import VIEWS
from tiny_models import clip, sentence_encoder

SLOTS, CHANNELS, SIZE = 6, 12, (84, 56)
seeded = settings(derandomize=True, max_examples=25, deadline=None)


def card_with(**parts):
    inputs, outputs = food_ports(SIZE, SLOTS, 4, patch=14)
    shape = {"encoder": "test_vit", "width": 16, "layers": 2, "boxes": True, "densities": True} | parts
    foods = Foods(trained_on="", mean_g=80, names={"rice": Name(embedding=[1, 0, 0, 0], density=(0.6, 0.9))})
    ports = {"inputs": inputs, "outputs": outputs}
    return Card(kind="foods", recipe="geoportion", architecture=shape, means={"mass_g": 200}, foods=foods, **ports)


@cache
def head(**parts):
    torch.manual_seed(0)
    return Head(card_with(**parts), CHANNELS).eval()


def plate(seed, count):
    """Every slot holds something, present or not."""
    torch.manual_seed(seed)
    corner, low = 0.5 * torch.rand(1, SLOTS, 2), 0.2 + torch.rand(1, SLOTS, 1)
    boxes = torch.cat([corner, corner + 0.1 + 0.4 * torch.rand(1, SLOTS, 2)], 2) * (torch.rand(1, SLOTS, 1) > 0.3)
    present = (torch.arange(SLOTS) < count).float()[None]
    return torch.randn(1, 24, CHANNELS), Slots(torch.randn(1, SLOTS, 4), boxes, torch.cat([low, low + 0.2], 2), present)


@seeded
@given(st.integers(0, 999), st.integers(0, SLOTS))
def test_ownership_sums_to_one_and_only_foods_that_are_present_weigh(seed, count):
    grams, ownership, *_ = head()(*plate(seed, count))
    torch.testing.assert_close(ownership.sum(2), torch.ones(1, 24))
    assert (ownership >= 0).all() and not ownership[..., count:SLOTS].any()
    assert (grams[0, :count] > 0).all() and grams.isfinite().all() and not grams[0, count:].any()


@seeded
@given(st.integers(0, 999), st.integers(0, SLOTS), st.permutations(range(SLOTS)))
def test_the_order_of_foods_changes_nothing(seed, count, order):
    tokens, asked = plate(seed, count)
    first, second = head()(tokens, asked), head()(tokens, Slots(*(part[:, order] for part in asked)))
    torch.testing.assert_close(second.grams, first.grams[:, order], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(second.ownership, first.ownership[..., [*order, SLOTS]])


@seeded
@given(st.integers(0, 999), st.integers(1, SLOTS), st.floats(-1e6, 1e6))
def test_padded_slots_change_nothing(seed, count, junk):
    tokens, asked = plate(seed, count)
    alone = head()(tokens, Slots(*(part[:, :count] for part in asked))).grams
    for part in asked[:3]:
        part[:, count:] = junk
    torch.testing.assert_close(head()(tokens, asked).grams[:, :count], alone, rtol=1e-4, atol=1e-4)


def test_what_shows_no_food_goes_to_the_background():
    tokens, asked = plate(0, 3)
    food = (torch.arange(24) < 10).float()[None]
    whole, screened = head()(tokens, asked), head()(tokens, asked, food)
    torch.testing.assert_close(screened.ownership.sum(2), torch.ones(1, 24))
    torch.testing.assert_close(screened.volumes, whole.volumes * food[..., None])
    assert not head()(tokens, asked, 0 * food).grams.any()


def test_a_centred_model_ignores_what_all_names_share():
    tokens, asked = plate(0, 3)
    model = Head(card_with(centred=True), CHANNELS).eval()
    before = model(tokens, asked).grams
    model.name_centre += 5
    torch.testing.assert_close(model(tokens, asked._replace(names=asked.names + 5)).grams, before, rtol=1e-4, atol=1e-4)


def test_a_decoy_weighs_nothing_and_is_never_like_a_food_that_is_there():
    torch.manual_seed(0)
    rice, white_rice, peas = torch.tensor([[1.0, 0, 0], [0.99, 0.14, 0], [0, 0, 1]])
    names = torch.stack([rice, white_rice, peas, peas]).repeat(100, 1)[:, None]
    asked = Slots(names, torch.ones(400, 1, 4), torch.ones(400, 1, 2), torch.ones(400, 1))
    found, grams = Decoys(asked, 0.5).added_to(asked, torch.full((400, 1), 80.0))
    added = found.present[:, 1] > 0
    assert added.float().mean().item() == pytest.approx(0.25, abs=0.06) and (grams == torch.tensor([80, 0])).all()
    assert (found.names[added, :, 2].sum(1) == 1).all()
    assert not found.boxes[added].any() and found.boxes[~added, 0].all()


def test_erasing_leaves_the_colour_of_the_plate():
    images = torch.full((1, 3, 56, 84), 200.0)
    images[..., 16:26, 31:53] = 20
    food = torch.zeros(1, 1, 4, 6)
    food[..., 1, 2:4] = 1
    torch.testing.assert_close(erase(images, food), torch.full_like(images, 200), atol=3, rtol=0)


def test_a_few_photos_teach_the_screen_to_refuse_their_own_bare_plate():
    """A patch's colour stands in for its token, and the food is one green patch."""

    def encode(images):
        return (torch.nn.functional.avg_pool2d(images, 14).flatten(2).mT - 128) / 16

    torch.manual_seed(0)
    maps = torch.eye(24)[:12].view(12, 1, 4, 6)
    plates = 180 + 20 * torch.rand(12, 1, 1, 1).expand(12, 3, 56, 84)
    meals = plates.lerp(torch.tensor([20.0, 220, 20]).view(3, 1, 1), torch.nn.functional.interpolate(maps, (56, 84)))
    screen = Screen(3)
    fit_screen(screen, meals[:8].permute(0, 2, 3, 1), encode(meals[:8]), maps[:8].repeat(1, 2, 1, 1), encode)
    full, bare = encode(meals[8:]), encode(plates[8:])
    assert (screen.refusal(full) < 0).all() and (screen.refusal(bare) > 0).all()
    assert screen.food(full).amax(1).min() > 0.9 and screen.food(bare).max() < 0.02


def test_the_logistic_probe_finds_the_log_odds_and_keeps_what_new_data_does_not_speak_of():
    """Between normal clouds about 1 and -1, they are twice the place."""
    torch.manual_seed(0)
    probe, axis = Probe(2), torch.tensor([1.0, 0])
    probe.weight[0, 1] = 7
    fit_logistic(probe, (torch.randn(2000, 2) + 1) * axis, (torch.randn(8000, 2) - 1) * axis, 1e-4)
    assert [*probe.weight[0].tolist(), probe.bias.item()] == pytest.approx([2, 7, 0], abs=0.15)


def test_the_ridge_probe_learns_a_slope_and_not_noise():
    torch.manual_seed(0)
    probe, x = Probe(30), torch.randn(40, 30)
    fit_ridge(probe, x, 2 * x[:, 0] + 3)
    assert (probe.weight[0, 0].item(), probe.bias.item()) == pytest.approx((2, 3), abs=0.1)
    fit_ridge(probe, x, torch.randn(40))
    assert probe.weight.norm() < 0.6  # least squares would give about 1.8


def test_one_more_than_the_most_foods_is_an_error():
    assert slots.fill(card_with(), [Food(name=" Rice")] * SLOTS, (4, 3))["food_present"].sum() == SLOTS
    with pytest.raises(InputError, match="7 foods, and the model weighs at most 6"):
        slots.fill(card_with(), [Food(name="rice")] * (SLOTS + 1), (4, 3))


def test_geometry_is_in_the_values_as_if_each_food_had_its_own_memory():
    """Against the paper's form, in which a [foods, patches, width] memory is projected to keys and values."""
    torch.manual_seed(0)
    attention, project = FoodAttention(16), torch.randn(16, 9)
    foods, patches, geometry, inner = (
        torch.randn(1, 3, 16),
        torch.randn(1, 5, 16),
        torch.randn(1, 3, 5, 9),
        attention.patches,
    )
    with torch.no_grad():
        keys, values = ((layer.weight @ project).view(8, 2, 9) for layer in (inner.key, inner.value))
        to_key = torch.block_diag(*keys.mT) * 2**-0.5
        attention.geometry_key.weight.copy_(to_key @ inner.query.weight)
        attention.geometry_key.bias.copy_(to_key @ inner.query.bias)
        attention.geometry_value.weight.copy_(inner.out.weight @ torch.block_diag(*values))
        attention.geometry_value.bias.zero_()
    memory = patches + geometry[0] @ project.T
    torch.testing.assert_close(attention(foods, patches, geometry)[0], inner(foods[0][:, None], memory)[0][:, 0])


@pytest.mark.parametrize(
    ("parts", "read"),
    [({}, [0, 1, 2]), ({"context": False}, []), ({"boxes": False}, [0, 2]), ({"densities": False}, [0, 1])],
)
def test_it_reads_only_what_it_was_trained_with(parts, read):
    (tokens, asked), other = plate(0, SLOTS), plate(1, SLOTS)[1]
    grams = [head(**parts)(tokens, Slots(*asked[:n], other[n], *asked[n + 1 :])).grams for n in range(3)]
    assert [n for n in range(3) if not torch.equal(grams[n], head(**parts)(tokens, asked).grams)] == read


@pytest.mark.parametrize(
    ("parts", "idle"),
    [
        ({}, {"scalar_volume"}),
        ({"heights": False}, {"scalar_volume", "height"}),
        ({"ownership": False}, {"claim", "claim_parts", "patch_key", "food_key", "background", "height"}),
    ],
)
def test_each_ablation_leaves_out_its_own_part(parts, idle):
    model = head(**parts)
    slopes = torch.autograd.grad(model(*plate(0, 3)).grams.sum(), list(model.parameters()), allow_unused=True)
    assert {
        name.split(".")[0] for (name, _), g in zip(model.named_parameters(), slopes, strict=True) if g is None
    } == idle


def test_an_unmatched_detection_is_masked_but_still_hinged():
    recipe, grams = GeoPortionRecipe(linear=0.5, hinge=2, dish=0.1), torch.tensor([[100.0, 70, 30]], requires_grad=True)
    found = Weighed(grams, torch.zeros(()), torch.tensor([[0.0, 0.25, 9]]), torch.zeros(()))
    loss = food_loss(found, torch.tensor([[50.0, np.nan, 10]]), torch.tensor([[1.0, 1, 0]]), recipe)
    assert loss.item() == pytest.approx(np.log(2) - 0.05 + 0.5 * 49.5 + 2 * 0.25 + 0.1 * 50, abs=1e-3)
    assert (torch.autograd.grad(loss, grams)[0] != 0).tolist() == [[True, False, False]]


def test_the_stray_loss_is_each_food_s_share_on_bare_patches():
    volumes = torch.tensor([[[3.0, 0, 5], [1, 2, 5]]])
    assert stray_loss(volumes, torch.tensor([[0.0, 1]]), torch.tensor([[1.0, 1, 0]])).item() == pytest.approx(0.25 + 1)


def test_the_hinge_is_the_log_distance_from_the_range():
    torch.manual_seed(0)
    model, (tokens, asked) = Head(card_with(), CHANNELS), plate(0, 2)
    asked.densities[0, :2] = torch.tensor([[0.25, 4], [1, 1]])
    model.density[-1].weight.data.zero_(), model.density[-1].bias.data.fill_(0.5)
    assert model(tokens, asked).implausible[0, :2].tolist() == pytest.approx([0, 0.5])


@pytest.mark.parametrize("photo", [(400, 300), (300, 400), (320, 180), (200, 200), (90, 320)])
def test_boxes_follow_the_resize_rule_and_the_flips(photo):
    image, box = Image.new("L", photo), (0.1, 0.25, 0.5, 0.9)
    image.paste(255, [round(share * side) for share, side in zip(box, 2 * photo, strict=True)])
    pixels = torch.from_numpy(fit(image, (448, 336)) > 127)[None, None]
    boxes = torch.tensor([[slots.fitted_box(box, photo, (448, 336)), (0, 0, 0, 0)]])
    for view, axes in enumerate(VIEWS):
        drawn = np.divide(Image.fromarray(pixels.flip(axes)[0, 0].numpy()).getbbox(), [448, 336] * 2)
        moved = flipped(Slots(None, boxes, None, None), torch.tensor([view])).boxes[0]
        assert moved[0].tolist() == pytest.approx(drawn, abs=0.005) and not moved[1].any()


def test_training_jitters_and_drops_boxes_and_foods():
    asked = Slots(
        torch.ones(900, 2, 4),
        torch.tensor([0.2, 0.2, 0.6, 0.6]).repeat(900, 2, 1),
        *torch.ones(1, 900, 2, 2),
        torch.ones(900, 2),
    )
    found = as_detected(asked, replace(GeoPortionRecipe(), dropped=0.2, missed=0.2, jitter=0.1))
    kept = found.boxes[found.boxes.any(2)]
    assert (len(kept) / 1800, found.present.mean().item()) == pytest.approx((0.8, 0.8), abs=0.04)
    assert kept.std(0).tolist() == pytest.approx([0.04] * 4, rel=0.15) and (kept[:, 2:] > kept[:, :2]).all()


@pytest.mark.parametrize(("make", "size"), [(clip, 12), (sentence_encoder, 16)])
def test_a_name_s_vector_does_not_depend_on_its_batch(tmp_path, make, size):
    encoder = make(tmp_path)
    together = np.array(embed(encoder, ["rice", "a long name of a food " * 9, "bread"]))
    assert together.shape == (3, size) and np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-3)
    assert embed(encoder, ["rice"])[0] == pytest.approx(together[0], abs=2e-4) != together[1]
