"""Feeds the GPU's loop: moves rows there, picks the way to measure pairs, and adds up what the loop leaves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from math import prod
from queue import LifoQueue
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from distscore.core.arrays import Array, length, parts_of, rounded_up, slices_up_to
from distscore.core.errors import RunError
from distscore.kernels import formulas
from distscore.kernels.formulas import Formula, PolynomialFormula
from distscore.kernels.gpu import layouts, tiles
from distscore.kernels.gpu.formulas import compiled_value, with_constants
from distscore.kernels.gpu.layouts import ROW_MULTIPLE, RowLayout
from distscore.kernels.pairwise import TRUSTED_SHARE, Precision, Runs, Spans, centre_of, fits_single

_STREAMS = 3  # one caller computes while others copy; more would only take memory
_BANDWIDTHS_AT_ONCE = 8
_FEWEST_CHUNKS, _WANTED_STRIPS_TIMES_CHUNKS = 16, 2048
_MOST_SUMS_AT_ONCE = 2**25
_STAGED_VALUES = 2**21

# These have a bounded slope in the squared distance, so its rounding matters only where the bandwidth is narrow.
_SMOOTH = (formulas.GaussianFormula, formulas.MaternFormula, formulas.InverseMultiquadricFormula)
_MOST_HARMLESS_NORM_TIMES_RATE = {"float32": 8.0, "float64": 2.0**10}

# float16 factors share one scale, so a row errs as if its squared norm were at least this share of the largest.
_NORM_FLOOR = {"float32": 2.0**-16, "float64": 0.0}

# From these many features, products are faster than differences. Products that need checking pay only with more, since
# among few features close pairs are common, and would all be measured again.
_PRODUCTS_FROM = {"float32": 1, "float64": 5}
_CHECKED_PRODUCTS_FROM = 24


class _Pairs(NamedTuple):
    formula: Formula
    points: torch.Tensor
    sources: torch.Tensor
    weights: torch.Tensor
    centre: torch.Tensor
    spans: Spans | None
    chunk_edges: Array


_Parts = Iterator[tuple[slice, torch.Tensor]]  # some of the points, and their sums as (bandwidth, chunk, point)


def sums_at(
    formula: Formula, points: Array, sources: Array, weights: Array, spans: Spans | None, precision: Precision
) -> Array:
    """For each point, the weighted sum of the formula's values over its span of sources, as (bandwidth, point)."""

    def by_point(parts: _Parts) -> torch.Tensor:
        return torch.cat([sums.sum(dim=1) for _, sums in parts], dim=1)

    edges = _chunk_edges(len(points), np.array([len(sources)]))
    return _summed(by_point, formula, points, sources, weights, spans, edges, precision)


def table(formula: Formula, x: Runs, y: Runs, spans: Spans | None, precision: Precision) -> Array:
    """The weighted sum of the formula's values between each two runs, as (bandwidth, run of x, run of y)."""

    def by_run(parts: _Parts) -> torch.Tensor:
        runs, weights = torch.arange(len(x.ends), device=layouts.DEVICE), _moved(x.weights)
        run_of_point = runs.repeat_interleave(_moved(np.diff(x.ends, prepend=0)).long(), output_size=len(weights))
        # A product, since a scattered sum would add in no fixed order.
        terms = (sums @ ((run_of_point[points, None] == runs) * weights[points, None]) for points, sums in parts)
        return sum(terms, next(terms))

    edges = _chunk_edges(len(x.points), y.ends)
    by_chunk = _summed(by_run, formula, x.points, y.points, y.weights, spans, edges, precision)
    return np.add.reduceat(by_chunk, edges.searchsorted([0, *y.ends[:-1]]), axis=1).swapaxes(1, 2)


