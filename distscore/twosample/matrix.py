"""The squared MMD between every two groups of one sample set."""

from functools import partial

import numpy as np

from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.groups import Census, census_of
from distscore.gram.labels import Split
from distscore.gram.summation import GramPlan, SumOptions
from distscore.gram.sums import SideSums
from distscore.gram.survey import Survey
from distscore.gram.tables import table_stages
from distscore.twosample.mmd import ESTIMATORS, mmd_fields, require_modest_table

DIMS = ("group", "other_group")


def compare_groups(split: Split, summing: SumOptions) -> Computation:
    samples, sources = split.side.samples, (split.grouping,)
    require_modest_table(summing.kernel, len(split.names), "groups")
    direct = tuple(table_stages(sources, summing.kernel, summing.device))
    census = Census(split.grouping, Survey(samples, summing.kernel))
    summation = GramPlan(summing, (samples,), sources=sources, tabulating=direct, others=(census,))
    about = {"long_name": "weighted sum of the kernel over all pairs", **summing.attrs}
    fields = {name: Field(summing.dims + DIMS, field.attrs) for name, field in mmd_fields(summing).items()} | {
        "gram_sum": Field(summing.dims + DIMS, about, is_detail=True),
        "n": Field(DIMS[:1], {"long_name": "rows used"}, "int64", is_detail=True),
        "weight": Field(DIMS[:1], {"long_name": "sum of the weights"}, is_detail=True),
        "omitted": Field((), {"long_name": "rows left out for a NaN"}, "int64", is_detail=True),
    }
    sizes, coords = dict.fromkeys(DIMS, len(split.names)), dict.fromkeys(DIMS, split.names)
    return summation.computation((split.side,), fields, partial(_finish, summation), sizes, coords, by_set=False)


def _finish(summation: GramPlan, known: StageResults) -> PartialResult:
    """A group has no distance from itself. One with too few rows for an estimator gets NaN."""
    table, totals = summation.table(known), known[census_of(summation.sides[0])]
    omitted, weight = known[summation.surveys[0].name]["omitted"].sum(), totals["weight"]
    groups = SideSums(**totals, omitted=omitted, off_diagonal=table.diagonal(0, 1, 2))
    values = {"gram_sum": table + np.diag(totals["diagonal"]), "n": groups.count, "weight": weight, "omitted": omitted}
    for name, estimator in ESTIMATORS.items():
        with np.errstate(invalid="ignore"):
            within = groups.mean(unbiased=estimator == "unbiased")
            squared = within[:, :, None] + within[:, None] - 2 * table / np.outer(weight, weight)
        squared[:, np.eye(len(weight), dtype=bool)] = 0
        values[name] = squared if estimator == "unbiased" else np.maximum(squared, 0)
    return values
