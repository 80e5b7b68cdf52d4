"""The kernels. Each is a frozen value; r is the Euclidean distance and h the bandwidth."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from numbers import Real
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from distscore.core.arrays import Array, slices_up_to, unmasked
from distscore.core.errors import InputError
from distscore.core.types import InMemory
from distscore.kernels import formulas, pairwise
from distscore.kernels.pairwise import LARGEST, SMALLEST, Precision, Spans

MOST_BANDWIDTHS = 1000
LADDER_RUNGS = 8  # the number of bandwidths in an aggregated test
MEDIAN_RUNG = 5  # the index of the median among them
_PAIRS_AT_ONCE = 32


class BandwidthLadder(Enum):
    """Stands for the bandwidths of an aggregated test, until they are found from the data."""

    AROUND_MEDIAN = "ladder"


Bandwidth: TypeAlias = float | Sequence[float] | Literal["median"] | BandwidthLadder


class Kernel(ABC):
    """What the sums need of a kernel. Arrays of samples are (row, feature), and results have a row per bandwidth."""

    bounded: ClassVar[bool] = False

    @property
    def bandwidths(self) -> tuple[float, ...] | None:
        """The bandwidths, where several were given and results therefore have a `bandwidth` dimension."""
        return None

    @property
    def outputs(self) -> int:
        """The number of values for each pair of rows: one for each bandwidth."""
        return len(self.bandwidths) if self.bandwidths else 1

    @property
    def needs_median(self) -> bool:
        """Whether the bandwidth has yet to be found from the data."""
        return False

    @abstractmethod
    def matrix(self, x: Array, y: Array) -> Array:
        """k(x[i], y[j]), as (bandwidth, i, j)."""

    def matrices(self, sets: Array) -> Array:
        """The matrix of each of many small sets with itself, from (set, row, feature) to (bandwidth, set, i, j)."""
        return np.stack([self.matrix(rows, rows) for rows in sets], axis=1)

    @abstractmethod
    def diagonal(self, x: Array) -> Array:
        """k(x[i], x[i]), which no bandwidth changes."""

    @abstractmethod
    def sums_at(
        self,
        points: Array,
        sources: Array,
        weights: Array,
        spans: Spans | None = None,
        precision: Precision = "float64",
    ) -> Array:
        """For each point j, the sum of weights[i] * k(sources[i], points[j]) over its span of sources, or over all."""

    def grouped_sums_at(
        self, points: Array, sources: Array, weights: Array, ends: Array, spans: Spans | None, precision: Precision
    ) -> Array:
        """`sums_at` for each run of sources that stops at one of the `ends`, as (bandwidth, run, point)."""
        sums = np.zeros((self.outputs, len(ends), len(points)))
        start = 0
        for run, stop in enumerate(ends):
            run_spans = None
            if spans is not None:
                first = (spans.first - start).clip(0, stop - start)
                last = (spans.last - start).clip(0, stop - start)
                run_spans = Spans(first, last)
            sums[:, run] = self.sums_at(points, sources[start:stop], weights[start:stop], run_spans, precision)
            start = stop
        return sums

    def paired(self, x: Array, y: Array, x_rows: Array, y_rows: Array) -> Array:
        """k(x[x_rows[i]], y[y_rows[i]]), as (bandwidth, i)."""
        parts = slices_up_to(slice(0, len(x_rows)), _PAIRS_AT_ONCE)
        return np.hstack([self.matrix(x[x_rows[part]], y[y_rows[part]]).diagonal(axis1=1, axis2=2) for part in parts])

    def seconds_per_pair(self, features: int) -> float:
        """A rough cost, for sizing units. It must not depend on the machine."""
        return 1e-9 * (0.1 + 0.015 * features + 0.25 * self.outputs)

    def __call__(self, x: InMemory, y: InMemory) -> Array:
        """The matrix of values between two sample sets that fit in memory; one for each of several bandwidths."""
        left = _as_rows(x)
        right = _as_rows(y)
        if left.shape[1] != right.shape[1]:
            raise InputError(f"x has {left.shape[1]} features and y has {right.shape[1]}.")
        if not all(np.abs(side).max() <= LARGEST for side in (left, right)):
            raise InputError(f"x and y must hold finite numbers, of magnitude up to {LARGEST:g}.")
        values = self.matrix(left, right)
        return values if self.bandwidths else values[0]


class CompiledKernel(Kernel):
    """A kernel that the compiled loops evaluate from its formula."""

    @abstractmethod
    def formula(self, features: int) -> formulas.Formula:
        """The kernel in the form that compiled code takes, for rows of so many features."""

    def matrix(self, x: Array, y: Array) -> Array:
        return pairwise.matrix(self.formula(x.shape[1]), x, y)

    def sums_at(
        self,
        points: Array,
        sources: Array,
        weights: Array,
        spans: Spans | None = None,
        precision: Precision = "float64",
    ) -> Array:
        return pairwise.sums_at(self.formula(points.shape[1]), points, sources, weights, spans, precision)

    def grouped_sums_at(
        self, points: Array, sources: Array, weights: Array, ends: Array, spans: Spans | None, precision: Precision
    ) -> Array:
        return pairwise.grouped_sums_at(self.formula(points.shape[1]), points, sources, weights, ends, spans, precision)

    def paired(self, x: Array, y: Array, x_rows: Array, y_rows: Array) -> Array:
        return pairwise.paired(self.formula(x.shape[1]), x, y, x_rows, y_rows)


@dataclass(frozen=True)
class BandwidthKernel(CompiledKernel):
    """A kernel that falls from 1 to 0 with r / h.

    The bandwidth is a number; a list of numbers, which share one pass over the distances; or "median", the median
    distance between the pooled samples.
    """

    bandwidth: Bandwidth = "median"
    bounded: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "bandwidth", _check_bandwidth(self.bandwidth))

    @property
    def bandwidths(self) -> tuple[float, ...] | None:
        return self.bandwidth if isinstance(self.bandwidth, tuple) else None

    @property
    def outputs(self) -> int:
        return LADDER_RUNGS if self.bandwidth is BandwidthLadder.AROUND_MEDIAN else super().outputs

    @property
    def needs_median(self) -> bool:
        return self.bandwidth in ("median", BandwidthLadder.AROUND_MEDIAN)

    def with_bandwidth(self, bandwidth: Bandwidth) -> Self:
        return replace(self, bandwidth=bandwidth)

    def diagonal(self, x: Array) -> Array:
        return np.ones(len(x))

    def _over_squared_bandwidth(self, numerator: float) -> Array:
        if self.needs_median:
            raise InputError(f"{self} has no values until it has data. Give the bandwidth as a number.")
        return np.asarray(numerator / np.array(self.bandwidth, ndmin=1) ** 2)


@dataclass(frozen=True)
class Gaussian(BandwidthKernel):
    """exp(-r² / 2h²)"""

    def formula(self, features: int) -> formulas.Formula:
        return formulas.GaussianFormula(self._over_squared_bandwidth(0.5))


@dataclass(frozen=True)
class Laplace(BandwidthKernel):
    """exp(-r / h)"""

    def formula(self, features: int) -> formulas.Formula:
        return formulas.LaplaceFormula(self._over_squared_bandwidth(1))


@dataclass(frozen=True)
class Matern(BandwidthKernel):
    """With s = √(2 nu) r / h: (1 + s) exp(-s) for nu = 1.5, and (1 + s + s²/3) exp(-s) for nu = 2.5."""

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.nu in (1.5, 2.5), "Matern's nu", self.nu, "1.5 or 2.5 (Laplace is the case 0.5)")

    def formula(self, features: int) -> formulas.Formula:
        return formulas.MaternFormula(self._over_squared_bandwidth(2 * self.nu), curvature=(self.nu - 1.5) / 3)


@dataclass(frozen=True)
class InverseMultiquadric(BandwidthKernel):
    """1 / √(1 + r²/h²)"""

    def formula(self, features: int) -> formulas.Formula:
        return formulas.InverseMultiquadricFormula(self._over_squared_bandwidth(1))


@dataclass(frozen=True)
class Energy(CompiledKernel):
    """-r ** exponent. With exponent 1, MMD² is the energy distance, and the kernel score is the energy score."""

    exponent: float = 1.0

    def __post_init__(self) -> None:
        valid = _is_number(self.exponent) and 0 < self.exponent < 2
        _require(valid, "Energy's exponent", self.exponent, "above 0 and below 2")

    def formula(self, features: int) -> formulas.Formula:
        formula = formulas.DistanceFormula if self.exponent == 1 else formulas.PowerFormula
        return formula(np.array([self.exponent / 2], float))

    def diagonal(self, x: Array) -> Array:
        return np.zeros(len(x))


@dataclass(frozen=True)
class Polynomial(CompiledKernel):
    """(scale * x·y + offset) ** degree. The scale defaults to 1 / features."""

    degree: int = 3
    scale: float | None = None
    offset: float = 1.0

    def __post_init__(self) -> None:
        degree = self.degree
        scale = self.scale
        offset = self.offset
        _require(_is_number(degree) and degree in range(1, 1001), "The degree", degree, "a whole number from 1 to 1000")
        _require(scale is None or (_is_number(scale) and scale > 0), "Polynomial's scale", scale, "a positive number")
        _require(_is_number(offset) and offset >= 0, "Polynomial's offset", offset, "zero or a positive number")

    def formula(self, features: int) -> formulas.PolynomialFormula:
        rates = np.array([self.scale or 1 / features], float)
        return formulas.PolynomialFormula(rates, float(self.offset), int(self.degree))

    def matrices(self, sets: Array) -> Array:
        return pairwise.values_of(self.formula(sets.shape[2]), sets @ sets.mT.copy())

    def diagonal(self, x: Array) -> Array:
        rates, offset, degree = self.formula(x.shape[1])
        with np.errstate(over="ignore"):
            return np.asarray((rates * np.einsum("ij,ij->i", x, x, dtype=float) + offset) ** degree)


KERNELS: dict[str, type[CompiledKernel]] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "matern": Matern,
    "inverse-multiquadric": InverseMultiquadric,
    "energy": Energy,
    "polynomial": Polynomial,
}


def parameters(kernel: Any) -> list[str]:
    """The names of the parameters of a kernel, or of its class."""
    return [field.name for field in fields(kernel)]


def require_kernel(kernel: object) -> None:
    _require(isinstance(kernel, Kernel), "kernel", kernel, "a kernel object, such as ds.Gaussian(1.0) or ds.Energy()")


def require_fixed_kernel(kernel: Kernel) -> None:
    """Refuse a median bandwidth. A score is proper only if its kernel is fixed before the forecast is seen."""
    require_kernel(kernel)
    if kernel.needs_median:
        raise InputError(
            "A score needs a fixed bandwidth: with the median distance, a forecast would help to choose the rule that "
            "scores it, and the score would not be proper. Give a number, such as ds.median_distance of past outcomes."
        )


def _as_rows(data: InMemory) -> Array:
    """A sample set in float64, as (row, feature)."""
    values = np.atleast_1d(unmasked(data)).astype(float)
    return values.reshape(len(values), -1)


def _check_bandwidth(given: Any) -> Bandwidth:
    """Return a valid bandwidth in a hashable form: numbers become a float, or a tuple of them."""
    if isinstance(given, str) and given == "median":
        return "median"
    if isinstance(given, BandwidthLadder):
        return given
    plain = np.asarray(given, object).tolist()
    values = plain if isinstance(plain, list) else [plain]
    valid = bool(values) and all(_is_number(value) and SMALLEST <= value <= LARGEST for value in values)
    expected = f'"median", a positive number (from {SMALLEST:g} to {LARGEST:g}) or a list of such numbers'
    _require(valid, "The bandwidth", given, expected)
    _require(len(values) <= MOST_BANDWIDTHS, "The number of bandwidths", len(values), f"at most {MOST_BANDWIDTHS:,}")
    _require(len(set(values)) == len(values), "The list of bandwidths", given, "free of repeats")
    return tuple(map(float, values)) if isinstance(plain, list) else float(plain)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _require(valid: bool, what: str, given: object, expected: str) -> None:
    if not valid:
        raise InputError(f"{what} must be {expected}, not {given!r}.")
