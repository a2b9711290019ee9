"""CurveNet's parts, on clouds that can be checked by hand."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from portion_toolkit.papers.mfp3d.curvenet import (
    Aggregation,
    CurveNet,
    Grouping,
    farthest_first,
    nearest,
    offsets,
    suppression,
)


def on_a_line(*places):
    return torch.tensor([[[float(x), 0, 0] for x in places]])


class Prefers(nn.Module):
    """A policy that scores a candidate by its first feature, and notes the state that it was shown."""

    def __init__(self, weight=1.0):
        super().__init__()
        self.weight, self.states = weight, []

    def forward(self, pairs):
        self.states.append(pairs[0, 0, 0, pairs.shape[3] // 2 :])
        return self.weight * pairs[..., :1]


def walker(length, policy):
    """It starts where the second feature is 1. Scores are all but equal, at a half, and its momentum is a half."""
    grouping = Grouping(2, curves=1, length=length).requires_grad_(False)
    for parameter in grouping.parameters():
        parameter.zero_()
    grouping.score.weight[0, 1], grouping.policy = 1e-4, policy
    return grouping


def test_neighbours_come_nearest_first_after_the_point_itself():
    assert nearest(on_a_line(0, 1, 3, 7), 3)[0].tolist() == [[0, 1, 2], [1, 0, 2], [2, 1, 0], [3, 2, 1]]
    assert nearest(on_a_line(5, 5, 5), 20)[0, :, 0].tolist() == [0, 1, 2]
    points = on_a_line(0, 1, 3)
    assert offsets(points, nearest(points, 2))[0, 2, 1].tolist() == [3, 0, 0, 1, 0, 0, -2, 0, 0]


def test_each_kept_point_is_the_farthest_from_those_before():
    places = [0, *range(1, 14), 100, 40]
    ordered = farthest_first(on_a_line(*places)[0].numpy())[:, 0]
    assert ordered[:4].tolist() == [0, 100, 40, 13] and sorted(ordered) == sorted(places)
    assert farthest_first(np.zeros((16, 3))).shape == (16, 3)


def test_crossover_suppression():
    angles = torch.tensor([0, 60, 90, 120, 180]) * math.pi / 180
    left = suppression(torch.tensor([2.0, 0]), torch.stack([angles.cos(), angles.sin()], 1))
    assert left.tolist() == pytest.approx([1, 1, 1, 0.5, 0], abs=1e-6)


def test_a_curve_starts_at_the_best_score_and_follows_its_policy():
    points, x = on_a_line(0, 1, 2, 3, 4, 5), torch.tensor([[[n, float(n == 2)] for n in range(6)]])
    for weight, path in ((1, [2, 3, 4]), (-1, [2, 1, 0])):
        curves, numbers = walker(3, Prefers(weight))(x, nearest(points, 3))
        assert numbers.flatten().tolist() == path
        torch.testing.assert_close(curves[0, 0], x[0, path] / 2, atol=1e-3, rtol=0)


def test_a_curve_does_not_turn_back_though_its_policy_would():
    """Point 3 has the largest feature, so from point 2 an unchecked walk would go 2, 3, 2, 3."""
    x = torch.tensor([[[0.0, 0], [1, 0], [2, 0], [3, 1e-3], [0.5, 0], [0, 0]]])
    assert walker(4, Prefers())(x, nearest(on_a_line(0, 1, 2, 3, 4, 5), 3))[1].flatten().tolist() == [3, 2, 1, 0]


def test_the_state_is_a_running_mean_of_the_curve():
    x = torch.tensor([[[8.0 * n, float(n == 1)] for n in range(7)]])
    walker(4, policy := Prefers())(x, nearest(on_a_line(*range(7)), 3))
    assert [state[0].item() for state in policy.states] == pytest.approx([4, 6, 9], abs=1e-2)  # of 4, 8 and 12


def test_every_point_reads_the_curves_in_any_order():
    torch.manual_seed(0)
    gather, x, curves = Aggregation(8).eval(), torch.randn(1, 5, 8), torch.randn(1, 3, 4, 8)
    torch.testing.assert_close(gather(x, curves[:, [2, 0, 1]]), gather(x, curves))
    assert (gather(x, curves + torch.randn_like(curves)) != gather(x, curves)).any(2).all()


def test_gradients_reach_every_part():
    torch.manual_seed(0)
    model = CurveNet(8)
    model(torch.randn(4, 128, 3)).square().sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.abs().max() > 1e-9] == []
    assert sum("policy" in name for name, _ in model.named_parameters()) == 4 * 3


def test_the_order_within_each_level_of_the_cloud_changes_nothing():
    torch.manual_seed(0)
    model, points = CurveNet(4).eval(), torch.randn(1, 64, 3)
    order = torch.cat([torch.randperm(4), 4 + torch.randperm(12), 16 + torch.randperm(48)])
    torch.testing.assert_close(model(points[:, order]), model(points))
