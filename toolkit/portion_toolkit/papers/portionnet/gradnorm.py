"""GradNorm (Chen et al., 2018): task weights that learn to give every task a fair pull on the shared layers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

_ALPHA = 1.5  # how much more pull a task gets for lagging


class GradNorm(nn.Module):
    first: Tensor

    def __init__(self, weights: Mapping[str, float]) -> None:
        """The weights start as given, and keep their sum. A task that starts at zero is left out."""
        super().__init__()
        self.tasks = [name for name, weight in weights.items() if weight > 0]
        self.total = sum(weights.values())
        self.logits = nn.Parameter(torch.tensor([weights[name] for name in self.tasks]).log())
        # The mean of each task's first losses, as a sum and a count, because the loop averages passes' changes.
        self.register_buffer("first", torch.zeros(2, len(self.tasks)))

    @property
    def weights(self) -> Tensor:
        return self.total * self.logits.softmax(0)

    def forward(self, losses: Mapping[str, Tensor], shared: Tensor) -> Tensor:
        """The weighted sum of the losses that this pass has, plus a term of value zero that trains the weights."""
        present = [n for n, name in enumerate(self.tasks) if name in losses]
        if not present:
            return 0 * shared.sum()
        values = torch.stack([losses[self.tasks[n]] for n in present])
        weights = self.weights[present]
        with torch.no_grad():
            first = self.first[:, present]
            first = first + torch.stack([values, torch.ones_like(values)]) * (first[1] < 1)
            self.first[:, present] = first
            left = values / (first[0] / first[1]).clamp_min(1e-8) + 1e-8
        pulls = [torch.autograd.grad(losses[self.tasks[n]], shared, retain_graph=True)[0].norm() for n in present]
        pull = weights * torch.stack(pulls)
        fair = (pull.mean() * (left / left.mean()) ** _ALPHA).detach()
        imbalance = (pull - fair).abs().sum()
        return (weights.detach() * values).sum() + (imbalance - imbalance.detach())
