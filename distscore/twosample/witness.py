"""The witness function, mean k(x, ·) - mean k(y, ·): above zero where x is the denser, and below where y is."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, align_features
from distscore.gram.draws import DrawnSamples, RowDraw
from distscore.gram.groups import GroupBySet
from distscore.gram.plan import GramPlan, SumOptions
from distscore.gram.survey import SampleSurvey
from distscore.twosample.mmd import unpooled_attrs

_MOST_FEATURES_TO_PLOT = 3
_ATTRS = {"long_name": "witness function", "orientation": "above zero where x is the denser", "estimator": "empirical"}


def plan_witness(x: Side, y: Side, at: Side, options: SumOptions) -> Computation:
    """The witness at each row of `at`. The result lies along the dimensions of those rows."""
    y = align_features(x, y)
    at = align_features(x, at)
    targets = replace(at, samples=at.samples.one_set_per_row)
    # An extra stage, so that the points are checked but have no say in a median bandwidth.
    target_survey = SampleSurvey(targets.samples, options.kernel, fewest_rows=0)
    plan = GramPlan(
        options,
        (x.samples, y.samples),
        sources=(GroupBySet(x.samples), GroupBySet(y.samples)),
        targets=targets.samples,
        extra_stages=(target_survey,),
    )
    fields = {"witness": Field(options.dims + tuple(targets.set_sizes), {**_ATTRS, **options.attrs})}
    return plan.computation((targets, x, y), fields, partial(_finish, plan, target_survey.name))


def _finish(plan: GramPlan, target_survey: str, known: StageResults) -> PartialResult:
    is_omitted = known[target_survey]["omitted"] > 0
    return {"witness": np.where(is_omitted, np.nan, _evaluate_witness(plan, known))}


def _evaluate_witness(plan: GramPlan, known: StageResults) -> Array:
    """The witness at the plan's targets, as (bandwidth, target)."""
    x_survey, y_survey = plan.surveys
    x_mean = plan.cross_sums(0, known) / known[x_survey.name]["weight"]
    y_mean = plan.cross_sums(1, known) / known[y_survey.name]["weight"]
    return np.asarray(x_mean - y_mean)


@dataclass(frozen=True)
class WitnessRanking:
    """Ranks each side's rows, or a draw of them, by how much denser their own side is around them."""

    plan: GramPlan
    drawn: DrawnSamples

    @classmethod
    def extend_plan(cls, plan: GramPlan, rows: int) -> Self:
        """A ranking whose plan also draws so many rows of each side, and sums the kernel at them."""
        draws = [RowDraw((survey,), 0, rows, plan.options.seed, "pick rows of") for survey in plan.surveys]
        drawn = DrawnSamples.from_draws("picked rows", draws)
        return cls(replace(plan, targets=drawn, extra_stages=(*plan.extra_stages, *draws)), drawn)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(("side", "rank", "feature"), self.drawn.shape, strict=True))

    def fields(self, options: SumOptions) -> dict[str, Field]:
        dims = ("side", "rank")
        fields = {
            "witness": Field(dims, {**_ATTRS, **options.attrs}, is_detail=True),
            "witness_row": Field(dims, unpooled_attrs("row, from 0; -1 where there is none"), "int64", is_detail=True),
        }
        if self.drawn.features <= _MOST_FEATURES_TO_PLOT:
            fields["witness_point"] = Field((*dims, "feature"), {"long_name": "the row's values"}, is_detail=True)
        return fields

    def rank_rows(self, bandwidth: int, known: StageResults) -> PartialResult:
        """The values of the fields, for the bandwidth with this index."""
        rows = self.drawn.stack_draws("positions", known, -1)
        points = self.drawn.stack_draws("points", known, np.nan)
        witness = _evaluate_witness(self.plan, known)[bandwidth].reshape(rows.shape)
        witness = np.where(rows < 0, np.nan, witness)
        # The rows of x from the highest witness down, and those of y from the lowest up. Padding comes last.
        order = np.stack([-witness[0], witness[1]]).argsort(kind="stable")
        return {
            "witness": np.take_along_axis(witness, order, axis=1),
            "witness_row": np.take_along_axis(rows, order, axis=1),
            "witness_point": np.take_along_axis(points, order[:, :, None], axis=1),
        }
