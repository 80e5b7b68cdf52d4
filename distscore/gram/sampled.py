"""Estimates Gram sums from a few random pairs for each row, with the variance that the sampling adds.

A unit pairs one panel with a few *partner* panels: all of them where they are few, and otherwise a random choice, so
that reading stays linear too. With each partner it draws pairs in proportion to their weights.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, Box, even_slice, length, parts_of, slices_up_to
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, unit_seconds
from distscore.gram.arguments import Side, align_features
from distscore.gram.median import median_needed_by, resolve_bandwidth
from distscore.gram.panel_totals import PanelTotals
from distscore.gram.plan import GramPlan, SumOptions, require_finite
from distscore.gram.samples import RowBlock, Samples, survey_name
from distscore.gram.sums import SideSums, Sums, collect_side_sums, plan_cross_sums
from distscore.kernels.kernels import Kernel

MOST_PAIRS_PER_ROW = 10**6
_MOST_PARTNERS = 8
_VALUES_AT_ONCE = 2**19

# Each unit has two independent streams of random numbers.
_PAIR_STREAM = 0
_PARTNER_STREAM = 1


class Variances(NamedTuple):
    """The variance of each mean kernel value, diagonal included, as (bandwidth, set of x). Zero if it is exact."""

    x: Array
    y: Array
    between: Array


def plan_from_sampled_sums(
    x: Side,
    y: Side,
    options: SumOptions,
    fields: Mapping[str, Field],
    estimate: Callable[[Sums, Variances], PartialResult],
    *,
    pairs_per_row: float = 5,
    cross_pairs: bool = False,
    within_y: bool = True,
    fewest_rows: int = 1,
) -> Computation:
    """Like `plan_from_sums`, but the sum within a set of m rows is estimated from `pairs_per_row` · m random pairs.

    The sum between x and y is estimated likewise if `cross_pairs`, and is otherwise exact.
    """
    if not (isinstance(pairs_per_row, Real) and 0 < float(pairs_per_row) <= MOST_PAIRS_PER_ROW):
        raise InputError(f"pairs_per_row must be above 0 and at most {MOST_PAIRS_PER_ROW:,}, not {pairs_per_row!r}.")
    y = align_features(x, y)
    make_stage = partial(SampledPairs, kernel=options.kernel, pairs_per_row=float(pairs_per_row), seed=options.seed)
    stages = {"x": make_stage(x.samples, x.samples)}
    if within_y:
        stages["y"] = make_stage(y.samples, y.samples)
    if cross_pairs:
        stages["between"] = make_stage(x.samples, y.samples)
        plan = GramPlan(options, (x.samples, y.samples), fewest_rows)
    else:
        plan = plan_cross_sums(x.samples, y.samples, options, fewest_rows)
    plan = replace(plan, extra_stages=tuple(stages.values()), approximation="sampled pairs")
    stage_names = {term: stage.name for term, stage in stages.items()}
    return plan.computation((x, y), fields, partial(_finish, estimate, plan, stage_names))


def _finish(
    estimate: Callable[[Sums, Variances], PartialResult],
    plan: GramPlan,
    stage_names: Mapping[str, str],
    known: StageResults,
) -> PartialResult:
    """`stage_names` has the stage of each term that was sampled, of "x", "y" and "between"."""
    sampled = {term: known[name] for term, name in stage_names.items()}
    x, y = plan.sides
    x_sums = _collect_sampled_side(x, sampled.get("x"), known)
    y_sums = _collect_sampled_side(y, sampled.get("y"), known)
    between = require_finite(sampled["between"]["sums"]) if "between" in sampled else plan.cross_sums(0, known)
    variances = dict.fromkeys(Variances._fields, np.zeros(1))
    for term, result in sampled.items():
        variances[term] = result["variances"]
    return estimate(Sums(x_sums, y_sums, between), Variances(**variances))


def _collect_sampled_side(samples: Samples, sampled: PartialResult | None, known: StageResults) -> SideSums:
    if sampled is None:
        return collect_side_sums(samples, None, known)
    # The random pairs include those of a row with itself.
    off_diagonal = sampled["sums"] - known[survey_name(samples)]["diagonal"]
    return collect_side_sums(samples, off_diagonal, known)


@dataclass(frozen=True)
class _EvenPanels:
    """Spans of nearly equal length. Each holds some whole sets, or is one of the equally many parts of a set.

    Unlike `Panels` they are not anchored. Every partner is as likely as any other and gets as many pairs, so a short
    one would add variance. The spans also decide which pairs a seed draws.
    """

    samples: Samples
    batches: int  # of sets
    parts: int  # of each set

    @classmethod
    def up_to(cls, samples: Samples, longest: float) -> Self:
        return cls(samples, parts_of(samples.sets, longest // samples.rows), parts_of(samples.rows, longest))

    def __len__(self) -> int:
        return self.batches * self.parts

    def __getitem__(self, number: int) -> slice:
        batch, part = divmod(number, self.parts)
        set_length = self.samples.rows
        sets = even_slice(self.samples.sets, self.batches, batch)
        rows = even_slice(set_length, self.parts, part)
        return slice(sets.start * set_length + rows.start, (sets.stop - 1) * set_length + rows.stop)


class _RowSampler(NamedTuple):
    """Draws rows from the sets of one panel, in proportion to their weights."""

    block: RowBlock
    starts: Array  # of each set, among the block's rows
    stops: Array
    set_weights: Array
    cumulative_shares: Array | None  # each set's weights, scaled to sum to 1, and accumulated through the block

    @classmethod
    def read(cls, samples: Samples, inputs: Inputs, span: slice) -> Self:
        block = samples.block(inputs, span)
        set_count = max(1, length(span) // samples.rows)
        sets = block.positions // samples.rows - span.start // samples.rows
        edges = sets.searchsorted(np.arange(set_count + 1))
        set_weights = np.bincount(sets, block.weights, set_count)
        shares = (block.weights / set_weights[sets]).cumsum() if samples.is_weighted else None
        return cls(block, edges[:-1], edges[1:], set_weights, shares)

    @property
    def is_empty(self) -> bool:
        return len(self.block.weights) == 0

    def draw_rows(self, sets: Array, generator: np.random.Generator) -> Array:
        """A random row of each of these sets, as an index into the block."""
        uniform = generator.random(len(sets))
        starts = self.starts[sets]
        stops = self.stops[sets]
        if self.cumulative_shares is None:
            return np.asarray(starts + (uniform * (stops - starts)).astype(np.int64))
        return np.asarray(self.cumulative_shares.searchsorted(sets + uniform, "right").clip(starts, stops - 1))


@dataclass(frozen=True)
class SampledPairs(Stage):
    """Estimates the sum over all pairs of x and y, which is either x itself or one set.

    The result has the `sums`, and the `variances` of the means that they give, as (bandwidth, set of x).
    """

    x: Samples
    y: Samples
    kernel: Kernel
    pairs_per_row: float
    seed: int

    @property
    def name(self) -> str:
        return f"sample {self.x.name} with {self.y.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return (*dict.fromkeys(self.x.needs + self.y.needs), *median_needed_by(self.kernel))

    @property
    def units(self) -> int:
        return len(self._x_panels)

    @property
    def seconds(self) -> float:
        return self.x.size * self.pairs_per_row * (4e-8 + 20 * self.kernel.seconds_per_pair(self.x.features))

    @property
    def memory(self) -> int:
        return 4 * (self.x.block_rows + self.y.block_rows) * self.x.row_bytes + 96 * _VALUES_AT_ONCE

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        boxes = list(self.x.reads(self._x_panels[unit]))
        for partner in self._choose_partners(unit):
            boxes.extend(self.y.reads(partner))
        return boxes

    @np.errstate(over="ignore", invalid="ignore")  # the finished sums are checked
    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel = resolve_bandwidth(self.kernel, known)
        span = self._x_panels[unit]
        partners = self._choose_partners(unit)
        generator = self._make_generator(unit, _PAIR_STREAM)
        x = _RowSampler.read(self.x, inputs, span)
        first_set = span.start // self.x.rows
        sets = slice(first_set, first_set + len(x.set_weights))
        # For each set, with each partner. A variance needs at least two.
        pairs = np.ceil(self.pairs_per_row * (x.stops - x.starts) / len(partners)).astype(int).clip(min=2)
        weight_of_all_pairs = _surveyed_weights(self.x, sets, known) * _surveyed_weights(self.y, sets, known)

        means = np.zeros((len(partners), kernel.outputs, len(pairs)))
        variances = np.zeros_like(means)
        for number, partner in enumerate(partners):
            y = x if self._is_within and partner == span else _RowSampler.read(self.y, inputs, partner)
            if x.is_empty or y.is_empty:
                continue
            share = x.set_weights * y.set_weights / weight_of_all_pairs
            mean, variance = _average_random_pairs(kernel, x, y, pairs, generator)
            means[number] = share * mean
            variances[number] = share**2 * variance

        possible_partners = self._y_panels.parts
        if len(partners) == possible_partners:
            mean = means.sum(axis=0)
            variance = variances.sum(axis=0)
        else:  # each partner stands for all, so their spread shows the error of both steps of sampling
            means *= possible_partners
            mean = means.mean(axis=0)
            variance = means.var(axis=0, ddof=1) / len(partners)
        values = {"sums": mean * weight_of_all_pairs, "variances": variance}
        return self._totals.from_panel(first_set, values)

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return self._totals.merge(earlier, later)

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        return self._totals.conclude(merged)

    @property
    def _is_within(self) -> bool:
        return self.x.name == self.y.name

    @cached_property
    def _x_panels(self) -> _EvenPanels:
        """Where memory allows, a set has so few panels that all of them can be partners."""
        rows = self.x.size * unit_seconds(self.seconds) / self.seconds
        return _EvenPanels.up_to(self.x, min(self.x.block_rows, max(rows, self.x.rows / _MOST_PARTNERS + 1)))

    @cached_property
    def _y_panels(self) -> _EvenPanels:
        return self._x_panels if self._is_within else _EvenPanels.up_to(self.y, self.y.block_rows)

    @property
    def _totals(self) -> PanelTotals:
        return PanelTotals(self.x.sets, parts_of(self.x.sets, self._x_panels.batches))

    def _choose_partners(self, unit: int) -> list[slice]:
        """The panels of y with which a unit pairs its panel of x. Within x, they are parts of the same set."""
        parts = self._y_panels.parts
        first_panel = unit - unit % parts if self._is_within else 0
        if parts <= _MOST_PARTNERS:
            chosen = list(range(parts))
        else:
            chosen = self._make_generator(unit, _PARTNER_STREAM).choice(parts, _MOST_PARTNERS).tolist()
        return [self._y_panels[first_panel + part] for part in chosen]

    def _make_generator(self, unit: int, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, unit, stream, *self.name.encode()])


def _surveyed_weights(samples: Samples, sets: slice, known: StageResults) -> Array:
    """The total weight of each of these sets, or of the side's only set."""
    weights = known[survey_name(samples)]["weight"]
    return weights[sets] if samples.sets > 1 else weights


