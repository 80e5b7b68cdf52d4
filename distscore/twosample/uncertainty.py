"""The standard error of the unbiased MMD², from how the kernel's sums vary between bins."""

from itertools import product

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.plan import PartialResult

FEWEST_GROUPS = 4


def standard_error(table: Array, x: PartialResult, y: PartialResult) -> Array:
    """The error for each bandwidth. x and y hold the `count`, `weight` and `pair_weight` of each side's groups.

    The variance has a part from single rows, which vanishes when the distributions are equal, and a part from pairs.
    The spread of the groups' influences counts the second part twice, so its own estimate is taken off once.
    """
    count = np.concatenate([x["count"], y["count"]])
    weight = np.concatenate([x["weight"], y["weight"]])
    # The groups of each side that have any rows.
    sides = [np.flatnonzero(x["count"]), len(x["count"]) + np.flatnonzero(y["count"])]
    if min(map(len, sides)) < FEWEST_GROUPS:
        return np.full(len(table), np.nan)
    pair_weights = np.outer(weight, weight)
    np.fill_diagonal(pair_weights, np.concatenate([x["pair_weight"], y["pair_weight"]]))
    # A group's share of a variance, less what estimating the mean takes away.
    expected = np.zeros(len(count))
    for side in sides:
        share = count[side] / count[side].sum()
        expected[side] = share * (1 - share)

    influence = np.zeros((len(table), len(count)))
    from_pairs = np.zeros(len(table))
    for rows, columns in product(sides, sides):
        weights = pair_weights[np.ix_(rows, columns)]
        shares = weights / weights.sum()
        sums = table[:, rows[:, None], columns] / weights.sum()
        # What each cell adds to the mean kernel value, beyond its share of that mean.
        excess = sums - sums.sum(axis=(1, 2), keepdims=True) * shares
        by_row = excess.sum(axis=2)
        by_column = excess.sum(axis=1)
        if rows is columns:
            influence[:, rows] += 2 * by_row
        else:
            influence[:, rows] -= 2 * by_row
        # What is left, once the effects of single groups are removed, comes from pairs.
        excess -= by_row[:, :, None] * shares.sum(axis=0) + shares.sum(axis=1)[:, None] * by_column[:, None]
        is_two_groups = rows[:, None] != columns
        from_pairs += 2 * (excess**2 / np.outer(expected[rows], expected[columns]))[:, is_two_groups].mean(axis=1)
    spread = sum((influence[:, side] ** 2 / expected[side]).mean(axis=1) for side in sides)
    return np.asarray(np.sqrt(np.maximum(spread - from_pairs, from_pairs)))
