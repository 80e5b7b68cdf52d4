"""The standard error of the unbiased MMD², from how the kernel's sums vary between bins."""

from itertools import product

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.plan import PartialResult

FEWEST_GROUPS = 4


def standard_error(table: Array, x: PartialResult, y: PartialResult) -> Array:
    """For each bandwidth. x and y hold the `count`, `weight` and `pair_weight` of each side's groups.

    The variance has a part from single rows, which vanishes when the distributions are equal, and a part from pairs.
    The spread of the groups' influences counts the second part twice, so its own estimate is taken off once.
    """
    count, weight, own_pairs = (np.concatenate([x[name], y[name]]) for name in ("count", "weight", "pair_weight"))
    sides = [np.flatnonzero(x["count"]), len(x["count"]) + np.flatnonzero(y["count"])]
    if min(map(len, sides)) < FEWEST_GROUPS:
        return np.full(len(table), np.nan)
    pairs = np.outer(weight, weight)
    np.fill_diagonal(pairs, own_pairs)
    # A group's share of a variance, less what estimating the mean takes away.
    expected = np.zeros(len(count))
    for side in sides:
        expected[side] = (share := count[side] / count[side].sum()) * (1 - share)

    influence, from_pairs = np.zeros((len(table), len(count))), np.zeros(len(table))
    for rows, columns in product(sides, sides):
        sums, shares = table[:, rows[:, None], columns], pairs[np.ix_(rows, columns)]
        sums, shares = sums / shares.sum(), shares / shares.sum()
        excess = sums - sums.sum(axis=(1, 2), keepdims=True) * shares
        by_row, by_column = excess.sum(axis=2), excess.sum(axis=1)
        influence[:, rows] += 2 * by_row * (1 if rows is columns else -1)
        excess -= by_row[:, :, None] * shares.sum(axis=0) + shares.sum(axis=1)[:, None] * by_column[:, None]
        cells = rows[:, None] != columns
        from_pairs += 2 * (excess**2 / np.outer(expected[rows], expected[columns]))[:, cells].mean(axis=1)
    spread = sum((influence[:, side] ** 2 / expected[side]).mean(axis=1) for side in sides)
    return np.asarray(np.sqrt(np.maximum(spread - from_pairs, from_pairs)))
