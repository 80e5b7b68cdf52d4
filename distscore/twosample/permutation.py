"""The permutation test, from the table of kernel sums between bins (after Domingo-Enrich, Dwivedi and Mackey)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, length, slices_up_to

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
    order, counts = values.argsort(), np.empty(len(values), int)
    counts[order] = len(values) - values[order].searchsorted(values[order] - tie)
    return counts


def _statistics(table: Array, counts: Array, is_smaller: Array, moves: Array, permutations: int, seed: int) -> Array:
    """The unbiased MMD² as observed, and then after each permutation. The larger side's sums follow by subtraction."""
    pairs, few, many = np.outer(counts, counts) - np.diag(counts), counts[is_smaller].sum(), counts[~is_smaller].sum()
    statistics = np.empty((len(table), 1 + permutations))
    for part, members in _memberships(is_smaller, moves, permutations, seed):
        for found, sums in zip(statistics, table, strict=True):
            centred = sums - sums.sum() / pairs.sum() * pairs  # no constant changes an MMD
            within = np.vecdot(members @ centred, members)
            between = members @ centred.sum(axis=1) - within
            others = centred.sum() - 2 * between - within
            found[part] = within / (few * (few - 1)) + others / (many * (many - 1)) - 2 * between / (few * many)
    return statistics


def _memberships(observed: Array, moves: Array, permutations: int, seed: int) -> Iterator[tuple[slice, Array]]:
    """A few at a time, as (permutation, group): 1 for the groups on the smaller side. The first is as observed."""
    generator, joining = np.random.default_rng([seed, len(moves)]), (observed & moves).sum()
    for part in slices_up_to(slice(0, 1 + permutations), _VALUES_AT_ONCE // len(moves)):
        lots = generator.random((length(part), len(moves)))
        lots[:, ~moves] = np.inf
        members = (lots < np.partition(lots, joining, axis=1)[:, joining, None]) | (observed & ~moves)
        if part.start == 0:
            members[0] = observed
        yield part, members.astype(float)
