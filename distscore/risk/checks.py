"""Checks on the numbers that users give."""

from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from distscore.arrays import Array, unmasked
from distscore.errors import InputError

SLACK = 1e-6  # what float32 or a spreadsheet does to a probability


def number(name: str, value: Any, least: float = -inf, most: float = inf) -> float:
    if isinstance(value, Real) and isfinite(value) and least <= float(value) <= most:
        return float(value)
    span = f" from {least:g} to {most:g}" if most < inf else f" of at least {least:g}" if least > -inf else ""
    raise InputError(f"{name} must be a finite number{span}, not {value!r:.80}.")


def whole_number(name: str, value: Any, least: int, most: float = inf) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if is_whole and least <= value <= most:
        return int(value)
    span = f"from {least} to {most:,}" if most < inf else f"of at least {least}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r:.80}.")


def reals(name: str, data: Any) -> Array:
    try:
        return unmasked(data).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number or a rectangular array of numbers, not {data!r:.80}.") from error


def require_probabilities(what: str, values: Array) -> None:
    """NaN passes."""
    if (outside := (values < 0) | (values > 1)).any():
        value = values[outside].flat[0]
        hint = " Divide percentages by 100." if 1 + SLACK < value <= 100 else ""
        raise InputError(f"A {what} must be a probability from 0 to 1, not {float(value)!r}.{hint}")


def normalised(what: str, vectors: Array) -> Array:
    """Probability vectors along the last axis, which must already sum to 1 but for rounding."""
    if vectors.shape[-1] < 2:
        raise InputError(f"A {what} along outcome_dim needs at least two outcomes, and this has {vectors.shape[-1]}.")
    require_probabilities(what, vectors)
    totals = vectors.sum(axis=-1, keepdims=True)
    if (wrong := abs(totals - 1) > SLACK).any():
        raise InputError(
            f"A {what} must sum to 1 over its outcomes, and one sums to {totals[wrong][0]:.8g}. "
            "Check outcome_dim, or divide each by its sum."
        )
    return np.asarray(vectors / totals)
