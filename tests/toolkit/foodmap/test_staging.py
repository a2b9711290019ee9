"""A food map's scenes keep their labels exact, whatever is done to them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn import functional as F

from portion_toolkit.data import Sample
from portion_toolkit.food import Food
from portion_toolkit.io.photo import load_photo
from portion_toolkit.training import FoodMapRecipe
from portion_toolkit.training.foodmap.bank import CELLS, SIDE, Bank
from portion_toolkit.training.foodmap.lessons import lesson
from portion_toolkit.training.foodmap.scenes import Shares, photograph, stage
from portion_toolkit.training.job import Job
from small_foodmap import FOODS, random_foodmap

SIZE, GRID, PATCH = (128, 96), (8, 6), 16
PHOTOS = [((400, 300), 30), ((300, 400), 36), ((400, 225), 45), ((300, 300), 33)]  # each one's size and width in cm
PORTRAIT = 1
KCAL_PER_G = 2.5
PLAIN = Shares(near=0, far=0, joined=0, foodless=0)
WAYS = {"plain": PLAIN} | {way: replace(PLAIN, **{way: 1}) for way in ("near", "far", "joined")}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A white disc on black, above the middle, that weighs a gram for each square cm."""
    folder = tmp_path_factory.mktemp("discs")
    found = []
    for n, (size, width) in enumerate(PHOTOS):
        radius = 4 + n / 2
        centre = np.array([0.62, 0.3]) * size
        reach = radius * max(size) / width
        photo = Image.new("RGB", size)
        ImageDraw.Draw(photo).circle(tuple(centre), reach, "white")
        photo.save(folder / f"{n}.png")
        grams = np.pi * radius**2
        box = tuple(float(each) for corner in (centre - reach, centre + reach) for each in corner / size)
        labels = {"mass_g": grams, "energy_kcal": KCAL_PER_G * grams}
        foods = (Food(name="white bread", mass_g=grams, box=box),)
        found.append(Sample(photo=folder / f"{n}.png", ref="", labels=labels, foods=foods, frame_width_cm=width))
    return found


def bank_of(samples, folder):
    card, model = random_foodmap()
    return Bank(Job(FoodMapRecipe(), 1, card, samples, torch.device("cpu"), folder), model)


@pytest.fixture
def bank(samples, tmp_path):
    """As it is once a perfect model has found the discs."""
    bank = bank_of(samples, tmp_path)
    discs = F.adaptive_avg_pool2d(bank.photos(torch.arange(len(bank)))[:, 0], CELLS)
    bank.maps[:, 0] = discs / discs.sum((1, 2), keepdim=True)
    return bank


def staged(bank, shares, rows=None):
    torch.manual_seed(0)
    return stage(bank, torch.arange(32) % len(bank) if rows is None else rows, shares, SIZE, GRID)


def with_discs(bank, shares, rows=None):
    """The scenes, and [B, H, W]: the share of each pixel that is disc, by staging them again from black photos."""
    scenes = staged(bank, shares, rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bank, "photos", lambda rows: torch.zeros(len(rows), 3, SIDE, SIDE))
        empty = staged(bank, shares, rows)
    return scenes, ((scenes.images - empty.images) * scenes.window)[:, 0] / 255


def area(scenes, discs):
    """[B, P], in square cm."""
    return (F.avg_pool2d(discs, PATCH) * (scenes.labels.width[:, None, None] / GRID[0]) ** 2).flatten(1)


@pytest.mark.parametrize("way", WAYS)
def test_grams_are_the_area_in_view_at_the_frames_width(bank, way):
    """A photo is stretched by a few percent, and a disc may reach its faded edge."""
    scenes, discs = with_discs(bank, WAYS[way])
    grams, kcal = scenes.labels.amounts.sum(1).T
    ratios = grams / area(scenes, discs).sum(1)
    assert ratios.median() == pytest.approx(1, abs=0.03) and (ratios - 1).abs().quantile(0.95) < 0.12
    torch.testing.assert_close(kcal, KCAL_PER_G * grams)
    torch.testing.assert_close(scenes.labels.grams.sum(1), grams)


def test_a_crop_loses_grams_a_join_adds_them_and_distance_keeps_them(bank):
    whole = bank.grams.sum(1).repeat(8)
    labels = {way: staged(bank, shares).labels for way, shares in WAYS.items()}
    kept = {way: each.amounts[..., 0].sum(1) / whole for way, each in labels.items()}
    assert (kept["plain"] - 1).abs().max() < 0.03 and (kept["far"] - 1).abs().median() < 0.03
    assert kept["near"].min() < 0.95 and kept["near"].max() < 1.03 and kept["joined"].median() > 1.5
    assert labels["plain"].width.mean() < labels["far"].width.mean()


