"""The evaluator against torch, one operation at a time, each through a saved package."""

import gc
import weakref
from collections import defaultdict

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.frontend.milproto.load import load
from torch.nn import functional as F

from portion_export import open_model
from portion_export.runners import coreml
from portion_export.runners.mil import OPERATIONS, Evaluator
from portion_toolkit.errors import InputError

torch.manual_seed(0)
X = torch.randn(1, 4, 6, 8)
W, DEPTHWISE, B, DENSE = torch.randn(6, 4, 3, 3), torch.randn(4, 1, 5, 5), torch.randn(6), torch.randn(6, 8)
CODES, SCALES, ZEROS = torch.randint(-127, 128, (6, 8), dtype=torch.int8), torch.rand(6) + 0.1, torch.arange(6).char()
CHANNEL = torch.randn(4, 1, 1)


def saved(tmp_path, build):
    program = mb.program(input_specs=[mb.TensorSpec(X.shape)], opset_version=ct.target.iOS17)(build)
    model = ct.convert(
        program,
        minimum_deployment_target=ct.target.iOS17,
        compute_precision=ct.precision.FLOAT32,
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
    )
    model.save(path := str(tmp_path / "model.mlpackage"))
    spec = ct.utils.load_spec(path)
    return load(spec, spec.specificationVersion, f"{path}/Data/com.apple.CoreML/weights").functions["main"]


def round_trip(x, dtype, **grid):
    return mb.dequantize(input=mb.quantize(input=x, output_dtype=dtype, **grid), **grid)


def in_half(x):
    return mb.cast(x=mb.mul(x=mb.cast(x=x, dtype="fp16"), y=np.float16(40000)), dtype="fp32")


def enlarge(corners):
    return lambda x: mb.upsample_bilinear(x=x, scale_factor_height=2, scale_factor_width=3, align_corners=corners)


def stored_int8():
    return mb.constexpr_affine_dequantize(
        quantized_data=CODES.numpy(), zero_point=ZEROS.numpy(), scale=SCALES.numpy(), axis=0
    )


