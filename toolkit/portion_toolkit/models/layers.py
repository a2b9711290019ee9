"""Layers that several models use."""

import torch
from torch import Tensor
from torch.nn import functional as F


def softplus(x: Tensor) -> Tensor:
    """Spelt out, because the Neural Engine's own softplus returns 0 above about 10.4."""
    return F.relu(x) + torch.log(torch.exp(-x.abs()) + 1)
