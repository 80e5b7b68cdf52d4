"""The permutation test, from the table of kernel sums between bins (Domingo-Enrich, Dwivedi and Mackey, 2025)."""

from typing import NamedTuple

import numpy as np

from distscore.arrays import Array, length, slices_up_to

_TIE = 1e-12  # of the mean size of a kernel value
_VALUES_AT_ONCE = 2**20


class Outcome(NamedTuple):
    pvalue: float
    strongest: int  # the bandwidth with the most evidence
    pvalues: Array  # of each bandwidth alone
    null: Array  # the permuted statistics, as (bandwidth, permutation)


def permutation_test(table: Array, x_counts: Array, y_counts: Array, permutations: int, seed: int) -> Outcome:
    """The counts are the rows in each side's groups, of which the last stays where it is.

    Several bandwidths are judged by their smallest p-value. That is itself permuted, which holds the level.
    """
    counts = np.concatenate([x_counts, y_counts]).astype(float)
    is_x = np.arange(len(counts)) < len(x_counts)
    moves = np.concatenate([np.arange(len(side)) < len(side) - 1 for side in (x_counts, y_counts)])
    is_smaller = is_x if x_counts.sum() <= y_counts.sum() else ~is_x
    statistics = _statistics(table, counts, is_smaller, moves, permutations, seed)
    ties = _TIE * np.abs(table).sum(axis=(1, 2)) / counts.sum() ** 2
    as_large = np.array([_count_as_large(row, tie) for row, tie in zip(statistics, ties, strict=True)])
    # Among permutations with equal p-values, the one that stands out further counts as the more extreme.
    spread = statistics.std(axis=1)
    standing = (statistics - statistics.mean(axis=1, keepdims=True)) / np.where(spread > ties, spread, np.inf)[:, None]
    fewest = as_large.min(axis=0)
    furthest = np.where(as_large == fewest, standing, -np.inf).max(axis=0)
    strongest = int(np.lexsort((-standing[:, 0], as_large[:, 0]))[0])
    tie = ties[strongest] / spread[strongest] if spread[strongest] > ties[strongest] else np.inf
    as_extreme = (fewest < fewest[0]) | ((fewest == fewest[0]) & (furthest >= furthest[0] - tie))
    return Outcome(as_extreme.mean(), strongest, as_large[:, 0] / (1 + permutations), statistics[:, 1:])


def _count_as_large(values: Array, tie: float) -> Array:
    return np.asarray(len(values) - np.sort(values).searchsorted(values - tie))


def _statistics(table: Array, counts: Array, is_smaller: Array, moves: Array, permutations: int, seed: int) -> Array:
    """The unbiased MMD² as observed, and then after each permutation. The larger side's sums follow by subtraction."""
    pairs = np.outer(counts, counts) - np.diag(counts)
    centred = table - table.sum(axis=(1, 2), keepdims=True) / pairs.sum() * pairs  # no constant changes an MMD
    by_group, few, many = centred.sum(axis=2), counts[is_smaller].sum(), counts[~is_smaller].sum()
    generator, statistics = np.random.default_rng([seed, len(counts)]), np.empty((len(table), 1 + permutations))
    for part in slices_up_to(slice(0, 1 + permutations), _VALUES_AT_ONCE // len(counts)):
        members = np.tile(is_smaller.astype(float), (length(part), 1))
        permuted = members[1 if part.start == 0 else 0 :]
        permuted[:, moves] = generator.permuted(permuted[:, moves], axis=1)
        within = np.array([np.vecdot(members @ sums, members) for sums in centred])
        between = by_group @ members.T - within
        others = by_group.sum(axis=1, keepdims=True) - 2 * between - within
        statistics[:, part] = within / (few * (few - 1)) + others / (many * (many - 1)) - 2 * between / (few * many)
    return statistics
