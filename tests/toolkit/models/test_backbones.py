"""The table of backbones, and pretrained weights that are never a pickle."""

import pytest
import timm
import torch
from huggingface_hub.errors import RemoteEntryNotFoundError
from timm.models._hub import save_for_hf

from conftest import draw_plates
from portion_export import open_model
from portion_toolkit.artifact.run_folder import read_card
from portion_toolkit.artifact.starters import STARTERS
from portion_toolkit.errors import InputError
from portion_toolkit.models import pretrained
from portion_toolkit.models.backbones import BACKBONES, Backbone
from portion_toolkit.models.mobile import Mobile
from portion_toolkit.recipes.table import RECIPES
from portion_toolkit.training import MobileRecipe, train
from portion_toolkit.training.mobile import stages


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_gives_a_map_at_stride_16(name):
    card = read_card(STARTERS[RECIPES["mobile"].start])
    card.architecture["encoder"] = name
    assert Mobile(card).body(torch.zeros(2, 3, 144, 192)).shape == (2, 128, 9, 12)


def test_one_line_adds_a_backbone_of_another_family(tiny_teacher, tmp_path, monkeypatch):
    def with_random_backbone(name, **options):
        return timm.create_model(name) if name in BACKBONES else pretrained.create_pretrained(name, **options)

    monkeypatch.setattr(stages, "create_pretrained", with_random_backbone)
    small = {"epochs": 1, "batch": 8, "image_size": (64, 48), "teacher_epochs": 1}
    recipe = MobileRecipe(encoder="mnasnet_100", image_teacher=tiny_teacher, **small)
    data = draw_plates(tmp_path / "data", 8)
    with pytest.raises(InputError, match="mnasnet_100, that is not one of"):
        train(data, tmp_path / "run", init="imagenet", recipe=recipe)
    monkeypatch.setitem(BACKBONES, "mnasnet_100", Backbone(fine=(3, 4), coarse=5))
    train(data, tmp_path / "run", init="imagenet", recipe=recipe)
    model = open_model(tmp_path / "run")
    assert model.model.body.has_ranges and model.card.architecture["encoder"] == "mnasnet_100"


class Missing(RemoteEntryNotFoundError):
    def __init__(self):
        pass


def test_only_safetensors_are_asked_of_the_hub(tmp_path, monkeypatch):
    def download(repository, filename, revision):
        if repository != "timm/test_resnet.r160_in1k":
            raise Missing
        return str(tmp_path / filename)

    save_for_hf(saved := timm.create_model("test_resnet"), tmp_path, safe_serialization=True)
    monkeypatch.setattr(pretrained, "hf_hub_download", download)
    assert torch.equal(pretrained.create_pretrained("test_resnet").fc.weight, saved.fc.weight)
    for name in ("test_vit", "hf-hub:someone/pickled"):
        with pytest.raises(ValueError, match="only as a pickle"):
            pretrained.create_pretrained(name)
