"""The stages that sum functions of real reports, by stratum: a group's reports under one stake and wealth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box, Source, even_slice, is_lazy, parts_of, slices_up_to
from distscore.core.errors import InputError
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, added, unit_seconds
from distscore.io.stored import chunk_box
from distscore.risk.estimators.transforms import Estimator, Transform, size_class
from distscore.risk.forecaster.binary import logit
from distscore.risk.forecaster.rules import Rule
from distscore.risk.probabilities import normalised, require_probabilities

BATCH = 2**15
_BOX = 2**19
_SECONDS_PER_REPORT = 2e-8


class Batch(NamedTuple):
    reports: Array  # probabilities, or rows of them
    strata: Array
    repeats: Array | None = None  # how often each was reported, if not once

    def where(self, chosen: Array) -> "Batch":
        return Batch(*(part if part is None else part[chosen] for part in self))  # type: ignore[arg-type]


class Reports(ABC):
    """Where the reports are. It travels with every task."""

    @property
    @abstractmethod
    def units(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def at_once(self) -> int:
        """How many are in memory together."""
        return BATCH

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return ()

    @abstractmethod
    def batches(self, unit: int, inputs: Inputs) -> Iterator[Batch]: ...


class ArrayReports(Reports):
    """The input "reports", in which each position along the `kept` axes is a stratum. A unit is a run of boxes."""

    def __init__(self, array: Source, kept: Sequence[int] = (), outcome_axis: int | None = None) -> None:
        self.shape, self.kept, self.outcome_axis = array.shape, kept, outcome_axis
        self._tile = _tile(array, outcome_axis)
        self._counts = [parts_of(size, side) for size, side in zip(self.shape, self._tile, strict=True)]

    @property
    def units(self) -> int:
        boxes, each = prod(self._counts), max(prod(self._tile), _BOX) * _SECONDS_PER_REPORT
        return parts_of(boxes, unit_seconds(boxes * each) / each)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def at_once(self) -> int:
        return prod(self._tile)

    def boxes(self, unit: int) -> Iterator[Box]:
        run = even_slice(prod(self._counts), self.units, unit)
        return (self._box(np.unravel_index(number, self._counts)) for number in range(run.start, run.stop))

    def boxes_along(self, axes: Collection[int]) -> Iterator[Box]:
        """Enough boxes to cover every position along these axes."""
        return map(self._box, np.ndindex(*(count if axis in axes else 1 for axis, count in enumerate(self._counts))))

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return (("reports", box) for box in self.boxes(unit))

    def batches(self, unit: int, inputs: Inputs) -> Iterator[Batch]:
        for box in self.boxes(unit):
            reports = np.asarray(inputs["reports"][box])
            strata = np.broadcast_to(self.strata(box, inputs), reports.shape)
            if self.outcome_axis is None:
                reports, strata = reports.ravel(), strata.reshape(-1)
            else:
                reports = np.moveaxis(reports, self.outcome_axis, -1).reshape(-1, self.shape[self.outcome_axis])
                strata = strata.take(0, self.outcome_axis).ravel()
            for span in slices_up_to(slice(0, len(reports)), BATCH / prod(reports.shape[1:])):
                yield Batch(reports[span].astype(np.float64, copy=False), strata[span])

    def strata(self, box: Box, inputs: Inputs) -> Array:
        """Broadcasts to the shape of the box."""
        numbers = np.array(0)
        for axis in self.kept:
            numbers = numbers * self.shape[axis] + positions_along(box, axis)
        return numbers

    def _box(self, index: Sequence[Any]) -> Box:
        return chunk_box(tuple(map(int, index)), self._tile, self.shape)


def positions_along(box: Box, axis: int) -> Array:
    return np.arange(box[axis].start, box[axis].stop).reshape(-1, *[1] * (len(box) - axis - 1))


def _tile(array: Any, whole_axis: int | None) -> tuple[int, ...]:
    """The shape of a box: that of a lazy array's blocks, or else as much of the last axes as is small enough."""
    tile = list(array.chunksize if is_lazy(array) else array.shape)
    for axis, size in enumerate(array.shape):
        if axis == whole_axis:
            tile[axis] = size
        elif not is_lazy(array):
            tile[axis] = min(size, max(1, _BOX * size // prod(tile)))
    return tuple(tile)


@dataclass(frozen=True)
class Tally(Stage):
    """Counts the reports, and sums any `terms`. A state's arrays have a column for each stratum from "first" on."""

    reports: Reports
    rule: Rule
    strata: int
    omits: bool = True

    @property
    def name(self) -> str:
        return "count reports"

    @property
    def units(self) -> int:
        return self.reports.units

    @property
    def seconds(self) -> float:
        return self.reports.size * _SECONDS_PER_REPORT

    @property
    def memory(self) -> int:
        return 32 * self.reports.at_once + 128 * 2**20

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.reports.reads(unit)

    def summer(self, known: StageResults) -> Callable[[Batch, Callable[[Array], Array]], PartialResult]:
        """A function of a batch, and of a function that sums one term for each of its reports by stratum."""
        return lambda batch, total: {}

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        summer = self.summer(known)
        return reduce(self.merge, (self._summed(batch, summer) for batch in self.reports.batches(unit, inputs)))

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        first, largest = min(earlier["first"], later["first"]), max(earlier["largest"], later["largest"])
        width = int(max(state["first"] + state["count"].shape[-1] for state in (earlier, later)) - first)
        earlier, later = _widened(earlier, int(first), width), _widened(later, int(first), width)
        return added(earlier, later) | {"first": first, "largest": largest}

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        return _widened(merged, 0, self.strata)

    def _summed(
        self, batch: Batch, summer: Callable[[Batch, Callable[[Array], Array]], PartialResult]
    ) -> PartialResult:
        first, last = batch.strata.min(), batch.strata.max()
        given, batch = _totaller(batch, first, last)(np.ones(len(batch.strata))), self.chosen(batch)
        total = _totaller(batch, first, last)
        count = total(np.ones(len(batch.strata)))
        extent = {"first": np.asarray(first), "largest": np.asarray(batch.reports.max(initial=0))}
        return extent | {"count": count, "omitted": given - count} | summer(batch, total)

    def chosen(self, batch: Batch) -> Batch:
        """The reports that count, once they are seen to be valid."""
        if batch.reports.ndim == 1:
            require_probabilities("report", batch.reports)
        else:
            batch = batch._replace(reports=normalised("report", batch.reports))
        self.rule.require_allowed(batch.reports)
        is_missing = np.isnan(batch.reports if batch.reports.ndim == 1 else batch.reports[:, 0])
        if not is_missing.any():
            return batch
        if not self.omits:
            raise InputError('A report is NaN. Leave such reports out with nan_policy="omit".')
        return batch.where(~is_missing)


def _totaller(batch: Batch, first: int, last: int) -> Callable[[Array], Array]:
    offsets = batch.strata - first if last > first else None

    def total(terms: Array) -> Array:
        terms = terms if batch.repeats is None else terms * batch.repeats
        return terms.sum(keepdims=True) if offsets is None else np.bincount(offsets, terms, last - first + 1) * 1.0

    return total


def _widened(state: PartialResult, first: int, width: int) -> PartialResult:
    start, widened = int(state["first"]) - first, dict(state)
    for name, sums in state.items():
        if sums.ndim:
            widened[name] = np.zeros((*sums.shape[:-1], width))
            widened[name][..., start : start + sums.shape[-1]] = sums
    return widened


class Estimating(Tally):
    """Sums what `Estimator.estimates` needs, for several estimators, under the keys "0", "1" and so on."""

    @abstractmethod
    def estimators(self, known: StageResults) -> Sequence[Sequence[Estimator]]:
        """Each estimator, as it is under each condition."""

    @abstractmethod
    def situations(self, strata: Array, known: StageResults) -> tuple[Array, Array]:
        """The condition of each of these strata, and the size of its group. Either may be one number for all."""

    def summer(self, known: StageResults) -> Callable[[Batch, Callable[[Array], Array]], PartialResult]:
        estimators = self.estimators(known)

        @cache
        def transform(number: int, condition: int, size: int) -> Transform:
            return estimators[number][condition].transform(size)

        def sums(batch: Batch, total: Callable[[Array], Array]) -> PartialResult:
            logits, parts, state = logit(batch.reports), list(self._parts(batch.strata, known)), {}
            count = total(np.ones(len(logits)))
            for number in range(len(estimators)):
                values = [transform(number, *situation)(logits[rows]) for situation, rows in parts]
                terms = values[0] if len(parts) == 1 else np.empty((len(values[0]), len(logits)))
                for (_, rows), part in zip(parts, values, strict=True) if len(parts) > 1 else ():
                    terms[:, rows] = part
                state[str(number)] = np.stack([count, total(terms[0] ** 2), *map(total, terms)])
            return state

        return sums

    def _parts(self, strata: Array, known: StageResults) -> Iterator[tuple[tuple[int, int], Array | slice]]:
        """The reports that share a transform."""
        conditions, sizes = self.situations(strata, known)
        sizes = size_class(sizes)
        choices = [np.unique(values).tolist() or [0] for values in (conditions, sizes)]
        for condition, size in product(*choices):
            if len(choices[0]) == len(choices[1]) == 1:
                yield (condition, size), slice(None)
            elif len(rows := np.flatnonzero((conditions == condition) & (sizes == size))):
                yield (condition, size), rows
