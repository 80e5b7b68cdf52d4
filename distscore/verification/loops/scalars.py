"""Sums over ensembles of single numbers, with a case in each lane.

Members are sorted by a network of comparators, which has no branches and so sorts all lanes at once. Sorting is exact
in the input's precision; everything after it is float64. A NaN member has no weight.
"""

from functools import lru_cache

import numpy as np

from distscore.core.arrays import Array, rounded_up
from distscore.kernels.compiler import compiled, inlined
from distscore.kernels.simd import (
    Vector,
    add_to,
    aligned_zeros,
    lanes,
    load,
    maximum,
    minimum,
    store,
    where_less,
    zeros,
)
from distscore.verification.loops.shuffles import load_wide, magnitude, swapped_where_less, where_number
from distscore.verification.loops.strided import SPARE_ROWS, Strided, fill, strided

# Beyond this many members NumPy sorts faster than the network. With weights it must sort indices, which is slower.
_NETWORK_MEMBERS = 256
_WEIGHTED_NETWORK_MEMBERS = 1024
_RUN = 64  # members in a tile, where no network needs them all
_WIDE = lanes(np.dtype("float64"))


def distance_sums(forecast: Array, observed: Array, weights: Array | None) -> Array:
    """For each case: Σ wᵢ|xᵢ - y|; over i < j, Σ wᵢwⱼ|xᵢ - xⱼ| and Σ wᵢwⱼ; Σ wᵢ; and the members that count."""
    members = forecast.shape[1]
    if members <= (_NETWORK_MEMBERS if weights is None else _WEIGHTED_NETWORK_MEMBERS):
        network = _network(members)
        run = members
    else:
        network = _network(1)  # which has no comparators
        run = _RUN
        forecast, weights = _sorted(forecast, weights)
    source, weighting = _sources(forecast, weights)
    sums = _zeros(7, source)  # the last two rows carry `reach` and the last member from one tile to the next
    _add_distances(source, weighting, _padded(observed, sums), network, _tiles(run, source), sums)
    return sums[:5, : source.cases]


def moment_sums(forecast: Array, observed: Array, weights: Array | None, thresholds: Array) -> Array:
    """For each case, with eᵢ = xᵢ - y: Σ wᵢeᵢ, Σ wᵢeᵢ², Σ wᵢwⱼ over i < j, Σ wᵢ, the members that count, the weight
    below y, the weight above y, and the weight above each threshold."""
    source, weighting = _sources(forecast, weights)
    sums = _zeros(7 + len(thresholds), source)
    _add_moments(source, weighting, _padded(observed, sums), np.array(thresholds, float), _tiles(_RUN, source), sums)
    return sums[:, : source.cases]


def _sorted(forecast: Array, weights: Array | None) -> tuple[Array, Array | None]:
    if weights is None:
        ordered = np.array(forecast, order="C")
        ordered.sort()
        return ordered, None
    order = np.argsort(forecast)
    return np.take_along_axis(forecast, order, 1), np.take_along_axis(weights, order, 1)


def _sources(forecast: Array, weights: Array | None) -> tuple[Strided, Strided | None]:
    """Weights move with their members, so they share a precision."""
    if weights is None:
        return strided(forecast), None
    return strided(forecast, float), strided(weights, float)


def _zeros(rows: int, source: Strided) -> Array:
    return aligned_zeros((rows, rounded_up(source.cases, lanes(source.values.dtype))), np.dtype("float64"))


def _padded(observed: Array, like: Array) -> Array:
    padded = np.zeros(like.shape[1])
    padded[: len(observed)] = observed
    return padded


def _tiles(run: int, source: Strided) -> Array:
    """A tile for members and another for their weights."""
    return aligned_zeros((2, run + SPARE_ROWS, lanes(source.values.dtype)), source.values.dtype)


@lru_cache(64)
def _network(size: int) -> Array:
    """Batcher's odd-even merge sort, depth first, so that neighbouring comparators share the cache."""

    def merge(left: list[int], right: list[int]) -> None:
        if len(left) == len(right) == 1:
            pairs.append((left[0], right[0]))
        elif left and right and right[0] < size:
            merge(left[::2], right[::2])
            merge(left[1::2], right[1::2])
            both = left + right
            pairs.extend(zip(both[1:-1:2], both[2::2], strict=True))

    def sort(rows: list[int]) -> None:
        if len(rows) > 1 and rows[0] < size:
            left, right = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            sort(left)
            sort(right)
            merge(left, right)

    pairs: list[tuple[int, int]] = []
    sort(list(range(2 ** (size - 1).bit_length())))  # rows past the end stand for infinity, and never move
    return np.array([pair for pair in pairs if pair[1] < size], np.uint32).reshape(-1, 2)


@inlined
def _sort(members: Array, network: Array) -> None:
    for step in range(len(network)):
        low, high = network[step, 0], network[step, 1]
        a, b = load(members, (low, 0)), load(members, (high, 0))
        store(members, (low, 0), minimum(a, b))
        store(members, (high, 0), maximum(b, a))


