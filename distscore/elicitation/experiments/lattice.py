"""Gaussian sums over every prefix of a report, in linear time.

The kernel is the convolution of exp(-r²/h²) with itself. Spread each point over a lattice with that narrower bump,
and a sum over pairs is the inner product of two lattices. With nodes h/2 apart and 16 of them along each axis, every
kernel value is right to 1e-7 for each feature. A prefix then costs one inner product, where a Fourier sketch would
need a transform.
"""

from math import pi
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic, models, register_model

from distscore._compat.numba import flat_pointer
from distscore.core.arrays import Array
from distscore.kernels.compiler import compiled, inlined, reordering
from distscore.kernels.elementary import LOG2_E, exp2
from distscore.kernels.simd import Vector, VectorType, aligned_zeros, element, store

WIDTH = 16
_BATCH = 64
_NODES_PER_BANDWIDTH = 2
_EXPONENT = -LOG2_E / _NODES_PER_BANDWIDTH**2


def nodes_along(extent: Any, bandwidth: float) -> Any:
    return extent * _NODES_PER_BANDWIDTH / bandwidth + WIDTH + 1


class _Lattice(NamedTuple):
    """Where the nodes lie, and room to work. With fewer than three features, the leading axes are stubs."""

    low: Array
    density: float  # nodes per unit of length
    shape: Array
    offsets: Array  # of a window's nodes from the one below the point
    bumps: Array  # (point of a batch, axis, node of the window)
    latest: Array  # for each cell, a point in it, counted from 1
    earlier: Array  # for each point, the next one in its cell
    cells: Array  # of the points


def prefix_sums(report: Array, sizes: Array, outcomes: Array, bandwidth: float) -> Array:
    """For each size, Σ k(x, ω) and Σ k(x, x') over that many of the report's first points, as (2, size)."""
    features = len(report)
    points = max(report.shape[1], outcomes.shape[1])
    low = np.minimum(report.min(axis=1), outcomes.min(axis=1))
    high = np.maximum(report.max(axis=1), outcomes.max(axis=1))
    stubs = [1, 4][: 3 - features]  # one layer, and the four lines that `_add_batch` takes at a time
    shape = np.array(stubs + nodes_along(high - low, bandwidth).tolist(), np.int64)
    bumps = aligned_zeros((_BATCH, 3, WIDTH), np.dtype(float))
    bumps[:, :, 0] = 1
    offsets = np.arange(WIDTH) + 1.0 - WIDTH // 2
    lattice = _Lattice(
        low,
        _NODES_PER_BANDWIDTH / bandwidth,
        shape,
        offsets,
        bumps,
        latest=np.zeros(shape.prod(), np.int32),
        earlier=np.zeros(points, np.int32),
        cells=np.zeros(points, np.int32),
    )
    sums = np.zeros((2, len(sizes)))
    _add_prefix_sums(lattice, report, sizes, outcomes, np.zeros((2, shape.prod())), sums)
    return np.asarray(sums / (2 * pi) ** (features / 2))


class _WindowType(VectorType):
    """A vector with a lane for each node that a point reaches along one axis."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.lanes = WIDTH
        self.name = f"Window({dtype})"


register_model(_WindowType)(lambda manager, window: models.PrimitiveModel(manager, window, window.reals))


@intrinsic  # type: ignore[untyped-decorator]
def _window(_: Any, array: Any, start: Any) -> Any:
    """The window at a flat position of a C-ordered array. Bounds are not checked."""
    window = _WindowType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = flat_pointer(context, builder, array, values[0], values[1])
        return builder.load(builder.bitcast(first, window.reals.as_pointer()), align=1)

    return window(array, start), emit


@inlined
def _place(lattice: _Lattice, points: Array, feature: int, point: int) -> float:
    """A point's position along one feature, in nodes from the lattice's edge."""
    return float((element(points, (feature, point)) - element(lattice.low, (feature,))) * lattice.density)


@inlined
def _add(values: Array, start: int, addend: Vector) -> None:
    store(values, (start,), _window(values, start) + addend)


@inlined
def _add_batch(lattice: _Lattice, count: int, cell: int, values: Array) -> None:
    """Add the bumps of one cell's points. They reach the same nodes, so they add in registers, four lines at a time."""
    bumps = lattice.bumps
    layers, lines, length = lattice.shape
    for layer in range(min(WIDTH, layers)):
        for line in range(0, min(WIDTH, lines), 4):
            a = b = c = d = _window(lattice.offsets, 0) * 0
            for point in range(count):
                bump = _window(bumps, (3 * point + 2) * WIDTH) * element(bumps, (point, 0, layer))
                a += bump * element(bumps, (point, 1, line))
                b += bump * element(bumps, (point, 1, line + 1))
                c += bump * element(bumps, (point, 1, line + 2))
                d += bump * element(bumps, (point, 1, line + 3))
            start = cell + (layer * lines + line) * length
            _add(values, start, a)
            _add(values, start + length, b)
            _add(values, start + 2 * length, c)
            _add(values, start + 3 * length, d)


@inlined
def _spread(lattice: _Lattice, points: Array, start: int, stop: int, values: Array) -> None:
    """Add the points' bumps to the values: link the points of each cell in a list, then empty the lists in batches."""
    latest, earlier, cells = lattice.latest, lattice.earlier, lattice.cells
    stubs = 3 - len(points)
    for point in range(start, stop):
        cell = 0
        for feature in range(len(points)):
            cell = cell * element(lattice.shape, (stubs + feature,)) + int(_place(lattice, points, feature, point))
        cells[point] = cell
        earlier[point] = latest[cell]
        latest[cell] = point + 1
    for cell in cells[start:stop]:
        count = 0
        while latest[cell]:
            point = latest[cell] - 1
            for feature in range(len(points)):
                place = _place(lattice, points, feature, point)
                apart = _window(lattice.offsets, 0) - (place - int(place))
                store(lattice.bumps, (count, stubs + feature, 0), exp2(apart * apart * _EXPONENT))
            latest[cell] = earlier[point]
            count += 1
            if count == _BATCH or not latest[cell]:
                _add_batch(lattice, count, cell, values)
                count = 0


@reordering
def _products(report: Array, outcomes: Array) -> tuple[float, float]:
    between = within = 0.0
    for node in range(len(report)):
        between += report[node] * outcomes[node]
        within += report[node] * report[node]
    return between, within


@compiled
def _add_prefix_sums(
    lattice: _Lattice, report: Array, sizes: Array, outcomes: Array, values: Array, sums: Array
) -> None:
    _spread(lattice, outcomes, 0, outcomes.shape[1], values[1])
    for prefix, size in enumerate(sizes):
        _spread(lattice, report, sizes[prefix - 1] if prefix else 0, size, values[0])
        sums[0, prefix], sums[1, prefix] = _products(values[0], values[1])
