"""The compiled pairwise loop.

*Points* lie across a vector's lanes, a *strip* at a time. *Sources* run down the rows of a tile that fits the
first-level cache. A *measurer* fills the tile with squared distances or inner products, and the formula then reads
it once for each bandwidth. Every point keeps its own total, so nothing is ever summed across lanes.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.kernels.compiler import compiled, inlined, polymorphic, reordering
from distscore.kernels.formulas import Formula, value
from distscore.kernels.simd import Vector, add_to, any_less, element, load, store, where_less, zeros

TILE_ROWS = 64
ROWS_AT_ONCE = 4
_CACHED_SOURCE_BYTES = 2**19


@inlined
def _fill_by_feature(measurer: "Differences | Dots", tile: Array, start: int, stop: int, strip: int) -> None:
    """Four sources at a time, so that each load of the points serves four running totals."""
    sources, strips = measurer
    for row in range(start, stop, ROWS_AT_ONCE):
        second, third, fourth = min(row + 1, stop - 1), min(row + 2, stop - 1), min(row + 3, stop - 1)
        a = b = c = d = zeros(tile)
        for feature in range(sources.shape[1]):
            points = load(strips, (strip, feature, 0))
            a += term(measurer, points, element(sources, (row, feature)))
            b += term(measurer, points, element(sources, (second, feature)))
            c += term(measurer, points, element(sources, (third, feature)))
            d += term(measurer, points, element(sources, (fourth, feature)))
        store(tile, (row - start, 0), a)
        store(tile, (row - start + 1, 0), b)
        store(tile, (row - start + 2, 0), c)
        store(tile, (row - start + 3, 0), d)


class Differences(NamedTuple):
    """Squared distances from differences: accurate for any data, and the fastest way with few features."""

    sources: Array
    strips: Array  # (strip, feature, lane)

    def fill(self, tile: Array, start: int, stop: int, strip: int) -> None:
        _fill_by_feature(self, tile, start, stop, strip)

    def term(self, points: Vector, source: float) -> Vector:
        difference = points - source
        return difference * difference


class Dots(NamedTuple):
    """Inner products, with few features."""

    sources: Array
    strips: Array

    def fill(self, tile: Array, start: int, stop: int, strip: int) -> None:
        _fill_by_feature(self, tile, start, stop, strip)

    def term(self, points: Vector, source: float) -> Vector:
        return points * source


class Products(NamedTuple):
    """Inner products that BLAS has made."""

    products: Array  # (source, point)

    def fill(self, tile: Array, start: int, stop: int, strip: int) -> None:
        for row in range(start, stop):
            store(tile, (row - start, 0), load(self.products, (row, strip * tile.shape[1])))


class DistancesFromProducts(NamedTuple):
    """Squared distances as |s|² + |p|² - 2 s·p. Pairs for which that cancels are measured again."""

    products: Array
    source_norms: Array
    point_norms: Array
    trusted_share: float  # of |s|² + |p|²
    sources: Array
    points: Array

    def fill(self, tile: Array, start: int, stop: int, strip: int) -> None:
        column = strip * tile.shape[1]
        point_norms = load(self.point_norms, (column,))
        for row in range(start, stop):
            norms = point_norms + self.source_norms[row]
            squared = norms - 2 * load(self.products, (row, column))
            store(tile, (row - start, 0), squared)
            if any_less(squared, norms * self.trusted_share):
                _measure_again(self, tile[row - start], row, column)


@inlined
def _measure_again(measurer: DistancesFromProducts, squared: Array, row: int, column: int) -> None:
    for lane in range(min(len(squared), len(measurer.points) - column)):
        norms = measurer.source_norms[row] + measurer.point_norms[column + lane]
        if squared[lane] < norms * measurer.trusted_share:
            squared[lane] = squared_distance(measurer.sources[row], measurer.points[column + lane])


@reordering
def squared_distance(a: Array, b: Array) -> float:
    total = 0.0
    for feature in range(len(a)):
        difference = np.float64(a[feature]) - np.float64(b[feature])
        total += difference * difference
    return total


@reordering
def _inner_product(a: Array, b: Array) -> float:
    total = 0.0
    for feature in range(len(a)):
        total += np.float64(a[feature]) * np.float64(b[feature])
    return total


@compiled
def measure_pairs(x: Array, y: Array, x_rows: Array, y_rows: Array, by_distance: bool, measures: Array) -> None:
    """Fill `measures` with the squared distance, or else the inner product, of each listed pair of rows."""
    for pair in range(len(x_rows)):
        a, b = x[x_rows[pair]], y[y_rows[pair]]
        measures[pair] = squared_distance(a, b) if by_distance else _inner_product(a, b)


Measurer: TypeAlias = Differences | Dots | Products | DistancesFromProducts


@polymorphic
def term(measurer: Differences | Dots, points: Vector, source: float) -> Vector:
    return measurer.term(points, source)


@polymorphic
def fill(measurer: Measurer, tile: Array, start: int, stop: int, strip: int) -> None:
    measurer.fill(tile, start, stop, strip)


def cached_rows(row_bytes: int) -> int:
    """How many sources stay in the second-level cache while every strip passes over them."""
    return TILE_ROWS * max(1, _CACHED_SOURCE_BYTES // (TILE_ROWS * row_bytes))


@compiled
def pack(points: Array, strips: Array) -> None:
    """Lay (point, feature) out as (strip, feature, lane)."""
    lanes = strips.shape[2]
    for strip in range(len(strips)):
        rows = points[strip * lanes : (strip + 1) * lanes]
        for start in range(0, points.shape[1], 16):
            for lane in range(len(rows)):
                for feature in range(start, min(start + 16, points.shape[1])):
                    strips[strip, np.uintp(feature), np.uintp(lane)] = element(rows, (lane, feature))


@compiled
def add_values(
    formula: Formula, measurer: Measurer, rows: tuple[int, int], columns: tuple[int, int], scratch: Array, values: Array
) -> None:
    """Add each pair's values to values[bandwidth, source, point]. `rows` and `columns` are an offset and a count."""
    lanes = scratch.shape[1]
    for start in range(0, rows[1], TILE_ROWS):
        stop = min(start + TILE_ROWS, rows[1])
        for column in range(0, columns[1], lanes):
            fill(measurer, scratch, start, stop, column // lanes)
            for lane in range(lanes):
                scratch[TILE_ROWS, lane] = column + lane
            for bandwidth, rate in enumerate(formula.rates):
                for row in range(start, stop):
                    strip = value(formula, load(scratch, (row - start, 0)), rate)
                    strip = where_less(load(scratch, (TILE_ROWS, 0)), columns[1], strip)
                    add_to(values, (bandwidth, rows[0] + row, columns[0] + column), strip)


@compiled
def add_sums(
    formula: Formula,
    measurer: Measurer,
    weights: Array,
    ends: Array,
    first: Array,
    last: Array,
    cached_rows: int,
    scratch: Array,
    sums: Array,
) -> None:
    """Add to sums[k, g, j] the weighted values of bandwidth k between point j and sources first[j] to last[j].

    The sources lie in order of their group g, which stops at ends[g].
    """
    lanes = scratch.shape[1]
    edges = _strip_edges(first, last, lanes)
    for cached in range(0, len(weights), cached_rows):
        for strip in range(len(edges)):
            some_from, all_from, all_until, some_until = edges[strip]
            until = min(cached + cached_rows, len(weights), some_until)
            start = max(cached, some_from)
            column = strip * lanes
            group = 0
            while start < until:
                while element(ends, (group,)) <= start:
                    group += 1
                stop = min(start + TILE_ROWS, until, element(ends, (group,)))
                fill(measurer, scratch, start, stop, strip)
                ragged = start < all_from or stop > all_until
                if ragged:
                    for lane in range(min(lanes, len(first) - column)):
                        scratch[TILE_ROWS, lane] = first[column + lane] - start - 1
                        scratch[TILE_ROWS + 1, lane] = last[column + lane] - start
                for bandwidth, rate in enumerate(formula.rates):
                    total = _tile_total(formula, rate, scratch, weights, start, stop, ragged)
                    add_to(sums, (bandwidth, group, column), total)
                start = stop


@inlined
def _strip_edges(first: Array, last: Array, lanes: int) -> Array:
    """For each strip: where some point's span starts, where all have started, where one ends, where all have ended."""
    edges = np.empty(((len(first) + lanes - 1) // lanes, 4), np.int64)
    for strip in range(len(edges)):
        column = strip * lanes
        some_from = all_from = first[column]
        all_until = some_until = last[column]
        for point in range(column, min(column + lanes, len(first))):
            some_from = min(some_from, first[point])
            all_from = max(all_from, first[point])
            all_until = min(all_until, last[point])
            some_until = max(some_until, last[point])
        edges[strip, 0], edges[strip, 1], edges[strip, 2], edges[strip, 3] = some_from, all_from, all_until, some_until
    return edges


@inlined
def _tile_total(
    formula: Formula, rate: float, tile: Array, weights: Array, start: int, stop: int, ragged: bool
) -> Vector:
    """Each point's weighted sum over the tile. If `ragged`, the two rows below the tile bound each point's span."""
    total = zeros(tile)
    for row in range(stop - start):
        values = value(formula, load(tile, (row, 0)), rate)
        if ragged:
            values = where_less(load(tile, (TILE_ROWS, 0)), row, values)
            values = where_less(row, load(tile, (TILE_ROWS + 1, 0)), values)
        total += values * element(weights, (start + row,))
    return total
