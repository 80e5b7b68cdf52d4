"""Ways to put a side's rows in groups, and the stage that adds up each group."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.samples import RowBlock, Samples, survey_name
from distscore.gram.survey import SampleSurvey, sum_pair_weights

MOST_GROUPS = 1024


class GroupedRows(NamedTuple):
    """Rows that count, and the number of each one's group."""

    points: Array
    weights: Array
    groups: Array

    def select(self, index: Array | slice) -> "GroupedRows":
        return GroupedRows(self.points[index], self.weights[index], self.groups[index])

    def sort_by_group(self) -> "GroupedRows":
        if (self.groups[1:] >= self.groups[:-1]).all():
            return self
        order = self.groups.astype(np.uint16).argsort(kind="stable")  # for small integers, a radix sort
        return GroupedRows(self.points.take(order, axis=0), self.weights.take(order), self.groups.take(order))

    def find_runs(self) -> tuple[Array, Array, Array]:
        """The groups that are present, and where each starts and stops. The rows must be sorted by group."""
        edges = np.flatnonzero(np.diff(self.groups, prepend=-1, append=-1))
        return self.groups[edges[:-1]], edges[:-1], edges[1:]

    def split_by_group(self) -> Iterator[tuple[int, "GroupedRows"]]:
        ordered = self.sort_by_group()
        for group, start, stop in zip(*ordered.find_runs(), strict=True):
            yield group, ordered.select(slice(start, stop))


def concatenate_rows(parts: Iterable[GroupedRows]) -> GroupedRows:
    """Join the parts into one. Pass an iterator, and each column's parts are freed before the next is copied."""
    columns = list(zip(*parts, strict=True))
    points = np.concatenate(columns.pop(0))
    weights = np.concatenate(columns.pop(0))
    groups = np.concatenate(columns.pop(0))
    return GroupedRows(points, weights, groups)


@dataclass(frozen=True)
class Grouping(ABC):
    """A rule that gives each row of a side the number of a group."""

    samples: Samples

    @property
    @abstractmethod
    def expected_groups(self) -> int:
        """The number of groups if every row counts. It is known before any data are read."""

    @abstractmethod
    def assign_groups(self, block: RowBlock, inputs: Inputs, span: slice, known: StageResults) -> Array:
        """The group of each row of the block, which was read from the span."""

    def count_groups(self, known: StageResults) -> int:
        return self.expected_groups

    @property
    def needs(self) -> tuple[str, ...]:
        """The stages that must be over before groups are assigned."""
        return self.samples.needs

    @property
    def totals_stage(self) -> str:
        """The stage with the `count`, `weight` and `pair_weight` of each sample set that will be estimated from."""
        return survey_name(self.samples)

    def reads(self, span: slice) -> Iterable[tuple[str, Box]]:
        """The boxes of the inputs that `read_rows` reads for this span, or for any part of it."""
        return self.samples.reads(span)

    def read_rows(self, inputs: Inputs, span: slice, known: StageResults) -> GroupedRows:
        block = self.samples.block(inputs, span)
        return GroupedRows(block.points, block.weights, self.assign_groups(block, inputs, span, known))


def group_offsets(groupings: Iterable[Grouping], known: StageResults) -> list[int]:
    """Where each side's groups start in a table over all of them, and then how many there are in all."""
    return list(accumulate((grouping.count_groups(known) for grouping in groupings), initial=0))


class GroupBySet(Grouping):
    """Each set is a group."""

    @property
    def expected_groups(self) -> int:
        return self.samples.sets

    def assign_groups(self, block: RowBlock, inputs: Inputs, span: slice, known: StageResults) -> Array:
        if self.samples.sets == 1:
            return np.zeros(len(block.weights), np.int16)
        return block.positions // self.samples.rows


@dataclass(frozen=True, eq=False)
class GroupByLabel(Grouping):
    """Each row's group is named by another input, whose axes follow `axes` of the data."""

    input_name: str
    axes: tuple[int, ...]
    distinct: Array  # the labels that occur, in order

    @property
    def expected_groups(self) -> int:
        return len(self.distinct)

    @property
    def totals_stage(self) -> str:
        return group_survey_name(self.samples)

    def reads(self, span: slice) -> Iterable[tuple[str, Box]]:
        return [*self.samples.reads(span), *self.samples.column_reads(self.input_name, self.axes, span)]

    def assign_groups(self, block: RowBlock, inputs: Inputs, span: slice, known: StageResults) -> Array:
        labels = self.samples.column(inputs[self.input_name], self.axes, span)
        distinct = self.distinct
        if labels.dtype.kind == "T":  # NumPy cannot search fixed-width text for variable-width text
            distinct = distinct.astype(labels.dtype)
        return np.asarray(distinct.searchsorted(labels[block.positions - span.start]))


def group_survey_name(samples: Samples) -> str:
    """The name of the `GroupSurvey` of these samples."""
    return f"count groups of {samples.name}"


@dataclass(frozen=True)
class GroupSurvey(Stage):
    """Adds up each group, as the `survey` does each set: `count`, `weight`, `pair_weight` and `diagonal`."""

    grouping: Grouping
    survey: SampleSurvey

    @property
    def name(self) -> str:
        return group_survey_name(self.grouping.samples)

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
        rows = self.grouping.read_rows(inputs, self.survey.panels[unit], known)
        groups = self.grouping.count_groups(known)
        count = np.bincount(rows.groups, minlength=groups)
        pair_weight = count * (count - 1.0)
        if self.grouping.samples.is_weighted:
            for group, members in rows.split_by_group():
                pair_weight[group] = sum_pair_weights(members.weights[None])[0]
        diagonal = rows.weights**2 * self.survey.kernel.diagonal(rows.points)
        return {
            "count": count,
            "weight": np.bincount(rows.groups, rows.weights, groups),
            "pair_weight": pair_weight,
            "diagonal": np.bincount(rows.groups, diagonal, groups),
        }

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        totals = super().merge(earlier, later)
        pairs_across = 2 * earlier["weight"] * later["weight"]
        totals["pair_weight"] = totals["pair_weight"] + pairs_across
        return totals
