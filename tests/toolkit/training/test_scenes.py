"""Scenes keep their labels exact, whatever is done to them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from conftest import TINY
from portion_export import open_model
from portion_toolkit.data import Sample
from portion_toolkit.models.uncertainty import USUAL_WIDTH_CM
from portion_toolkit.training import MobileRecipe, Staging
from portion_toolkit.training.augment import scenes as synthesis
from portion_toolkit.training.augment.photo_bank import PhotoBank, _outline
from portion_toolkit.training.augment.transforms import shrink
from portion_toolkit.training.job import Job
from portion_toolkit.training.targets import gather, given_mask

SIZE, PLAIN = (192, 144), Staging(zoomed=0, cut_out=0, joined=0, foodless=1e-9, light=1e-6)
PHOTOS = [((400, 300), 30), ((300, 400), 36), ((400, 225), 45), ((300, 300), 33)]  # each one's size and width in cm


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    """A magenta disc that weighs a gram for each square cm, in frames of every shape and width."""
    folder, samples = tmp_path_factory.mktemp("bank"), []
    for n, (size, width) in enumerate(PHOTOS):
        photo, mask, radius = Image.new("RGB", size, (0, 90, 0)), Image.new("L", size), 4 + n / 2
        for image, ink in ((photo, (255, 0, 255)), (mask, 255)):
            ImageDraw.Draw(image).circle((0.55 * size[0], 0.48 * size[1]), radius * max(size) / width, ink)
        photo.save(folder / f"{n}.png")
        mask.save(folder / f"{n}-mask.png")
        files = {"photo": folder / f"{n}.png", "mask": folder / f"{n}-mask.png"}
        samples.append(Sample(ref="", labels={"mass_g": np.pi * radius**2}, frame_width_cm=width, **files))
    card = open_model(TINY).card.model_copy(update={"means": {"mass_g": 1.0}})
    job = Job(MobileRecipe(), 1, card, samples, torch.device("cpu"), folder)

    def look(start):
        for sample in samples[start:]:
            yield shrink(given_mask(sample), 28), shrink(given_mask(sample), 14), torch.zeros(1, 0, 12, 16)

    return PhotoBank(job, gather(job, job.labels(), look, 0))


def staged(bank, count=64, size=SIZE, patch=16, **shares):
    torch.manual_seed(0)
    return synthesis.stage(bank, torch.arange(count) % len(bank), replace(PLAIN, **shares), size, patch)


def magenta(scenes):
    red, green, blue = scenes.images.unbind(1)
    return ((red > 110) & (blue > 110) & (green < 60) & ((red - blue).abs() < 10)).float()


@pytest.mark.parametrize(("size", "patch"), [(SIZE, 16), ((224, 168), 14)])
@pytest.mark.parametrize("shares", [{}, {"zoomed": 1}, {"zoomed": 1, "joined": 1}])
def test_grams_are_the_area_in_view_at_the_frames_width(bank, shares, size, patch, monkeypatch):
    monkeypatch.setattr(synthesis, "_TILT", 1e-6)
    scenes = staged(bank, size=size, patch=patch, **shares)
    square_cm = magenta(scenes).mean((1, 2)) * (USUAL_WIDTH_CM * scenes.width) ** 2 * SIZE[1] / SIZE[0]
    error = (scenes.amounts.mean((1, 2, 3)) - square_cm).abs()
    assert square_cm.median() > 50 and error.median() < 3 and error.quantile(0.9) < 10
    assert (shrink(magenta(scenes)[:, None], patch)[:, 0] - scenes.food).abs().mean() < 0.01
    assert (scenes.width.max() / scenes.width.min() > 3) == bool(shares)


def test_a_cut_out_grows_as_its_frame_does(bank):
    scenes = staged(bank, cut_out=1)
    own = torch.tensor([np.pi * (4 + n / 2) ** 2 for n in range(4)]).repeat(16)
    square_cm = scenes.food.mean((1, 2)) * (USUAL_WIDTH_CM * scenes.width) ** 2 * SIZE[1] / SIZE[0]
    grown = (square_cm / own).sqrt()
    assert grown.log().std() > 0.08 and scenes.whole.all()
    torch.testing.assert_close(scenes.amounts.mean((1, 2, 3)), (own * grown**2.5).float(), rtol=0.08, atol=0)
    green = scenes.images[:, :, SIZE[1] // 2, SIZE[0] // 5] - torch.tensor([0, 90, 0])
    assert green.abs().sum(1).min() > 20


def test_scenes_with_no_food_weigh_nothing_and_are_to_be_refused(bank):
    scenes = staged(bank, foodless=1)
    assert scenes.images.isfinite().all() and not scenes.amounts.any() and not scenes.has_food.any()
    assert not (scenes.has_width | scenes.whole).any() and staged(bank).has_food.eq(1).all()


def test_a_batch_of_one_is_never_joined_to_itself(bank):
    assert staged(bank, 1, joined=1, cut_out=1).whole.all()


def test_a_coarse_mask_snaps_to_the_foods_edge():
    ys, xs = torch.meshgrid(torch.arange(336), torch.arange(448), indexing="ij")
    disc = ((xs - 200) ** 2 + (ys - 170) ** 2 < 70**2).float()[None, None]
    photo = 220 - disc * torch.tensor([40, 150, 190]).view(3, 1, 1)
    coarse = (shrink(disc, 14) > 0.3).float()
    blocky = torch.nn.functional.interpolate(coarse, scale_factor=14)
    assert (_outline(photo, coarse) - disc).abs().sum() < 0.5 * (blocky - disc).abs().sum()


def test_a_scene_with_a_model_labelled_photo_in_it_counts_for_half(bank, monkeypatch):
    monkeypatch.setattr(bank, "model_labelled", torch.tensor([True, False, False, False]))
    assert staged(bank, count=4).trust.tolist() == [0.5, 1, 1, 1]
    assert staged(bank, count=4, joined=1).trust.tolist() == [0.5, 0.5, 1, 1]
