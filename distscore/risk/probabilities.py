"""Checks that beliefs and reports are probabilities."""

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError

SLACK = 1e-6  # what float32 or a spreadsheet does to a probability


def require_probabilities(what: str, values: Array) -> None:
    """Raise unless every value is from 0 to 1, or NaN."""
    is_outside = (values < 0) | (values > 1)
    if is_outside.any():
        value = values[is_outside].flat[0]
        hint = " Divide percentages by 100." if 1 + SLACK < value <= 100 else ""
        raise InputError(f"A {what} must be a probability from 0 to 1, not {float(value)!r}.{hint}")


def normalise_vectors(what: str, vectors: Array) -> Array:
    """Scale vectors along the last axis to sum to 1. Raise unless they already do, but for rounding."""
    if vectors.shape[-1] < 2:
        raise InputError(f"A {what} along outcome_dim needs at least two outcomes, and this has {vectors.shape[-1]}.")
    require_probabilities(what, vectors)
    totals = vectors.sum(axis=-1, keepdims=True)
    wrong = abs(totals - 1) > SLACK
    if wrong.any():
        raise InputError(
            f"A {what} must sum to 1 over its outcomes, and one sums to {totals[wrong][0]:.8g}. "
            "Check outcome_dim, or divide each by its sum."
        )
    return np.asarray(vectors / totals)
