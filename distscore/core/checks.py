"""Checks of the numbers that users pass. Each returns what it has checked, in the form that the package uses."""

from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from distscore.core.arrays import Array, is_lazy, unmasked
from distscore.core.errors import InputError


def number(name: str, value: Any, least: float = -inf, most: float = inf) -> float:
    """A finite real number within the bounds."""
    value = _unwrapped(value)
    if isinstance(value, Real) and isfinite(value) and least <= float(value) <= most:
        return float(value)
    if most < inf:
        span = f" from {least:g} to {most:g}"
    elif least > -inf:
        span = f" of at least {least:g}"
    else:
        span = ""
    raise InputError(f"{name} must be a finite number{span}, not {value!r:.80}.")


def whole_number(name: str, value: Any, least: int, most: float = inf) -> int:
    """An integer within the bounds. A float that is whole, such as 1e6, is accepted."""
    value = _unwrapped(value)
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if is_whole and not isinstance(value, bool) and least <= value <= most:
        return int(value)
    span = f"from {least} to {most:,}" if most < inf else f"of at least {least}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r:.80}.")


def seed_of(given: Any) -> int:
    return whole_number("The seed", given, 0)


def numbers(name: str, data: Any) -> Any:
    """An array of real numbers. A lazy array stays lazy, and anything else becomes a NumPy array."""
    if is_lazy(data):
        if np.isnan(data.shape).any():
            raise InputError(f"{name} has chunks of unknown size. Call its compute_chunk_sizes() first.")
        values = data
    else:
        try:
            values = unmasked(data)
            if values.dtype == object and values.ndim:
                values = values.astype(float)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
    if values.dtype.kind not in "biuf":
        if not values.ndim:
            raise InputError(f"{name} must be a number or an array of numbers, not {data!r:.80}.")
        raise InputError(f"{name} must hold real numbers, not values of type {values.dtype}.")
    return values


def reals(name: str, data: Any) -> Array:
    """A NumPy array of float64."""
    return np.asarray(numbers(name, data), float)


def require_not_empty(name: str, shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise InputError(f"{name} is empty: its shape is {shape}.")


def _unwrapped(value: Any) -> Any:
    """The Python number in an array of no dimensions."""
    return np.asarray(value).item() if getattr(value, "shape", None) == () else value