CASES = [
    ("abs", lambda x: mb.abs(x=x), X.abs()),
    ("add", lambda x: mb.add(x=x, y=CHANNEL.numpy()), X + CHANNEL),
    ("cast", in_half, (X.half() * 40000).float()),
    ("clip", lambda x: mb.clip(x=x, alpha=-0.5, beta=1.0), X.clamp(-0.5, 1)),
    (
        "constexpr_affine_dequantize",
        lambda x: mb.linear(x=x, weight=stored_int8(), bias=B.numpy()),
        F.linear(X, (CODES.float() - ZEROS[:, None]) * SCALES[:, None], B),
    ),
    (
        "conv",
        lambda x: mb.conv(x=x, weight=W.numpy(), bias=B.numpy(), dilations=[2, 1]),
        F.conv2d(X, W, B, dilation=(2, 1)),
    ),
    (
        "conv",
        lambda x: mb.conv(x=x, weight=DEPTHWISE.numpy(), groups=4, strides=[2, 1], pad_type="custom", pad=[2, 1, 0, 3]),
        F.conv2d(F.pad(X, (0, 3, 2, 1)), DEPTHWISE, stride=(2, 1), groups=4),
    ),
    (
        "dequantize",
        lambda x: round_trip(x, "int8", scale=SCALES[:4].numpy() / 50, zero_point=ZEROS[:4].numpy(), axis=1),
        torch.fake_quantize_per_channel_affine(X, SCALES[:4] / 50, ZEROS[:4].int(), 1, -128, 127),
    ),
    ("exp", lambda x: mb.exp(x=x), X.exp()),
    ("linear", lambda x: mb.linear(x=x, weight=DENSE.numpy(), bias=B.numpy()), F.linear(X, DENSE, B)),
    ("log", lambda x: mb.log(x=mb.abs(x=x), epsilon=0.5), (X.abs() + 0.5).log()),
    ("mul", lambda x: mb.mul(x=x, y=CHANNEL.numpy()), X * CHANNEL),
    (
        "quantize",
        lambda x: round_trip(x, "uint8", scale=0.01, zero_point=np.uint8(100)),
        torch.fake_quantize_per_tensor_affine(X, 0.01, 100, 0, 255),
    ),
    ("reduce_mean", lambda x: mb.reduce_mean(x=x, axes=[2, 3]), X.mean((2, 3))),
    ("reduce_mean", lambda x: mb.reduce_mean(x=x, axes=[-1], keep_dims=True), X.mean(-1, keepdim=True)),
    ("real_div", lambda x: mb.real_div(x=x, y=CHANNEL.numpy()), X / CHANNEL),
    ("sqrt", lambda x: mb.sqrt(x=mb.abs(x=x)), X.abs().sqrt()),
    ("rsqrt", lambda x: mb.rsqrt(x=mb.abs(x=x), epsilon=0.1), (X.abs() + 0.1).rsqrt()),
    ("expand_dims", lambda x: mb.expand_dims(x=x, axes=[2]), X[:, :, None]),
    ("reduce_max", lambda x: mb.reduce_max(x=x, axes=[1, 2]), X.amax((1, 2))),
    ("relu", lambda x: mb.relu(x=x), X.relu()),
    ("reshape", lambda x: mb.reshape(x=x, shape=[4, -1]), X.reshape(4, -1)),
    (
        "slice_by_index",
        lambda x: mb.slice_by_index(
            x=x,
            begin=[0, 2, 3, 1],
            end=[0, 3, 5, 7],
            stride=[1, 1, 1, 2],
            begin_mask=[False, False, True, False],
            end_mask=[True, False, False, False],
            squeeze_mask=[False, True, False, False],
        ),
        X[:, 2, :5, 1:7:2],
    ),
    (
        "avg_pool",
        lambda x: mb.avg_pool(
            x=x, kernel_sizes=[3, 3], strides=[2, 2], pad_type="custom", pad=[1] * 4, exclude_padding_from_average=True
        ),
        F.avg_pool2d(X, 3, 2, 1, count_include_pad=False),
    ),
    ("sigmoid", lambda x: mb.sigmoid(x=x), 1 / (1 + (-X).exp())),
    ("silu", lambda x: mb.silu(x=x), X * X.sigmoid()),
    ("squeeze", lambda x: mb.squeeze(x=x, axes=[0]), X[0]),
    (
        "split",
        lambda x: mb.sub(**dict(zip("xy", mb.split(x=x, num_splits=2, axis=1), strict=True))),
        X[:, :2] - X[:, 2:],
    ),
    ("split", lambda x: mb.split(x=x, split_sizes=[3, 5], axis=-1)[1], X[..., 3:]),
    ("reduce_sum", lambda x: mb.reduce_sum(x=x, axes=[1, 2]), X.sum((1, 2))),
    ("concat", lambda x: mb.concat(values=[x, mb.abs(x=x)], axis=2), torch.cat([X, X.abs()], 2)),
    ("concat", lambda x: mb.concat(values=[x, x], axis=-1, interleave=True), X.repeat_interleave(2, -1)),
    ("gelu", lambda x: mb.gelu(x=x), X * (1 + (X / 2**0.5).erf()) / 2),
    ("gelu", lambda x: mb.gelu(x=x, mode="TANH_APPROXIMATION"), F.gelu(X, approximate="tanh")),
    ("matmul", lambda x: mb.matmul(x=x, y=DENSE.numpy(), transpose_y=True), X @ DENSE.T),
    ("matmul", lambda x: mb.matmul(x=x, y=DENSE.numpy(), transpose_x=True), X.mT @ DENSE),
    (
        "layer_norm",
        lambda x: mb.layer_norm(x=x, axes=[2], gamma=B.numpy(), beta=SCALES.numpy(), epsilon=0.1),
        (X - X.mean(2, True)) / (X.var(2, False, True) + 0.1).sqrt() * B[:, None] + SCALES[:, None],
    ),
    (
        "batch_norm",
        lambda x: mb.batch_norm(x=x, mean=B[:4].numpy(), variance=SCALES[:4].numpy(), beta=B[2:].numpy(), epsilon=0.1),
        (X - B[:4, None, None]) / (SCALES[:4, None, None] + 0.1).sqrt() + B[2:, None, None],
    ),
    (
        "max_pool",
        lambda x: mb.max_pool(x=x, kernel_sizes=[3, 3], strides=[2, 2], pad_type="custom", pad=[1, 1, 1, 1]),
        F.max_pool2d(X, 3, 2, 1),
    ),
    ("softmax", lambda x: mb.softmax(x=x, axis=1), X.softmax(1)),
    ("softplus", lambda x: mb.softplus(x=x), (X.exp() + 1).log()),
    ("sub", lambda x: mb.sub(x=CHANNEL.numpy(), y=x), CHANNEL - X),
    ("stack", lambda x: mb.stack(values=[x, mb.abs(x=x)], axis=2), torch.stack([X, X.abs()], 2)),
    ("transpose", lambda x: mb.transpose(x=x, perm=[0, 2, 3, 1]), X.permute(0, 2, 3, 1)),
    *(
        (
            "upsample_bilinear",
            enlarge(on),
            F.interpolate(X, scale_factor=(2, 3), mode="bilinear", align_corners=on),
        )
        for on in (False, True)
    ),
]


