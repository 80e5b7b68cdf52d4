"""Moments of Monte Carlo replications, which merge without losing digits, and the statistics that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array


@dataclass(frozen=True)
class RunningMoments:
    """The count, the mean and the sums of the second to fourth powers about the mean, along the last axis of `packed`.

    Each statistic comes with its Monte Carlo standard error, which is NaN for a single replication.
    """

    packed: Array  # what a state holds

    @classmethod
    def of(cls, values: Array) -> Self:
        """Take the moments of values whose replications lie along the last axis."""
        mean = values.mean(axis=-1, dtype=np.float64)
        offsets = values - mean[..., None]
        squares = offsets * offsets
        sums = [powers.sum(axis=-1) for powers in (squares, squares * offsets, squares * squares)]
        return cls(np.stack([np.full_like(mean, values.shape[-1]), mean, *sums], axis=-1))

    def __add__(self, other: "RunningMoments") -> "RunningMoments":
        count = self.count + other.count
        mean = self._mean + (other._mean - self._mean) * (other.count / count)
        sums = self._sums_about(mean) + other._sums_about(mean)
        return RunningMoments(np.stack([count, mean, *sums], axis=-1))

    @property
    def count(self) -> Array:
        return self.packed[..., 0]

    def mean(self) -> tuple[Array, Array]:
        return self._mean, np.sqrt(self._variance / self.count)

    def standard_deviation(self) -> tuple[Array, Array]:
        return _root_with_error(self._variance, self._error_of_mean_square(self._mean))

    def root_mean_square(self) -> tuple[Array, Array]:
        """The root mean square about zero, which is the RMSE where the values are errors."""
        zero = np.zeros_like(self._mean)
        return _root_with_error(self._sums_about(zero)[0] / self.count, self._error_of_mean_square(zero))

    @property
    def _mean(self) -> Array:
        return self.packed[..., 1]

    @property
    def _degrees_of_freedom(self) -> Array:
        return np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def _variance(self) -> Array:
        return np.asarray(self.packed[..., 2] / self._degrees_of_freedom)

    def _sums_about(self, centre: Array) -> Array:
        """The sums of the second, third and fourth powers about another centre than the mean."""
        count, mean, second, third, fourth = np.moveaxis(self.packed, -1, 0)
        gap = mean - centre
        return np.stack([
            second + count * gap**2,
            third + 3 * gap * second + count * gap**3,
            fourth + 4 * gap * third + 6 * gap**2 * second + count * gap**4,
        ])  # fmt: skip

    def _error_of_mean_square(self, centre: Array) -> Array:
        count, mean, second, third, fourth = np.moveaxis(self.packed, -1, 0)
        gap = mean - centre
        scatter = fourth - second**2 / count + 4 * gap * third + 4 * gap**2 * second  # of the squares about the centre
        return np.asarray(np.sqrt(np.maximum(scatter, 0) / (self._degrees_of_freedom * count)))


def _root_with_error(square: Array, error: Array) -> tuple[Array, Array]:
    """Take a square root, and carry its standard error along by the delta method."""
    root = np.sqrt(square)
    return root, error / np.where(root > 0, 2 * root, 1)
