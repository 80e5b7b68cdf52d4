"""The permutation test, from the table of kernel sums between bins (after Domingo-Enrich, Dwivedi and Mackey)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, length, slices_up_to

_TIE = 1e-12  # statistics that differ by less than this share of the mean size of a kernel value are equal
_VALUES_AT_ONCE = 2**20


class PermutationResult(NamedTuple):
    pvalue: float
    strongest: int  # the index of the bandwidth with the most evidence
    pvalues: Array  # of each bandwidth alone
    null: Array  # the permuted statistics, as (bandwidth, permutation)


def permutation_test(table: Array, x_counts: Array, y_counts: Array, permutations: int, seed: int) -> PermutationResult:
    """Test whether the groups of x and y are exchangeable.

    The counts are the rows in each side's groups, of which the last stays where it is. Several bandwidths are judged
    by their smallest p-value. That is itself permuted, which holds the level.
    """
    counts = np.concatenate([x_counts, y_counts]).astype(float)
    is_x = np.arange(len(counts)) < len(x_counts)
    is_smaller_side = is_x if x_counts.sum() <= y_counts.sum() else ~is_x
    can_move = np.ones(len(counts), bool)
    can_move[[len(x_counts) - 1, -1]] = False

    # These are (bandwidth, arrangement), and arrangement 0 is the observed one.
    statistics = _permute_statistics(table, counts, is_smaller_side, can_move, permutations, seed)
    tolerances = _TIE * np.abs(table).sum(axis=(1, 2)) / counts.sum() ** 2
    as_large = np.array([_count_as_large(row, tie) for row, tie in zip(statistics, tolerances, strict=True)])
    spread = statistics.std(axis=1)
    is_varied = spread > tolerances
    z_scores = (statistics - statistics.mean(axis=1, keepdims=True)) / np.where(is_varied, spread, np.inf)[:, None]

    # An arrangement is judged by its smallest p-value, and among equal p-values by its largest z-score.
    best_count = as_large.min(axis=0)
    best_z_score = np.where(as_large == best_count, z_scores, -np.inf).max(axis=0)
    strongest = int(np.lexsort((-z_scores[:, 0], as_large[:, 0]))[0])
    z_tolerance = tolerances[strongest] / spread[strongest] if is_varied[strongest] else np.inf
    wins_tie = (best_count == best_count[0]) & (best_z_score >= best_z_score[0] - z_tolerance)
    is_as_extreme = (best_count < best_count[0]) | wins_tie
    return PermutationResult(
        pvalue=is_as_extreme.mean(),
        strongest=strongest,
        pvalues=as_large[:, 0] / (1 + permutations),
        null=statistics[:, 1:],
    )


def _count_as_large(values: Array, tolerance: float) -> Array:
    """For each value, how many of them are at least as large, within the tolerance."""
    order = values.argsort()
    ordered = values[order]
    counts = np.empty(len(values), int)
    counts[order] = len(values) - ordered.searchsorted(ordered - tolerance)
    return counts


def _permute_statistics(
    table: Array, counts: Array, is_smaller_side: Array, can_move: Array, permutations: int, seed: int
) -> Array:
    """The unbiased MMD² as observed, and then after each permutation. The larger side's sums follow by subtraction."""
    pairs = np.outer(counts, counts) - np.diag(counts)
    few = counts[is_smaller_side].sum()
    many = counts[~is_smaller_side].sum()
    statistics = np.empty((len(table), 1 + permutations))
    for batch, members in _draw_memberships(is_smaller_side, can_move, permutations, seed):
        for bandwidth, sums in enumerate(table):
            centred = sums - sums.sum() / pairs.sum() * pairs  # no constant changes an MMD
            within_few = np.vecdot(members @ centred, members)
            between = members @ centred.sum(axis=1) - within_few
            within_many = centred.sum() - 2 * between - within_few
            statistics[bandwidth, batch] = (
                within_few / (few * (few - 1)) + within_many / (many * (many - 1)) - 2 * between / (few * many)
            )
    return statistics


def _draw_memberships(observed: Array, can_move: Array, permutations: int, seed: int) -> Iterator[tuple[slice, Array]]:
    """Batches of (arrangement, group), with 1 for the groups on the smaller side. The very first is as observed."""
    generator = np.random.default_rng([seed, len(can_move)])
    places = (observed & can_move).sum()
    for batch in slices_up_to(slice(0, 1 + permutations), _VALUES_AT_ONCE // len(can_move)):
        # The groups that draw the lowest lots fill the places on the smaller side.
        lots = generator.random((length(batch), len(can_move)))
        lots[:, ~can_move] = np.inf
        cutoff = np.partition(lots, places, axis=1)[:, places, None]
        members = (lots < cutoff) | (observed & ~can_move)
        if batch.start == 0:
            members[0] = observed
        yield batch, members.astype(float)
