"""Histograms that find their own range, and still add exactly, in any order.

Bins are as wide as some power of two and start at a multiple of it, so finer bins nest in coarser ones. The width is
the least at which `BINS` of them hold all the values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array

BINS = 64


@dataclass(frozen=True)
class Histogram:
    """The least value, the greatest and the counts, along the last axis of `packed`."""

    packed: Array  # what a state holds

    @classmethod
    def of(cls, values: Array) -> Self:
        """The replications lie along the last axis, and are finite."""
        return cls(_binned(values, None, values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)))

    def __add__(self, other: "Histogram") -> "Histogram":
        centres, counts = (
            np.concatenate(pair, -1) for pair in [(self.centres, other.centres), (self.counts, other.counts)]
        )
        return Histogram(
            _binned(centres, counts, np.minimum(self._low, other._low), np.maximum(self._high, other._high))
        )

    @property
    def counts(self) -> Array:
        return self.packed[..., 2:]

    @property
    def centres(self) -> Array:
        width = _width(self._low, self._high)
        return np.asarray((self._low // width + np.arange(BINS) + 0.5) * width)

    @property
    def _low(self) -> Array:
        return self.packed[..., :1]

    @property
    def _high(self) -> Array:
        return self.packed[..., 1:2]


def _width(low: Array, high: Array) -> Array:
    finest = np.maximum(np.maximum(-low, high), 1e-200) * 2.0**-40
    width = np.ldexp(0.5, np.frexp(np.maximum((high - low) / BINS, finest))[1])
    while (is_short := high // width - low // width >= BINS).any():
        width = np.where(is_short, 2 * width, width)
    return np.asarray(width)


def _binned(values: Array, weights: Array | None, low: Array, high: Array) -> Array:
    width = _width(low, high)
    bins = np.minimum(np.floor(values / width) - low // width, BINS - 1).astype(np.intp).reshape(low.size, -1)
    flat = (bins + BINS * np.arange(low.size)[:, None]).ravel()
    counts = np.bincount(flat, None if weights is None else weights.ravel(), BINS * low.size)
    return np.concatenate([low, high, counts.reshape(*low.shape[:-1], BINS)], axis=-1)
