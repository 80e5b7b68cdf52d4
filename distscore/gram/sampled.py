"""Estimates Gram sums from a few random pairs for each row, with the variance that the sampling adds.

A unit pairs one panel with a few *partner* panels: all of them where they are few, and otherwise a random choice, so
that reading stays linear too. In each such *cell* it draws pairs in proportion to their weights.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box, length, slices_up_to
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, unit_seconds
from distscore.gram.arguments import Side, matched
from distscore.gram.median import median_needed_by, settled
from distscore.gram.pairs import merged_by_set
from distscore.gram.samples import Block, Panels, Samples, survey_of
from distscore.gram.summation import GramPlan, SumOptions, finite
from distscore.gram.sums import Sums, crossing_of, side_sums
from distscore.kernels.kernels import Kernel

MOST_PAIRS_PER_ROW = 10**6
_MOST_PARTNERS = 8
_VALUES_AT_ONCE = 2**19


class Variances(NamedTuple):
    """Of the mean kernel values, diagonals included, as (bandwidth, set of x). Zero for a sum that is exact."""

    x: Array
    y: Array
    between: Array


def from_sampled_sums(
    x: Side,
    y: Side,
    summing: SumOptions,
    fields: Mapping[str, Field],
    estimate: Callable[[Sums, Variances], PartialResult],
    *,
    pairs_per_row: float = 5,
    cross_pairs: bool = False,
    within_y: bool = True,
    fewest_rows: int = 1,
) -> Computation:
    """Like `from_sums`, but from `pairs_per_row` · m of a set's m² pairs; and so between x and y, if `cross_pairs`."""
    if not (isinstance(pairs_per_row, Real) and 0 < float(pairs_per_row) <= MOST_PAIRS_PER_ROW):
        raise InputError(f"pairs_per_row must be above 0 and at most {MOST_PAIRS_PER_ROW:,}, not {pairs_per_row!r}.")
    y = matched(x, y)
    sides = (x.samples, y.samples)
    summation = GramPlan(summing, sides, fewest_rows) if cross_pairs else crossing_of(*sides, summing, fewest_rows)
    sampled = partial(SampledPairs, kernel=summing.kernel, pairs_per_row=float(pairs_per_row), seed=summing.seed)
    stages = {"x": sampled(x.samples, x.samples)}
    if within_y:
        stages["y"] = sampled(y.samples, y.samples)
    if cross_pairs:
        stages["between"] = sampled(x.samples, y.samples)
    summation = replace(summation, others=tuple(stages.values()), approximation="sampled pairs")
    finish = partial(_finish, estimate, summation, {term: stage.name for term, stage in stages.items()})
    return summation.computation((x, y), fields, finish)


def _finish(
    estimate: Callable[[Sums, Variances], PartialResult],
    summation: GramPlan,
    stages: dict[str, str],
    known: StageResults,
) -> PartialResult:
    found = {term: known[name] for term, name in stages.items()}
    x, y = (
        side_sums(
            samples, found[term]["sums"] - known[survey_of(samples)]["diagonal"] if term in found else None, known
        )
        for term, samples in zip("xy", summation.sides, strict=True)
    )
    between = finite(found["between"]["sums"]) if "between" in found else summation.crossed(0, known)
    variances = (found[term]["variances"] if term in found else np.zeros(1) for term in Variances._fields)
    return estimate(Sums(x, y, between), Variances(*variances))


