"""Adds cases into the cells of a result. A case whose cell is negative is passed over."""

from distscore.core.arrays import Array
from distscore.kernels.compiler import compiled, reordering


@compiled
def add_means(cells: Array, weights: Array, values: Array, totals: Array) -> None:
    """Add to totals[cell, row] the weighted sum, the weight and the count of those values[row] that are not NaN."""
    start = 0
    while start < len(cells):
        cell = cells[start]
        stop = start + 1
        while stop < len(cells) and cells[stop] == cell:  # neighbours mostly share a cell
            stop += 1
        if cell >= 0:
            for row in range(len(values)):
                weighted, weight, count = _sums(values[row, start:stop], weights[start:stop])
                totals[cell, row, 0] += weighted
                totals[cell, row, 1] += weight
                totals[cell, row, 2] += count
        start = stop


@reordering
def _sums(values: Array, weights: Array) -> tuple[float, float, float]:
    weighted = weight = count = 0.0
    for case in range(len(values)):
        value, own = values[case], weights[case]
        weighted += own * value if value == value else 0.0
        weight += own if value == value else 0.0
        count += 1.0 if value == value else 0.0
    return weighted, weight, count


@compiled
def add_census(cells: Array, statuses: Array, members: Array, counts: Array, extremes: Array) -> None:
    """Add each case to counts[cell, status].

    For a scored case, whose status is 0, also add its members to counts[cell, -1], and keep in extremes[cell] the
    most members and minus the fewest, so that both merge by a maximum.
    """
    for case in range(len(cells)):
        cell = cells[case]
        if cell >= 0:
            counts[cell, statuses[case]] += 1
            if statuses[case] == 0:
                counts[cell, -1] += members[case]
                if members[case] > extremes[cell, 0]:
                    extremes[cell, 0] = members[case]
                if -members[case] > extremes[cell, 1]:
                    extremes[cell, 1] = -members[case]


@compiled
def add_spans(cells: Array, weights: Array, spans: Array, bins: int, totals: Array) -> None:
    """Spread each weight evenly from spans[0] to spans[1], which lie within 0 and 1, over that many equal bins."""
    for case in range(len(cells)):
        low, high = spans[0, case] * bins, spans[1, case] * bins
        if cells[case] >= 0 and low < high:
            for at in range(int(low + 1e-9), min(bins, int(high + 1 - 1e-9))):
                totals[cells[case], at] += weights[case] * (min(high, at + 1) - max(low, at)) / (high - low)