def _average_random_pairs(
    kernel: Kernel, x: _RowSampler, y: _RowSampler, pairs: Array, generator: np.random.Generator
) -> tuple[Array, Array]:
    """For each set, the mean kernel value of its number of random pairs, and the variance of that mean."""
    x_points = _as_contiguous_floats(x.block.points)
    y_points = _as_contiguous_floats(y.block.points)
    # The pairs of all sets are numbered in one sequence, and evaluated a batch at a time.
    ends = pairs.cumsum()
    shape = (kernel.outputs, len(pairs))
    shift = np.zeros(shape)  # each set's first value, about which squares do not cancel
    total = np.zeros(shape)
    squares = np.zeros(shape)
    for batch in slices_up_to(slice(0, int(ends[-1])), _VALUES_AT_ONCE // kernel.outputs):
        first_set, last_set = ends.searchsorted([batch.start, batch.stop - 1], "right")
        sets = np.arange(first_set, last_set + 1)
        starts = ends[sets] - pairs[sets] - batch.start
        begins_here = starts >= 0
        starts = starts.clip(min=0)
        counts = np.diff(starts, append=length(batch))

        x_sets = sets.repeat(counts)
        y_sets = x_sets.clip(0, len(y.set_weights) - 1)  # y may be a single set
        values = kernel.paired(x_points, y_points, x.draw_rows(x_sets, generator), y.draw_rows(y_sets, generator))
        shift[:, sets[begins_here]] = values[:, starts[begins_here]]
        values = values - shift[:, sets].repeat(counts, axis=1)
        total[:, sets] += np.add.reduceat(values, starts, axis=1)
        squares[:, sets] += np.add.reduceat(values * values, starts, axis=1)
    mean = shift + total / pairs
    variance = (squares - total**2 / pairs).clip(min=0) / (pairs * (pairs - 1))
    return mean, variance


def _as_contiguous_floats(points: Array) -> Array:
    return np.ascontiguousarray(points, np.result_type(points, np.float32))
