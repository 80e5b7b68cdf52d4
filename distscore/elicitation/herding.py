"""Compresses a large sample into the few points that represent it best."""

# Overloads overlap because Dask and xarray arrays are array-like too. The first that matches is right.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Required, TypedDict, Unpack, overload

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import whole_number
from distscore.core.dimensions import Dims
from distscore.core.threads import one_blas_thread
from distscore.elicitation import checks
from distscore.elicitation.entries import ReportReader
from distscore.elicitation.forms import decode_categories, load_rows, restore_features
from distscore.engine.layout import Field
from distscore.gram.arguments import NanPolicy, make_side
from distscore.gram.plan import SumOptions
from distscore.gram.sums import plan_cross_sums
from distscore.kernels.kernels import Kernel

if TYPE_CHECKING:
    import xarray as xr
    from numpy.typing import NDArray

    from distscore.core.types import Labelled
    from distscore.elicitation.types import Report

MOST_POINTS = 20_000
_FEWEST_CANDIDATES = 4096
_CANDIDATES_PER_POINT = 8
_EXCHANGE_PASSES = 3
_MOST_VALUES = 2**24


class _HerdingOptions(TypedDict, total=False):
    kernel: Required[Kernel]
    sample_dim: Dims
    nan_policy: NanPolicy
    draws: int
    seed: int


@overload
def best_report(belief: Labelled, size: int, **options: Unpack[_HerdingOptions]) -> xr.DataArray: ...
@overload
def best_report(belief: Report, size: int, **options: Unpack[_HerdingOptions]) -> NDArray[Any]: ...
def best_report(
    belief: Report,
    size: int,
    *,
    kernel: Kernel,
    sample_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = 100_000,
    seed: int = 0,
) -> Any:
    """The rows of a large sample that have nearly the least MMD to it, and so nearly the best expected score.

    Points are added one by one, each the best given the others (greedy kernel herding), and then exchanged for better
    ones. A row may be picked more than once. The result is (sample, feature...), with the belief's feature labels.

    Args:
        belief: Samples or MCMC draws, which must fit in memory, or any form that `draw` takes.
        draws: How many samples stand for a belief that is not samples already.
        seed: For those draws, and for the candidates: at least 4,096 rows, and eight for each point of the report.
    """
    checks.require_one_bandwidth(kernel)
    size = whole_number("The size of the report", size, 1, MOST_POINTS)
    given = ReportReader(kernel, sample_dim, nan_policy, draws, seed).read_report("belief", belief)
    rows = load_rows(given)
    wanted = min(len(rows), max(_FEWEST_CANDIDATES, _CANDIDATES_PER_POINT * size))
    candidates = checks.seeded_generator(seed).choice(len(rows), wanted, replace=False)
    points = rows[candidates]
    with one_blas_thread():
        chosen = candidates[_choose_points(kernel, points, _mean_embedding(kernel, points, rows), size)]
    return restore_features(given, decode_categories(belief, rows[chosen]))


def _mean_embedding(kernel: Kernel, points: Array, rows: Array) -> Array:
    """Each point's mean kernel value with the rows."""
    at = make_side("candidates", points)
    belief = make_side("belief", rows)
    summation = plan_cross_sums(at.samples.one_set_per_row, belief.samples, SumOptions(kernel), fewest_rows=1)
    fields = {"sums": Field(("point",))}
    sums = summation.computation(
        (at, belief), fields, lambda known: {"sums": summation.cross_sums(0, known)}, {"point": len(points)}
    )
    return np.asarray(sums.values()["sums"] / len(rows))


def _gram_columns(kernel: Kernel, candidates: Array, size: int) -> Callable[[np.intp], Array]:
    """Return a function that gives one candidate's kernel values with all of them.

    A lone column is slow to lay out, so where many will be needed they come from the whole matrix.
    """
    kept = _MOST_VALUES // len(candidates)
    if len(candidates) <= kept and 4 * size * candidates.shape[1] >= len(candidates):
        matrix = kernel.matrix(candidates, candidates)[0]
        return lambda candidate: matrix[candidate]
    return lru_cache(kept)(lambda candidate: kernel.matrix(candidates[candidate, None], candidates)[0, 0])


def _choose_points(kernel: Kernel, candidates: Array, embedding: Array, size: int) -> Array:
    """Choose candidates greedily, then exchange them for better ones, and return their positions.

    As the last of m points, a candidate adds (crowding - m · embedding) / m² to half the squared MMD.
    """
    column = _gram_columns(kernel, candidates, size)
    chosen = np.empty(size, np.intp)
    crowding = kernel.diagonal(candidates) / 2
    for slot in range(size):
        chosen[slot] = (crowding - (slot + 1) * embedding).argmin()
        crowding += column(chosen[slot])
    crowding -= size * embedding
    for _ in range(_EXCHANGE_PASSES):
        before = chosen.copy()
        for slot in range(size):
            without = crowding - column(chosen[slot])
            best = without.argmin()
            if best != chosen[slot]:
                chosen[slot] = best
                crowding = without + column(best)
        if np.array_equal(before, chosen):
            break
    return chosen
