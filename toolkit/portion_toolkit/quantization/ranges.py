"""Give every step its int8 range, measured on real photos. Training then teaches the network to live within them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from portion_toolkit.quantization.chain import Chain, Conv, Link, Upsample, in_float

_TOP = 6.0  # of the widest ranges: it leaves the norms' weights near 1, which the learning rate assumes
# While training and after it: the share of photos on which a channel never reaches its clamp, and how many standard
# deviations out a signed channel with a long tail is cut.
_LIMITS = {True: (0.9, 6.0), False: (1.0, 20.0)}
_MAX_GAIN = 4.0


@torch.no_grad()
def refresh_norms(chain: Chain, batches: Iterable[Tensor]) -> None:
    """Measure afresh the statistics of the norms that are in training mode."""
    norms = [step.norm for step in chain.convs if step.training]
    for count, batch in enumerate(batches, 1):
        for norm in norms:
            norm.momentum = 1 / count
        chain(batch)


@torch.no_grad()
def fit_ranges(chain: Chain, batches: Sequence[Tensor]) -> Tensor:
    """Runtimes give a whole tensor one scale, so first make every channel fill it, by rescaling the weights around it.

    That multiplies each channel of the output by a gain, which it returns. Short of the clamps and the borders, it
    changes nothing else. A chain that has finished training cannot adapt to its clamps, so it gets wider ones.
    """
    for conv in chain.convs:
        if conv.signed and conv.training:
            conv.norm.bias.zero_()  # an offset with no ReLU after it wastes range, and the next norm takes it off
    peaks = _peaks(chain, batches)
    gains = dict[str, Tensor]()
    inputs = {link.sources[0] for link in chain.links if isinstance(link.step, Conv)} | {chain.links[-1].name}
    for links in _sharing_a_gain(chain):
        names = [link.name for link in links]
        # A term's rounding matters only beside its sum, so the gains go by what convolutions read.
        read = torch.stack([peaks[name] for name in names if name in inputs]) + 1e-9
        gain = 1 / (read / read.mean(1, keepdim=True)).amax(0).clamp_min(1 / _MAX_GAIN)
        gain *= _TOP / (read * gain).max()
        for name, sources, step in links:
            # Runtimes keep an upsampling in int8 only if it keeps its input's scale.
            top = (peaks[sources[0] if isinstance(step, Upsample) else name] * gain).max()
            step.scale = max(float(top), 1e-6) / (255 - step.zero)
            if isinstance(step, Conv):
                step.norm.weight.mul_(gain)
                step.norm.bias.mul_(gain)
        for _, sources, step in chain.links:
            if isinstance(step, Conv) and sources[0] in names:
                _undo(gain, step)
        gains |= dict.fromkeys(names, gain)
    refresh_norms(chain, batches)
    return gains[chain.links[-1].name]


def _peaks(chain: Chain, batches: Sequence[Tensor]) -> dict[str, Tensor]:
    peaks = defaultdict(list)
    powers = defaultdict(list)

    def observe(link: Link, inputs: list[Tensor]) -> Tensor:
        x = in_float(link, inputs)
        peaks[link.name].append(x.abs().amax((2, 3)))
        powers[link.name].append(x.square().mean((2, 3)))
        return x

    for batch in batches:
        chain(batch, observe)
    within, deviations = _LIMITS[chain.training]
    found = {name: torch.cat(rows).quantile(within, 0) for name, rows in peaks.items()}
    for name in (link.name for link in chain.links if link.step.signed):
        found[name].clamp_max_(deviations * torch.cat(powers[name]).mean(0).sqrt())
    return found


def _sharing_a_gain(chain: Chain) -> Iterable[list[Link]]:
    """Only a convolution has weights to change a gain with. Any other step passes its inputs' gain on."""
    owner: dict[str, str] = {}
    for name, sources, step in chain.links:
        owner[name] = name
        if not isinstance(step, Conv):
            joined = {owner[source] for source in sources}
            owner = {key: name if value in joined else value for key, value in owner.items()}
    groups = defaultdict(list)
    for link in chain.links:
        groups[owner[link.name]].append(link)
    return groups.values()


def _undo(gain: Tensor, step: Conv) -> None:
    weight = step.conv.weight
    groups = step.conv.groups
    size = weight.flatten(1).norm(dim=1)
    weight /= gain.view(groups, -1, 1, 1).repeat_interleave(len(weight) // groups, 0)
    if step.training:  # its norm cancels a filter's size, but the optimiser's steps are relative to it
        weight *= (size / weight.flatten(1).norm(dim=1).clamp_min(1e-12)).view(-1, 1, 1, 1)
