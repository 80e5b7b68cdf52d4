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
class MergeableHistogram:
    """Histograms whose least value, greatest value and counts lie along the last axis of `packed`."""

    packed: Array  # what a state holds

    @classmethod
    def of(cls, values: Array) -> Self:
        """Count finite values, whose replications lie along the last axis."""
        return cls(_count_in_bins(values, None, values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)))

    def __add__(self, other: "MergeableHistogram") -> "MergeableHistogram":
        centres = np.concatenate([self.centres, other.centres], axis=-1)
        counts = np.concatenate([self.counts, other.counts], axis=-1)
        low = np.minimum(self._low, other._low)
        high = np.maximum(self._high, other._high)
        return MergeableHistogram(_count_in_bins(centres, counts, low, high))

    @property
    def counts(self) -> Array:
        return self.packed[..., 2:]

    @property
    def centres(self) -> Array:
        width = _bin_width(self._low, self._high)
        return np.asarray((self._low // width + np.arange(BINS) + 0.5) * width)

    @property
    def _low(self) -> Array:
        return self.packed[..., :1]

    @property
    def _high(self) -> Array:
        return self.packed[..., 1:2]


def _bin_width(low: Array, high: Array) -> Array:
    """Find the least power of two at which `BINS` bins cover the range."""
    finest = np.maximum(np.maximum(-low, high), 1e-200) * 2.0**-40
    width = np.ldexp(0.5, np.frexp(np.maximum((high - low) / BINS, finest))[1])
    while True:  # bins start at a multiple of the width, so the first guess can fall short
        is_short = high // width - low // width >= BINS
        if not is_short.any():
            return np.asarray(width)
        width = np.where(is_short, 2 * width, width)


def _count_in_bins(values: Array, weights: Array | None, low: Array, high: Array) -> Array:
    width = _bin_width(low, high)
    bins = np.minimum(np.floor(values / width) - low // width, BINS - 1).astype(np.intp).reshape(low.size, -1)
    flat = (bins + BINS * np.arange(low.size)[:, None]).ravel()
    counts = np.bincount(flat, None if weights is None else weights.ravel(), BINS * low.size)
    return np.concatenate([low, high, counts.reshape(*low.shape[:-1], BINS)], axis=-1)
