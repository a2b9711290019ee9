import pytest
import torch
from conftest import SmallBody
from torch import nn

from portion_toolkit.checkpoint import load_checkpoint
from portion_toolkit.errors import InputError
from portion_toolkit.models.mobile import softplus
from portion_toolkit.quantization.chain import FoldedConv, trace
from portion_toolkit.quantization.ranges import calibrate, fold, output_scale, simulate
from portion_toolkit.run_folder import STARTER


@pytest.fixture
def uneven():
    """A body whose channels differ a lot in size, and its input."""
    torch.manual_seed(0)
    body, x = SmallBody(16), torch.randn(4, 3, 64, 96)
    with torch.no_grad():
        for norm in (body.first[1], body.fine[1], body.last[1]):
            norm.weight.copy_(torch.logspace(-1, 0, len(norm.weight)))
        for _ in range(50):
            body(x)
    return body.eval(), x


def test_folding_keeps_the_function():
    starter, x = load_checkpoint(STARTER), torch.randn(2, 3, 96, 128)
    chain = fold(starter.model.body, starter.ranges)
    assert max(value.gain.max() for value in starter.ranges.values()) > 2
    torch.testing.assert_close(chain(x) * output_scale(chain, starter.ranges), starter.model.body(x), atol=2e-3, rtol=2e-3)


def test_gains_cut_the_rounding_error(uneven, monkeypatch):
    body, x = uneven

    def error():
        ranges = calibrate(body, [x])
        return (simulate(fold(body, ranges), ranges, x) - body(x)).abs().mean().item()

    with_gains = error()
    monkeypatch.setattr("portion_toolkit.quantization.ranges._MAX_GAIN", 1.0)
    assert 0 < with_gains < 0.6 * error()


def test_settled_weights_lose_nothing_in_int8(uneven):
    body, x = uneven
    ranges = calibrate(body, [x])
    chain = fold(body, ranges)
    convs = [step for step in chain.steps if isinstance(step, FoldedConv)]
    for conv in convs:
        conv.rounded = True
    rounded = chain(x) * output_scale(chain, ranges)
    assert (rounded - body(x)).abs().max() > 1e-3
    for conv in convs:
        conv.settle()
    torch.testing.assert_close(body(x), rounded, atol=1e-4, rtol=0)


def test_an_unknown_layer_is_an_error():
    with pytest.raises(InputError, match="GELU"):
        trace(nn.Sequential(nn.Conv2d(3, 3, 1), nn.GELU()))


def test_softplus_is_softplus():
    x = torch.linspace(-30, 100, 999)
    torch.testing.assert_close(softplus(x), nn.functional.softplus(x))
