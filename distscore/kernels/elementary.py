"""Powers and logarithms of vectors, to within a few units in the last place. libm's are scalar calls."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from distscore.kernels.compiler import INLINE, inlined
from distscore.kernels.simd import Vector, exponent_to_low_bits, low_bits_to_exponent, maximum, where_less, zeros

LOG2_E = 1 / math.log(2)
SQRT_2 = math.sqrt(2)


def _by_precision(build: Callable[[np.finfo[Any]], Callable[[Vector], Vector]]) -> Callable[[Vector], Vector]:
    """A function for compiled code, of which `build` makes one version for float32 and one for float64."""

    def stub(x: Vector) -> Vector:
        raise TypeError(f"{build.__name__} exists in compiled code only")

    overload(stub, jit_options=INLINE, strict=False)(lambda x: build(np.finfo(x.dtype.name)))
    return stub


@inlined
def horner(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """The polynomial with these coefficients, highest power first."""
    value = x * coefficients[0] + coefficients[1]
    for power in range(2, len(coefficients)):
        value = value * x + coefficients[power]
    return value


def exp2_coefficients(degree: int) -> tuple[float, ...]:
    """The polynomial that is nearest to 2**x from -0.5 to 0.5 and exactly 1 at zero, highest power first."""
    # This is (2**x - 1) / x, in a form that does not cancel near zero.
    slope = Chebyshev.interpolate(
        lambda x: np.log(2) * np.exp2(x / 2) * np.sinc(0.5j * np.log(2) * x / np.pi).real, degree - 1, (-0.5, 0.5)
    )
    return (*map(float, slope.convert(kind=Polynomial).coef[::-1]), 1.0)


@_by_precision
def exp2(real: np.finfo[Any]) -> Callable[[Vector], Vector]:
    """2**x for x below the overflow threshold. Exactly 1 at zero, and exactly 0 on underflow."""
    coefficients = exp2_coefficients(11 if real.bits == 64 else 5)
    bias = float(real.maxexp - 1)
    # Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
    rounder = 2.0**real.nmant + bias

    def power(x: Vector) -> Vector:
        x = maximum(x, -bias)
        rounded = x + rounder
        return horner(x - (rounded - rounder), coefficients) * low_bits_to_exponent(rounded)

    return power


@_by_precision
def log2(real: np.finfo[Any]) -> Callable[[Vector], Vector]:
    """The binary logarithm of positive normal numbers, by the series of the inverse hyperbolic tangent."""
    terms = 10 if real.bits == 64 else 4
    coefficients = tuple(2 * LOG2_E / (2 * term + 1) for term in reversed(range(terms)))
    whole = 2.0**real.nmant
    rounder = whole + real.maxexp - 1

    def logarithm(x: Vector) -> Vector:
        exponent = exponent_to_low_bits(x * SQRT_2, whole) - rounder
        mantissa = x * low_bits_to_exponent(rounder - exponent)
        ratio = (mantissa - 1) / (mantissa + 1)
        return exponent + ratio * horner(ratio * ratio, coefficients)

    return logarithm


@inlined
def real_power(x: Vector, exponent: float) -> Vector:
    """x**exponent for x >= 0 and a positive exponent."""
    return where_less(0, x, exp2(exponent * log2(x)))


@inlined
def whole_power(x: Vector, exponent: int) -> Vector:
    """x**exponent, by repeated squaring."""
    value = x if exponent & 1 else zeros(x) + 1
    while exponent > 1:
        exponent >>= 1
        x = x * x
        if exponent & 1:
            value = value * x
    return value
