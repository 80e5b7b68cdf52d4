"""A kernel written as an inner product of finitely many features, whose totals over rows are a *sketch*."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

from distscore.core.arrays import Array
from distscore.kernels.kernels import Kernel


class Extent(NamedTuple):
    """A box in an expansion's coordinates. The rows outside it, the *outliers*, are kept out of the sketch."""

    low: Array
    high: Array
    middle: Array  # roughly the median of all the rows
    overhang: Array  # how far outside the box a sketch may be evaluated

    def contains(self, coordinates: Array) -> Array:
        """Whether each row lies in the box. Going by columns is much faster than reducing along short rows."""
        is_inside: Array = (coordinates[:, 0] >= self.low[0]) & (coordinates[:, 0] <= self.high[0])
        for axis in range(1, len(self.low)):
            column = coordinates[:, axis]
            is_inside &= (column >= self.low[axis]) & (column <= self.high[axis])
        return is_inside


class Workload(NamedTuple):
    """How much an expansion will be asked to do, for estimates of its cost."""

    features: int
    rows: float  # to sketch, or at which to evaluate
    calls: float  # over which those rows are spread
    rows_per_group: float


class Expansion(ABC):
    """One kernel's features, exact within one extent."""

    method_name: ClassVar[str]
    size: int  # about how many values a sketch has

    @staticmethod
    @abstractmethod
    def least_seconds(kernel: Kernel, load: Workload) -> float:
        """The cost on the most convenient data; infinite where the expansion does not apply."""

    @staticmethod
    @abstractmethod
    def coordinates(kernel: Kernel, points: Array) -> Array:
        """The values that decide whether a row is an outlier, as (row, coordinate)."""

    @classmethod
    @abstractmethod
    def fit(cls, kernel: Kernel, extent: Extent, load: Workload) -> Self | None:
        """An expansion that is exact over the extent, or None if none of modest size is."""

    @abstractmethod
    def seconds(self, load: Workload) -> float:
        """The projected processor time."""

    @abstractmethod
    def sketch(self, points: Array, weights: Array) -> Array:
        """The weighted totals of the features of some points, which must lie within the extent."""

    @abstractmethod
    def table(self, sketches: Array) -> Array:
        """The kernel's sums between each two of the sketched groups, diagonals included: (bandwidth, group, group)."""

    @abstractmethod
    def sums_at(self, points: Array, sketch: Array) -> Array:
        """The kernel's sum over the sketched rows at each point, as (bandwidth, point)."""
