import pytest
import torch
from torch import nn

from portion_toolkit.training.loop import fit
from portion_toolkit.training.optimisers import Steps

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("accumulate", [1, 2])
def test_replayed_passes_train_as_plain_ones_do(tmp_path, accumulate):
    def trained(replay):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 16, bias=False), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 1)).cuda()
        x, first = torch.randn(64, 8).cuda(), model[0].weight.clone()
        fit(
            "",
            model,
            lambda rows: (model(x[rows.cuda()]) - x[rows.cuda(), :1]).square().mean(),
            photos=64,
            epochs=5,
            batch=8,
            accumulate=accumulate,
            steps=Steps(learning_rate=0.01),
            seed=0,
            state=tmp_path / f"{replay}.safetensors",
            replay=replay,
        )
        assert not torch.allclose(model[0].weight, first)
        return model.state_dict()

    torch.testing.assert_close(trained(True), trained(False))
