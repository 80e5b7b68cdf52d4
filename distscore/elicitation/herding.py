"""Compresses a large sample into the few points that represent it best."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from distscore.core.arrays import Array, Data
from distscore.core.checks import whole_number
from distscore.core.threads import one_blas_thread
from distscore.elicitation import checks
from distscore.elicitation.entries import Reading
from distscore.elicitation.forms import as_given, rows_of, shaped_like
from distscore.engine.layout import Field
from distscore.gram.arguments import Dims, NanPolicy, side
from distscore.gram.summation import SumOptions
from distscore.gram.sums import crossing_of
from distscore.kernels.kernels import Kernel

MOST_POINTS = 20_000
_FEWEST_CANDIDATES = 4096
_CANDIDATES_PER_POINT = 8
_EXCHANGE_PASSES = 3
_MOST_VALUES = 2**24


def best_report(
    belief: Data,
    size: int,
    *,
    kernel: Kernel,
    sample_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = 100_000,
    seed: int = 0,
) -> Data:
    """The rows of a large sample that have nearly the least MMD to it, and so nearly the best expected score.

    Points are added one by one, each the best given the others (greedy kernel herding), and then exchanged for better
    ones. A row may be picked more than once. The result is (sample, feature...), with the belief's feature labels.

    Args:
        belief: Samples or MCMC draws, which must fit in memory, or any form that `draw` takes.
        draws: How many samples stand for a belief that is not samples already.
        seed: For those draws, and for the candidates: at least 4,096 rows, and eight for each point of the report.
    """
    checks.require_one_rule(kernel)
    size = whole_number("The size of the report", size, 1, MOST_POINTS)
    given = Reading(kernel, sample_dim, nan_policy, draws, seed).report("belief", belief)
    rows = rows_of(given)
    wanted = min(len(rows), max(_FEWEST_CANDIDATES, _CANDIDATES_PER_POINT * size))
    candidates = checks.generator(seed).choice(len(rows), wanted, replace=False)
    points = rows[candidates]
    with one_blas_thread():
        chosen = candidates[_chosen(kernel, points, _mean_embedding(kernel, points, rows), size)]
    return shaped_like(given, as_given(belief, rows[chosen]))


def _mean_embedding(kernel: Kernel, points: Array, rows: Array) -> Array:
    at, belief = side("candidates", points), side("belief", rows)
    summation = crossing_of(at.samples.singly, belief.samples, SumOptions(kernel), fewest_rows=1)
    fields = {"sums": Field(("point",))}
    sums = summation.computation(
        (at, belief), fields, lambda known: {"sums": summation.crossed(0, known)}, {"point": len(points)}
    )
    return np.asarray(sums.values()["sums"] / len(rows))


def _columns(kernel: Kernel, candidates: Array, size: int) -> Callable[[np.intp], Array]:
    """One candidate's kernel values with all. A lone column is slow to lay out, so many come from the whole matrix."""
    kept = _MOST_VALUES // len(candidates)
    if len(candidates) <= kept and 4 * size * candidates.shape[1] >= len(candidates):
        matrix = kernel.matrix(candidates, candidates)[0]
        return lambda candidate: matrix[candidate]
    return lru_cache(kept)(lambda candidate: kernel.matrix(candidates[candidate, None], candidates)[0, 0])


def _chosen(kernel: Kernel, candidates: Array, embedding: Array, size: int) -> Array:
    """As the last of m points, a candidate adds (crowding - m · embedding) / m² to half the squared MMD."""
    column = _columns(kernel, candidates, size)
    chosen, crowding = np.empty(size, np.intp), kernel.diagonal(candidates) / 2
    for slot in range(size):
        chosen[slot] = (crowding - (slot + 1) * embedding).argmin()
        crowding += column(chosen[slot])
    crowding -= size * embedding
    for _ in range(_EXCHANGE_PASSES):
        before = chosen.copy()
        for slot in range(size):
            without = crowding - column(chosen[slot])
            if (best := without.argmin()) != chosen[slot]:
                chosen[slot], crowding = best, without + column(best)
        if np.array_equal(before, chosen):
            break
    return chosen