def test_every_operation_has_a_case():
    assert {name for name, *_ in CASES} == set(OPERATIONS)


@pytest.mark.parametrize(("name", "build", "expected"), CASES, ids=[name for name, *_ in CASES])
def test_operation_matches_torch(tmp_path, name, build, expected):
    function = saved(tmp_path, build)
    assert name in {op.op_type for op in function.operations}
    (found,) = Evaluator(function)({"x": X}).values()
    torch.testing.assert_close(found, expected)
    assert found.isinf().any() == (name == "cast")  # fp16 overflows


def test_an_unknown_operation_is_an_error(tmp_path):
    with pytest.raises(InputError, match="erf"):
        Evaluator(saved(tmp_path, lambda x: mb.erf(x=x)))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("softplus", lambda x: mb.softplus(x=x)),
        ("logsumexp", lambda x: mb.reduce_log_sum_exp(x=x, axes=[1])),
        ("log_softmax", lambda x: mb.log(x=mb.softmax(x=x))),
    ],
)
def test_what_breaks_on_the_neural_engine_is_found(tmp_path, name, build):
    (fault,) = coreml.neural_engine_faults(saved(tmp_path, build))
    assert fault.startswith(name)


def test_a_mac_hands_the_package_and_an_image_to_apples_runtime(tiny_exports, monkeypatch):
    class FakeRuntime:
        def __init__(self, path, compute_units):
            assert path.endswith("model.mlpackage")

        def predict(self, inputs):
            return {port.name: inputs["image"].width + inputs["frame_width_cm"] for port in runner.card.outputs}

    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(ct.models, "MLModel", FakeRuntime)
    runner = open_model(tiny_exports / "coreml")
    width, height = runner.card.image_size
    assert runner.real_runtime and runner(np.zeros((height, width, 3), np.uint8), 30)["mass_g"] == [width + 30]


def test_what_apples_runtime_is_handed_is_never_freed(tiny_exports, monkeypatch):
    """It lets go of its inputs later, on a thread that must not be the one to free them."""
    handed = []

    class FakeRuntime:
        def __init__(self, path, compute_units):
            pass

        def predict(self, inputs):
            handed.extend(weakref.ref(value) for value in inputs.values())
            return defaultdict(lambda: inputs["frame_width_cm"] + inputs["image"].getpixel((0, 0))[0])

    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(ct.models, "MLModel", FakeRuntime)
    runner = open_model(tiny_exports / "coreml")
    width, height = runner.card.image_size
    assert [runner(np.full((height, width, 3), n, np.uint8), 10 * n)["mass_g"] for n in (1, 2)] == [[11], [22]]
    del runner
    gc.collect()
    alive = [reference() for reference in handed]
    assert all(value is not None for value in alive) and len(set(map(id, alive))) == 2
