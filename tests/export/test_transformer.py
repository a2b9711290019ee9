"""A vision transformer that no recipe builds goes through every target, by what its plan and its ports declare."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import nn
from torch.nn import functional as F

from portion_export import open_model, predict, source
from portion_export.exporting import export_source, precisions_to_try
from portion_export.gate.photos import CHECK_PICTURES
from portion_export.quantize import network_for
from portion_export.quantize.form import Form, Weights
from portion_export.run_source import source_of
from portion_export.runners.coreml import read_package
from portion_export.self_test import tolerances
from portion_export.targets import TARGETS
from portion_toolkit.artifact.card import Card, dish_ports
from portion_toolkit.artifact.ports import Output
from portion_toolkit.data import Sample
from portion_toolkit.inference.checkpoint import Checkpoint
from portion_toolkit.models.base import Model
from portion_toolkit.models.encoders import planar
from portion_toolkit.quantization.plan import VIT_FAILURES, ExportPlan
from portion_toolkit.quantization.weights import int8_weight

PICTURES = sorted(CHECK_PICTURES.glob("*.jpg"))[:8]
SAMPLES = [Sample(photo=photo, ref=photo.stem, rendered=True) for photo in PICTURES]


class Backbone(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, pixels):
        return self.net.forward_features((pixels - 116) * (1 / 58))


class Transformer(Model):
    def __init__(self, net, width=32):
        super().__init__()
        self.backbone = Backbone(net)
        self.neck = nn.Sequential(nn.Linear(net.num_features, width), Block(width, 1, 2), nn.LayerNorm(width))
        self.head = nn.Linear(width, 3)
        self.mix = nn.Parameter(torch.eye(3))
        for layer in (*self.backbone.modules(), *self.neck.modules()):
            if isinstance(layer, nn.Linear):
                codes, scale = int8_weight(layer.weight)
                layer.weight.data = codes * scale[:, None]

    def export_plan(self):
        return ExportPlan(body=("backbone", "neck"), scheme="dynamic", known_failures=VIT_FAILURES)

    def forward(self, image, frame_width_cm):
        tokens = self.backbone(planar(image))[:, :]  # a whole slice is an alias
        read = 0.3 * self.head(self.neck(tokens)[:, 1:])
        read = F.linear(read, self.mix * self.mix)  # weights that are worked out from constants
        read = read @ (self.mix + 0.01 * read[:, :3])  # a product of activations, which must not make the head fp16
        grams = (1e4 + frame_width_cm[:, None]) * read[..., 0].exp()  # their sum is past fp16's range
        mass = grams.sum(1)
        return {
            "refusal": read[..., 1].mean(1) - 5,
            "mass_g": mass,
            "mass_g_low": 0.5 * mass,
            "mass_g_high": 2 * mass,
            "mass_map": grams.unflatten(1, self.backbone.net.patch_embed.grid_size),
            "plate_cm": 25 * read[..., 2].mean(1).exp(),
        }


def checkpoint_of(net):
    size = net.patch_embed.img_size[::-1]
    inputs, outputs = dish_ports(size, ["mass_g"], [], uncertainty=True, takes_width=True, patch=14)
    outputs.append(Output(name="plate_cm", shape=[1], kind="amount", unit="cm"))
    card = Card(recipe="transformer", architecture={}, inputs=inputs, outputs=outputs, means={"mass_g": 1e5})
    return Checkpoint(card, Transformer(net).eval())


@pytest.fixture(scope="module")
def tiny():
    torch.manual_seed(0)
    small = {"embed_dim": 32, "depth": 1, "num_heads": 2, "init_values": 0.5, "num_classes": 0}
    return checkpoint_of(VisionTransformer(img_size=(42, 56), patch_size=14, **small))


@pytest.fixture(scope="module")
def exports(tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("transformer")
    described = source_of(tiny)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(source, "spared_layers")  # it needs no sensitivity analysis
        reports = export_source(described, tiny, SAMPLES, precisions_to_try(described, "all", "auto"), out)
    return out, {report.target: report for report in reports}


def linear_layers(tiny):
    return [layer for layer in source_of(tiny).layers.values() if isinstance(layer, nn.Linear)]


def test_each_target_ships_eight_bits_at_the_first_try(exports):
    shipped = {name: (report.precision, report.failures, report.rejected) for name, report in exports[1].items()}
    assert shipped == {"coreml": ("w8", [], {}), "executorch": ("int8", [], {}), "onnx": ("int8", [], {})}


def test_what_is_known_to_fail_is_tried_only_on_request(tiny):
    assert precisions_to_try(source_of(tiny), "executorch", "auto") == {"executorch": ["int8", "fp32"]}
    assert precisions_to_try(source_of(tiny), "executorch", "fp16") == {"executorch": ["fp16"]}


def test_onnx_multiplies_the_trained_codes_in_eight_bits(tiny, exports):
    model = onnx.load(exports[0] / "onnx/model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == 9 and [(each.domain, each.version) for each in model.opset_import] == [("", 20)]
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    found = [stored[node.input[1]].T for node in model.graph.node if node.op_type == "MatMulInteger"]
    for codes, layer in zip(found, linear_layers(tiny), strict=True):
        assert np.array_equal(codes, int8_weight(layer.weight)[0]) and np.abs(codes).max() == 64
    assert not {"MatMulInteger", "DynamicQuantizeLinear"} & exports[1]["onnx"].operators.off_accelerator.keys()


def test_xnnpack_takes_the_rounding_with_the_products(tiny, exports):
    portable = " ".join(exports[1]["executorch"].operators.off_accelerator)
    assert not re.search("quant|qparams|squeeze", portable)
    stored = (exports[0] / "executorch/model.pte").read_bytes()
    assert all(int8_weight(layer.weight)[0].numpy().tobytes() in stored for layer in linear_layers(tiny))


def test_core_ml_keeps_the_codes_and_runs_only_the_body_in_half(tiny, exports):
    _, main = read_package(exports[0] / "coreml/model.mlpackage")
    found = [op.quantized_data.val for op in main.operations if op.op_type == "constexpr_affine_dequantize"]
    for codes, layer in zip(found, linear_layers(tiny), strict=True):
        assert np.array_equal(codes, int8_weight(layer.weight)[0])
    in_float32 = Counter(exports[1]["coreml"].operators.off_accelerator)
    assert [in_float32[name] for name in ("linear", "matmul", "layer_norm", "transpose", "gelu")] == [2, 1, 0, 0, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_an_output_that_a_model_declares_is_checked_and_shown(exports, target, tmp_path):
    out, reports = exports
    report = reports[target]
    assert "plate_cm" in report.drift and "plate_cm" in (out / target / "report.html").read_text()
    model = open_model(out / target)
    (answer,) = predict(PICTURES[0], model, overlay=tmp_path)
    assert list(answer.estimate) == ["mass_g", "plate_cm"] and list(answer.interval) == ["mass_g"] and answer.overlay
    limit = tolerances(model.card, report.self_test)["plate_cm"]
    assert limit == pytest.approx(0.03 * report.self_test.outputs["plate_cm"][0])


def test_the_sensitivity_analysis_runs_once_for_all_targets(tiny, monkeypatch):
    calls = []
    monkeypatch.setattr(source, "spared_layers", lambda *given: calls.append(given) or set())
    plain = replace(source_of(tiny), plan=ExportPlan(body=("backbone", "neck")))
    for form in (Form(weights=Weights.INT8, planar=True), Form(weights=Weights.INT8_EXPANDED)):
        network_for(plain, form)
    assert len(calls) == 1
