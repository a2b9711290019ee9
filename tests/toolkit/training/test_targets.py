"""What a photo is trained towards when some of its labels are missing."""

import pytest
import torch
from PIL import Image

from conftest import TINY, draw_plates, write_csv
from portion_export import open_model
from portion_toolkit.data import Sample
from portion_toolkit.training import MobileRecipe, targets, train
from portion_toolkit.training.job import GRID, Job

MEANS = {"mass_g": 100.0, "energy_kcal": 200.0, "fat_g": 10.0}


def job_for(labels, folder):
    Image.new("RGB", (64, 48)).save(folder / "a.png")
    card = open_model(TINY).card.model_copy(update={"means": MEANS})
    sample = Sample(photo=folder / "a.png", ref="", labels=labels)
    return Job(MobileRecipe(), 1, card, [sample], torch.device("cpu"), folder)


@pytest.mark.parametrize(
    ("labels", "wanted", "weighed"),
    [
        ({"mass_g": 150, "fat_g": 0}, [150, 300, 0], True),
        ({"mass_g": 250, "energy_kcal": 0, "fat_g": 0}, [250, 0, 0], True),
        ({"fat_g": 0}, [100, 200, 0], False),
        ({"mass_g": 0}, [0, 0, 0], True),
        ({}, [100, 200, 10], False),
    ],
)
def test_only_a_weight_of_zero_empties_a_plate(labels, wanted, weighed, tmp_path):
    """The teacher sees the mean of each quantity."""
    job = job_for(labels, tmp_path)
    seen = torch.ones(1, 3, *GRID), torch.ones(1, 1, 2 * GRID[0], 2 * GRID[1]), torch.ones(1, 0, *GRID)
    found = targets.gather(job, job.labels(), lambda _: iter([seen]), 0)
    amounts, food, _ = found.split(found.maps[torch.arange(1)])
    assert (amounts.mean((0, 2, 3)) * torch.tensor([*MEANS.values()])).tolist() == pytest.approx(wanted, rel=1e-4)
    assert food.any() == any(wanted) and found.weighed.tolist() == [weighed]


def test_a_teachers_guess_is_scaled_to_what_was_weighed(tmp_path):
    filled = targets.with_guesses(job_for({"mass_g": 150}, tmp_path), torch.tensor([[3.0, 4.0, 1.0]]))
    assert filled.tolist() == [[1.5, 2.0, 0.5]]


def test_a_teachers_guesses_do_not_count_as_weighed(portionnet, tmp_path, monkeypatch):
    def stop(maps, weighed, *_):
        assert sorted(weighed.tolist()) == [False] * 3 + [True] * 3
        raise StopIteration

    rows = [[f"secret-{n}.png", "" if 3 <= n < 6 else 100 + n, n, "train" if n < 6 else "val"] for n in range(8)]
    data = write_csv(draw_plates(tmp_path / "data", 8), [["photo", "mass_g", "group", "split"], *rows])
    monkeypatch.setattr(targets, "Targets", stop)
    with pytest.raises(StopIteration):
        train(data, tmp_path / "run", teacher=portionnet, recipe=MobileRecipe(epochs=1))
