"""The int8 range of every activation: measured once on real photos, stored in the checkpoint, used by all targets."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from portion_toolkit.quantization.chain import INPUT, Chain, FoldedConv, trace

_HEADROOM = 1.0
_MAX_GAIN = 8.0


@dataclass(frozen=True)
class Range:
    """Runtimes give a whole tensor one scale, so quiet channels would get few of its 256 levels.

    `gain` [C] turns them up. It folds into the weights on both sides and costs nothing to run.
    `bounds` [2] are the lowest and highest value after the gain.
    """

    gain: Tensor
    bounds: Tensor

    @property
    def grid(self) -> tuple[float, int]:
        """Scale and zero point on 0..255."""
        low, high = self.bounds.tolist()
        scale = max(high - low, 1e-6) / 255
        return scale, round(-low / scale)


Ranges = dict[str, Range]


def fold(body: nn.Module, ranges: Ranges) -> Chain:
    """The body with its norms and gains folded in. Times `output_scale`, it computes the same function."""
    chain = trace(body)
    for (name, sources), step in chain:
        if isinstance(step, FoldedConv):
            step.gain_out = ranges[name].gain.to(step.gain_out)
            if sources[0] != INPUT:
                step.gain_in = ranges[sources[0]].gain.to(step.gain_in)
    return chain


def output_scale(chain: Chain, ranges: Ranges) -> Tensor:
    """[C, 1, 1]: undoes the gain of the last step."""
    return ranges[chain.links[-1].name].gain.reciprocal().view(-1, 1, 1)


def simulate(chain: Chain, ranges: Ranges, x: Tensor) -> Tensor:
    """Run with every activation rounded to its int8 grid. Gradients pass straight through the rounding."""
    x = chain(x, lambda name, value: torch.fake_quantize_per_tensor_affine(value, *ranges[name].grid, 0, 255))
    return x * output_scale(chain, ranges).to(x)


@torch.no_grad()
def calibrate(body: nn.Module, batches: Iterable[Tensor]) -> Ranges:
    chain = trace(body)
    peaks: dict[str, Tensor] = {}  # [2, C]: how far each channel goes below and above zero

    def observe(name: str, value: Tensor) -> Tensor:
        peak = torch.stack([-value.amin((0, 2, 3)), value.amax((0, 2, 3))]).clamp_min(0).cpu()
        peaks[name] = torch.maximum(peak, peaks.get(name, peak))
        return value

    for batch in batches:
        chain(batch, observe)

    ranges = {}
    for names in _sharing_a_gain(chain):
        gain = _gain(chain, names, torch.stack([peaks[name] for name in names]).amax((0, 1)))
        for name in names:
            ranges[name] = Range(gain.clone(), (peaks[name] * gain).amax(1) * torch.tensor([-_HEADROOM, _HEADROOM]))
    return ranges


def _sharing_a_gain(chain: Chain) -> Iterable[list[str]]:
    """Only a convolution has weights to change a gain with. Any other step passes its inputs' gain on."""
    owner: dict[str, str] = {}
    for (name, sources), step in chain:
        owner[name] = name
        if not isinstance(step, FoldedConv):
            joined = {owner[source] for source in sources}
            owner = {key: name if value in joined else value for key, value in owner.items()}
    groups = defaultdict(list)
    for name, key in owner.items():
        groups[key].append(name)
    return groups.values()


def _gain(chain: Chain, names: list[str], peak: Tensor) -> Tensor:
    readers = [step.conv for link, step in chain if isinstance(step, FoldedConv) and link.sources[0] in names]
    # A depthwise reader undoes a gain for free. A dense one pays in the precision of its weights, so meet it halfway.
    power = 1.0 if all(conv.groups == conv.in_channels for conv in readers) else 0.5
    return ((peak.max() + 1e-9) / (peak + 1e-9)).pow(power).clamp_max(_MAX_GAIN)