def _chunk_edges(points: int, ends: Array) -> Array:
    """Enough chunks of sources to keep every multiprocessor busy, none of which crosses the end of a run."""
    chunks = max(_FEWEST_CHUNKS, _WANTED_STRIPS_TIMES_CHUNKS // parts_of(points, ROW_MULTIPLE))
    rows = rounded_up(parts_of(int(ends[-1]), chunks), ROW_MULTIPLE)
    return np.union1d(np.arange(0, ends[-1], rows), ends)


def _summed(
    reduce: Callable[[_Parts], torch.Tensor],
    formula: Formula,
    points: Array,
    sources: Array,
    weights: Array,
    spans: Spans | None,
    chunk_edges: Array,
    precision: Precision,
) -> Array:
    """In float64 wherever the data or their sums do not fit float32."""
    with _own_stream():
        moved_points = _moved(points)
        moved = moved_points, moved_points if sources is points else _moved(sources), _moved(weights)
        pairs = _Pairs(formula, *moved, _moved(centre_of(points)), spans, chunk_edges)
        if precision == "float32" and fits_single(formula, *moved):
            sums = np.asarray(reduce(_parts(pairs, "float32")).cpu())
            if np.isfinite(sums).all():
                return sums
        return np.asarray(reduce(_parts(pairs, "float64")).cpu())


def _parts(pairs: _Pairs, precision: Precision) -> _Parts:
    formula, real, count = pairs.formula, getattr(torch, precision), len(pairs.points)
    layout, trusted_from = _layout(pairs, precision)
    batches = parts_of(len(formula.rates), _BANDWIDTHS_AT_ONCE)
    batch = parts_of(len(formula.rates), batches)
    rates = _moved(np.resize(formula.rates, batches * batch)).to(real)
    weights, edges = layouts.padded(pairs.weights.to(real)), _moved(pairs.chunk_edges).int()
    firsts, lasts = _span_ends(pairs)
    chunks = len(edges) - 1

    def run(layout: RowLayout, points: slice, sums: torch.Tensor, **checks: torch.Tensor | None) -> None:
        tiles.chunk_sums[chunks, length(points) // layout.tile.points, batches](
            compiled_value(type(formula).value),
            with_constants(formula, rates),
            layout.measure,
            layout.rows,
            weights,
            firsts,
            lasts,
            edges,
            points.start // layout.tile.points,
            sums,
            tile=tiles.Tile(*map(tl.constexpr, layout.tile)),
            bandwidth_offsets=tuple(map(tl.constexpr, range(batch))),
            num_warps=layout.warps,
            num_stages=layout.stages,
            **checks,
        )

    exact = cache(partial(layouts.for_measuring_again, pairs.points, pairs.sources, real, layout))
    step = rounded_up(parts_of(_MOST_SUMS_AT_ONCE, len(rates) * chunks), ROW_MULTIPLE)
    for start in range(0, count, step):
        points = slice(start, min(start + step, len(firsts)))
        sums = weights.new_empty((len(rates), chunks, length(points)), dtype=torch.float64)
        doubts = None if trusted_from is None else edges.new_empty(chunks * length(points) // layout.tile.points)
        run(layout, points, sums, trusted_from=trusted_from, doubts=doubts)
        if doubts is not None and doubts.any():
            run(exact(), points, sums, trusted_from=None, doubts=doubts)
        yield slice(start, min(points.stop, count)), sums[: len(formula.rates), :, : count - start]


def _layout(pairs: _Pairs, precision: Precision) -> tuple[RowLayout, torch.Tensor | None]:
    """And, if any need checking, the squared distance from each point below which products have cancelled."""
    formula, real = pairs.formula, getattr(torch, precision)
    if isinstance(formula, PolynomialFormula):
        return layouts.for_products(pairs.points.to(real), pairs.sources.to(real)), None

    exact, features = layouts.exact_type(pairs.points, pairs.sources, real), pairs.points.shape[1]
    points, sources = ((rows - pairs.centre.to(exact)).to(real) for rows in (pairs.points, pairs.sources))
    trusted_from = _trusted_distances(formula, points, sources, precision)
    if features >= (_PRODUCTS_FROM[precision] if trusted_from is None else _CHECKED_PRODUCTS_FROM):
        return layouts.for_distances_from_products(points, sources), trusted_from
    if exact == real:  # then centring could only round
        points, sources = pairs.points.to(real), pairs.sources.to(real)
    return layouts.for_differences(points, sources), None


def _trusted_distances(
    formula: Formula, points: torch.Tensor, sources: torch.Tensor, precision: Precision
) -> torch.Tensor | None:
    norms = layouts.squared_norms(points)
    norms = norms + _NORM_FLOOR[precision] * torch.maximum(norms.max(), layouts.squared_norms(sources).max())
    if isinstance(formula, _SMOOTH):
        norms = norms * (norms > _MOST_HARMLESS_NORM_TIMES_RATE[precision] / formula.rates.max())
    # A source that is close enough to cancel has much the same norm as its point.
    return layouts.padded(2 * TRUSTED_SHARE[precision] * norms) if norms.any() else None


def _span_ends(pairs: _Pairs) -> tuple[torch.Tensor, torch.Tensor]:
    """The padding takes the last point's span, so that it makes no tile ragged."""
    shape = (rounded_up(len(pairs.points), ROW_MULTIPLE),)
    if pairs.spans is None:
        first, last = (pairs.points.new_full(shape, end, dtype=torch.int32) for end in (0, len(pairs.sources)))
    else:
        first, last = (_moved(np.pad(ends, (0, shape[0] - len(ends)), "edge")).int() for ends in pairs.spans)
    return first, last


def _moved(values: Array) -> torch.Tensor:
    """As float32 if that holds every value of the type, and otherwise as float64."""
    real = torch.float32 if np.can_cast(values.dtype, np.float32) else torch.float64
    moved = torch.empty(values.shape, dtype=real, device=layouts.DEVICE)
    # From pinned memory, a copy overlaps the next one's preparation, and does not wait for other threads' copies.
    for rows in slices_up_to(slice(0, len(values)), _STAGED_VALUES / prod(values.shape[1:])):
        staged = torch.empty(values[rows].shape, dtype=real, pin_memory=True)
        staged.numpy()[...] = values[rows]
        moved[rows].copy_(staged, non_blocking=True)
    return moved


@contextmanager
def _own_stream() -> Iterator[None]:
    idle = _idle_streams()
    stream = idle.get()
    try:
        with torch.cuda.stream(stream):
            yield
    except torch.OutOfMemoryError as error:
        raise RunError(f"The GPU has too little free memory: {error}") from None
    finally:
        idle.put(stream)


@cache
def _idle_streams() -> LifoQueue[torch.cuda.Stream]:
    """Always the same few, since PyTorch keeps freed memory apart for each."""
    if not torch.cuda.is_available():
        raise RunError('PyTorch finds no NVIDIA GPU here. Use a machine that has one, or leave out device = "gpu".')
    idle: LifoQueue[torch.cuda.Stream] = LifoQueue()
    for _ in range(_STREAMS):
        idle.put(torch.cuda.Stream())
    return idle
