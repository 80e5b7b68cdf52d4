"""Sums `Energy(1)` or `Laplace` over points on a line, by sweeping through them in order.

What the points on one side contribute at a place, their *field*, follows from the field at any place in between. So a
sorted run of points needs only a small summary, and adjacent summaries join.
"""

from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, length, slices_up_to
from distscore.gram.groups import GroupedRows
from distscore.kernels.compiler import compiled
from distscore.kernels.kernels import Energy, Kernel, Laplace

_RUN_ROWS = 8192  # rounding builds up along a sweep, so sweeps are short


class RunSummary(NamedTuple):
    """All that is needed of a sorted run of points to pair them with the points before and after."""

    ends: Array  # the first and the last point
    weight: Array  # of each group
    at_first: Array  # the field at the first point, as (bandwidth, group)
    at_last: Array  # and at the last
    table: Array  # (bandwidth, group, group), in which each pair of rows counts once, one way round or the other


class LineKernel(NamedTuple):
    """A kernel as the way that its field changes along the line.

    Over a gap, a field shrinks by exp(-rate · gap), and falls by slope · gap · the weight behind it.
    """

    rates: Array  # one for each bandwidth
    slope: float  # 0 for `Laplace`, and 1 for `Energy`

    @staticmethod
    def supports(kernel: Kernel) -> bool:
        return type(kernel) is Laplace or kernel == Energy()

    @classmethod
    def from_kernel(cls, kernel: Kernel) -> Self:
        if isinstance(kernel, Laplace):
            return cls(rates=1 / np.array(kernel.bandwidth, float, ndmin=1), slope=0.0)
        return cls(rates=np.zeros(1), slope=1.0)

    def summarise_rows(self, rows: GroupedRows, groups: int) -> RunSummary:
        """Sort and sweep at least one row. The points are a vector of float64."""
        order = rows.points.argsort()
        summary = None
        for part in slices_up_to(slice(0, len(order)), _RUN_ROWS):
            later, _ = self._sweep_rows(rows.select(order[part]), groups)
            summary = later if summary is None else self.join_runs(summary, later)
        assert summary is not None
        return summary

    def join_runs(self, earlier: RunSummary, later: RunSummary) -> RunSummary:
        """The summary of two runs, of which the first ends before the second starts."""
        earlier_first, earlier_last = earlier.ends
        later_first, later_last = later.ends
        arriving = self._move_field(earlier.at_last, earlier.weight, later_first - earlier_last)
        if self.slope:  # distances add
            across = arriving[:, :, None] * later.weight + earlier.weight[:, None] * later.at_first[:, None]
        else:  # exponentials multiply
            across = arriving[:, :, None] * later.at_first[:, None]
        return RunSummary(
            ends=np.array([earlier_first, later_last]),
            weight=earlier.weight + later.weight,
            at_first=earlier.at_first + self._move_field(later.at_first, later.weight, later_first - earlier_first),
            at_last=later.at_last + self._move_field(earlier.at_last, earlier.weight, later_last - earlier_last),
            table=earlier.table + later.table + across,
        )

    def sums_at(self, points: Array, sources: Array, weights: Array) -> Array:
        """The weighted sum over the sources at each point, as (bandwidth, point).

        The points join the sources without weight, and a sweep goes each way.
        """
        places = np.concatenate([points, sources], dtype=float)
        order = places.argsort()
        places = places[order]
        weights = np.concatenate([np.zeros(len(points)), weights])[order]
        sums = np.zeros((len(self.rates), len(points)))
        self._add_fields(places, weights, order, sums)
        self._add_fields(-places[::-1], weights[::-1], order[::-1], sums)
        return sums

    def _add_fields(self, places: Array, weights: Array, columns: Array, sums: Array) -> None:
        """Add the field of the earlier places to each place's column of the sums. Those of sources are out of range."""
        behind = None
        for part in slices_up_to(slice(0, len(places)), _RUN_ROWS):
            rows = GroupedRows(places[part], np.ascontiguousarray(weights[part]), np.zeros(length(part), np.int16))
            summary, fields = self._sweep_rows(rows, groups=1)
            wanted = np.flatnonzero(columns[part] < sums.shape[1])
            fields = fields[:, wanted]
            if behind is not None:
                fields += self._move_field(behind.at_last, behind.weight, rows.points[wanted] - behind.ends[1])
            sums[:, columns[part][wanted]] += fields
            behind = summary if behind is None else self.join_runs(behind, summary)

    def _move_field(self, field: Array, weight: Array, gap: Array | float) -> Array:
        """The field of some points, a gap further away from them."""
        return np.asarray(field * np.exp(-self.rates[:, None] * gap) - self.slope * gap * weight)

    def _sweep_rows(self, rows: GroupedRows, groups: int) -> tuple[RunSummary, Array]:
        """The summary of some sorted rows, and at each of them the field of the first group's earlier rows."""
        gaps = np.diff(rows.points, prepend=rows.points[0])
        bandwidths = len(self.rates)
        at_first = np.zeros((bandwidths, groups))
        at_last = np.zeros((bandwidths, groups))
        table = np.zeros((bandwidths, groups, groups))
        fields = np.empty((bandwidths, len(gaps)))
        for at, rate in enumerate(self.rates):
            decays = np.exp(-rate * gaps) if rate else np.ones(len(gaps))
            weight = np.zeros(groups)
            outputs = (weight, at_first[at], at_last[at], table[at], fields[at])
            _sweep(decays, self.slope * gaps, 1 - self.slope, rows.weights, rows.groups, *outputs)
        return RunSummary(rows.points[[0, -1]], weight, at_first, at_last, table), fields


@compiled
def _sweep(
    decays: Array,
    drops: Array,
    at_zero: float,
    weights: Array,
    groups: Array,
    behind: Array,
    at_first: Array,
    field: Array,
    table: Array,
    fields: Array,
) -> None:
    """Sweep sorted rows for one bandwidth. `at_zero` is the kernel's value between equal points.

    The last five arrays are outputs: each group's weight, its field at the first and at the last row, the table, and
    the first group's field at every row.
    """
    from_first = at_zero
    for row in range(len(weights)):
        own = groups[row]
        weight = weights[row]
        decay = decays[row]
        drop = drops[row]
        for group in range(len(field)):
            field[group] = field[group] * decay - drop * behind[group]
            table[own, group] += weight * field[group]
        fields[row] = field[0]
        from_first = from_first * decay - drop
        at_first[own] += weight * from_first
        field[own] += weight * at_zero
        behind[own] += weight
