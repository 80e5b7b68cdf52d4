"""The Gram sums of two sides, on which MMD and the sample score are arithmetic."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, align_features
from distscore.gram.groups import MOST_GROUPS, GroupBySet
from distscore.gram.pairs import Between, Within, pair_stage_name
from distscore.gram.plan import GramPlan, SumOptions, require_finite
from distscore.gram.samples import Samples, survey_name

# A smaller set's own pairs cost less than its place in a table, so then only the cross sums may use a fast method.
_FEWEST_ROWS_TO_TABULATE = 2048


class SideSums(NamedTuple):
    """One side's totals, for each of its sets."""

    count: Array  # type: ignore[assignment]
    omitted: Array
    weight: Array
    pair_weight: Array  # Σ wᵢwⱼ over i ≠ j
    diagonal: Array  # Σ wᵢ² k(i, i)
    off_diagonal: Array  # Σ wᵢwⱼ k(i, j) over i ≠ j, as (bandwidth, set)

    @property
    def whole(self) -> Array:
        """The sum over all pairs, the diagonal included."""
        return np.asarray(self.off_diagonal + self.diagonal)

    def mean(self, *, unbiased: bool) -> Array:
        """The mean kernel value between two rows of a set; if unbiased, between two different rows."""
        if not unbiased:
            return np.asarray(self.whole / self.weight**2)
        return self.off_diagonal / np.where(self.count > 1, self.pair_weight, np.nan)


class Sums(NamedTuple):
    """The Gram sums within each of two sides, and between them."""

    x: SideSums
    y: SideSums
    between: Array  # (bandwidth, set of x)

    @property
    def mean_between(self) -> Array:
        return np.asarray(self.between / (self.x.weight * self.y.weight))


def plan_from_sums(
    x: Side,
    y: Side,
    options: SumOptions,
    fields: Mapping[str, Field],
    estimate: Callable[[Sums], PartialResult],
    *,
    within_y: bool = True,
    fewest_rows: int = 1,
) -> Computation:
    """The computation whose `fields` the function `estimate` makes from the Gram sums. x may hold many sets."""
    y = align_features(x, y)
    plan = plan_gram_sums(x.samples, y.samples, options, fewest_rows, within_y=within_y)
    return plan.computation((x, y), fields, partial(_finish, estimate, plan))


def plan_gram_sums(x: Samples, y: Samples, options: SumOptions, fewest_rows: int, *, within_y: bool = True) -> GramPlan:
    """The plan from whose results `collect_sums` takes the Gram sums."""
    within = [Within(x, x, options.kernel, options.device)]
    if within_y:
        within.append(Within(y, y, options.kernel, options.device))
    if x.sets > 1 and (x.sets > MOST_GROUPS or x.rows < _FEWEST_ROWS_TO_TABULATE):
        return replace(plan_cross_sums(x, y, options, fewest_rows), extra_stages=tuple(within))
    between = Between(x, y, options.kernel, options.device)
    sources = (GroupBySet(x), GroupBySet(y))
    return GramPlan(options, (x, y), fewest_rows, sources=sources, table_stages=(between, *within))


def plan_cross_sums(x: Samples, y: Samples, options: SumOptions, fewest_rows: int) -> GramPlan:
    """The plan for only the sums between y and each set of x."""
    return GramPlan(options, (x, y), fewest_rows, sources=(GroupBySet(y),), targets=x)


def collect_sums(plan: GramPlan, known: StageResults) -> Sums:
    """The Gram sums, from the results of the stages of `plan_gram_sums`."""
    x, y = plan.sides
    if plan.table_stages and plan.fast_method_used(known) is not None:
        table = plan.table(known)  # its groups are the sets of x, and then y
        within = table.diagonal(axis1=1, axis2=2)
        x_sums = collect_side_sums(x, within[:, :-1], known)
        y_sums = collect_side_sums(y, within[:, -1:], known)
        return Sums(x_sums, y_sums, table[:, :-1, -1])

    x_sums = collect_side_sums(x, _collect_off_diagonal(x, known), known)
    y_sums = collect_side_sums(y, _collect_off_diagonal(y, known), known)
    if plan.table_stages:
        return Sums(x_sums, y_sums, require_finite(known[pair_stage_name(x, y)]["sums"]))
    return Sums(x_sums, y_sums, plan.cross_sums(0, known))


def collect_side_sums(samples: Samples, off_diagonal: Array | None, known: StageResults) -> SideSums:
    """A side's totals from its survey, with the sum of its own pairs. That is NaN if they were not summed."""
    survey = known[survey_name(samples)]
    if off_diagonal is None:
        off_diagonal = np.array(np.nan)
    else:
        require_finite(survey["diagonal"])
        require_finite(off_diagonal)
    return SideSums(
        count=survey["count"],
        omitted=survey["omitted"],
        weight=survey["weight"],
        pair_weight=survey["pair_weight"],
        diagonal=survey["diagonal"],
        off_diagonal=off_diagonal,
    )


def _collect_off_diagonal(samples: Samples, known: StageResults) -> Array | None:
    """Both triangles of a side's Gram matrix, if a `Within` stage summed one."""
    triangle = known.get(pair_stage_name(samples, samples))
    return 2 * triangle["sums"] if triangle else None


def _finish(estimate: Callable[[Sums], PartialResult], plan: GramPlan, known: StageResults) -> PartialResult:
    return estimate(collect_sums(plan, known))
