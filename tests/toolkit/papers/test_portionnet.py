"""That each part of PortionNet does something, and that the whole trains, evaluates and exports."""

import json
import re
from dataclasses import replace
from itertools import combinations

import onnx
import pytest
import torch

from conftest import TINY, command, draw_plates
from portion_export import evaluate, export, open_model, sensitivity
from portion_export.run_source import source_of
from portion_toolkit.data import read_dataset
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import load_photo
from portion_toolkit.models.encoders import Encoder, create_encoder
from portion_toolkit.models.pointnet import PointNet, in_regions
from portion_toolkit.papers.portionnet import stages as recipe_module
from portion_toolkit.papers.portionnet.gradnorm import GradNorm
from portion_toolkit.papers.portionnet.model import TOKEN, CrossAttention
from portion_toolkit.training import PortionNetRecipe, train
from portion_toolkit.training.geometry import distillation_loss
from portion_toolkit.training.optimisers import one_cycle

METRIC = torch.tensor([True, True])


@pytest.fixture
def teacher():
    torch.manual_seed(0)
    return PointNet(PortionNetRecipe().pointnet, 256).requires_grad_(False)


@pytest.fixture
def clouds():
    """On a coarse grid, as a depth map's are, so that many points tie on each axis."""
    return torch.randint(12, (2, 1024, 3), generator=torch.Generator().manual_seed(0)) * torch.tensor([9, 6, 3]) / 1000


def test_the_teacher_ignores_point_order(teacher, clouds):
    assert torch.equal(teacher(clouds, METRIC), teacher(clouds[:, torch.randperm(1024)], METRIC))


def test_the_teacher_responds_to_size_only_if_it_is_metric(teacher, clouds):
    assert (teacher(2 * clouds, METRIC) - teacher(clouds, METRIC))[:, 0].abs().mean() > 0.01
    assert torch.equal(teacher(2 * clouds, ~METRIC), teacher(clouds, ~METRIC))
    assert not torch.allclose(teacher(clouds, METRIC), teacher(clouds, ~METRIC), atol=0.01)


def test_the_pooling_scales_differ_and_each_reaches_the_output(teacher, clouds):
    scales = teacher.pooled(20 * clouds - 1)
    assert [scale.shape[1] for scale in scales] == [512, 256, 128, 64, 1]
    for finer, coarser in combinations([scale.mean(1) for scale in scales], 2):
        assert coarser.mean() > 1.02 * finer.mean()
    teacher.requires_grad_(True)(clouds, METRIC)[:, 0, 0].sum().backward()
    assert all(part.any() for part in teacher.whole[0].weight.grad.split(1024, 1))


def test_regions_are_compact():
    centres = torch.tensor([[0.0, 0, 0], [10, 0, 0], [0, 5, 0], [10, 5, 0]])
    points = (centres.repeat(16, 1) + torch.rand(64, 3))[None]
    regions = in_regions(points).view(4, 16, 3)
    assert (regions.amax(1) - regions.amin(1)).max() < 1


def test_attention_depends_on_its_queries_and_is_torchs():
    torch.manual_seed(0)
    layer, queries, others = CrossAttention(32), 3 * torch.randn(2, 5, 32), 3 * torch.randn(2, 7, 32)
    found = layer.attend(queries, others)
    assert (found[:, 0] - found[:, 1]).abs().mean() > 0.1 * found.abs().mean()
    reference, parts = torch.nn.MultiheadAttention(32, 8, batch_first=True), (layer.query, layer.key, layer.value)
    reference.in_proj_weight.data = torch.cat([part.weight for part in parts])
    reference.in_proj_bias.data, reference.out_proj = torch.cat([part.bias for part in parts]), layer.out
    torch.testing.assert_close(found, reference(queries, others, others)[0])


def test_the_distillation_loss_is_the_papers_and_leaves_the_teacher_alone():
    adapted, taught = torch.tensor([[4.0, 0]], requires_grad=True), torch.tensor([[0, 4.0]], requires_grad=True)
    loss = distillation_loss(adapted, taught)
    assert loss.item() == pytest.approx(0.7 * 16 + 0.2 * 1 + 0.1 * 0.46212, abs=1e-4)  # that KL is tanh(1/2)
    loss.backward()
    assert taught.grad is None and adapted.grad.any()


