"""Feeds the compiled loop: picks the precision and the way to measure pairs, and lays the data out for it."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from llvmlite.binding import get_host_cpu_name

from distscore.core.arrays import Array, length, rounded_up, slices_up_to
from distscore.core.threads import one_blas_thread
from distscore.kernels import tiles
from distscore.kernels.formulas import Formula, PolynomialFormula
from distscore.kernels.simd import aligned_zeros, lanes

Precision: TypeAlias = Literal["float64", "float32"]

# Squares of values and bandwidths in this range neither overflow nor vanish, in float64 and in float32.
SMALLEST = 1e-140
LARGEST = 1e140
_SMALLEST_SINGLE = 1e-10
_LARGEST_SINGLE = 1e10

# From this many features BLAS is faster than direct differences. Zen subtracts and multiplies on separate pipes,
# so there the differences cost no more than a product, until a strip outgrows the second-level cache.
PRODUCTS_FROM = 3000 if get_host_cpu_name().startswith("znver") else 48

# |s|² + |p|² - 2 s·p loses as many bits as the distance is smaller than the norms.
TRUSTED_SHARE = {"float64": 2.0**-12, "float32": 2.0**-7}
_PRODUCT_ROWS = 1024


class Spans(NamedTuple):
    """Point j is paired with the sources from first[j] up to, but not including, last[j]."""

    first: Array
    last: Array


class Runs(NamedTuple):
    """Weighted rows in consecutive runs, each of which stops at one of the `ends`."""

    points: Array
    weights: Array
    ends: Array


class _Panel(NamedTuple):
    """A rectangle of the pairs, and the way to measure it."""

    measurer: tiles.Measurer
    sources: slice
    points: slice


def sums_at(
    formula: Formula, points: Array, sources: Array, weights: Array, spans: Spans | None, precision: Precision
) -> Array:
    """For each point, the weighted sum of the formula's values over its span of sources, as (bandwidth, point)."""
    return grouped_sums_at(formula, points, sources, weights, np.array([len(sources)]), spans, precision)[:, 0]


def grouped_sums_at(
    formula: Formula,
    points: Array,
    sources: Array,
    weights: Array,
    ends: Array,
    spans: Spans | None,
    precision: Precision,
) -> Array:
    """`sums_at` for each run of sources that stops at one of the `ends`, as (bandwidth, run, point)."""
    if not (len(points) and len(sources)):
        return np.zeros((len(formula.rates), len(ends), len(points)))
    if spans is None:
        spans = Spans(np.zeros(len(points), np.int64), np.full(len(points), len(sources)))
    if precision == "float32" and fits_single(formula, points, sources, weights):
        sums = _sums_at(formula, points, sources, weights, ends, spans, np.dtype("float32"))
        if np.isfinite(sums).all():
            return sums
    return _sums_at(formula, points, sources, weights, ends, spans, np.dtype("float64"))


def matrix(formula: Formula, sources: Array, points: Array) -> Array:
    """The formula's float64 value for every pair, as (bandwidth, source, point)."""
    real = np.dtype("float64")
    values = np.zeros((len(formula.rates), len(sources), len(points) + lanes(real)))
    for measurer, rows, columns in _panels(formula, points, sources, None, real):
        tiles.add_values(
            formula, measurer, (rows.start, length(rows)), (columns.start, length(columns)), _scratch(real), values
        )
    return values[..., : len(points)]


def paired(formula: Formula, x: Array, y: Array, x_rows: Array, y_rows: Array) -> Array:
    """The formula's float64 value between x[x_rows[i]] and y[y_rows[i]], as (bandwidth, i)."""
    stored = np.dtype("float32" if x.dtype == y.dtype == np.float32 else "float64")
    by_distance = not isinstance(formula, PolynomialFormula)
    measures = np.empty(len(x_rows))
    tiles.measure_pairs(_ready(x, stored), _ready(y, stored), x_rows, y_rows, by_distance, measures)
    return values_of(formula, measures)


def values_of(formula: Formula, measures: Array) -> Array:
    """The formula's values for squared distances or inner products of any shape, as (bandwidth, ...)."""
    real = np.dtype("float64")
    padded = np.zeros((1, _padded(measures.size, real)))
    padded[0, : measures.size] = measures.ravel()
    values = np.zeros((len(formula.rates), *padded.shape))
    tiles.add_values(formula, tiles.Products(padded), (0, 1), (0, measures.size), _scratch(real), values)
    return values[:, 0, : measures.size].reshape(len(values), *measures.shape)


