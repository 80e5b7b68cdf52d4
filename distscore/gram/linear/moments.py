"""The polynomial kernel by moments.

With z = (√scale x, √offset), the kernel is (z·z')^a (z·z')^b, where a + b is the degree. Each factor is an inner
product of monomials, so the moments of a block are one matrix product.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb, factorial, inf, prod
from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.gram.linear.expansion import Expansion, Extent, Workload
from distscore.kernels.kernels import Kernel, Polynomial

_MOST_MOMENTS = 2**22
_HIGHEST_DEGREE = 10
_CACHED_VALUES = 2**16
_FEWEST_ROWS = 256
# A row's pair with itself is subtracted from the sums, so it must not dwarf them.
_MOST_DIAGONAL_PER_ROW = 100


class _Monomials(NamedTuple):
    """The monomials of one degree, scaled so that their inner product is that of the variables to that power."""

    factors: Array  # each monomial's variables, as (factor, monomial)
    scales: Array  # the root of each multinomial coefficient, as (monomial, 1)

    @classmethod
    def of_degree(cls, degree: int, variables: int) -> Self:
        factors = np.array(list(combinations_with_replacement(range(variables), degree))).T
        # Equal factors are adjacent, so the running counts of repeats multiply to the factorials of the exponents.
        repeats = np.ones(factors.shape)
        for at in range(1, degree):
            repeats[at] = np.where(factors[at] == factors[at - 1], repeats[at - 1] + 1, 1)
        return cls(factors, np.sqrt(factorial(degree) / repeats.prod(axis=0))[:, None])

    def evaluate(self, variables: Array) -> Array:
        """From (variable, row) to (monomial, row)."""
        values: Array = variables[self.factors[0]]
        for factor in self.factors[1:]:
            values *= variables[factor]
        values *= self.scales
        return values


class MomentExpansion(Expansion):
    """A sketch is the weighted sum of the products of each monomial of degree a with each of degree b."""

    method_name = "moments"

    def __init__(self, kernel: Polynomial, features: int) -> None:
        rates, offset, degree = kernel.formula(features)
        self._scale = float(rates[0])
        self._offset = offset
        self._variables = features + 1
        self._degrees = (degree - degree // 2, degree // 2)
        self._shape = tuple(comb(features + part, part) for part in self._degrees)
        self.size = prod(self._shape)

    @staticmethod
    def least_seconds(kernel: Kernel, load: Workload) -> float:
        if type(kernel) is not Polynomial or kernel.degree > _HIGHEST_DEGREE:
            return inf
        moments = MomentExpansion(kernel, load.features)
        return moments.seconds(load) if moments.size <= _MOST_MOMENTS else inf

    @staticmethod
    def coordinates(kernel: Kernel, points: Array) -> Array:
        return kernel.diagonal(points).clip(max=np.finfo(float).max)[:, None]

    @classmethod
    def fit(cls, kernel: Kernel, extent: Extent, load: Workload) -> Self | None:
        assert isinstance(kernel, Polynomial)
        is_tame = extent.high[0] / (_MOST_DIAGONAL_PER_ROW * load.rows_per_group) <= extent.middle[0]
        return cls(kernel, load.features) if is_tame else None

    def seconds(self, load: Workload) -> float:
        factors = sum(count * (degree + 1) for count, degree in zip(self._shape, self._degrees, strict=True))
        per_call = 1e-4 + 3e-9 * self.size + 2e-6 * self._shape[0]
        return load.rows * (1e-8 + 1e-9 * factors + 4e-11 * self.size) + load.calls * per_call

    def sketch(self, points: Array, weights: Array) -> Array:
        moments = np.zeros(self._shape)
        for part, left, right in self._monomials(points):
            moments += left @ (right * weights[part]).T
        return moments.ravel()

    def table(self, sketches: Array) -> Array:
        return np.asarray(sketches @ sketches.T)[None]

    def sums_at(self, points: Array, sketch: Array) -> Array:
        moments = sketch.reshape(self._shape).T
        sums = [(moments @ left * right).sum(axis=0) for _, left, right in self._monomials(points)]
        return np.concatenate(sums)[None]

    def _monomials(self, points: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A few rows at a time: their slice, and their monomials of each of the two degrees, as (monomial, row)."""
        for part in slices_up_to(slice(0, len(points)), max(_FEWEST_ROWS, _CACHED_VALUES // self._shape[0])):
            lifted = np.full((points.shape[1] + 1, len(points[part])), self._offset**0.5)
            np.multiply(points[part].T, self._scale**0.5, out=lifted[1:], dtype=float)
            yield part, self._evaluate(lifted, self._degrees[0]), self._evaluate(lifted, self._degrees[1])

    def _evaluate(self, variables: Array, degree: int) -> Array:
        if degree == 0:
            return np.ones((1, variables.shape[1]))
        if degree == 1:
            return variables
        return self._higher_monomials[degree].evaluate(variables)

    @cached_property
    def _higher_monomials(self) -> dict[int, _Monomials]:
        """By degree, from 2 up. They are listed at first use, since the cost model needs only their number."""
        return {degree: _Monomials.of_degree(degree, self._variables) for degree in set(self._degrees) if degree >= 2}