def test_gradnorm_evens_out_the_tasks_pull():
    balance, shared = GradNorm({"loud": 1, "quiet": 1, "off": 0}), torch.ones(3, requires_grad=True)
    optimiser = torch.optim.Adam(balance.parameters(), 0.01)
    for _ in range(300):
        optimiser.zero_grad()
        total = balance({"loud": 9 * shared.sum(), "quiet": shared.sum(), "off": shared.sum()}, shared)
        total.backward()
        optimiser.step()
    assert balance.weights.tolist() == pytest.approx([0.2, 1.8], abs=0.02)
    assert total.item() == pytest.approx(2 * 1.8 * 3, rel=0.05)


def test_the_schedule_is_one_cycle():
    optimiser = torch.optim.AdamW([torch.zeros(1)])
    reference = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.0, total_steps=50, pct_start=0.1)
    for step in range(50):
        assert one_cycle(step, 50) == pytest.approx(reference.get_last_lr()[0])
        optimiser.step()
        reference.step()
    assert all(0 < one_cycle(step, steps) <= 1 for steps in range(1, 22) for step in range(steps))


def test_gradients_reach_every_part_and_seven_passes_in_ten_use_the_cloud(
    scenes, tiny_portionnet, tmp_path, monkeypatch
):
    def probe(title, model, loss, **_):
        taught = []
        loss.model.teacher.register_forward_hook(lambda *_: taught.append(True))
        for _ in range(100):
            loss(torch.randint(90, (4,))).backward()
        assert [name for name, p in model.named_parameters() if p.grad is None] == []
        assert all(any(p.grad.any() for p in part.parameters()) for part in model)
        assert 60 <= len(taught) <= 80
        raise StopIteration

    monkeypatch.setattr(recipe_module, "fit", probe)
    with pytest.raises(StopIteration):
        train(scenes, tmp_path, recipe=tiny_portionnet)


def test_it_evaluates_in_both_modes_and_has_learnt_that_a_larger_cloud_holds_more(portionnet, scenes, plates):
    rgb, both = (evaluate(portionnet, data=scenes, split="all", clouds=mode) for mode in (False, True))
    error = both.quantities["volume_ml"]
    assert error.model["mae"].value < error.guessing_the_mean["mae"].value and both != rgb
    model = open_model(portionnet)
    for sample in read_dataset(scenes).samples[:10]:
        pixels, cloud = load_photo(sample.photo, model.card.image_size), load_cloud(sample)
        small, large = (model(pixels, cloud=replace(cloud, points=scale * cloud.points)) for scale in (0.7, 1.4))
        assert large["volume_ml"] > 1.1 * small["volume_ml"]
    shown = command("eval", portionnet, "--data", scenes, "--split", "all", "--clouds", "--json")
    assert json.loads(shown.stdout) == both.model_dump(mode="json")
    with pytest.raises(InputError, match="None of these photos has a cloud"):
        evaluate(portionnet, data=plates, clouds=True)
    with pytest.raises(InputError, match="portionnet model"):
        evaluate(data=scenes, clouds=True)


def test_it_exports_without_its_teacher(portionnet, tmp_path):
    forms = {"coreml": "auto", "executorch": "w8", "onnx": "auto"}
    reports = [export(portionnet, target=name, precision=form, out=tmp_path)[0] for name, form in forms.items()]
    assert [(report.passed, report.real_photos, report.photos) for report in reports] == [(True, 0, "rendered")] * 3
    graph = onnx.load(tmp_path / "onnx/model.onnx").graph
    assert [port.name for port in graph.input] == ["image"]
    names = " ".join(weight.name for weight in graph.initializer)
    assert "adapter" in names and "teacher" not in names
    assert [port.name for port in open_model(tmp_path / "coreml").spec.description.input] == ["image"]
    assert open_model(tmp_path / "executorch").program.metadata("forward").num_inputs() == 1
    with pytest.raises(InputError, match="no int8 form of this portionnet model"):
        export(portionnet, target="onnx", precision="int8", out=tmp_path)


