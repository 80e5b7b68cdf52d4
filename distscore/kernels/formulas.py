"""Each kernel's formula, written once, on vectors.

A formula maps a pair's *measure* to the kernel's value. The measure is the squared distance, except for
`PolynomialFormula`, where it is the inner product. `rates` holds one number for each bandwidth, so that they all
share the measures. Formulas are named tuples because numba compiles, and caches, a loop for each such type.
"""

from typing import NamedTuple, TypeAlias

from distscore.core.arrays import Array
from distscore.kernels.compiler import polymorphic
from distscore.kernels.elementary import LOG2_E, exp2, real_power, whole_power
from distscore.kernels.simd import Vector, minimum, sqrt

# Beyond this many length scales a Matérn kernel is zero. Stopping here keeps 0 * inf out of its formula.
_MATERN_REACH = 1000.0


class GaussianFormula(NamedTuple):
    rates: Array

    def value(self, squared: Vector, rate: float) -> Vector:
        return exp2(squared * (-LOG2_E * rate))


class LaplaceFormula(NamedTuple):
    rates: Array

    def value(self, squared: Vector, rate: float) -> Vector:
        return exp2(sqrt(squared * rate) * -LOG2_E)


class MaternFormula(NamedTuple):
    rates: Array
    curvature: float

    def value(self, squared: Vector, rate: float) -> Vector:
        scaled = minimum(sqrt(squared * rate), _MATERN_REACH)
        return (1 + scaled * (1 + self.curvature * scaled)) * exp2(scaled * -LOG2_E)


class InverseMultiquadricFormula(NamedTuple):
    rates: Array

    def value(self, squared: Vector, rate: float) -> Vector:
        return 1 / sqrt(1 + squared * rate)


class DistanceFormula(NamedTuple):
    rates: Array

    def value(self, squared: Vector, rate: float) -> Vector:
        return -sqrt(squared)


class PowerFormula(NamedTuple):
    rates: Array

    def value(self, squared: Vector, rate: float) -> Vector:
        return -real_power(squared, rate)


class PolynomialFormula(NamedTuple):
    rates: Array
    offset: float
    degree: int

    def value(self, product: Vector, rate: float) -> Vector:
        return whole_power(product * rate + self.offset, self.degree)


Formula: TypeAlias = (
    GaussianFormula
    | LaplaceFormula
    | MaternFormula
    | InverseMultiquadricFormula
    | DistanceFormula
    | PowerFormula
    | PolynomialFormula
)


@polymorphic
def value(formula: Formula, measure: Vector, rate: float) -> Vector:
    return formula.value(measure, rate)
