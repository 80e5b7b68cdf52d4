"""The squared MMD between every two groups of one sample set."""

from functools import partial

import numpy as np

from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.groups import GroupSurvey, group_survey_name
from distscore.gram.plan import GramPlan, SumOptions
from distscore.gram.splits import Split
from distscore.gram.sums import SideSums
from distscore.gram.survey import SampleSurvey
from distscore.gram.tables import table_stages
from distscore.twosample.mmd import ESTIMATORS, mmd_fields, require_modest_table

DIMS = ("group", "other_group")


def plan_mmd_matrix(split: Split, options: SumOptions) -> Computation:
    """Both estimators for every two groups, with the Gram sums and each group's totals."""
    require_modest_table(options.kernel, len(split.names), "groups")
    samples = split.side.samples
    sources = (split.grouping,)
    plan = GramPlan(
        options,
        (samples,),
        sources=sources,
        table_stages=tuple(table_stages(sources, options.kernel, options.device)),
        extra_stages=(GroupSurvey(split.grouping, SampleSurvey(samples, options.kernel)),),
    )
    sizes = dict.fromkeys(DIMS, len(split.names))
    coords = dict.fromkeys(DIMS, split.names)
    return plan.computation((split.side,), _matrix_fields(options), partial(_finish, plan), sizes, coords, by_set=False)


def _matrix_fields(options: SumOptions) -> dict[str, Field]:
    dims = options.dims + DIMS
    fields = {name: Field(dims, field.attrs) for name, field in mmd_fields(options).items()}
    sum_attrs = {"long_name": "weighted sum of the kernel over all pairs", **options.attrs}
    fields["gram_sum"] = Field(dims, sum_attrs, is_detail=True)
    fields["n"] = Field(("group",), {"long_name": "rows used"}, "int64", is_detail=True)
    fields["weight"] = Field(("group",), {"long_name": "sum of the weights"}, is_detail=True)
    fields["omitted"] = Field((), {"long_name": "rows left out for a NaN"}, "int64", is_detail=True)
    return fields


def _finish(plan: GramPlan, known: StageResults) -> PartialResult:
    """A group's distance from itself is 0. A group with too few rows for an estimator gets NaN."""
    table = plan.table(known)
    totals = known[group_survey_name(plan.sides[0])]
    omitted = known[plan.surveys[0].name]["omitted"].sum()
    weight = totals["weight"]
    groups = SideSums(**totals, omitted=omitted, off_diagonal=table.diagonal(axis1=1, axis2=2))
    values = {"gram_sum": table + np.diag(totals["diagonal"]), "n": groups.count, "weight": weight, "omitted": omitted}
    for name, estimator in ESTIMATORS.items():
        is_unbiased = estimator == "unbiased"
        with np.errstate(invalid="ignore"):
            within = groups.mean(unbiased=is_unbiased)
            squared = within[:, :, None] + within[:, None] - 2 * table / np.outer(weight, weight)
        squared[:, np.eye(len(weight), dtype=bool)] = 0
        values[name] = squared if is_unbiased else np.maximum(squared, 0)
    return values