def test_the_layer_that_rounding_harms_most_is_spared(portionnet, monkeypatch):
    checkpoint = open_model(portionnet)
    layers, name = source_of(checkpoint).layers, "encoders.0.net.blocks.0.mlp.fc2"
    # A unit that is never on, with huge weights: they change no answer, and leave the others no int8 levels.
    first, second = layers[name.replace("fc2", "fc1")], layers[name]
    first.bias.data[0], second.weight.data[:, 0] = -1e4, 300 * second.weight.abs().max()
    checkpoint.model.requires_grad_(False)
    monkeypatch.setattr(sensitivity, "_DRIFT", 1.0)
    assert source_of(checkpoint).int8_layers == layers.keys()
    monkeypatch.setattr(sensitivity, "_DRIFT", 0.0)
    spared = layers.keys() - source_of(checkpoint).int8_layers
    weights = [sum(layers[each].weight.numel() for each in some) for some in (spared, layers)]
    assert name in spared and weights[0] <= 0.2 * weights[1]


def test_frozen_encoders_and_data_with_other_labels_and_no_clouds(portionnet, scenes, tiny_portionnet, tmp_path):
    data = [scenes, draw_plates(tmp_path / "data", 20)]
    card = train(data, tmp_path / "run", init=portionnet, recipe=replace(tiny_portionnet, freeze_encoders=True))
    assert 0 < card.training["clouds"] < card.training["photos"] and "peas" in card.classes
    before, after = (open_model(run).model.state_dict() for run in (portionnet, tmp_path / "run"))
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert "encoders" not in changed and {"project", "adapter", "teacher", "heads"} <= changed


def test_in_bfloat16(few_scenes, tiny_portionnet, tmp_path, monkeypatch):
    """Emulated where the CPU lacks it."""
    exact = train(few_scenes, tmp_path / "exact", recipe=tiny_portionnet).error["val"].pmae["volume_ml"]
    monkeypatch.setattr(recipe_module, "mixed_precision", lambda: torch.autocast("cpu", torch.bfloat16))
    half = train(few_scenes, tmp_path / "half", recipe=tiny_portionnet).error["val"]
    assert half.pmae["volume_ml"] == pytest.approx(exact, rel=0.3) and half.rendered == half.photos


@pytest.mark.parametrize(
    "name",
    ["convnext_atto", "deit_tiny_distilled_patch16_224", "eva02_tiny_patch14_224", "swin_tiny_patch4_window7_224"],
)
def test_any_kind_of_timm_encoder_gives_the_same_tokens(name):
    encoder = Encoder(create_encoder(name, (128, 96)), TOKEN).eval()
    assert encoder(255 * torch.rand(1, 3, 96, 128)).shape == (1, 1 + 3 * 4, encoder.width)


def test_the_command(scenes, tiny_teacher, portionnet, tmp_path):
    common = ["train", scenes, "--out", tmp_path / "run", "--epochs", 1]
    for wrong, cause in [
        (["--recipe", "mobile", "--encoder", "resnet18"], "--encoder does not apply to the mobile recipe"),
        (["--recipe", "portionnet", "--init", "starter"], "is a foodmap model"),
        (["--recipe", "portionnet", "--init", TINY], "is a mobile model"),
        (["--recipe", "portionnet", "--encoder", "no_such_model"], "encoder no_such_model cannot be loaded"),
        (["--recipe", "mobile", "--init", portionnet], "--teacher distils it"),
    ]:
        refused = command(*common, *wrong)
        assert refused.exit_code == 2 and re.search(cause, refused.stderr)
    done = command(*common, "--recipe", "portionnet", "--encoder", tiny_teacher, "--no-clouds", "--json")
    assert json.loads(done.stdout)["architecture"] == {
        "encoders": ["test_vit"],
        "width": 256,
        "pointnet": [],
        "points": 1024,
    }
    assert "other recipe" in command(*common).stderr
