"""Ways to put a side's rows in groups: by set, by a label, or in the bins of a permutation test."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.samples import Block, Samples, survey_of
from distscore.gram.survey import Survey, pair_weight

MOST_GROUPS = 1024


class Grouped(NamedTuple):
    """Rows that count, and the number of each one's group."""

    points: Array
    weights: Array
    groups: Array

    def pick(self, which: Array | slice) -> "Grouped":
        return Grouped(*(column[which] for column in self))

    def in_order(self) -> "Grouped":
        if (self.groups[1:] >= self.groups[:-1]).all():
            return self
        order = self.groups.astype(np.uint16).argsort(kind="stable")  # which for small integers is a radix sort
        return Grouped(*(column.take(order, axis=0) for column in self))

    def runs(self) -> tuple[Array, Array, Array]:
        """Of rows that are in order: the groups present, and where each starts and stops."""
        edges = np.flatnonzero(np.diff(self.groups, prepend=-1, append=-1))
        return self.groups[edges[:-1]], edges[:-1], edges[1:]

    def by_group(self) -> Iterator[tuple[int, "Grouped"]]:
        ordered = self.in_order()
        for group, start, stop in zip(*ordered.runs(), strict=True):
            yield group, ordered.pick(slice(start, stop))


def joined(parts: Iterable[Grouped]) -> Grouped:
    """A column at a time, so that its parts are freed before the next is copied."""
    columns = list(zip(*parts, strict=True))
    return Grouped(*(np.concatenate(columns.pop(0)) for _ in Grouped._fields))


@dataclass(frozen=True)
class Grouping(ABC):
    samples: Samples

    @property
    @abstractmethod
    def expected(self) -> int:
        """The number of groups if every row counts."""

    @abstractmethod
    def groups_of(self, block: Block, inputs: Inputs, span: slice, known: StageResults) -> Array: ...

    def count(self, known: StageResults) -> int:
        return self.expected

    @property
    def needs(self) -> tuple[str, ...]:
        return self.samples.needs

    @property
    def totals(self) -> str:
        """The stage with the `count`, `weight` and `pair_weight` of each sample set that will be estimated from."""
        return survey_of(self.samples)

    def reads(self, span: slice) -> Iterable[tuple[str, Box]]:
        return self.samples.reads(span)

    def block(self, inputs: Inputs, span: slice, known: StageResults) -> Grouped:
        block = self.samples.block(inputs, span)
        return Grouped(block.points, block.weights, self.groups_of(block, inputs, span, known))


class Sets(Grouping):
    """A group for each set."""

    @property
    def expected(self) -> int:
        return self.samples.sets

    def groups_of(self, block: Block, inputs: Inputs, span: slice, known: StageResults) -> Array:
        return np.zeros(len(block.weights), np.int16) if self.expected == 1 else block.positions // self.samples.rows


@dataclass(frozen=True, eq=False)
class Labels(Grouping):
    """The groups are named by another input, whose axes follow `axes` of the data."""

    axes: tuple[int, ...]
    distinct: Array  # in order

    @property
    def name(self) -> str:
        return f"{self.samples.name} labels"

    @property
    def expected(self) -> int:
        return len(self.distinct)

    @property
    def totals(self) -> str:
        return census_of(self.samples)

    def reads(self, span: slice) -> Iterable[tuple[str, Box]]:
        return [*self.samples.reads(span), *self.samples.column_reads(self.name, self.axes, span)]

    def groups_of(self, block: Block, inputs: Inputs, span: slice, known: StageResults) -> Array:
        labels = self.samples.column(inputs[self.name], self.axes, span)
        distinct = self.distinct.astype(labels.dtype) if labels.dtype.kind == "T" else self.distinct
        return np.asarray(distinct.searchsorted(labels[block.positions - span.start]))


def census_of(samples: Samples) -> str:
    return f"count groups of {samples.name}"


@dataclass(frozen=True)
class Census(Stage):
    """Its result has, for each group, `count`, `weight`, `pair_weight` and `diagonal`."""

    grouping: Grouping
    survey: Survey

    @property
    def name(self) -> str:
        return census_of(self.grouping.samples)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.grouping.needs

    @property
    def units(self) -> int:
        return self.survey.units

    @property
    def seconds(self) -> float:
        return self.survey.seconds + 2e-8 * self.grouping.samples.size

    @property
    def memory(self) -> int:
        return self.survey.memory

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.grouping.reads(self.survey.panels[unit])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        rows, groups = self.grouping.block(inputs, self.survey.panels[unit], known), self.grouping.count(known)
        count = np.bincount(rows.groups, minlength=groups)
        pairs = count * (count - 1.0)
        if self.grouping.samples.weight_axes is not None:
            for group, own in rows.by_group():
                pairs[group] = pair_weight(own.weights[None])[0]
        diagonal = rows.weights**2 * self.survey.kernel.diagonal(rows.points)
        return {
            "count": count,
            "weight": np.bincount(rows.groups, rows.weights, groups),
            "pair_weight": pairs,
            "diagonal": np.bincount(rows.groups, diagonal, groups),
        }

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        totals = super().merge(earlier, later)
        return totals | {"pair_weight": totals["pair_weight"] + 2 * earlier["weight"] * later["weight"]}
