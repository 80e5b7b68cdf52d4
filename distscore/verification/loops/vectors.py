"""Sums over ensembles of vectors, in float64, once they are `without_nan`. `scales` multiply the features.

A kernel's sums are (2, bandwidth, case): Σ wᵢ k(xᵢ, y), and Σ wᵢwⱼ k(xᵢ, xⱼ) over i < j.
"""

import numpy as np

from distscore.core.arrays import Array, rounded_up
from distscore.kernels.compiler import compiled, inlined
from distscore.kernels.elementary import real_power
from distscore.kernels.formulas import Formula, value
from distscore.kernels.simd import Vector, aligned_zeros, element, lanes, load, sqrt, store, where_less, zeros
from distscore.verification.loops.shuffles import BLOCK_SIDE, REGISTER_LANES, block_distances, magnitude, total
from distscore.verification.loops.strided import SPARE_ROWS, Strided, fill, strided

_REAL = np.dtype("float64")
_LANES = lanes(_REAL)
_RUN = 512  # features in a tile of `squared_distances`


def without_nan(forecast: Array, observed: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The features that the observation and some member have; the members that lack one of those; and a copy of the
    forecast with zero for NaN and for the other features."""
    source = strided(forecast)
    filled = np.empty(forecast.shape, source.values.dtype)
    holes = np.zeros(forecast.shape[:2], bool)
    kept = np.equal(observed, observed, order="C")
    _fill_holes(source, np.array(scales), kept, filled, holes)
    return kept, holes, filled


def sums_across_cases(formula: Formula, forecast: Array, observed: Array, weights: Array, scales: Array) -> Array:
    """A kernel's sums, with a case in each lane: the fastest way for short vectors."""
    cases, members, features = forecast.shape
    tile = aligned_zeros((members + 1, features, _LANES), _REAL)
    weight_tile = aligned_zeros((members + SPARE_ROWS, _LANES), _REAL)
    sums = aligned_zeros((2, len(formula.rates), rounded_up(cases, _LANES)), _REAL)
    sources = strided(forecast), strided(observed[:, None], float), strided(weights, float)
    _across_cases(formula, *sources, np.array(scales), tile, weight_tile, sums)
    return sums[..., :cases]


def squared_distances(forecast: Array, observed: Array, scales: Array) -> Array:
    """The squared distances between members, as (case, i, j) for j < i, padded.

    The observation follows the last member. The distances of several slabs of features add up.
    """
    cases, members, features = forecast.shape
    rows = rounded_up(members + 1, BLOCK_SIDE)
    tile = aligned_zeros((rows, min(_RUN, rounded_up(features, _LANES)) + REGISTER_LANES), _REAL)
    squared = aligned_zeros((cases, rows, rounded_up(rows, _LANES)), _REAL)
    _add_squared_distances(strided(forecast), strided(observed[:, None], float), np.array(scales), tile, squared)
    return squared


def sums_from_distances(formula: Formula, squared: Array, weights: Array) -> Array:
    """A kernel's sums, from `squared_distances`."""
    padded = np.zeros((len(squared), squared.shape[2]))
    padded[:, : weights.shape[1]] = weights
    sums = np.zeros((2, len(formula.rates), len(squared)))
    _from_distances(formula, np.require(squared, requirements=["C", "W"]), padded, weights.shape[1], sums)
    return sums


def variogram_sums(
    forecast: Array, observed: Array, weights: Array, scales: Array, pairs: Array | None, order: float, rows: range
) -> Array:
    """For each case, over the features i in `rows` and j < i: Σ v mean(e²) and Σ v mean(e)².

    e is a member's |xᵢ - xⱼ|^order less the observation's, and v is pairs[i, j] + pairs[j, i] times the two scales,
    which here are (case, feature). The weights sum to 1.
    """
    cases, members, features = forecast.shape
    tile = aligned_zeros((features + 1, rounded_up(members, _LANES)), _REAL)
    pairs = np.ones((0, 0)) if pairs is None else np.require(pairs, float, ["C", "W"])
    sums = np.zeros((2, cases))
    gaps = np.zeros((2, rounded_up(features, _LANES)))  # the observation, and its gaps from one of its features
    sources = strided(forecast), strided(observed[:, None], float), strided(weights, float)
    _variogram(
        *sources, np.array(scales, float, order="C"), pairs, float(order), rows.start, rows.step, tile, gaps, sums
    )
    return sums


@inlined
def _at(source: Strided, case: int, member: int, feature: int) -> float:
    offset = case * source.case_step + member * source.member_step + feature * source.feature_step
    return element(source.values, (offset,))  # type: ignore[no-any-return]


@compiled
def _fill_holes(forecast: Strided, scales: Array, kept: Array, filled: Array, holes: Array) -> None:
    for case in range(forecast.cases):
        for feature in range(forecast.features):
            member = 0
            while member < forecast.members and np.isnan(_at(forecast, case, member, feature)):
                member += 1
            kept[case, feature] &= member < forecast.members
        for member in range(forecast.members):
            row = filled[case, member]
            is_holed = False
            for feature in range(forecast.features):
                number = _at(forecast, case, member, feature)
                is_kept = kept[case, np.uintp(feature)]
                row[np.uintp(feature)] = number if is_kept and number == number else 0
                is_holed |= (number != number) & is_kept & (element(scales, (feature,)) > 0)
            holes[case, member] = is_holed


@compiled
def _across_cases(
    formula: Formula,
    forecast: Strided,
    observed: Strided,
    weighting: Strided,
    scales: Array,
    tile: Array,
    weights: Array,
    sums: Array,
) -> None:
    members, features = forecast.members, forecast.features
    for start in range(0, forecast.cases, _LANES):
        fill(weights, weighting, start, 0, members)
        for lane in range(min(_LANES, forecast.cases - start)):
            for feature in range(features):
                scale = scales[feature]
                for member in range(members):
                    number = _at(forecast, start + lane, member, feature)
                    tile[np.uintp(member), np.uintp(feature), np.uintp(lane)] = scale * number
                tile[members, feature, lane] = scale * _at(observed, start + lane, 0, feature)
        for bandwidth, rate in enumerate(formula.rates):
            within = zeros(tile)
            for row in range(1, members + 1):
                earlier = zeros(tile)
                for other in range(row):
                    squared = zeros(tile)
                    for feature in range(features):
                        difference = load(tile, (row, feature, 0)) - load(tile, (other, feature, 0))
                        squared += difference * difference
                    earlier += load(weights, (other, 0)) * value(formula, squared, rate)
                if row < members:
                    within += load(weights, (row, 0)) * earlier
                else:
                    store(sums, (0, bandwidth, start), earlier)
            store(sums, (1, bandwidth, start), within)


@inlined
def _copy_run(row: Array, source: Strided, case: int, member: int, first: int, scales: Array) -> None:
    if source.feature_step == 1:  # the same, in a form that the optimiser vectorises
        start = case * source.case_step + member * source.member_step + first
        for feature in range(len(scales)):
            row[np.uintp(feature)] = element(scales, (feature,)) * element(source.values, (start + feature,))
    else:
        for feature in range(len(scales)):
            row[np.uintp(feature)] = element(scales, (feature,)) * _at(source, case, member, first + feature)
    for feature in range(len(scales), len(scales) + REGISTER_LANES):
        row[np.uintp(feature)] = 0


@compiled
def _add_squared_distances(forecast: Strided, observed: Strided, scales: Array, tile: Array, squared: Array) -> None:
    rows, width = tile.shape
    for case in range(forecast.cases):
        for first in range(0, forecast.features, _RUN):
            run = scales[first : first + _RUN]
            for member in range(forecast.members):
                _copy_run(tile[member], forecast, case, member, first, run)
            _copy_run(tile[forecast.members], observed, case, 0, first, run)
            registers = (len(run) + REGISTER_LANES - 1) // REGISTER_LANES
            for row in range(0, rows, BLOCK_SIDE):
                for other in range(0, row + 1, BLOCK_SIDE):
                    block = block_distances(tile, row * width, other * width, width, registers)
                    for at in range(BLOCK_SIDE**2):
                        i, j = np.uintp(row + at // BLOCK_SIDE), np.uintp(other + at % BLOCK_SIDE)
                        squared[np.uintp(case), i, j] += block[at]


@compiled
def _from_distances(formula: Formula, squared: Array, weights: Array, members: int, sums: Array) -> None:
    columns = np.empty(squared.shape[2])
    for column in range(len(columns)):
        columns[column] = column
    for case in range(len(squared)):
        for bandwidth, rate in enumerate(formula.rates):
            within = zeros(squared)
            for row in range(1, members + 1):
                earlier = zeros(squared)
                for start in range(0, row, _LANES):
                    values = load(weights, (case, start)) * value(formula, load(squared, (case, row, start)), rate)
                    earlier += where_less(load(columns, (start,)), row, values)
                if row < members:
                    within += weights[case, row] * earlier
                else:
                    sums[0, bandwidth, case] = total(earlier)
            sums[1, bandwidth, case] = total(within)


@inlined
def _gap(difference: Vector, order: float) -> Vector:
    """|difference| to the power `order`."""
    size = magnitude(difference)
    if order == 0.5:
        return sqrt(size)
    return size if order == 1 else real_power(size, order)


@compiled
def _variogram(
    forecast: Strided,
    observed: Strided,
    weighting: Strided,
    scales: Array,
    pairs: Array,
    order: float,
    first_row: int,
    row_step: int,
    tile: Array,
    gaps: Array,
    sums: Array,
) -> None:
    """Members lie across the lanes. The tile's last row is their weights."""
    features = forecast.features
    for case in range(forecast.cases):
        for member in range(forecast.members):
            tile[features, member] = _at(weighting, case, member, 0)
            for feature in range(features):
                tile[feature, member] = _at(forecast, case, member, feature)
        for feature in range(features):
            gaps[0, feature] = _at(observed, case, 0, feature)
        for row in range(first_row, features, row_step):
            for start in range(0, row, _LANES):
                store(gaps, (1, start), _gap(load(gaps, (0, start)) - gaps[0, row], order))
            squares = zeros(tile)
            squared_means = 0.0
            for other in range(row):
                weight = scales[case, row] * scales[case, other]
                weight *= pairs[row, other] + pairs[other, row] if len(pairs) else 2.0
                if weight > 0:
                    errors = zeros(tile)
                    for start in range(0, forecast.members, _LANES):
                        error = _gap(load(tile, (row, start)) - load(tile, (other, start)), order) - gaps[1, other]
                        weighted = load(tile, (features, start)) * error
                        errors += weighted
                        squares += weight * weighted * error
                    mean = total(errors)
                    squared_means += weight * mean * mean
            sums[0, case] += total(squares)
            sums[1, case] += squared_means
