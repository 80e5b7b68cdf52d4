# mypy: allow-untyped-decorators
"""The pairwise loop on a GPU.

A program takes one strip of *points* through one *chunk* of the *sources*, a tile at a time, and no tile leaves its
registers. Each program writes totals of its own, so the order of the programs changes no bit.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from distscore.kernels.gpu.formulas import high_word


class Tile(NamedTuple):
    points: Any
    sources: Any
    terms: Any  # of a product, or features of a difference, that one step takes
    source_axis: Any  # Triton spreads a tile's last axis over threads, and sums across threads are slow


class DifferenceRows(NamedTuple):
    """For squared distances from differences: accurate for any data, and the fastest way with few features."""

    points: Any  # (feature, point)
    sources: Any  # (feature, source)
    point_count: Any
    source_count: Any
    features: Any


class ProductRows(NamedTuple):
    """For inner products on the matrix units, and for squared distances as |p|² + |s|² - 2 p·s."""

    points: Any  # (point, term)
    sources: Any  # (source, term)
    scale: Any  # undoes the scaling of float16 factors; none in float64
    point_norms: Any  # none if the product is the whole measure
    source_norms: Any
    is_distance: Any
    terms: Any
    unrolled: Any  # how many steps


@triton.jit
def differences(rows: DifferenceRows, points: tl.tensor, sources: tl.tensor, tile: Tile) -> tl.tensor:
    """As (source, point)."""
    points = tl.max_contiguous(points, 1)  # wide loads would have to be dealt out among the threads again
    squared = tl.zeros((tile.sources, tile.points), rows.points.dtype.element_ty)
    for feature in tl.range(rows.features, loop_unroll_factor=tile.terms):
        at_points = tl.load(rows.points + feature * rows.point_count + points)
        at_sources = tl.load(rows.sources + feature * rows.source_count + sources)
        difference = at_points[None, :] - at_sources[:, None]
        squared += difference * difference
    return squared


@triton.jit
def products(rows: ProductRows, points: tl.tensor, sources: tl.tensor, tile: Tile) -> tl.tensor:
    """As (point, source)."""
    real: tl.constexpr = tl.float64 if rows.scale is None else tl.float32
    measures = tl.zeros((tile.points, tile.sources), real)
    for first_term in tl.range(0, rows.terms, tile.terms, loop_unroll_factor=rows.unrolled):
        terms = first_term + tl.arange(0, tile.terms)
        left = tl.load(rows.points + points[:, None] * rows.terms + terms[None, :])
        right = tl.load(rows.sources + sources[None, :] * rows.terms + terms[:, None])
        measures = tl.dot(left, right, measures, out_dtype=real)
    if rows.scale is not None:
        measures *= tl.load(rows.scale)
    if rows.point_norms is not None:
        measures += tl.load(rows.source_norms + sources)[None, :]
        measures += tl.load(rows.point_norms + points)[:, None]
    if rows.is_distance:  # which rounding may have left below zero
        measures = tl.abs(measures)
    return measures


@triton.jit(do_not_specialize=["first_strip"])
def chunk_sums(
    value: tl.constexpr,
    formula: tl.tuple,
    measure: tl.constexpr,
    rows: tl.tuple,
    weights: tl.tensor,
    firsts: tl.tensor,
    lasts: tl.tensor,
    chunk_edges: tl.tensor,
    first_strip: tl.tensor,
    sums: tl.tensor,
    trusted_from: tl.tensor,
    doubts: tl.tensor,
    tile: Tile,
    bandwidth_offsets: tl.tuple,
) -> None:
    """Set sums[bandwidth, chunk, point] to the weighted sum over the chunk's sources that lie in the point's span.

    With `trusted_from`, a program records in `doubts` whether a squared distance was below its point's value there.
    With `doubts` alone, only the programs that had doubts run.
    """
    chunk, strip, batch = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    chunks, strips = tl.num_programs(0), tl.num_programs(1)
    if trusted_from is None and doubts is not None:  # noqa: SIM102, since Triton settles the outer test as it compiles
        if tl.load(doubts + strip * chunks + chunk) == 0:
            return

    real: tl.constexpr = weights.dtype.element_ty
    points = (first_strip + strip) * tile.points + tl.arange(0, tile.points)
    first = tl.maximum(tl.load(firsts + points), tl.load(chunk_edges + chunk))
    last = tl.minimum(tl.load(lasts + points), tl.load(chunk_edges + chunk + 1))
    # In tiles: some points have partners from `start` to `stop`, and all have from `full_start` to `full_stop`.
    start = tl.min(first) // tile.sources
    stop = tl.where(tl.max(last - first) > 0, tl.cdiv(tl.max(last), tile.sources), start)
    full_start = tl.minimum(tl.cdiv(tl.max(first), tile.sources), stop)
    full_stop = tl.maximum(tl.minimum(tl.min(last) // tile.sources, stop), full_start)

    first_bandwidth = batch * len(bandwidth_offsets)
    rates = [tl.load(formula.rates + first_bandwidth + offset) for offset in bandwidth_offsets]
    totals = [tl.zeros((tile.points,), tl.float64) for _ in bandwidth_offsets]
    nearest = tl.full((tile.points,), 2**31 - 1, tl.int32)
    for is_ragged in tl.static_range(2):
        skipped = full_stop - full_start if is_ragged else 0
        for step in range(start if is_ragged else full_start, stop - skipped if is_ragged else full_stop):
            number = tl.where(step < full_start, step, step + skipped) if is_ragged else step
            sources = number * tile.sources + tl.arange(0, tile.sources)
            measures = measure(rows, points, sources, tile).to(real)
            is_paired = _is_paired(first, last, sources, tile.source_axis) if is_ragged else None
            if trusted_from is not None:
                keys = tl.where(is_paired, high_word(measures), 2**31 - 1) if is_ragged else high_word(measures)
                nearest = tl.minimum(nearest, tl.min(keys, tile.source_axis))
            at_sources = tl.expand_dims(tl.load(weights + sources), 1 - tile.source_axis)
            totals = [
                totals[offset] + _weighted_sum(value(formula, measures, rates[offset]), at_sources, is_paired, tile)
                for offset in bandwidth_offsets
            ]

    for offset in tl.static_range(len(bandwidth_offsets)):
        row = ((first_bandwidth + offset) * chunks + chunk) * strips + strip
        tl.store(sums + row * tile.points + tl.arange(0, tile.points), totals[offset])
    if trusted_from is not None:
        is_doubtful = nearest < high_word(tl.load(trusted_from + points))
        tl.store(doubts + strip * chunks + chunk, tl.max(is_doubtful.to(tl.int32)))


@triton.jit
def _is_paired(first: tl.tensor, last: tl.tensor, sources: tl.tensor, source_axis: tl.constexpr) -> tl.tensor:
    sources = tl.expand_dims(sources, 1 - source_axis)
    return (tl.expand_dims(first, source_axis) <= sources) & (sources < tl.expand_dims(last, source_axis))


@triton.jit
def _weighted_sum(values: tl.tensor, weights: tl.tensor, is_paired: tl.tensor, tile: Tile) -> tl.tensor:
    if is_paired is not None:
        values = tl.where(is_paired, values, 0)
    return tl.sum(values * weights, tile.source_axis).to(tl.float64)
