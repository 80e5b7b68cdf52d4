"""Adds the scores of cases into the groups of a result, in three ledgers.

"groups" holds the means, the counts, and each pair of models' means on the cases that they share. "series" holds
means for each group and time, from which intervals and tests are made. "cases" holds the scores themselves.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.plan import PartialResult
from distscore.verification import totals
from distscore.verification.ensembles import require_weights
from distscore.verification.loops.totals import add_census, add_means, add_spans
from distscore.verification.scoring import CaseStatus, Scored, Scoring

MOST_VALUES = 2 * 10**8  # of a result's totals
MOST_SERIES = 20_000  # groups times models that get intervals
_MOST_SERIES_VALUES = 3 * 10**7


class Placement(NamedTuple):
    """Where some cases belong. The arrays broadcast to `shape`."""

    shape: tuple[int, ...]
    groups: Array  # negative for a case that was not selected; numbered as if there were no regions
    weights: Array
    times: Array  # the number of the start time, or else of the valid time; negative if it has none
    horizons: Array  # the start times that pass before the case is verified; 0 if that is unknown
    regions: tuple[Array, ...] = ()
    numbers: Array | None = None  # among all cases, if their scores are kept


@dataclass(frozen=True, eq=False)
class Tally:
    """What is added up for one variable and one kind of case."""

    scoring: Scoring
    models: tuple[str, ...]  # a lone model may have no name
    labels: Mapping[str, Any]  # of the groups' dimensions, as xarray takes coordinates; regions come first
    times: int  # 0 if the cases form no time series
    ranks: tuple[int, ...]  # each model's ensemble size
    baseline: int = 0
    has_regions: bool = False
    within: str | None = None  # the last dimension, if it serves only to compare models and the means pool it
    case_shape: tuple[int, ...] | None = None  # if each case's score is kept
    attrs: Mapping[str, str] = field(default_factory=dict)  # of every mean

    def __post_init__(self) -> None:
        own = ["rival"] * (len(self.models) > 1) + ["rank"] * bool(self.bins)
        require_free(self.labels, [*own, *(dim for rule in self.scoring.rules.values() for dim in rule.labels)])
        if self.values > MOST_VALUES:
            raise InputError(
                f"The result would need {self.values:,} totals, and the limit is {MOST_VALUES:,}. Group by fewer "
                "dimensions, select fewer cases, or score each case with the Python functions."
            )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for _, values, *_ in self.labels.values())

    @cached_property
    def has_series(self) -> bool:
        series = prod(self.shape) * len(self.models)
        is_modest = series <= MOST_SERIES and 9 * series * self.times * self.scoring.score_rows <= _MOST_SERIES_VALUES
        return is_modest and self.times > 1 and self.scoring.score_rows > 0

    @property
    def bins(self) -> int:
        return max(self.ranks) + 1 if "rank-histogram" in self.scoring.diagnostics else 0

    @property
    def values(self) -> int:
        models, scores = len(self.models), self.scoring.score_rows
        of_a_group = 3 * self.scoring.row_count + 8 + self.bins + 3 * scores * models * (models > 1)
        return models * (prod(self.shape) * of_a_group + prod(self.case_shape or (0,)) * scores)

    def state(self, scored: Scored, placed: Placement) -> PartialResult:
        weights = totals.flat(placed.weights.astype(float), placed.shape)
        if np.isnan(placed.weights).any():  # as they may be under a land mask
            weights[np.isnan(weights) & (scored.fates != CaseStatus.USED).all(axis=0)] = 0
        require_weights(weights, "weights of the cases")
        in_a_region = prod(self.shape[1:])
        groupings = [
            np.where(inside & (placed.groups >= 0), placed.groups + region * in_a_region, -1)
            for region, inside in enumerate(placed.regions)
        ]
        states = (self._grouped(scored, placed, groups, weights) for groups in groupings or [placed.groups])
        state = reduce(totals.merged, states)
        if placed.numbers is not None:
            numbers = totals.flat(np.where(placed.groups >= 0, placed.numbers, -1), placed.shape)
            scores = np.moveaxis(scored.values[:, : self.scoring.score_rows], -1, 0)
            state |= {"cases": numbers[numbers >= 0], "cases.scores": scores[numbers >= 0]}
        return state

    def _grouped(self, scored: Scored, placed: Placement, groups: Array, weights: Array) -> PartialResult:
        keys, cells = totals.cells_of(groups, placed.shape)
        columns = {"means": _means(cells, len(keys), weights, scored.values), **self._census(scored, cells, len(keys))}
        if self.scoring.are_vectors:
            columns["dropped"] = _means(cells, len(keys), np.ones(len(cells)), scored.dropped[:, None])[..., 0, 0]
        if self.bins:
            columns["ranks"] = self._ranks(scored, cells, len(keys), weights)
        if len(self.models) > 1:
            pairs = [
                _means(cells, len(keys), weights, _shared(scored.comparable, rival)) for rival in scored.comparable
            ]
            columns["pairs"] = np.stack(pairs, axis=2)
            is_used = (scored.fates == CaseStatus.USED).any(axis=0) & (cells >= 0)
            columns["forecast"] = np.bincount(cells[is_used], minlength=len(keys)).astype(float)
        state = {"groups": keys, **{f"groups.{name}": column for name, column in columns.items()}}
        return state | self._series(scored, placed, groups, weights) if self.has_series else state

    def _census(self, scored: Scored, cells: Array, count: int) -> PartialResult:
        counts = np.zeros((len(self.models), count, len(CaseStatus) + 1))
        extremes = np.full((len(self.models), count, 2), -np.inf)
        for model in range(len(self.models)):
            add_census(cells, scored.fates[model], scored.members[model], counts[model], extremes[model])
        return {"census": counts.swapaxes(0, 1), "most_members": extremes.swapaxes(0, 1)}

    def _ranks(self, scored: Scored, cells: Array, count: int, weights: Array) -> Array:
        ranks = np.zeros((len(self.models), count, self.bins))
        for model, members in enumerate(self.ranks):
            add_spans(cells, weights, scored.ranks[model], members + 1, ranks[model])
        return ranks.swapaxes(0, 1)

    def _series(self, scored: Scored, placed: Placement, groups: Array, weights: Array) -> PartialResult:
        moments = np.where((groups >= 0) & (placed.times >= 0), groups * self.times + placed.times, -1)
        keys, cells = totals.cells_of(moments, placed.shape)
        values = {"own": scored.values[:, : self.scoring.score_rows]}
        if len(self.models) > 1:
            baseline = scored.comparable[self.baseline]
            values |= {"shared": _shared(scored.comparable, baseline), "baseline": _shared(baseline, scored.comparable)}
        state = {f"series.{name}": _means(cells, len(keys), weights, rows)[..., :2] for name, rows in values.items()}
        moments, horizons = (array.ravel() for array in np.broadcast_arrays(moments, placed.horizons))
        longest = np.zeros(len(keys))
        np.maximum.at(longest, np.searchsorted(keys, moments[moments >= 0]), horizons[moments >= 0].astype(float))
        return {"series": keys, "series.most_horizon": longest, **state}


def require_free(groups: Collection[str], taken: Collection[str]) -> None:
    if clashes := [name for name in groups if name in taken]:
        raise InputError(f"The result has its own {clashes[0]!r}, so it cannot be grouped by another. Rename yours.")


def region_labels(regions: Collection[str]) -> dict[str, Any]:
    return {"region": ("region", np.array(list(regions), object))} if regions else {}


def _shared(values: Array, others: Array) -> Array:
    return np.where(np.isnan(others), np.nan, values)


def _means(cells: Array, count: int, weights: Array, values: Array) -> Array:
    """As (cell, model, row, 3): the weighted sum, the weight and the count."""
    models, rows, cases = values.shape
    sums = np.zeros((count, models * rows, 3))
    add_means(cells, weights, np.ascontiguousarray(values).reshape(models * rows, cases), sums)
    return sums.reshape(count, models, rows, 3)
