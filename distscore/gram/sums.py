"""The Gram sums of two sides, on which MMD and the sample score are arithmetic."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, matched
from distscore.gram.groups import MOST_GROUPS, Sets
from distscore.gram.pairs import Between, Within
from distscore.gram.samples import Samples, survey_of
from distscore.gram.summation import GramPlan, SumOptions, finite

# A smaller set's own pairs cost less than its place in a table, so then only the sums between the sides take shortcuts.
_FEWEST_ROWS_TO_TABULATE = 2048


class SideSums(NamedTuple):
    """One side's totals, for each of its sets. `off_diagonal` is (bandwidth, set), and counts both triangles."""

    count: Array  # type: ignore[assignment]
    omitted: Array
    weight: Array
    pair_weight: Array
    diagonal: Array
    off_diagonal: Array

    @property
    def whole(self) -> Array:
        return np.asarray(self.off_diagonal + self.diagonal)

    def mean(self, *, unbiased: bool) -> Array:
        """The mean kernel value between two rows of a set; if unbiased, between two different rows."""
        if not unbiased:
            return np.asarray(self.whole / self.weight**2)
        return self.off_diagonal / np.where(self.count > 1, self.pair_weight, np.nan)


class Sums(NamedTuple):
    x: SideSums
    y: SideSums
    between: Array  # (bandwidth, set of x)

    @property
    def mean_between(self) -> Array:
        return np.asarray(self.between / (self.x.weight * self.y.weight))


def from_sums(
    x: Side,
    y: Side,
    summing: SumOptions,
    fields: Mapping[str, Field],
    estimate: Callable[[Sums], PartialResult],
    *,
    within_y: bool = True,
    fewest_rows: int = 1,
) -> Computation:
    """The computation whose `fields` the function `estimate` makes from the Gram sums. x may hold many sets."""
    y = matched(x, y)
    summation = summation_of(x.samples, y.samples, summing, fewest_rows, within_y=within_y)
    return summation.computation((x, y), fields, partial(_finish, estimate, summation))


def summation_of(x: Samples, y: Samples, summing: SumOptions, fewest_rows: int, *, within_y: bool = True) -> GramPlan:
    """The summation from whose results `sums_of` takes the Gram sums."""
    within = tuple(Within(one, one, summing.kernel, summing.device) for one in ((x, y) if within_y else (x,)))
    if x.sets > 1 and (x.sets > MOST_GROUPS or x.rows < _FEWEST_ROWS_TO_TABULATE):
        return replace(crossing_of(x, y, summing, fewest_rows), others=within)
    direct = (Between(x, y, summing.kernel, summing.device), *within)
    return GramPlan(summing, (x, y), fewest_rows, (Sets(x), Sets(y)), direct)


def crossing_of(x: Samples, y: Samples, summing: SumOptions, fewest_rows: int) -> GramPlan:
    """Of the sums between the sides alone."""
    return GramPlan(summing, (x, y), fewest_rows, (Sets(y),), targets=x)


def sums_of(summation: GramPlan, known: StageResults) -> Sums:
    x, y = summation.sides
    if summation.tabulating and not summation.is_direct(known):
        table = summation.table(known)
        own = table.diagonal(0, 1, 2)
        return Sums(side_sums(x, own[:, :-1], known), side_sums(y, own[:, -1:], known), table[:, :-1, -1])
    triangles = (known.get(f"{side.name} with {side.name}") for side in (x, y))
    sides = (
        side_sums(side, 2 * one["sums"] if one else None, known) for side, one in zip((x, y), triangles, strict=True)
    )
    between = finite(known[summation.tabulating[0].name]["sums"]) if summation.tabulating else None
    return Sums(next(sides), next(sides), summation.crossed(0, known) if between is None else between)


def side_sums(samples: Samples, off_diagonal: Array | None, known: StageResults) -> SideSums:
    """Where the side's own pairs were not summed, that sum is NaN."""
    totals = {name: known[survey_of(samples)][name] for name in SideSums._fields[:-1]}
    if off_diagonal is None:
        return SideSums(**totals, off_diagonal=np.array(np.nan))
    finite(totals["diagonal"])
    return SideSums(**totals, off_diagonal=finite(off_diagonal))


def _finish(estimate: Callable[[Sums], PartialResult], summation: GramPlan, known: StageResults) -> PartialResult:
    return estimate(sums_of(summation, known))