class _Sets(NamedTuple):
    """A block's rows by set, ready to be drawn from."""

    block: Block
    starts: Array
    stops: Array
    weights: Array
    shares_through: Array | None  # each set's weights, scaled to sum to 1, and accumulated through the block

    @classmethod
    def read(cls, samples: Samples, inputs: Inputs, span: slice) -> "_Sets":
        block = samples.block(inputs, span)
        sets = block.positions // samples.rows - span.start // samples.rows
        edges = sets.searchsorted(np.arange(max(1, length(span) // samples.rows) + 1))
        weights = np.bincount(sets, block.weights, len(edges) - 1)
        shares = None if samples.weight_axes is None else (block.weights / weights[sets]).cumsum()
        return cls(block, edges[:-1], edges[1:], weights, shares)

    def draw(self, sets: Array, generator: np.random.Generator) -> Array:
        chance, starts, stops = generator.random(len(sets)), self.starts[sets], self.stops[sets]
        if self.shares_through is None:
            return np.asarray(starts + (chance * (stops - starts)).astype(np.int64))
        return np.asarray(self.shares_through.searchsorted(sets + chance, "right").clip(starts, stops - 1))


@dataclass(frozen=True)
class SampledPairs(Stage):
    """Its result is `sums` and the `variances` of their means, as (bandwidth, set of x). y is x, or one set."""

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
        return len(self._panels)

    @property
    def seconds(self) -> float:
        return self.x.size * self.pairs_per_row * (4e-8 + 20 * self.kernel.seconds_per_pair(self.x.features))

    @property
    def memory(self) -> int:
        return 4 * (self.x.block_rows + self.y.block_rows) * self.x.row_bytes + 96 * _VALUES_AT_ONCE

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        partners = (read for span in self._partners(unit) for read in self.y.reads(span))
        return [*self.x.reads(self._panels[unit]), *partners]

    @np.errstate(over="ignore", invalid="ignore")  # the finished sums are checked
    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel, span, partners = settled(self.kernel, known), self._panels[unit], self._partners(unit)
        own, generator = _Sets.read(self.x, inputs, span), self._generator(unit, 0)
        sets = slice(first_set := span.start // self.x.rows, first_set + len(own.weights))
        pairs = np.ceil(self.pairs_per_row * (own.stops - own.starts) / len(partners)).astype(int).clip(2)
        all_weight = self._weight(self.x, sets, known) * self._weight(self.y, sets, known)
        means, variances = np.zeros((2, len(partners), kernel.outputs, len(pairs)))
        for cell, partner in enumerate(partners):
            other = own if self._is_within and partner == span else _Sets.read(self.y, inputs, partner)
            if len(own.block.weights) and len(other.block.weights):
                share = own.weights * other.weights / all_weight
                mean, variance = _mean_of_pairs(kernel, own, other, pairs, generator)
                means[cell], variances[cell] = share * mean, share**2 * variance
        if len(partners) == self._parts_of_y:
            mean, variance = means.sum(axis=0), variances.sum(axis=0)
        else:
            means *= self._parts_of_y
            mean, variance = means.mean(axis=0), means.var(axis=0, ddof=1) / len(partners)
        return {"first_set": np.array(first_set), "sums": mean * all_weight, "variances": variance}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return merged_by_set(earlier, later)

    @property
    def _is_within(self) -> bool:
        return self.x.name == self.y.name

    @cached_property
    def _panels(self) -> Panels:
        rows = self.x.size * unit_seconds(self.seconds) / self.seconds
        return self.x.panels(min(self.x.block_rows, max(rows, self.x.rows / _MOST_PARTNERS + 1)))

    @property
    def _parts_of_y(self) -> int:
        return (self._panels if self._is_within else self.y.panels(self.y.block_rows)).parts

    def _partners(self, unit: int) -> list[slice]:
        panels, parts = self._panels if self._is_within else self.y.panels(self.y.block_rows), self._parts_of_y
        first = unit - unit % parts if self._is_within else 0
        chosen = range(parts) if parts <= _MOST_PARTNERS else self._generator(unit, 1).choice(parts, _MOST_PARTNERS)
        return [panels[first + int(part)] for part in chosen]

    def _generator(self, unit: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, unit, purpose, *self.name.encode()])

    def _weight(self, samples: Samples, sets: slice, known: StageResults) -> Array:
        return known[survey_of(samples)]["weight"][sets if samples.sets > 1 else slice(None)]


def _mean_of_pairs(
    kernel: Kernel, own: _Sets, other: _Sets, pairs: Array, generator: np.random.Generator
) -> tuple[Array, Array]:
    """For each set, the mean kernel value of its number of random pairs, and the variance of that mean."""

    def values(sets: Array) -> Array:
        other_sets = sets.clip(0, len(other.weights) - 1)
        return kernel.paired(x, y, own.draw(sets, generator), other.draw(other_sets, generator))

    x, y = (np.ascontiguousarray(one.block.points, np.result_type(one.block.points, "f4")) for one in (own, other))
    ends, (total, squares) = pairs.cumsum(), np.zeros((2, kernel.outputs, len(pairs)))
    typical = np.zeros_like(total)  # one of each set's values, so that squares about it do not cancel
    for part in slices_up_to(slice(0, int(ends[-1])), _VALUES_AT_ONCE // kernel.outputs):
        present = np.arange(*ends.searchsorted([part.start, part.stop - 1], "right") + np.array([0, 1]))
        starts = (ends - pairs)[present] - part.start
        counts = np.diff(starts.clip(0), append=length(part))
        found = values(present.repeat(counts))
        typical[:, present[starts >= 0]] = found[:, starts[starts >= 0]]
        found = found - typical[:, present].repeat(counts, axis=1)
        total[:, present] += np.add.reduceat(found, starts.clip(0), axis=1)
        squares[:, present] += np.add.reduceat(found * found, starts.clip(0), axis=1)
    return typical + total / pairs, (squares - total**2 / pairs).clip(0) / (pairs * (pairs - 1))
