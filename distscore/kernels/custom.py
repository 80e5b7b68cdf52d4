"""Kernels that have no compiled formula: a user's own function, and the delta kernel for categories."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.core.errors import InputError
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import LARGEST, Precision, Spans

_MOST_BLOCK_ROWS = 256
_MOST_BLOCK_VALUES = 2**22  # of (row, row, feature), which a function that broadcasts will allocate
_DIAGONAL_ROWS = 64
_ROUNDING = 1e-6  # of the largest value, so that a function may work in float32


@dataclass(frozen=True, repr=False)
class CustomKernel(Kernel):
    """A positive-definite kernel of your own. It is called on small blocks, so its matrix need not fit in memory.

    Args:
        function: Takes float64 arrays x of shape (n, feature) and y of shape (m, feature), and returns the (n, m)
            matrix of k(x[i], y[j]), as scikit-learn's kernels do.
        bounds: The least and the greatest value that the kernel can take. Fees and wagers need them.
    """

    function: Callable[[Array, Array], Array]
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A custom kernel needs a function of two arrays, not {self.function!r}.")
        if self.bounds is not None:
            ends = np.asarray(self.bounds)
            if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not -LARGEST <= ends[0] < ends[1] <= LARGEST:
                raise InputError(
                    f"The bounds must be a least and a greater value, such as (0, 1), not {self.bounds!r}."
                )
            object.__setattr__(self, "bounds", tuple(map(float, ends)))

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"CustomKernel({name}, bounds={self.bounds})"

    def seconds_per_pair(self, features: int) -> float:
        return 1e-9 * (5 + features)

    def matrix(self, x: Array, y: Array) -> Array:
        values = np.empty((1, len(x), len(y)))
        for rows in _blocks(x, slice(0, len(x))):
            for columns in _blocks(y, slice(0, len(y))):
                values[0, rows, columns] = self._values(x[rows], y[columns])
        return values

    def diagonal(self, x: Array) -> Array:
        """Evaluates whole squares along the diagonal. Checking the first catches most functions that are no kernel."""
        values = np.empty(len(x))
        for rows in _blocks(x, slice(0, len(x)), _DIAGONAL_ROWS):
            square = self._values(x[rows], x[rows])
            values[rows] = square.diagonal()
            if rows.start == 0:
                self._require_positive_definite(square)
        return values

    def sums_at(
        self,
        points: Array,
        sources: Array,
        weights: Array,
        spans: Spans | None = None,
        precision: Precision = "float64",
    ) -> Array:
        first, last = _span_all_sources(points, sources) if spans is None else spans
        sums = np.zeros((1, len(points)))
        for columns in _blocks(points, slice(0, len(points))):
            reach = slice(max(0, first[columns].min()), min(len(sources), last[columns].max()))
            for rows in _blocks(sources, reach):
                values = self._values(sources[rows], points[columns])
                if rows.start < first[columns].max() or rows.stop > last[columns].min():
                    source = np.arange(rows.start, rows.stop)[:, None]
                    is_in_span = (first[columns] <= source) & (source < last[columns])
                    values = np.where(is_in_span, values, 0.0)
                sums[0, columns] += weights[rows] @ values
        return sums

    def _values(self, x: Array, y: Array) -> Array:
        """Call the function, and check what it returns."""
        # Copies, since the function may write to its arguments.
        values = np.asarray(self.function(x.astype(float), y.astype(float)))
        if values.shape != (len(x), len(y)) or values.dtype.kind not in "biuf":
            raise InputError(
                f"{self} must return a matrix of real numbers with shape {len(x), len(y)} for arrays of shapes "
                f"{x.shape} and {y.shape}, but it returned {values.dtype} with shape {values.shape}."
            )
        values = values.astype(float, copy=False)
        low, high = self.bounds or (-LARGEST, LARGEST)
        tolerance = _ROUNDING * (high - low)
        for value in (values.min(), values.max()):
            if not low - tolerance <= value <= high + tolerance:
                raise InputError(f"{self} returned {value}, but its values must lie from {low:g} to {high:g}.")
        return values

    def _require_positive_definite(self, square: Array) -> None:
        """Check symmetry, and definiteness for weights that sum to zero, which is all that scores and MMD need."""
        rounding = _ROUNDING * np.abs(square).max()
        if np.abs(square - square.T).max() > rounding * len(square):
            raise InputError(f"{self} is not symmetric: k(x, y) must equal k(y, x).")
        centred = square - square.mean(axis=0)
        if np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))[0] < -rounding * len(square):
            raise InputError(f"{self} is not positive definite on these data. If it is a distance, change its sign.")


@dataclass(frozen=True)
class Delta(Kernel):
    """1 where two rows are equal, and 0 elsewhere. On categories, the sample score is the quadratic (Brier) score."""

    bounded: ClassVar[bool] = True

    @property
    def height(self) -> float:
        """The value between two rows of one category."""
        return 1.0

    def categories(self, points: Array) -> Array:
        """The category of each point, as (row, column). Subclasses may put different points in one category."""
        return points

    def seconds_per_pair(self, features: int) -> float:
        return 4e-12 * features

    def matrix(self, x: Array, y: Array) -> Array:
        x_numbers, y_numbers = self._number_categories(x, y)
        return np.where(x_numbers[:, None] == y_numbers, self.height, 0.0)[None]

    def diagonal(self, x: Array) -> Array:
        return np.full(len(x), self.height)

    def paired(self, x: Array, y: Array, x_rows: Array, y_rows: Array) -> Array:
        is_equal = (self.categories(x[x_rows]) == self.categories(y[y_rows])).all(axis=1)
        return np.where(is_equal, self.height, 0.0)[None]

    def sums_at(
        self,
        points: Array,
        sources: Array,
        weights: Array,
        spans: Spans | None = None,
        precision: Precision = "float64",
    ) -> Array:
        point_numbers, source_numbers = self._number_categories(points, sources)
        weights = self.height * weights
        count = len(sources)
        if spans is None:
            return np.bincount(source_numbers, weights, len(points) + count)[None, point_numbers]
        # In order of category and then of row, a point's partners are one run of the sources.
        order = source_numbers.argsort(kind="stable")
        keys = source_numbers[order] * count + order
        weight_before = np.concatenate([[0], weights[order].cumsum()])
        first = keys.searchsorted(point_numbers * count + spans.first.clip(0, count))
        last = keys.searchsorted(point_numbers * count + spans.last.clip(0, count))
        return np.asarray(weight_before[np.maximum(first, last)] - weight_before[first])[None]

    def _number_categories(self, x: Array, y: Array) -> tuple[Array, Array]:
        """A number for the category of each row of x and of y."""
        numbers = number_equal_rows(np.concatenate([self.categories(x), self.categories(y)]))
        return numbers[: len(x)], numbers[len(x) :]


def number_equal_rows(rows: Array) -> Array:
    """A number for each row of a matrix, which only equal rows share. All are below the count of rows."""
    has_one_column = rows.shape[1] == 1
    if has_one_column and rows.dtype.kind == "i" and len(rows) and rows.min() >= 0 and rows.max() < len(rows):
        return rows[:, 0].astype(np.int64)
    order = rows[:, 0].argsort() if has_one_column else np.lexsort(rows.T)
    ordered = rows[order]
    numbers = np.zeros(len(rows), np.int64)
    numbers[order[1:]] = (ordered[1:] != ordered[:-1]).any(axis=1).cumsum()
    return numbers


def _blocks(data: Array, span: slice, most: int = _MOST_BLOCK_ROWS) -> list[slice]:
    """Slices of the span that are small enough to pass to a user's function."""
    if span.stop <= span.start:
        return []
    return slices_up_to(span, min(most, (_MOST_BLOCK_VALUES / data.shape[1]) ** 0.5))


def _span_all_sources(points: Array, sources: Array) -> Spans:
    return Spans(np.zeros(len(points), np.int64), np.full(len(points), len(sources)))
