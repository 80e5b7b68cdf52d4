"""The cost model: from how the rows are spread, it picks the box to sketch, or leaves the sums to the direct method."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.linear.expansion import Expansion, Extent, Load
from distscore.gram.linear.fast_method import MARGIN, SumRequest
from distscore.gram.long_runs import warn_if_long
from distscore.gram.median import median_needed_by, settled
from distscore.gram.samples import Panels, Samples
from distscore.gram.survey import Survey

CHOICE = "choose a method"
MOST_STRAYS = 2**20
MOST_SKETCH_BYTES = 192 * 2**20

_FEW_UNITS, _FEWEST_UNIT_ROWS = 16, 2**15
_BLOCKS_IN_A_UNIT_OF_MANY_GROUPS = 4
_SECONDS_TO_CHOOSE, _SECONDS_TO_RANK_A_VALUE = 2e-3, 1e-8
_SHARE_WORTH_RISKING = 0.1  # of the direct method's time, on looking for a box that may not exist
_FEWEST_PAIRS_OFF_THE_DIAGONAL = 0.25  # of all pairs, by weight; with fewer, subtracting the diagonal would cancel


def sketched_panels(samples: Samples, groups: int) -> Panels:
    """Every unit pays for a transform of each group, so units are long."""
    longest = samples.block_rows * min(groups, _BLOCKS_IN_A_UNIT_OF_MANY_GROUPS)
    return samples.pooled.panels(min(longest, max(samples.size / _FEW_UNITS + 1, _FEWEST_UNIT_ROWS * groups**0.5)))


@dataclass(frozen=True)
class Spread(Stage):
    """Its result is some order statistics of each panel, from both ends, as (mark, coordinate).

    A mark in `lows` stands for `rows` rows at or above it, so the marks below a value bound the rows that are. `highs`
    are the same for the negated coordinates.
    """

    survey: Survey
    kind: type[Expansion]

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
        ordered = np.array(self.kind.coordinates(self.survey.kernel, points).T, float, order="C")
        ordered.sort()
        ranks = np.unique(np.round(1.3 ** np.arange(64)).astype(int) - 1)
        ranks = ranks[ranks < len(points)]
        lows, highs = ordered[:, ranks].T, -ordered[:, ::-1][:, ranks].T
        return {"lows": lows, "highs": highs, "rows": np.diff(ranks, append=len(points))}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)


@dataclass(frozen=True)
class Choice(Stage):
    """Its result is the `Extent` to sketch, or is empty."""

    question: SumRequest
    kind: type[Expansion]

    @cached_property
    def spreads(self) -> tuple[Spread, ...]:
        return tuple(Spread(survey, self.kind) for survey in self.question.surveys)

    @cached_property
    def load(self) -> Load:
        question, calls = self.question, 0
        for source in question.sources:
            units = len(sketched_panels(source.samples, source.expected))
            calls += max(units, source.samples.size // source.samples.block_rows) * source.expected
        evaluated = 0 if question.wants_table or not question.targets else question.targets.size * len(question.sources)
        evaluations = question.kernel.outputs * (1 + evaluated / _FEWEST_UNIT_ROWS) * (evaluated > 0)
        rows = question.rows + evaluated * question.kernel.outputs
        return Load(question.features, rows, calls + evaluations, question.rows / question.expected_groups)

    @cached_property
    def least_seconds(self) -> float:
        return self.kind.least_seconds(self.question.kernel, self.load)

    @property
    def is_worth_making(self) -> bool:
        direct = self.question.direct_seconds
        if direct * _SHARE_WORTH_RISKING < _SECONDS_TO_CHOOSE or self.least_seconds > MARGIN * direct:
            return False
        return _SECONDS_TO_CHOOSE + sum(spread.seconds for spread in self.spreads) < _SHARE_WORTH_RISKING * direct

    def expansion(self, known: StageResults) -> tuple[Expansion, Extent]:
        extent = Extent(**known[CHOICE])
        expansion = self.kind.fitted(settled(self.question.kernel, known), extent, self.load)
        assert expansion is not None
        return expansion, extent

    @property
    def name(self) -> str:
        return CHOICE

    @property
    def needs(self) -> tuple[str, ...]:
        totals = (source.totals for source in self.question.sources)
        return (*totals, *(spread.name for spread in self.spreads), *median_needed_by(self.question.kernel))

    @property
    def units(self) -> int:
        return 1

    @property
    def seconds(self) -> float:
        return _SECONDS_TO_CHOOSE / 4

    @property
    def memory(self) -> int:
        return 2**14 * sum(spread.units for spread in self.spreads)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        best, least = None, MARGIN * self.question.direct_seconds
        for extent, strays in () if self._would_cancel(known) else self._extents(known):
            if self.least_seconds + self._seconds_for_pairs(strays) >= least:
                break
            if (seconds := self._seconds(extent, strays, known)) < least:
                best, least = extent, seconds
        return best._asdict() if best else {}

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        if not merged:
            warn_if_long(self.question.direct_seconds, f"The {self.kind.method} method does not suit these data. ")
        return merged

    def _would_cancel(self, known: StageResults) -> bool:
        totals = [known[source.totals] for source in self.question.sources if self.question.wants_table]
        return any(
            ((one["pair_weight"] < _FEWEST_PAIRS_OFF_THE_DIAGONAL * one["weight"] ** 2) & (one["count"] > 1)).any()
            for one in totals
        )

    def _extents(self, known: StageResults) -> Iterator[tuple[Extent, int]]:
        """Ever smaller boxes, each with a bound on its strays."""
        marks = {name: np.concatenate([known[one.name][name] for one in self.spreads]) for name in ("lows", "highs")}
        rows = np.concatenate([known[spread.name]["rows"] for spread in self.spreads])
        budgets = np.array([0, *3 ** np.arange(13), rows.sum() // 2])
        (lows, below), (highs, above) = (_trimmed(values, rows, budgets) for values in marks.values())
        # Targets may lie anywhere, unless they were drawn from the rows.
        are_targets_free = self.question.targets is not None and not self.question.wants_table
        for low, high, strays in zip(lows[:-1], -highs[:-1], below + above, strict=False):
            if strays <= MOST_STRAYS and (low <= high).all():
                overhang = np.maximum(low - lows[0], -highs[0] - high) + (inf if are_targets_free else 0)
                yield Extent(low, high, lows[-1], overhang), int(strays)

    def _seconds(self, extent: Extent, strays: int, known: StageResults) -> float:
        question, load, groups = self.question, self.load, self.question.first_groups(known)[-1]
        expansion = self.kind.fitted(settled(question.kernel, known), extent, load)
        if expansion is None or 8 * expansion.size * groups > MOST_SKETCH_BYTES:
            return inf
        if strays and question.wants_table:
            evaluations = groups * question.kernel.outputs
            load = load._replace(rows=load.rows + strays * evaluations, calls=load.calls + evaluations)
        merging = expansion.size * (3e-9 * load.calls + question.kernel.outputs * groups * (2e-9 + 4e-11 * groups))
        return expansion.seconds(load) + merging + self._seconds_for_pairs(strays)

    def _seconds_for_pairs(self, strays: int) -> float:
        question = self.question
        partners = strays / 2 if question.wants_table or not question.targets else question.targets.size
        return strays * partners * question.kernel.seconds_per_pair(question.features)


def _trimmed(marks: Array, rows: Array, budgets: Array) -> tuple[Array, Array]:
    """For each budget: the highest marks with no more rows below them, and a bound on all those rows."""
    edges, strays = [], np.zeros(len(budgets), int)
    for column in marks.T:
        order = column.argsort()
        ordered, before = column[order], rows[order].cumsum() - rows[order]
        edges.append(ordered[before.searchsorted(budgets, "right") - 1])
        strays += before[ordered.searchsorted(edges[-1])]
    return np.array(edges).T, strays
