# mypy: allow-untyped-decorators
"""Compiles the source of `kernels.formulas` with Triton, by giving it GPU versions of the functions that it calls."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice

from distscore.kernels.elementary import exp2_coefficients
from distscore.kernels.formulas import Formula

_EXP2_DEGREE = tl.constexpr(9)  # errs by under 4e-14 of the value
_EXP2_COEFFICIENTS = tl.constexpr(exp2_coefficients(_EXP2_DEGREE.value))
_ROUNDER = tl.constexpr(1.5 * 2.0**52)  # adding this leaves the nearest whole number in the lowest bits


@triton.jit
def high_word(x: tl.tensor) -> tl.tensor:
    """The leading 32 bits, which order positive numbers. Comparing them leaves the floating-point units free."""
    bits = x.to(tl.int32, bitcast=True) if x.dtype == tl.float32 else x.to(tl.int64, bitcast=True) >> 32
    return bits.to(tl.int32)


@triton.jit
def exp2(x: tl.tensor) -> tl.tensor:
    """2**x for x below the overflow threshold. float32 has an instruction for it."""
    if x.dtype == tl.float32:
        power = tl.exp2(x)
    else:
        rounded = x + _ROUNDER
        fraction = x - (rounded - _ROUNDER)
        power = fraction * _EXP2_COEFFICIENTS[0] + _EXP2_COEFFICIENTS[1]
        for term in tl.static_range(2, _EXP2_DEGREE + 1):
            power = power * fraction + _EXP2_COEFFICIENTS[term]
        bits = power.to(tl.int64, bitcast=True) + (rounded.to(tl.int64, bitcast=True) << 52)
        underflows = high_word(x).to(tl.uint32, bitcast=True) > 0xC08FE000  # the leading bits of -1020
        power = tl.where(underflows, 0, bits).to(tl.float64, bitcast=True)
    return power


@triton.jit
def sqrt(x: tl.tensor) -> tl.tensor:
    return tl.sqrt(x)


@triton.jit
def minimum(x: tl.tensor, bound: tl.constexpr) -> tl.tensor:
    return tl.where(x < bound, x, bound)


@triton.jit
def real_power(x: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    logarithm = libdevice.fast_log2f(x) if x.dtype == tl.float32 else tl.log2(x)
    return tl.where(x > 0, exp2(exponent * logarithm), 0)


@triton.jit
def whole_power(x: tl.tensor, exponent: tl.constexpr) -> tl.tensor:
    if exponent == 1:
        power = x
    elif exponent % 2:
        power = x * whole_power(x, exponent - 1)
    else:
        power = whole_power(x * x, exponent // 2)
    return power


_NAMES = {
    "Vector": tl.tensor,
    "exp2": exp2,
    "sqrt": sqrt,
    "minimum": minimum,
    "real_power": real_power,
    "whole_power": whole_power,
}


@cache
def compiled_value(value: Callable[..., Any]) -> Any:
    """A formula's `value` method as a Triton function."""
    constants = {name: tl.constexpr(number) for name, number in value.__globals__.items() if isinstance(number, float)}
    return triton.jit(FunctionType(value.__code__, {"__name__": __name__, **constants, **_NAMES}))


def with_constants(formula: Formula, rates: Any) -> Any:
    """The formula as an argument of the loop. Triton would round a parameter that is not a constant to float32."""
    return type(formula)(rates, *map(tl.constexpr, formula[1:]))
