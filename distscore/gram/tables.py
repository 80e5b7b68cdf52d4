"""Sums a kernel directly between every two groups of rows, in one pass. Those sums are a *table*."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement

import numpy as np

from distscore.core.arrays import Array, Box, length, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, StageResults
from distscore.gram.devices import FEWEST_TABLE_POINTS, Device
from distscore.gram.groups import GroupedRows, Grouping, group_offsets
from distscore.gram.median import resolve_bandwidth
from distscore.gram.pairs import Between, Pairs, Within, pair_stage_name
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import Runs, Spans

_FEWEST_ROWS_OF_A_GROUP = 384
_FEWEST_UNITS = 3


def add_pairs(table: Array, kernel: Kernel, x: GroupedRows, y: GroupedRows, device: Device) -> None:
    """Add each pair's weighted value to table[bandwidth, group in x, group in y]. The rows must be sorted by group.

    If x is y, each row is paired with the later ones only.
    """
    if len(x.groups) == 0 or len(y.groups) == 0:
        return
    x_groups, _, x_ends = x.find_runs()
    y_groups, _, y_ends = y.find_runs()
    spans = None
    if x is y:
        rows = len(x.groups)
        spans = Spans(np.arange(rows) + 1, np.full(rows, rows))
    sums = device.table(kernel, Runs(x.points, x.weights, x_ends), Runs(y.points, y.weights, y_ends), spans)
    table[:, *_index_cells(x_groups, y_groups)] += sums


def _index_cells(rows: Array, columns: Array) -> tuple[Array | slice, ...]:
    """An index of some ascending rows and columns. It is slices if there are no gaps, since those are far faster."""
    row_slice = slice(rows[0], rows[-1] + 1)
    column_slice = slice(columns[0], columns[-1] + 1)
    if length(row_slice) == len(rows) and length(column_slice) == len(columns):
        return row_slice, column_slice
    return np.ix_(rows, columns)


@dataclass(frozen=True)
class _TablePairs(Pairs):
    """Sums pairs by the groups of their rows. The result is `table`, as (bandwidth, group of x, group of y)."""

    x_grouping: Grouping = field(kw_only=True)
    y_grouping: Grouping = field(kw_only=True)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(super().needs + self.x_grouping.needs + self.y_grouping.needs))

    @property
    def memory(self) -> int:
        cells = self.y_grouping.expected_groups * (self.x_grouping.expected_groups + FEWEST_TABLE_POINTS)
        return super().memory + 24 * self.kernel.outputs * cells

    @property
    def _wanted_pairs_per_unit(self) -> int:
        # Each point pays for every group that it meets, so a panel must hold many rows of each.
        worthwhile_rows = min(_FEWEST_ROWS_OF_A_GROUP * self.y_grouping.expected_groups, self._block_rows)
        return max(super()._wanted_pairs_per_unit, min(worthwhile_rows**2, self.pairs // _FEWEST_UNITS))

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        x_span, y_span = self.spans(unit)
        return [*self.x_grouping.reads(x_span), *self.y_grouping.reads(y_span)]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel = resolve_bandwidth(self.kernel, known)
        is_within = self.x.name == self.y.name
        x_span, y_span = self.spans(unit)
        table = np.zeros((kernel.outputs, self.x_grouping.count_groups(known), self.y_grouping.count_groups(known)))
        for x_part in slices_up_to(x_span, self._block_rows):
            x = self.x_grouping.read_rows(inputs, x_part, known).sort_by_group()
            for y_part in slices_up_to(y_span, self._block_rows):
                if is_within and y_part == x_part:
                    add_pairs(table, kernel, x, x, self.device)
                elif not is_within or y_part.start > x_part.start:
                    y = self.y_grouping.read_rows(inputs, y_part, known).sort_by_group()
                    add_pairs(table, kernel, x, y, self.device)
                    del y  # before the next block is read
        return {"table": table}


class _TableBetween(_TablePairs, Between):
    """The table between two sides."""


class _TableWithin(_TablePairs, Within):
    """The table of a side with itself, in which each pair of rows counts once."""


def table_stages(groupings: tuple[Grouping, ...], kernel: Kernel, device: Device) -> list[Pairs]:
    """A stage for every two sides, and then one for each side with itself."""
    stages: list[Pairs] = []
    for x, y in combinations(groupings, 2):
        stages.append(_TableBetween(x.samples.pooled, y.samples.pooled, kernel, device, x_grouping=x, y_grouping=y))
    for x in groupings:
        stages.append(_TableWithin(x.samples.pooled, x.samples.pooled, kernel, device, x_grouping=x, y_grouping=x))
    return stages


def assemble_table(groupings: tuple[Grouping, ...], kernel: Kernel, known: StageResults) -> Array:
    """Join the results of `table_stages` into one symmetric table over the groups of all sides."""
    offsets = group_offsets(groupings, known)
    table = np.zeros((kernel.outputs, offsets[-1], offsets[-1]))
    for x, y in combinations_with_replacement(range(len(groupings)), 2):
        sums = known[pair_stage_name(groupings[x].samples, groupings[y].samples)]["table"]
        x_groups = slice(offsets[x], offsets[x + 1])
        y_groups = slice(offsets[y], offsets[y + 1])
        table[:, x_groups, y_groups] = sums
        table[:, y_groups, x_groups] += sums.swapaxes(1, 2)
    return table
