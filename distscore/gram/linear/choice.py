"""The cost model: from how the rows are spread, it picks the box to sketch, or leaves the sums to the direct method."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from math import inf

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.groups import group_offsets
from distscore.gram.linear.expansion import Expansion, Extent, Workload
from distscore.gram.linear.fast_method import MARGIN, SumRequest
from distscore.gram.long_runs import warn_if_long
from distscore.gram.median import median_needed_by, resolve_bandwidth
from distscore.gram.samples import Panels, Samples, nearest_power_of_two
from distscore.gram.survey import SampleSurvey

CHOICE_STAGE = "choose a method"
MOST_OUTLIERS = 2**20
MOST_SKETCH_BYTES = 192 * 2**20

_FEW_UNITS = 16
_FEWEST_UNIT_ROWS = 2**15
_BLOCKS_IN_A_UNIT_OF_MANY_GROUPS = 4
_SECONDS_TO_CHOOSE = 2e-3
_SECONDS_TO_RANK_A_VALUE = 1e-8
_SHARE_WORTH_RISKING = 0.1  # of the direct method's time, on looking for a box that may not exist
_FEWEST_PAIRS_OFF_THE_DIAGONAL = 0.25  # of all pairs, by weight; with fewer, subtracting the diagonal would cancel


def panels_to_sketch(samples: Samples, groups: int) -> Panels:
    """The rows of each unit that makes or evaluates sketches. Units are long, since each transforms every group."""
    longest = samples.block_rows * min(groups, _BLOCKS_IN_A_UNIT_OF_MANY_GROUPS)
    wanted = max(samples.size / _FEW_UNITS + 1, _FEWEST_UNIT_ROWS * groups**0.5)
    return samples.panels(min(longest, nearest_power_of_two(wanted)))


@dataclass(frozen=True)
class OrderStatistics(Stage):
    """Takes a few order statistics, or *marks*, from both ends of each panel, as (mark, coordinate).

    A mark in `lows` stands for `rows` rows at or above it, so the marks below a value bound the rows that are. `highs`
    are the same for the negated coordinates.
    """

    survey: SampleSurvey
    expansion_class: type[Expansion]

    @property
    def name(self) -> str:
        return f"spread of {self.survey.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.survey.name,)

    @property
    def units(self) -> int:
        return self.survey.units

    @property
    def seconds(self) -> float:
        samples = self.survey.samples
        return self.survey.seconds + _SECONDS_TO_RANK_A_VALUE * samples.size * min(samples.features, 3)

    @property
    def memory(self) -> int:
        return self.survey.memory

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.survey.reads(unit)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        points = self.survey.samples.block(inputs, self.survey.panels[unit]).points
        ordered = np.array(self.expansion_class.coordinates(self.survey.kernel, points).T, float, order="C")
        ordered.sort()
        ranks = np.unique(np.round(1.3 ** np.arange(64)).astype(int) - 1)  # dense in the tail, where outliers are
        ranks = ranks[ranks < len(points)]
        return {
            "lows": ordered[:, ranks].T,
            "highs": -ordered[:, ::-1][:, ranks].T,
            "rows": np.diff(ranks, append=len(points)),
        }

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)


@dataclass(frozen=True)
class ExtentChoice(Stage):
    """Picks the cheapest box to sketch. The result is that `Extent`, or is empty if the direct method is better."""

    request: SumRequest
    expansion_class: type[Expansion]

    @cached_property
    def order_statistics(self) -> tuple[OrderStatistics, ...]:
        return tuple(OrderStatistics(survey, self.expansion_class) for survey in self.request.surveys)

    @cached_property
    def load(self) -> Workload:
        request = self.request
        rows = request.rows
        calls: float = 0
        for source in request.sources:
            units = len(panels_to_sketch(source.samples.pooled, source.expected_groups))
            blocks = max(units, source.samples.size // source.samples.block_rows)
            calls += blocks * source.expected_groups
        if request.targets is not None and not request.wants_table:
            evaluated_rows = request.targets.size * len(request.sources)
            rows += evaluated_rows * request.kernel.outputs
            calls += request.kernel.outputs * (1 + evaluated_rows / _FEWEST_UNIT_ROWS)
        return Workload(request.features, rows, calls, request.rows / request.expected_groups)

    @cached_property
    def least_seconds(self) -> float:
        """The cost of sketching if the data are as convenient as can be."""
        return self.expansion_class.least_seconds(self.request.kernel, self.load)

    @property
    def is_worth_making(self) -> bool:
        """Whether sketching could be faster, and finding out costs little."""
        direct_seconds = self.request.direct_seconds
        budget = _SHARE_WORTH_RISKING * direct_seconds
        if budget < _SECONDS_TO_CHOOSE or self.least_seconds > MARGIN * direct_seconds:
            return False
        return _SECONDS_TO_CHOOSE + sum(stage.seconds for stage in self.order_statistics) < budget

    def chosen_extent(self, known: StageResults) -> Extent:
        return Extent(**known[CHOICE_STAGE])

    def chosen_expansion(self, known: StageResults) -> Expansion:
        expansion = self._fit(self.chosen_extent(known), known)
        assert expansion is not None
        return expansion

    @property
    def name(self) -> str:
        return CHOICE_STAGE

    @property
    def needs(self) -> tuple[str, ...]:
        totals = [source.totals_stage for source in self.request.sources]
        statistics = [stage.name for stage in self.order_statistics]
        return (*totals, *statistics, *median_needed_by(self.request.kernel))

    @property
    def units(self) -> int:
        return 1

    @property
    def seconds(self) -> float:
        return _SECONDS_TO_CHOOSE / 4

    @property
    def memory(self) -> int:
        return 2**14 * sum(stage.units for stage in self.order_statistics)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        if self._would_cancel(known):
            return {}
        best: PartialResult = {}
        seconds_to_beat = MARGIN * self.request.direct_seconds
        for extent, outliers in self._candidate_extents(known):
            if self.least_seconds + self._seconds_for_pairs(outliers) >= seconds_to_beat:
                break  # later boxes have yet more outliers
            seconds = self._seconds_for_extent(extent, outliers, known)
            if seconds < seconds_to_beat:
                best = extent._asdict()
                seconds_to_beat = seconds
        return best

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        if not merged:
            cause = f"The {self.expansion_class.method_name} method does not suit these data. "
            warn_if_long(self.request.direct_seconds, cause)
        return merged

    def _fit(self, extent: Extent, known: StageResults) -> Expansion | None:
        return self.expansion_class.fit(resolve_bandwidth(self.request.kernel, known), extent, self.load)

    def _would_cancel(self, known: StageResults) -> bool:
        """Whether a few weights so dominate some set that subtracting its diagonal would lose digits."""
        if not self.request.wants_table:
            return False
        for source in self.request.sources:
            totals = known[source.totals_stage]
            is_dominated = totals["pair_weight"] < _FEWEST_PAIRS_OFF_THE_DIAGONAL * totals["weight"] ** 2
            if (is_dominated & (totals["count"] > 1)).any():
                return True
        return False

    def _candidate_extents(self, known: StageResults) -> Iterator[tuple[Extent, int]]:
        """Ever smaller boxes, each with a bound on the number of its outliers."""
        marks = reduce(concatenated, [known[stage.name] for stage in self.order_statistics])
        # How many rows to trim from each end: none first, and half last, which finds the middle.
        budgets = np.array([0, *3 ** np.arange(13), marks["rows"].sum() // 2])
        lows, rows_below = _trim_marks(marks["lows"], marks["rows"], budgets)
        negated_highs, rows_above = _trim_marks(marks["highs"], marks["rows"], budgets)
        highs = -negated_highs
        middle = lows[-1]
        # Targets may lie anywhere, unless they were drawn from the rows.
        are_targets_free = self.request.targets is not None and not self.request.wants_table
        for step in range(len(budgets) - 1):
            low = lows[step]
            high = highs[step]
            outliers = int(rows_below[step] + rows_above[step])
            if outliers > MOST_OUTLIERS or (low > high).any():
                continue
            overhang = np.full(len(low), inf) if are_targets_free else np.maximum(low - lows[0], highs[0] - high)
            yield Extent(low, high, middle, overhang), outliers

    def _seconds_for_extent(self, extent: Extent, outliers: int, known: StageResults) -> float:
        outputs = self.request.kernel.outputs
        groups = group_offsets(self.request.sources, known)[-1]
        expansion = self._fit(extent, known)
        if expansion is None or 8 * expansion.size * groups > MOST_SKETCH_BYTES:
            return inf
        load = self.load
        if outliers > 0 and self.request.wants_table:  # every group's sketch is evaluated at the outliers
            evaluations = groups * outputs
            load = load._replace(rows=load.rows + outliers * evaluations, calls=load.calls + evaluations)
        merging_seconds = expansion.size * (3e-9 * load.calls + outputs * groups * (2e-9 + 4e-11 * groups))
        return expansion.seconds(load) + merging_seconds + self._seconds_for_pairs(outliers)

    def _seconds_for_pairs(self, outliers: int) -> float:
        """The time to pair the outliers directly: with each other for a table, and otherwise with the targets."""
        request = self.request
        partners = outliers / 2 if request.wants_table or request.targets is None else request.targets.size
        return outliers * partners * request.kernel.seconds_per_pair(request.features)


def _trim_marks(marks: Array, rows: Array, budgets: Array) -> tuple[Array, Array]:
    """For each budget: each coordinate's highest mark with no more rows below it, and a bound on all those rows."""
    edges = []
    outliers = np.zeros(len(budgets), int)
    for column in marks.T:
        order = column.argsort()
        ordered = column[order]
        rows_before = rows[order].cumsum() - rows[order]
        edge = ordered[rows_before.searchsorted(budgets, "right") - 1]
        edges.append(edge)
        outliers += rows_before[ordered.searchsorted(edge)]
    return np.array(edges).T, outliers