@inlined
def _sort_with(members: Array, weights: Array, network: Array) -> None:
    for step in range(len(network)):
        low, high = network[step, 0], network[step, 1]
        a, b = load(members, (low, 0)), load(members, (high, 0))
        first, second = swapped_where_less(b, a, load(weights, (low, 0)), load(weights, (high, 0)))
        store(members, (low, 0), minimum(a, b))
        store(members, (high, 0), maximum(b, a))
        store(weights, (low, 0), first)
        store(weights, (high, 0), second)


@compiled
def _add_distances(
    forecast: Strided, weighting: Strided | None, observed: Array, network: Array, tiles: Array, sums: Array
) -> None:
    members, weights = tiles[0], tiles[1]
    run = len(members) - SPARE_ROWS
    width = members.shape[1]
    for case in range(0, forecast.cases, width):
        for first in range(0, forecast.members, run):
            rows = min(run, forecast.members - first)
            fill(members, forecast, case, first, rows)
            if weighting is not None:
                fill(weights, weighting, case, first, rows)
            present = zeros(members)
            for row in range(rows):
                x = load(members, (row, 0))
                present += where_number(x, 1)
                store(members, (row, 0), minimum(x, np.inf))  # NaN becomes infinity, and sorts last
                if weighting is not None:
                    store(weights, (row, 0), where_number(x, load(weights, (row, 0))))
            if weighting is None:
                store(weights, (0, 0), present)
                _sort(members, network)
            else:
                _sort_with(members, weights, network)
            for lane in range(0, width, _WIDE):
                _add_sorted(members, weights, weighting is not None, rows, lane, observed, sums, case + lane)


@inlined
def _add_sorted(
    members: Array, weights: Array, is_weighted: bool, rows: int, lane: int, observed: Array, sums: Array, case: int
) -> None:
    """`reach` is Σ wⱼ(x - xⱼ) over the members before x. It grows by neighbours' gaps, so nothing cancels."""
    y = load(observed, (case,))
    width = members.shape[1]
    between = within = pairs = count = zeros(sums)
    before = load(sums, (3, case))  # the weight of the members before x
    reach = load(sums, (5, case))
    previous = load(sums, (6, case))
    for row in range(rows):
        x = load_wide(members, row * width + lane)
        w = load_wide(weights, row * width + lane) if is_weighted else where_less(row, load_wide(weights, lane), 1)
        reach += before * where_less(x, np.inf, x - previous)
        between += where_less(0, w, w * magnitude(x - y))
        within += w * reach
        pairs += w * before
        before += w
        count += where_less(0, w, 1) if is_weighted else w
        previous = x
    add_to(sums, (0, case), between)
    add_to(sums, (1, case), within)
    add_to(sums, (2, case), pairs)
    store(sums, (3, case), before)
    add_to(sums, (4, case), count)
    store(sums, (5, case), reach)
    store(sums, (6, case), previous)


@compiled
def _add_moments(
    forecast: Strided, weighting: Strided | None, observed: Array, thresholds: Array, tiles: Array, sums: Array
) -> None:
    members, weights = tiles[0], tiles[1]
    run = len(members) - SPARE_ROWS
    width = members.shape[1]
    weights[:] = 1
    for start in range(0, forecast.cases, width):
        for first in range(0, forecast.members, run):
            rows = min(run, forecast.members - first)
            fill(members, forecast, start, first, rows)
            if weighting is not None:
                fill(weights, weighting, start, first, rows)
            for lane in range(0, width, _WIDE):
                case = start + lane
                _add_errors(members, weights, rows, lane, load(observed, (case,)), sums, case)
                for number, threshold in enumerate(thresholds):
                    above = zeros(sums)
                    for at in range(lane, rows * width, width):
                        above += where_less(threshold, load_wide(members, at), load_wide(weights, at))
                    add_to(sums, (7 + number, case), above)


@inlined
def _add_errors(members: Array, weights: Array, rows: int, lane: int, y: Vector, sums: Array, case: int) -> None:
    errors = squares = pairs = count = below = above = zeros(sums)
    before = load(sums, (3, case))
    for at in range(lane, rows * members.shape[1], members.shape[1]):
        x = load_wide(members, at)
        w = where_number(x, load_wide(weights, at))
        error = where_less(0, w, x - y)
        errors += w * error
        squares += w * error * error
        pairs += w * before
        before += w
        count += where_less(0, w, 1)
        below += where_less(x, y, w)
        above += where_less(y, x, w)
    add_to(sums, (0, case), errors)
    add_to(sums, (1, case), squares)
    add_to(sums, (2, case), pairs)
    store(sums, (3, case), before)
    add_to(sums, (4, case), count)
    add_to(sums, (5, case), below)
    add_to(sums, (6, case), above)
