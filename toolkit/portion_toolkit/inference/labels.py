"""A model's outputs and a dataset's labels, value for value."""

from collections.abc import Sequence

import numpy as np

from portion_toolkit.artifact.card import Card
from portion_toolkit.artifact.comparisons import Values
from portion_toolkit.artifact.kinds import KINDS
from portion_toolkit.artifact.ports import Output
from portion_toolkit.data import Sample, label_column
from portion_toolkit.inference.estimator import Outputs


def without_empty_slots(card: Card, samples: Sequence[Sample], outputs: Outputs) -> Outputs:
    """An output that has a value for each slot is left with one for each food that was asked about."""
    outputs = dict(outputs)
    for port in card.outputs:
        if KINDS[port.kind].per_slot:
            rows = zip(samples, outputs[port.name], strict=True)
            outputs[port.name] = np.concatenate([row[: len(sample.foods)] for sample, row in rows])
    return outputs


def labels_of(port: Output, samples: Sequence[Sample]) -> Values:
    """One for each value that `without_empty_slots` leaves it. NaN where there is none."""
    if KINDS[port.kind].per_slot:
        return np.array([food.mass_g for sample in samples for food in sample.foods], float)
    return label_column(samples, port.name)
