"""Adds the scores of cases into the groups of a result.

The totals of *groups* hold the means, the counts, and each pair of models' means on the cases that they share. Those of
*series* hold means for each group and time, from which intervals and tests are made.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded
from distscore.core.errors import InputError, listed, require_choice
from distscore.core.totals import GroupedTotals, ratio
from distscore.engine.plan import Inputs, PartialResult, StageResults
from distscore.forecasts.form import require_weights
from distscore.labels.times import steps_ahead
from distscore.verification.grouping import Axis, CaseGrouping, cosines_of_latitude
from distscore.verification.loops.totals import add_census, add_spans
from distscore.verification.per_case import spill_cases
from distscore.verification.reduction import Cells, Reduction, flat
from distscore.verification.score import Score
from distscore.verification.scorer import CaseScores, CaseStatus, Scorer
from distscore.verification.sources.source import CaseBlock, SourceExtent

MOST_VALUES = 2 * 10**8  # of a result's totals
MOST_SERIES = 20_000  # groups times models that get intervals
_MOST_SERIES_VALUES = 3 * 10**7

_GROUPS, _SERIES = "groups ", "series "


@dataclass(frozen=True, eq=False)
class TotalsLayout:
    """Which totals are kept, for one variable and one kind of case."""

    scorer: Scorer
    grouping: CaseGrouping
    extent: SourceExtent
    baseline_name: str | None = None

    def __post_init__(self) -> None:
        models = list(self.models)
        if repeated := sorted({name for name in models if models.count(name) > 1}):
            raise InputError(f"Several models are named {listed(repeated)}. Give each forecast its own name.")
        if self.baseline_name is not None:
            require_choice("baseline", self.baseline_name, models)
        own = [dim for score in self.scorer.scores for dim in score.labels]
        if len(models) > 1:
            own.append("rival")
        if self.bins:
            own.append("rank")
        require_free(self.axes, own)
        if self.values > MOST_VALUES:
            raise InputError(
                f"The result would need {self.values:,} totals, and the limit is {MOST_VALUES:,}. Group by fewer "
                "dimensions, select fewer cases, or score each case with the Python functions."
            )

    @property
    def models(self) -> Sequence[str]:
        return self.extent.models

    @property
    def baseline(self) -> int:
        """Unless one is named: a model that is called a baseline or a climatology, or else the first."""
        if self.baseline_name is not None:
            return self.models.index(self.baseline_name)
        names = [name.lower() for name in self.models]
        return next((at for at, name in enumerate(names) if "baseline" in name or "clim" in name), 0)

    @property
    def target(self) -> str | None:
        """The last dimension, if it serves only to compare models, and the means pool it."""
        return self.grouping.target if len(self.models) > 1 else None

    @property
    def names(self) -> Sequence[str]:
        return self.grouping.names if self.target else self.grouping.by

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """Of the groups. Regions come first."""
        regions = np.array(list(self.grouping.regions), object)
        axes = {"region": Axis(np.arange(len(regions)), regions)} if len(regions) else {}
        return axes | {name: self.extent.axes[name] for name in self.names}

    @cached_property
    def has_series(self) -> bool:
        series, times = self._groups * len(self.models), len(self.extent.times)
        is_modest = series <= MOST_SERIES and 9 * series * times * self.scorer.interval_rows <= _MOST_SERIES_VALUES
        return is_modest and times > 1 and self.scorer.interval_rows > 0

    @property
    def bins(self) -> int:
        return max(self.extent.ensemble_sizes) + 1 if self.scorer.rank_histograms else 0

    @property
    def values(self) -> int:
        models = len(self.models)
        of_pairs = 3 * self.scorer.interval_rows * models if models > 1 else 0
        return models * self._groups * (3 * self.scorer.row_count + 8 + self.bins + of_pairs)

    @property
    def weighting(self) -> str:
        return "cos(latitude)" if self.grouping.weighs_by_latitude else self.extent.weights or "none"

    @property
    def _groups(self) -> int:
        return prod(len(axis.keys) for axis in self.axes.values())


def require_free(groups: Collection[str], taken: Collection[str]) -> None:
    if clashes := [name for name in groups if name in taken]:
        raise InputError(f"The result has its own {clashes[0]!r}, so it cannot be grouped by another. Rename yours.")


@dataclass(frozen=True, eq=False)
class ScoreTotals(Reduction):
    """Its result is what `Totalled` reads."""

    totals = (_GROUPS, _SERIES)

    baseline_name: str | None = None
    keeps_cases: bool = False

    def layout(self, extent: SourceExtent) -> TotalsLayout:
        return TotalsLayout(self.source.scorer, self.source.grouping, extent, self.baseline_name)

    def reduce(self, block: CaseBlock, name: str, inputs: Inputs, known: StageResults) -> PartialResult:
        layout, grouping = self.layout(self.source.extent(known)), self.source.grouping
        keys, weights = [grouping.keys(block.labels, name) for name in layout.names], _weights(block, grouping)
        selections = [(keys, block.is_selected)]
        if masks := grouping.region_masks(block.labels):
            regions = (Coded(np.array(region), np.arange(len(masks))) for region in range(len(masks)))
            selections = [([key, *keys], block.is_selected & mask) for key, mask in zip(regions, masks, strict=True)]
        totals = reduce(self.merge, (_totals(layout, block, weights, *selection) for selection in selections))
        return totals | spill_cases(block, layout.scorer, name, inputs) if self.keeps_cases else totals


def _weights(block: CaseBlock, grouping: CaseGrouping) -> Array:
    given = cosines_of_latitude(block.labels) if grouping.weighs_by_latitude else block.weights
    weights = flat(np.ones(()) if given is None else given.astype(float), block.labels.case_shape)
    if given is not None:
        if np.isnan(given).any():  # as they may be under a land mask
            weights[np.isnan(weights) & (block.scores.statuses != CaseStatus.USED).all(axis=0)] = 0
        require_weights(weights, "weights of the cases")
    return weights


def _totals(
    layout: TotalsLayout, block: CaseBlock, weights: Array, keys: Sequence[Coded], is_counted: Array
) -> PartialResult:
    cells = Cells.of(keys, is_counted, block.labels.case_shape)
    totals = _group_totals(layout, block.scores, cells, weights).to_arrays(_GROUPS)
    if layout.has_series:
        totals |= _series_totals(layout, block, weights, keys, is_counted).to_arrays(_SERIES)
    return totals


def _group_totals(layout: TotalsLayout, scores: CaseScores, cells: Cells, weights: Array) -> GroupedTotals:
    models = len(layout.models)
    census = np.zeros((models, cells.size, len(CaseStatus) + 1))
    extremes = np.full((models, cells.size, 2), -np.inf)
    for model in range(models):
        add_census(cells.of_cases, scores.statuses[model], scores.members[model], census[model], extremes[model])
    sums = {"means": cells.sums(weights, scores.values), "census": census.swapaxes(0, 1)}
    if layout.scorer.are_vectors:
        sums["dropped"] = cells.sums(np.ones(len(weights)), scores.dropped[:, None])[..., 0, 0]
    for name in layout.scorer.rank_histograms:
        ends = [layout.scorer.rows[f"{name}_{end}"].start for end in ("from", "to")]
        ranks = np.zeros((models, cells.size, layout.bins))
        for model, members in enumerate(layout.extent.ensemble_sizes):
            add_spans(cells.of_cases, weights, scores.values[model, ends], members + 1, ranks[model])
        sums[name] = ranks.swapaxes(0, 1)
    if models > 1:
        pairs = [cells.sums(weights, _where_shared(scores.comparable, rival)) for rival in scores.comparable]
        sums["pairs"] = np.stack(pairs, axis=2)
        is_forecast = (scores.statuses == CaseStatus.USED).any(axis=0) & (cells.of_cases >= 0)
        sums["forecast by any"] = np.bincount(cells.of_cases[is_forecast], minlength=cells.size).astype(float)
    return GroupedTotals(cells.keys, sums, {"member extremes": extremes.swapaxes(0, 1)})


def _series_totals(
    layout: TotalsLayout, block: CaseBlock, weights: Array, keys: Sequence[Coded], is_counted: Array
) -> GroupedTotals:
    labels, scores = block.labels, block.scores
    times = layout.grouping.time_keys(labels)
    cells = Cells.of([*keys, times], is_counted & ~np.isnan(times.labels), labels.case_shape)
    rows = {"own": scores.values[:, : layout.scorer.interval_rows]}
    if len(layout.models) > 1:
        baseline = scores.comparable[layout.baseline]
        rows["shared"] = _where_shared(scores.comparable, baseline)
        rows["baseline"] = _where_shared(baseline, scores.comparable)
    sums = {name: cells.sums(weights, values)[..., :2] for name, values in rows.items()}
    return GroupedTotals(cells.keys, sums, {"end": cells.maxima(layout.grouping.ends(labels))})


def _where_shared(values: Array, others: Array) -> Array:
    return np.where(np.isnan(others), np.nan, values)


@dataclass(frozen=True, eq=False)
class Totalled:
    """The totals of all the cases, as arrays of (group..., model, ...)."""

    layout: TotalsLayout
    result: PartialResult

    def groups(self, name: str, *, pools_targets: bool = True) -> Array:
        return self._dense(_GROUPS, name, [], pools_targets)

    def series(self, name: str, *, pools_targets: bool = True) -> Array:
        """As (group..., time, model, ...)."""
        return self._dense(_SERIES, name, [self.layout.extent.times], pools_targets)

    def horizons(self, *, pools_targets: bool = True) -> Array:
        """For each group, the most start times that pass before a case is verified; 0 if that is not known."""
        ends, times = self.series("end", pools_targets=pools_targets), self.layout.extent.times
        return np.asarray(np.where(np.isfinite(ends), steps_ahead(times, ends, times), 0).max(axis=-1))

    def sums(self, statistic: str, *, pools_targets: bool = True) -> Array:
        """As (group..., model, label, 3): the weighted sum, the weight and the count."""
        means = self._pooled_means if pools_targets else self.groups("means", pools_targets=False)
        return means[..., self.layout.scorer.rows[statistic], :]

    def means(self, score: Score) -> dict[str, Array]:
        """The score's outputs, as (group..., model, label)."""
        sums = {name: self.sums(name) for name in score.statistics}
        return dict(score.finish({name: ratio(own[..., 0], own[..., 1]) for name, own in sums.items()}))

    def rank_shares(self, name: str) -> Array:
        """NaN for the ranks that a model's ensembles are too small to have."""
        ranks = self.groups(name)
        exists = np.arange(self.layout.bins) <= np.array(self.layout.extent.ensemble_sizes)[:, None]
        return np.where(exists, ratio(ranks, ranks.sum(axis=-1, keepdims=True)), np.nan)

    @cached_property
    def _pooled_means(self) -> Array:
        return self.groups("means")

    def _dense(self, prefix: str, name: str, more_axes: list[Array], pools_targets: bool) -> Array:
        totals, axes = GroupedTotals.from_arrays(self.result, prefix), self.layout.axes
        dense = totals.dense(name, [*(axis.keys for axis in axes.values()), *more_axes])
        if not (self.layout.target and pools_targets):
            return dense
        pool = np.max if name in totals.maxima else np.sum
        return np.asarray(pool(dense, axis=len(axes) - 1))