@pytest.mark.parametrize("way", WAYS)
def test_the_map_and_the_box_lie_on_the_disc(bank, way):
    scenes, discs = with_discs(bank, WAYS[way])
    labels = scenes.labels
    seen, mapped = (each / each.sum(1, keepdim=True) for each in (area(scenes, discs), labels.amounts[..., 0]))
    assert torch.minimum(seen, mapped).sum(1).min() > 0.85
    listed = labels.grams > 0
    assert (labels.names[listed] == FOODS.index("white bread")).all()
    boxes = (labels.boxes * listed[..., None]).amax(1)
    boxed = (seen * boxes).sum(1)  # a box is read at only four places in a patch, which can miss its rim
    assert boxed.median() > 0.9 and boxed.min() > 0.5 and boxes.mean() < 0.4


def test_a_portrait_photo_is_mostly_turned_as_the_resize_rule_turns_it(bank, samples):
    def across(discs):
        return (discs.sum(-2) * torch.linspace(0, 1, SIZE[0])).sum(-1) / discs.sum((-2, -1))

    ruled = across(torch.from_numpy(load_photo(samples[PORTRAIT].photo, SIZE))[..., 0].float())
    _, discs = with_discs(bank, PLAIN, torch.full((32,), PORTRAIT))
    assert ruled > 0.6
    assert ((across(discs) - ruled).abs() < 0.05).float().mean() > 0.7


def test_a_scene_without_a_photo_weighs_nothing_and_a_bare_plate_is_not_refused(bank):
    scenes, discs = with_discs(bank, replace(PLAIN, foodless=1))
    labels = scenes.labels
    assert not (discs.any() or labels.amounts.any() or labels.real.any() or labels.weighed.any())
    assert 0 < labels.refused.mean() < 1 and not staged(bank, PLAIN).labels.refused.any()


def test_the_bars_stay_black_in_any_light(bank):
    scenes = staged(bank, WAYS["far"])
    images = photograph(scenes)
    assert not scenes.window.all() and not (images * (1 - scenes.window)).any()
    assert images.min() >= 0 and 100 < images.max() <= 255


def test_a_missing_label_stays_missing_and_a_joined_scene_is_as_sure_as_its_less_sure_photo(samples, tmp_path):
    unsure = replace(samples[0], labels={"mass_g": 50.0}, model_labelled=True, frame_width_cm=None)
    labels = staged(bank_of([unsure, *samples[1:]], tmp_path), WAYS["joined"], torch.arange(4)).labels
    assert labels.weighed.tolist() == labels.has_width.tolist() == [0, 0, 1, 1]
    assert labels.amounts.sum(1).isfinite().tolist() == [[True, False]] * 2 + [[True, True]] * 2


def test_a_dishs_labels_are_shared_among_its_foods_by_the_table(samples, tmp_path):
    foods = (Food(name="water", mass_g=150), Food(name="butter", mass_g=10))
    bank = bank_of([replace(samples[0], labels={"mass_g": 160.0, "energy_kcal": 80.0}, foods=foods)], tmp_path)
    assert [FOODS[row] for row in bank.names[0, :2]] == ["water", "butter"]
    torch.testing.assert_close(bank.amounts[0, :2], torch.tensor([[150.0, 0], [10, 80]]), atol=0.05, rtol=0)


def test_finding_the_foods_keeps_each_in_its_box_and_a_known_width_as_it_is(samples, tmp_path):
    bank = bank_of([replace(samples[0], frame_width_cm=None), *samples[1:]], tmp_path)
    boxes = bank.maps[:, 0].clone()
    nominal = bank.widths.clone()
    bank.locate(random_foodmap()[1])
    found = bank.maps[:, 0]
    torch.testing.assert_close((found * (boxes > 1e-9)).sum((1, 2)), torch.ones(4), atol=1e-4, rtol=0)
    assert (found - boxes).abs().max() > 1e-4
    assert bank.widths[0] != nominal[0] and torch.equal(bank.widths[1:], nominal[1:])


def test_a_twin_is_its_scene_mirrored_and_the_others_are_staged_anew(bank):
    torch.manual_seed(0)
    twins = torch.arange(16) < 8
    scenes = stage(bank, torch.arange(16) % len(bank), WAYS["far"], SIZE, GRID, twins)
    first, second = scenes.labels.width.chunk(2)
    assert torch.equal(first == second, twins)
    first, second = scenes.glimpses[1].places.chunk(2)
    assert (first - second)[twins].abs().amax((1, 2, 3)).min() > 1
    torch.testing.assert_close(first[twins] * torch.tensor([-1, 1]), second[twins])


@torch.no_grad()
def test_a_teachers_grams_and_names_follow_its_photo_into_a_scene(samples, tmp_path):
    teacher = random_foodmap()[1]
    bank = bank_of(samples[:1], tmp_path)
    bank.locate(teacher, teaches=True)
    seen = teacher(torch.from_numpy(load_photo(samples[0].photo, teacher.size))[None])
    rows = torch.zeros(16, dtype=torch.long)
    taught = {way: lesson(teacher, bank, staged(bank, WAYS[way], rows)) for way in ("plain", "near")}
    for name in ("mass_g", "energy_kcal"):
        assert taught["plain"].totals[name].median() == pytest.approx(seen[name].item(), rel=0.12)
    assert taught["near"].totals["mass_g"].median() < 0.8 * seen["mass_g"]
    assert not lesson(teacher, bank, staged(bank, replace(PLAIN, foodless=1), rows)).grams.any()
