"""Equal bins between two limits, and the kernel whose sample score is their quadratic score."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.kernels.custom import Delta

if TYPE_CHECKING:
    from distscore.core.types import InMemory


@dataclass(frozen=True)
class Bins(Delta):
    """One over a bin's volume where two rows share a bin, and 0 elsewhere. The end bins also take what lies beyond."""

    counts: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    bounded: ClassVar[bool] = False  # the flag promises values of at most 1

    @classmethod
    def of(cls, bins: InMemory, limits: InMemory, features: int) -> Self:
        counts = checks.check_whole("The number of bins", bins)
        ends = checks.check_finite("The limits", limits)
        if counts.shape not in ((), (features,)) or ends.shape not in ((2,), (features, 2)):
            raise InputError(f"Give one number of bins and one pair of limits, or one for each of {features} features.")
        counts = np.broadcast_to(counts, features)
        low, high = np.broadcast_to(ends, (features, 2)).T
        if (low >= high).any():
            raise InputError(f"The limits must be (low, high), with low below high, not {limits!r}.")
        if np.log2(counts).sum() > 62 or abs(np.log10((high - low) / counts).sum()) > 100:
            raise InputError("There are over 2⁶² bins, or their volume is beyond 1e±100. Use fewer bins or features.")
        return cls(tuple(counts.tolist()), tuple(low.tolist()), tuple(high.tolist()))

    @property
    def height(self) -> float:
        return float(np.prod(self.counts / np.subtract(self.high, self.low)))

    def categories(self, points: Array) -> Array:
        """Each row's bin, as (row, 1)."""
        numbers = np.zeros(len(points), np.int64)
        for values, count, low, high in zip(points.T, self.counts, self.low, self.high, strict=True):
            # Multiplying first keeps a round value that lies on an edge in the bin above it.
            place = (values.clip(np.float64(low), np.float64(high)) - low) * count / (high - low)
            numbers = numbers * count + np.minimum(place.astype(np.int64), count - 1)
        return numbers[:, None]
