"""From a map of grams [P, V], by patch and by food of the vocabulary, to a short list of foods.

docs/foods.md states the rule for other languages, and tests/golden_foods.json has cases to check them against.
"""

import numpy as np
from numpy.typing import NDArray

Grams = NDArray[np.floating]

MOST_FOODS = 12
TIE = 0.3  # a food also takes the patches where it has this share of the likeliest one's grams
LEAST_SHARE = 0.05  # of the grams or of the energy, for a food to be listed
ALIKE = 0.6  # two sets of patches are one food if their chances of each name overlap this much
LEAST_G = 1.0
LEAST_KCAL = 15.0
_FLOOR = 1e-5  # of a patch's grams, added to each listed food's: a patch that is like none of them is shared evenly
_LEADING = 16


def choose(grams: Grams, kcal_per_g: Grams | None = None) -> list[int]:
    """The rows of the foods to list. The food with the most grams takes its patches, and so on with the rest."""
    mass = grams.sum(1)
    energy = 0 * mass if kcal_per_g is None else grams @ kcal_per_g
    least_g = max(LEAST_G, LEAST_SHARE * mass.sum())
    least_kcal = max(LEAST_KCAL, LEAST_SHARE * energy.sum())
    best = grams.argmax(1)
    tops = grams.max(1)
    free = np.ones(len(grams), bool)
    mixes: dict[int, Grams] = {}
    while len(mixes) < MOST_FOODS and mass[free].sum() >= LEAST_G:
        leaders = np.unique(best[free])
        row = int(leaders[grams[:, leaders][free].sum(0).argmax()])
        taken = free & (grams[:, row] >= TIE * tops)
        free &= ~taken
        mix = grams[taken].sum(0) / mass[taken].sum()
        enough = mass[taken].sum() >= least_g or energy[taken].sum() >= least_kcal
        if not mixes or (enough and all(np.minimum(mix, other).sum() < ALIKE for other in mixes.values())):
            mixes[row] = mix
    return list(mixes)


def share_out(grams: Grams, rows: list[int]) -> Grams:
    """[P, K]: each listed food's share of each patch. They add up to 1, so the foods add up to the totals."""
    claims = grams[:, rows] + _FLOOR * grams.sum(1, keepdims=True) + 1e-12
    return claims / claims.sum(1, keepdims=True)


def condense(values: Grams) -> Grams:
    """[B, 2, P, k], from an output [B, rows, columns, V]: the rows and the grams of each patch's likeliest foods."""
    grams = values.reshape(len(values), -1, values.shape[-1])
    count = min(_LEADING, grams.shape[2])
    rows = grams.argpartition(-count, 2)[..., -count:]
    return np.stack([rows.astype(grams.dtype), np.take_along_axis(grams, rows, 2)], 1)


def expand(condensed: Grams, foods: int) -> Grams:
    """[P, foods], from one photo's."""
    grams = np.zeros((condensed.shape[1], foods), condensed.dtype)
    np.put_along_axis(grams, condensed[0].astype(int), condensed[1], 1)
    return grams
