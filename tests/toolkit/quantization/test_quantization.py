import copy

import pytest
import timm
import torch
from torch import nn

from conftest import SmallBody, normed
from portion_toolkit.errors import InputError
from portion_toolkit.models.backbones import BACKBONES
from portion_toolkit.models.mobile import Body, softplus
from portion_toolkit.quantization import ranges
from portion_toolkit.quantization.chain import rounded, trace
from portion_toolkit.quantization.weights import int8_weight, settle


@pytest.fixture
def uneven():
    """A chain whose channels differ a lot in size, though all matter alike, and its input."""
    torch.manual_seed(0)
    chain, x = trace(SmallBody(16)), torch.randn(8, 3, 64, 96)
    with torch.no_grad():
        for step, reader in zip(chain.convs[:2], chain.convs[1:3], strict=True):
            step.norm.weight.copy_(torch.logspace(-1.3, 0, 8))
            reader.norm.eps = 1e-9  # the default is not small beside the quiet channels
            if reader.conv.groups == 1:
                reader.conv.weight /= step.norm.weight.view(-1, 1, 1)
    ranges.refresh_norms(chain, [x])
    return chain, x


@pytest.mark.parametrize("quick", [True, False])
def test_the_chain_computes_what_timm_does(quick):
    torch.manual_seed(0)
    body, x = (
        Body(timm.create_model("mobilenetv4_conv_small"), BACKBONES["mobilenetv4_conv_small"], 32, (128, 80), quick),
        torch.randn(4, 3, 80, 128),
    )
    for _ in range(30):
        body(x)
    torch.testing.assert_close(trace(body).eval()(x), body.eval()(x), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("training", [True, False])
def test_fitting_ranges_only_rescales_the_output(uneven, training, monkeypatch):
    monkeypatch.setitem(ranges._LIMITS, True, ranges._LIMITS[False])
    chain, x = uneven
    before = chain.train(training)(x)
    ranges.fit_ranges(chain, [x])
    after = chain(x)
    gain = after.sum((0, 2, 3), keepdim=True) / before.sum((0, 2, 3), keepdim=True)
    assert after.amax().item() == pytest.approx(6, rel=0.01)
    torch.testing.assert_close(after, before * gain, atol=0.01, rtol=0)


def test_gains_cut_the_rounding_error(uneven, monkeypatch):
    def error():
        chain, x = copy.deepcopy(uneven)
        ranges.fit_ranges(chain, [x])
        return (chain.eval()(x, rounded()) - chain(x)).abs().mean() / chain(x).mean()

    with_gains = error()
    monkeypatch.setattr(ranges, "_MAX_GAIN", 0.1)  # every channel gets the same
    assert 0 < with_gains < 0.6 * error()


def test_float_saturates_where_int8_does(uneven):
    chain, x = uneven
    ranges.fit_ranges(chain, [x])

    def saturating(link, inputs):
        return torch.fake_quantize_per_tensor_affine(link.step(*inputs), link.step.scale, link.step.zero, 0, 255)

    expected = chain.eval()(30 * x)
    assert expected.amax().item() == pytest.approx(6)
    assert (chain(30 * x, saturating) - expected).abs().mean() < 0.02 * expected.mean()


def in_int8(weight):
    codes, scale = int8_weight(weight)
    return codes * scale.view(-1, 1, 1, 1)


def test_settled_weights_lose_nothing_in_int8(uneven):
    chain, x = uneven
    assert not any(torch.allclose(step.folded()[0], in_int8(step.folded()[0])) for step in chain.convs)
    settle(chain.eval(), chain.convs, [x])
    for step in chain.convs:
        torch.testing.assert_close(step.folded()[0], in_int8(step.folded()[0]))


def test_settling_changes_less_than_plain_rounding():
    torch.manual_seed(0)
    x = nn.functional.interpolate(torch.rand(16, 3, 16, 16), scale_factor=8, mode="bilinear")  # smooth, as photos are
    chain = trace(SmallBody(16))
    ranges.fit_ranges(chain, [x[:12]])
    settled, plain = copy.deepcopy(chain.eval()), copy.deepcopy(chain)
    settle(settled, settled.convs, [x[:12]])
    for step in plain.convs:
        step.conv.weight.data = in_int8(step.conv.weight)
    ours, theirs = ((each(x[12:]) - chain(x[12:])).abs().mean() for each in (settled, plain))
    assert 0 < ours < 0.6 * theirs


def test_dense_products_cannot_saturate_in_pairs():
    assert 2 * 255 * int(int8_weight(torch.randn(8, 8, 3, 3))[0].abs().max()) < 2**15
    assert int8_weight(torch.randn(8, 1, 3, 3))[0].abs().max() == 127


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([*normed(3, 3, 1), nn.GELU()], "GELU"),
        ([nn.Conv2d(3, 3, 1), nn.ReLU()], "Conv2d"),
        ([*normed(3, 3, 1), nn.BatchNorm2d(3)], "BatchNorm2d"),
        ([nn.Upsample(scale_factor=2), nn.ReLU()], "ReLU"),
    ],
)
def test_what_cannot_be_folded_is_an_error(layers, cause):
    with pytest.raises(InputError, match=cause):
        trace(nn.Sequential(*layers))


def test_softplus_is_softplus():
    x = torch.linspace(-30, 100, 999)
    torch.testing.assert_close(softplus(x), nn.functional.softplus(x))
