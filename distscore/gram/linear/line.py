"""Sums `Energy(1)` or `Laplace` over points on a line, by sweeping through them in order.

What the points on one side contribute at a place, their *field*, follows from the field at any place in between. So a
sorted run of points needs only a small summary, and adjacent summaries join.
"""

from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.gram.groups import Grouped
from distscore.kernels.compiler import compiled
from distscore.kernels.kernels import Energy, Kernel, Laplace

_RUN_ROWS = 8192  # rounding builds up along a sweep, so sweeps are short


class Run(NamedTuple):
    ends: Array  # the first and the last point
    weight: Array  # (group)
    at_first: Array  # the field, as (bandwidth, group)
    at_last: Array
    table: Array  # (bandwidth, group, group), in which each pair of rows counts once, one way round or the other


class Line(NamedTuple):
    """Over a gap, a field shrinks by exp(-rate · gap), and falls by slope · gap · the weight behind it."""

    rates: Array
    slope: float

    @staticmethod
    def suits(kernel: Kernel) -> bool:
        return type(kernel) is Laplace or kernel == Energy()

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        if isinstance(kernel, Laplace):
            return cls(1 / np.array(kernel.bandwidth, float, ndmin=1), 0.0)
        return cls(np.zeros(1), 1.0)

    def run_of(self, rows: Grouped, groups: int) -> Run:
        """Of at least one row, in any order. The points are (row), in float64."""
        order, run = rows.points.argsort(), None
        for part in slices_up_to(slice(0, len(order)), _RUN_ROWS):
            later = self._swept(rows.pick(order[part]), groups)[0]
            run = later if run is None else self.joined(run, later)
        assert run is not None
        return run

    def joined(self, earlier: Run, later: Run) -> Run:
        forwards = self._moved(earlier.at_last, earlier.weight, later.ends[0] - earlier.ends[1])
        if self.slope:
            across = forwards[:, :, None] * later.weight + earlier.weight[:, None] * later.at_first[:, None]
        else:
            across = forwards[:, :, None] * later.at_first[:, None]
        return Run(
            np.array([earlier.ends[0], later.ends[1]]),
            earlier.weight + later.weight,
            earlier.at_first + self._moved(later.at_first, later.weight, later.ends[0] - earlier.ends[0]),
            later.at_last + self._moved(earlier.at_last, earlier.weight, later.ends[1] - earlier.ends[1]),
            earlier.table + later.table + across,
        )

    def sums_at(self, points: Array, sources: Array, weights: Array) -> Array:
        """As (bandwidth, point). The points join the sources without weight, and a sweep goes each way."""
        places = np.concatenate([points, sources], dtype=float)
        order = places.argsort()
        places, weights = places[order], np.concatenate([np.zeros(len(points)), weights])[order]
        sums = np.zeros((len(self.rates), len(points)))
        for step in (1, -1):
            self._add_fields(step * places[::step], weights[::step], order[::step], sums)
        return sums

    def _add_fields(self, places: Array, weights: Array, numbers: Array, sums: Array) -> None:
        """Add the field of the earlier rows at each row whose number is that of a point."""
        behind = None
        for part in slices_up_to(slice(0, len(places)), _RUN_ROWS):
            rows = Grouped(places[part], np.ascontiguousarray(weights[part]), np.zeros(len(places[part]), np.int16))
            run, fields = self._swept(rows, 1)
            wanted = np.flatnonzero(numbers[part] < sums.shape[1])
            fields = fields[:, wanted]
            if behind is not None:
                fields += self._moved(behind.at_last, behind.weight, rows.points[wanted] - behind.ends[1])
            sums[:, numbers[part][wanted]] += fields
            behind = run if behind is None else self.joined(behind, run)

    def _moved(self, field: Array, weight: Array, gap: Array | float) -> Array:
        return np.asarray(field * np.exp(-self.rates[:, None] * gap) - self.slope * gap * weight)

    def _swept(self, rows: Grouped, groups: int) -> tuple[Run, Array]:
        """Of rows in order: their run, and the field of the earlier rows of the first group at each."""
        gaps = np.diff(rows.points, prepend=rows.points[0])
        at_first, at_last = np.zeros((2, len(self.rates), groups))
        table, fields = np.zeros((len(self.rates), groups, groups)), np.empty((len(self.rates), len(gaps)))
        for at, rate in enumerate(self.rates):
            decays, weight = np.exp(-rate * gaps) if rate else np.ones(len(gaps)), np.zeros(groups)
            totals = (weight, at_first[at], at_last[at], table[at], fields[at])
            _sweep(decays, self.slope * gaps, 1 - self.slope, rows.weights, rows.groups, *totals)
        return Run(rows.points[[0, -1]], weight, at_first, at_last, table), fields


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
    from_first = at_zero
    for row in range(len(weights)):
        own, weight, decay, drop = groups[row], weights[row], decays[row], drops[row]
        for group in range(len(field)):
            field[group] = field[group] * decay - drop * behind[group]
            table[own, group] += weight * field[group]
        fields[row] = field[0]
        from_first = from_first * decay - drop
        at_first[own] += weight * from_first
        field[own] += weight * at_zero
        behind[own] += weight
