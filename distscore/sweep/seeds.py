"""Random streams that depend on what is simulated, and not on where in a sweep or on which machine it runs."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def random_stream(seed: int, generating: Mapping[str, Any], *position: int | str) -> np.random.Generator:
    """The generator for one block of one cell.

    Args:
        seed: The job's seed.
        generating: The cell's parameters that decide the data, and no others: cells that differ only in how they
            analyse the data then see the same draws. Any value but a number, list or mapping counts by its `str`.
        position: The block's number, and any further words that tell one of its streams from another.
    """
    text = json.dumps(_canonical([seed, generating, position]), sort_keys=True)
    return np.random.default_rng(int.from_bytes(hashlib.sha256(text.encode()).digest()))


def _canonical(value: Any) -> Any:
    """Convert a value for JSON, so that equal numbers give equal text whatever their types."""
    if isinstance(value, np.generic | np.ndarray):
        return _canonical(value.tolist())
    if isinstance(value, Mapping):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value)
