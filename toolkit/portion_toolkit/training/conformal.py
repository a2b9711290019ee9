"""Split conformal prediction: how wide an interval must be to hold its share of new photos."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from portion_toolkit.data import Sample
from portion_toolkit.data.splits import plates

COVERAGE = 0.9


def conformal_bound(errors: NDArray[np.floating], samples: Sequence[Sample]) -> float | None:
    """From each sample's error, which is NaN where it has no label. None if none has.

    Photos of one plate err partly alike, so they count for less than their number.
    """
    known = [sample for sample, error in zip(samples, errors, strict=True) if not np.isnan(error)]
    if not known:
        return None
    count = math.sqrt(len(known) * len(plates(known)))
    level = COVERAGE * (count + 1) / count  # above 1, there are too few for even the worst error to be enough
    return float(np.nanquantile(errors, min(level, 1), method="higher") * max(level, 1))
