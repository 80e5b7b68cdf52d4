"""Sums a kernel directly over the pairs of each two groups of rows, in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, pairwise

import numpy as np

from distscore.core.arrays import Array, Box, length, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, StageResults, added
from distscore.gram.devices import FEWEST_TABLE_POINTS, Device
from distscore.gram.groups import Grouped, Grouping
from distscore.gram.median import settled
from distscore.gram.pairs import Between, Pairs, Within
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import Runs, Spans

_FEWEST_ROWS_OF_A_GROUP, _FEWEST_UNITS = 384, 3


def add_pairs(table: Array, kernel: Kernel, x: Grouped, y: Grouped, device: Device) -> None:
    """Add each pair's weighted value to table[bandwidth, group in x, group in y]. The rows are in order of group.

    If x is y, each row is paired with the later ones only.
    """
    if not (len(x.groups) and len(y.groups)):
        return
    (rows, _, x_ends), (columns, _, y_ends) = x.runs(), y.runs()
    spans = Spans(np.arange(len(x.groups)) + 1, np.full(len(x.groups), len(x.groups))) if x is y else None
    sums = device.table(kernel, Runs(x.points, x.weights, x_ends), Runs(y.points, y.weights, y_ends), spans)
    table[:, *_cells(rows, columns)] += sums


def _cells(rows: Array, columns: Array) -> tuple[Array | slice, ...]:
    """Slices where the groups have no gaps, since they are many times faster."""
    spans = tuple(slice(groups[0], groups[-1] + 1) for groups in (rows, columns))
    return spans if tuple(map(length, spans)) == (len(rows), len(columns)) else np.ix_(rows, columns)


@dataclass(frozen=True)
class _Table(Pairs):
    """Its result is `table`, as (bandwidth, group of x, group of y)."""

    groupings: tuple[Grouping, Grouping] = field(kw_only=True)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(super().needs + self.groupings[0].needs + self.groupings[1].needs))

    @property
    def memory(self) -> int:
        rows, columns = (grouping.expected for grouping in self.groupings)
        return super().memory + 24 * self.kernel.outputs * columns * (rows + FEWEST_TABLE_POINTS)

    @property
    def _pairs_per_unit(self) -> int:
        """Each point pays for every group that it meets, so a panel must hold many rows of each."""
        worthwhile = min(_FEWEST_ROWS_OF_A_GROUP * self.groupings[1].expected, self._block_rows) ** 2
        return max(super()._pairs_per_unit, min(worthwhile, self.pairs // _FEWEST_UNITS))

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return [read for one, span in zip(self.groupings, self.spans(unit), strict=True) for read in one.reads(span)]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel, (x, y), is_within = settled(self.kernel, known), self.groupings, self.x.name == self.y.name
        x_parts, y_parts = (slices_up_to(span, self._block_rows) for span in self.spans(unit))
        table = np.zeros((kernel.outputs, x.count(known), y.count(known)))
        for x_part in x_parts:
            own = x.block(inputs, x_part, known).in_order()
            for y_part in y_parts:
                if is_within and y_part == x_part:
                    add_pairs(table, kernel, own, own, self.device)
                elif not is_within or y_part.start > x_part.start:
                    add_pairs(table, kernel, own, y.block(inputs, y_part, known).in_order(), self.device)
        return {"table": table}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return added(earlier, later)


class _TableBetween(_Table, Between):
    pass


class _TableWithin(_Table, Within):
    pass


def table_stages(groupings: tuple[Grouping, ...], kernel: Kernel, device: Device) -> list[Pairs]:
    """A stage for each two sides, and for each side with itself."""
    pairs = combinations_with_replacement(groupings, 2)
    return [
        (_TableWithin if x is y else _TableBetween)(
            x.samples.pooled, y.samples.pooled, kernel, device, groupings=(x, y)
        )
        for x, y in sorted(pairs, key=lambda pair: pair[0] is pair[1])
    ]


def assembled(groupings: tuple[Grouping, ...], known: StageResults) -> Array:
    """The results of `table_stages`, as one symmetric table over the groups of all sides."""
    edges = np.cumsum([0, *(grouping.count(known) for grouping in groupings)])
    spans = {one.samples.name: slice(*ends) for one, ends in zip(groupings, pairwise(edges), strict=True)}
    blocks = {(x, y): known[f"{x} with {y}"]["table"] for x, y in combinations_with_replacement(spans, 2)}
    table = np.zeros((len(next(iter(blocks.values()))), edges[-1], edges[-1]))
    for (x, y), block in blocks.items():
        table[:, spans[x], spans[y]] = block
        table[:, spans[y], spans[x]] += block.swapaxes(1, 2)
    return table
