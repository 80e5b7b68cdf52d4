"""Where real reports come from, and the batches in which they are read."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box, Source, even_slice, is_lazy, parts_of, slices_up_to
from distscore.engine.plan import Inputs, unit_seconds
from distscore.io.stored import chunk_box

BATCH = 2**15
_VALUES_IN_A_BOX = 2**19
SECONDS_PER_REPORT = 2e-8


class ReportBatch(NamedTuple):
    reports: Array  # probabilities, or rows of them
    strata: Array  # the number of each report's stratum
    repeats: Array | None = None  # how often each was reported, if not once

    def where(self, is_chosen: Array) -> "ReportBatch":
        repeats = None if self.repeats is None else self.repeats[is_chosen]
        return ReportBatch(self.reports[is_chosen], self.strata[is_chosen], repeats)


class Reports(ABC):
    """A source of reports, divided into units. It travels with every task, so it holds no data."""

    @property
    @abstractmethod
    def units(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def at_once(self) -> int:
        """How many reports are in memory together."""
        return BATCH

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return ()

    @abstractmethod
    def batches(self, unit: int, inputs: Inputs) -> Iterator[ReportBatch]: ...


class ArrayReports(Reports):
    """The input "reports", in which each position along the `kept` axes is a stratum. A unit is a run of boxes."""

    def __init__(self, array: Source, kept: Sequence[int] = (), outcome_axis: int | None = None) -> None:
        self.shape = array.shape
        self.kept = kept
        self.outcome_axis = outcome_axis
        self._box_shape = _choose_box_shape(array, outcome_axis)
        self._counts = [parts_of(size, side) for size, side in zip(self.shape, self._box_shape, strict=True)]

    @property
    def units(self) -> int:
        boxes = prod(self._counts)
        box_seconds = max(prod(self._box_shape), _VALUES_IN_A_BOX) * SECONDS_PER_REPORT
        return parts_of(boxes, unit_seconds(boxes * box_seconds) / box_seconds)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def at_once(self) -> int:
        return prod(self._box_shape)

    def boxes(self, unit: int) -> Iterator[Box]:
        run = even_slice(prod(self._counts), self.units, unit)
        return (self._box(np.unravel_index(number, self._counts)) for number in range(run.start, run.stop))

    def boxes_along(self, axes: Collection[int]) -> Iterator[Box]:
        """Enough boxes to cover every position along these axes."""
        return map(self._box, np.ndindex(*(count if axis in axes else 1 for axis, count in enumerate(self._counts))))

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return (("reports", box) for box in self.boxes(unit))

    def batches(self, unit: int, inputs: Inputs) -> Iterator[ReportBatch]:
        for box in self.boxes(unit):
            reports = np.asarray(inputs["reports"][box])
            strata = np.broadcast_to(self.strata(box, inputs), reports.shape)
            if self.outcome_axis is None:
                reports, strata = reports.ravel(), strata.reshape(-1)
            else:
                reports = np.moveaxis(reports, self.outcome_axis, -1).reshape(-1, self.shape[self.outcome_axis])
                strata = strata.take(0, self.outcome_axis).ravel()
            for span in slices_up_to(slice(0, len(reports)), BATCH / prod(reports.shape[1:])):
                yield ReportBatch(reports[span].astype(np.float64, copy=False), strata[span])

    def strata(self, box: Box, inputs: Inputs) -> Array:
        """The stratum of each report in the box, in an array that broadcasts to its shape."""
        numbers = np.array(0)
        for axis in self.kept:
            numbers = numbers * self.shape[axis] + positions_along(box, axis)
        return numbers

    def _box(self, index: Sequence[Any]) -> Box:
        return chunk_box(tuple(map(int, index)), self._box_shape, self.shape)


def positions_along(box: Box, axis: int) -> Array:
    """The box's positions along one axis, in an array that broadcasts to its shape."""
    later_axes = len(box) - axis - 1
    return np.arange(box[axis].start, box[axis].stop).reshape((-1,) + (1,) * later_axes)


def _choose_box_shape(array: Any, whole_axis: int | None) -> tuple[int, ...]:
    """The shape of a box: that of a lazy array's blocks, or else as much of the last axes as is small enough."""
    tile = list(array.chunksize if is_lazy(array) else array.shape)
    for axis, size in enumerate(array.shape):
        if axis == whole_axis:
            tile[axis] = size
        elif not is_lazy(array):
            tile[axis] = min(size, max(1, _VALUES_IN_A_BOX * size // prod(tile)))
    return tuple(tile)
