import pytest
import torch

from portion_toolkit.quantization.packing import packed, rounded_weight, unpacked


@pytest.mark.parametrize(
    ("change", "stored_as"),
    [
        (rounded_weight, torch.int8),
        (lambda x: rounded_weight(x * torch.logspace(-6, 6, 48)[:, None]), torch.int8),
        (lambda x: rounded_weight(x * (torch.arange(48) > 0)[:, None]), torch.int8),
        (lambda x: x.half().float(), torch.float16),
        (lambda x: x.half().float()[0], torch.float16),
        (lambda x: x.half().float() * 2**20, torch.float32),
        (lambda x: x, torch.float32),
        (lambda x: x[0, 0], torch.float32),
    ],
    ids=["int8", "uneven rows", "a row of zeros", "half", "vector", "too large for half", "float", "scalar"],
)
def test_a_tensor_comes_back_exactly_from_the_fewest_bits_that_hold_it(change, stored_as):
    torch.manual_seed(0)
    tensor = change(torch.randn(48, 32))
    stored = packed({"weight": tensor})
    assert stored["weight"].dtype == stored_as
    torch.testing.assert_close(unpacked(stored), {"weight": tensor}, rtol=0, atol=0)
