"""A kernel written as an inner product of finitely many features, whose totals over rows are a *sketch*."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

from distscore.core.arrays import Array
from distscore.kernels.kernels import Kernel


class Extent(NamedTuple):
    """A box in an expansion's coordinates. The rows outside it, the *strays*, are kept out of the sketch."""

    low: Array
    high: Array
    middle: Array  # of all the rows
    overhang: Array  # how far outside the box a sketch may be evaluated

    def holds(self, coordinates: Array) -> Array:
        inside: Array = (coordinates[:, 0] >= self.low[0]) & (coordinates[:, 0] <= self.high[0])
        for column, low, high in list(zip(coordinates.T, self.low, self.high, strict=True))[1:]:
            inside &= (column >= low) & (column <= high)
        return inside


class Load(NamedTuple):
    features: int
    rows: float  # to sketch, or at which to evaluate
    calls: float  # in which they come
    rows_per_group: float


class Expansion(ABC):
    method: ClassVar[str]
    size: int  # of a sketch

    @staticmethod
    @abstractmethod
    def least_seconds(kernel: Kernel, load: Load) -> float:
        """The cost on the most convenient data; infinite where the expansion does not apply."""

    @staticmethod
    @abstractmethod
    def coordinates(kernel: Kernel, points: Array) -> Array:
        """What decides whether a row is a stray, as (row, coordinate)."""

    @classmethod
    @abstractmethod
    def fitted(cls, kernel: Kernel, extent: Extent, load: Load) -> Self | None:
        """None if no expansion of modest size is exact over the extent."""

    @abstractmethod
    def seconds(self, load: Load) -> float: ...

    @abstractmethod
    def sketch(self, points: Array, weights: Array) -> Array:
        """Of points within the extent."""

    @abstractmethod
    def table(self, sketches: Array) -> Array:
        """The kernel's sums between each two of the sketched groups, diagonals included: (bandwidth, group, group)."""

    @abstractmethod
    def sums_at(self, points: Array, sketch: Array) -> Array:
        """As (bandwidth, point)."""
