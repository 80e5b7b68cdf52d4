"""Histograms whose bins are fixed before the run, so that the counts of blocks add."""

import numpy as np

from distscore.arrays import Array


def counts(values: Array, low: float | Array, high: float | Array, bins: int) -> Array:
    """Counts along the last axis, in equal bins from `low` to `high`. The end bins also take whatever lies beyond."""
    start, stop = np.expand_dims(low, -1), np.expand_dims(high, -1)
    chosen = np.clip((values - start) * (bins / (stop - start)), 0, bins - 1).astype(np.intp)
    rows = chosen.reshape(-1, values.shape[-1])
    flat = (rows + bins * np.arange(len(rows))[:, None]).ravel()
    return np.bincount(flat, minlength=bins * len(rows)).reshape(*chosen.shape[:-1], bins).astype(np.float64)


def centres(low: float | Array, high: float | Array, bins: int) -> Array:
    start, stop = np.expand_dims(low, -1), np.expand_dims(high, -1)
    return np.asarray(start + (stop - start) * (np.arange(bins) + 0.5) / bins)
