"""The witness function, mean k(x, ·) - mean k(y, ·): above zero where x is the denser, and below where y is."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, matched
from distscore.gram.draws import Draw, Drawn
from distscore.gram.groups import Sets
from distscore.gram.summation import GramPlan, SumOptions
from distscore.gram.survey import Survey
from distscore.twosample.mmd import unpooled

_MOST_FEATURES_TO_PLOT = 3
_ABOUT = {"long_name": "witness function", "orientation": "above zero where x is the denser", "estimator": "empirical"}


def witness_at(x: Side, y: Side, at: Side, summing: SumOptions) -> Computation:
    """The result lies along the dimensions of the rows of `at`."""
    y, at = matched(x, y), matched(x, at)
    targets = replace(at, samples=at.samples.singly)
    sources = (Sets(x.samples), Sets(y.samples))
    # The points are checked, but have no say in a median bandwidth.
    check = Survey(targets.samples, summing.kernel, fewest_rows=0)
    summation = GramPlan(summing, (x.samples, y.samples), sources=sources, targets=targets.samples, others=(check,))
    fields = {"witness": Field(summing.dims + tuple(targets.set_sizes), {**_ABOUT, **summing.attrs})}
    return summation.computation((targets, x, y), fields, partial(_finish, summation, check.name))


def _finish(summation: GramPlan, check: str, known: StageResults) -> PartialResult:
    is_omitted = known[check]["omitted"] > 0
    return {"witness": np.where(is_omitted, np.nan, _values(summation, known))}


def _values(summation: GramPlan, known: StageResults) -> Array:
    x, y = (summation.crossed(side, known) / known[one.name]["weight"] for side, one in enumerate(summation.surveys))
    return np.asarray(x - y)


@dataclass(frozen=True)
class Ranking:
    """Ranks each side's rows, or a draw of them, by how much denser their own side is around them."""

    summation: GramPlan
    drawn: Drawn

    @classmethod
    def added_to(cls, summation: GramPlan, rows: int) -> "Ranking":
        seed = summation.summing.seed
        draws = [Draw((survey,), 0, rows, seed, "pick rows of") for survey in summation.surveys]
        drawn = Drawn.by("picked rows", draws)
        return cls(replace(summation, targets=drawn, others=(*summation.others, *draws)), drawn)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(("side", "rank", "feature"), self.drawn.shape, strict=True))

    def fields(self, summing: SumOptions) -> dict[str, Field]:
        dims = ("side", "rank")
        fields = {
            "witness": Field(dims, {**_ABOUT, **summing.attrs}, is_detail=True),
            "witness_row": Field(dims, unpooled("row, from 0; -1 where there is none"), "int64", is_detail=True),
        }
        if self.drawn.features <= _MOST_FEATURES_TO_PLOT:
            fields["witness_point"] = Field((*dims, "feature"), {"long_name": "the row's values"}, is_detail=True)
        return fields

    def values(self, bandwidth: int, known: StageResults) -> PartialResult:
        rows, points = self.drawn.padded("positions", known, -1), self.drawn.padded("points", known, np.nan)
        witness = np.where(rows < 0, np.nan, _values(self.summation, known)[bandwidth].reshape(rows.shape))
        order = np.arange(2)[:, None], (witness * [[-1], [1]]).argsort(kind="stable")
        return {"witness": witness[order], "witness_row": rows[order], "witness_point": points[order]}