def _sums_at(
    formula: Formula, points: Array, sources: Array, weights: Array, ends: Array, spans: Spans, real: np.dtype[Any]
) -> Array:
    sums = np.zeros((len(formula.rates), len(ends), len(points)))
    weights = _ready(weights, real)
    scratch = _scratch(real)
    cached_rows = tiles.cached_rows(sources.shape[1] * real.itemsize)
    for measurer, rows, columns in _panels(formula, points, sources, spans, real):
        first, last = (edge[columns].astype(np.int64) - rows.start for edge in spans)
        part = aligned_zeros((*sums.shape[:2], _padded(length(columns), real)), sums.dtype)
        tiles.add_sums(formula, measurer, weights[rows], ends - rows.start, first, last, cached_rows, scratch, part)
        if (length(rows), length(columns)) == (len(sources), len(points)):
            return part[..., : len(points)]
        sums[..., columns] += part[..., : length(columns)]
    return sums


def fits_single(formula: Formula, points: Any, sources: Any, weights: Any) -> bool:
    """Whether the data and the bandwidths are of sizes whose squares float32 can hold. The arrays may be on a GPU."""
    sizes = [max(-float(data.min()), float(data.max())) for data in (points, sources, weights)]
    scales = [size for size in sizes if size != 0]
    scales.extend(formula.rates**-0.5)
    return min(scales) >= _SMALLEST_SINGLE and max(scales) <= _LARGEST_SINGLE


def _panels(
    formula: Formula, points: Array, sources: Array, spans: Spans | None, real: np.dtype[Any]
) -> Iterator[_Panel]:
    by_distance = not isinstance(formula, PolynomialFormula)
    if points.shape[1] >= PRODUCTS_FROM:
        yield from _product_panels(points, sources, spans, real, by_distance)
        return
    if by_distance and not (np.can_cast(points.dtype, real) and np.can_cast(sources.dtype, real)):
        points, sources = _centred(points, sources, real)
    strips = aligned_zeros((_padded(len(points), real) // lanes(real), points.shape[1], lanes(real)), real)
    tiles.pack(_ready(points, real), strips)
    measurer_type = tiles.Differences if by_distance else tiles.Dots
    yield _Panel(measurer_type(_ready(sources, real), strips), slice(0, len(sources)), slice(0, len(points)))


def _product_panels(
    points: Array, sources: Array, spans: Spans | None, real: np.dtype[Any], by_distance: bool
) -> Iterator[_Panel]:
    exact = real if np.can_cast(points.dtype, real) and np.can_cast(sources.dtype, real) else np.dtype("float64")
    points, sources = _ready(points, exact), _ready(sources, exact)
    near_points, near_sources = _centred(points, sources, real) if by_distance else (points, sources)
    near_points, near_sources = _ready(near_points, real), _ready(near_sources, real)
    source_norms = np.vecdot(near_sources, near_sources)
    point_norms = np.zeros(len(points) + lanes(real), real)
    point_norms[: len(points)] = np.vecdot(near_points, near_points)
    # Narrow panels follow a triangle's edge closely; wide ones let BLAS pack the sources less often.
    is_ragged = spans is not None and (np.ptp(spans.first) or np.ptp(spans.last))
    for columns in slices_up_to(slice(0, len(points)), _PRODUCT_ROWS // 4 if is_ragged else _PRODUCT_ROWS):
        reach = slice(0, len(sources))
        if spans is not None:
            reach = slice(max(0, spans.first[columns].min()), min(len(sources), spans.last[columns].max()))
        if length(reach) <= 0:
            continue
        for rows in slices_up_to(reach, _PRODUCT_ROWS):
            products = aligned_zeros((length(rows), _padded(length(columns), real) + 16), real)
            with one_blas_thread():
                np.matmul(near_sources[rows], near_points[columns].T, out=products[:, : length(columns)])
            measurer: tiles.Measurer = tiles.Products(products)
            if by_distance:
                norms = source_norms[rows], point_norms[columns.start :]
                trusted = TRUSTED_SHARE[real.name]
                measurer = tiles.DistancesFromProducts(products, *norms, trusted, sources[rows], points[columns])
            yield _Panel(measurer, rows, columns)


def centre_of(points: Array) -> Array:
    """A centre that outliers cannot move."""
    spread_out = points[:: len(points) // 16 + 1]
    return np.asarray(np.sort(spread_out, axis=0)[len(spread_out) // 2])


def _centred(points: Array, sources: Array, real: np.dtype[Any]) -> tuple[Array, Array]:
    """Both sets about one centre, so that an offset costs no digits."""
    centre = centre_of(points).astype(np.result_type(points, sources, real))
    near_points = np.subtract(points, centre, out=np.empty(points.shape, real))
    near_sources = np.subtract(sources, centre, out=np.empty(sources.shape, real))
    return near_points, near_sources


def _ready(data: Array, real: np.dtype[Any]) -> Array:
    """A contiguous read-only view. numba would compile a loop again for arrays that differ in either respect."""
    view = np.ascontiguousarray(data, real).view()
    view.flags.writeable = False
    return view


def _scratch(real: np.dtype[Any]) -> Array:
    """A tile, and two more rows in which the loop marks the pairs that count."""
    return aligned_zeros((tiles.TILE_ROWS + 2, lanes(real)), real)


def _padded(count: int, real: np.dtype[Any]) -> int:
    return rounded_up(count, lanes(real))
