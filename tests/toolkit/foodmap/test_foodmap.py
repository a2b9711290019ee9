"""What holds of a food map whatever its weights are, and what it is taught by."""

import pytest
import torch
from timm.layers import AttentionPoolLatent
from torch import nn
from torch.nn import functional as F

from portion_export import open_model
from portion_export.gate.photos import CHECK_PICTURES
from portion_toolkit.artifact.run_folder import read_card
from portion_toolkit.artifact.starters import STARTERS
from portion_toolkit.food import NUTRIENTS
from portion_toolkit.io.photo import load_photo
from portion_toolkit.meals.vocabulary import vocabulary
from portion_toolkit.models.foodmap.regions import consensus, embed_regions
from portion_toolkit.models.foodmap.variants import VARIANTS
from portion_toolkit.training.foodmap.losses import Losses
from portion_toolkit.training.foodmap.scenes import Labels
from small_foodmap import FOODS, SIZE, random_foodmap


@pytest.fixture(scope="module")
def starter():
    return open_model()


@pytest.fixture(scope="module")
def answers(starter):
    """By the frame's width that was given."""
    pixels = load_photo(CHECK_PICTURES / "plate-03.jpg", starter.card.image_size)
    return {width: starter(pixels, width) for width in (0, 25, 50)}


def test_the_map_adds_up_to_the_mass_and_each_interval_holds_its_estimate(starter, answers):
    for outputs in answers.values():
        assert {name: list(value.shape) for name, value in outputs.items()} == {
            port.name: list(port.shape) for port in starter.card.outputs
        }
        assert outputs["mass_map"].min() >= 0
        assert outputs["mass_map"].sum() == pytest.approx(outputs["mass_g"].item(), rel=1e-4)
        assert outputs["food_map"].sum(3) == pytest.approx(outputs["mass_map"], rel=1e-4)
        for name in starter.card.quantities:
            assert 0 <= outputs[f"{name}_low"] < outputs[name] < outputs[f"{name}_high"]


def test_a_given_width_scales_every_amount_by_its_square_and_leaves_the_verdict(starter, answers):
    for name in (*starter.card.quantities, "mass_map"):
        assert answers[50][name] == pytest.approx(4 * answers[25][name], rel=1e-4)
    assert answers[0]["refusal"] == answers[25]["refusal"] == answers[50]["refusal"]


def test_the_starters_table_is_the_vocabularys(starter):
    model = starter.model
    for name in NUTRIENTS:
        listed = torch.tensor([vocabulary()[food].per_100g[name] / 100 for food in model.foods])
        torch.testing.assert_close(model.table[model.quantities.index(name)], listed)


@pytest.mark.parametrize("name", ["starter", "starter-large"])
def test_only_the_large_starter_needs_a_download_and_each_credits_its_backbone(name):
    card = read_card(STARTERS[name])
    assert card.architecture["tuned"] == (name == "starter")
    assert VARIANTS[card.architecture["variant"]].hub_name in {source.name for source in card.pretrained}
    assert sum(path.stat().st_size for path in STARTERS[name].iterdir()) <= 30_000_000


def noise(count):
    return torch.randint(256, (count, *SIZE[::-1], 3), dtype=torch.uint8)


@pytest.mark.parametrize("food", FOODS)
@torch.no_grad()
def test_energy_is_the_grams_times_what_the_table_says_of_the_food(food):
    model = random_foodmap()[1]
    model.favour += 50 * torch.tensor([name == food for name in FOODS])
    outputs = model(noise(2))
    assert outputs["mass_g"].min() > 1
    wanted = outputs["mass_g"] * vocabulary()[food].per_100g["energy_kcal"] / 100
    torch.testing.assert_close(outputs["energy_kcal"], wanted, rtol=1e-4, atol=1e-3)


@torch.no_grad()
def test_each_photo_of_a_batch_has_its_own_width_or_the_guess():
    model = random_foodmap()[1]
    images = noise(1).expand(3, -1, -1, -1)
    guess = model.look(images[:1].float().permute(0, 3, 1, 2))[0].width.item()
    grams = model(images, torch.tensor([0, guess, 3 * guess]))["mass_g"]
    torch.testing.assert_close(grams, model(images[:1])["mass_g"] * torch.tensor([1, 1, 9]), rtol=1e-4, atol=0)


def pull(model, **changes):
    """How hard labels of 5 kg pull at each patch's grams, in a weighed scene that has these changes."""
    estimate = model.look(torch.full((1, 3, *SIZE[::-1]), 128.0))[0]
    patches = estimate.reading.density.shape[1]
    yes = torch.ones(1)
    labels = Labels(
        amounts=torch.full((1, patches, 2), 5000 / patches),
        names=yes[None],
        grams=5000 * yes[None],
        boxes=torch.ones(1, 1, patches),
        width=30 * yes,
        has_width=yes,
        weighed=yes,
        classes=-yes,
        real=yes,
        joined=0 * yes,
        refused=0 * yes,
    )
    loss = Losses(model).supervised(estimate, labels._replace(**changes), located=True)
    return -torch.autograd.grad(loss.sum(), estimate.reading.density)[0]


def test_a_models_labels_weigh_less_than_weighed_ones():
    model = random_foodmap()[1]
    weighed = pull(model)
    guessed = pull(model, weighed=torch.zeros(1))
    assert weighed.min() > 0 and (guessed > 0.2 * weighed).all() and (guessed < 0.8 * weighed).all()


def test_missing_labels_teach_no_amount():
    model = random_foodmap()[1]
    assert not pull(model, amounts=torch.full((1, 12, 2), torch.nan), grams=torch.zeros(1, 1)).any()


def test_patches_that_look_alike_share_a_name_and_an_empty_one_has_no_say():
    torch.manual_seed(0)
    looks = torch.randn(1, 2, 32).repeat_interleave(3, 1)
    say = consensus(looks, torch.tensor([[1, 1, 1e-5, 1, 1, 1]]))[0]
    torch.testing.assert_close(say[0], torch.tensor([0.5, 0.5, 0, 0, 0, 0]), atol=1e-3, rtol=0)
    torch.testing.assert_close(say[3], torch.tensor([0, 0, 0, 1, 1, 1]) / 3, atol=1e-3, rtol=0)


@torch.no_grad()
def test_a_region_is_embedded_as_the_backbone_would_embed_its_patches_alone():
    torch.manual_seed(0)
    pool = AttentionPoolLatent(32, num_heads=4, norm_layer=nn.LayerNorm).eval()
    features = torch.randn(1, 8, 32)
    chances = torch.eye(2).repeat_interleave(4, 0)[None]
    regions = embed_regions(pool, features, chances, torch.ones(1, 8))
    for patch, own in ((0, features[:, :4]), (7, features[:, 4:])):
        torch.testing.assert_close(regions[:, patch], F.layer_norm(pool(own), [32]) / 32**0.5, atol=1e-4, rtol=0)
