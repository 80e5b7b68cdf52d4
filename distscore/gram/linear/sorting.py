"""The stages that sum a kernel along one feature. A unit sorts one range of values, so the input need not fit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, Box, parts_of
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.devices import Cpu
from distscore.gram.draws import RowDraw
from distscore.gram.groups import GroupedRows, concatenate_rows, group_offsets
from distscore.gram.linear.fast_method import MARGIN, FastMethod, SumRequest
from distscore.gram.linear.line import LineKernel, RunSummary
from distscore.gram.median import median_needed_by, resolve_bandwidth
from distscore.gram.pairs import Between
from distscore.gram.samples import BLOCK_BYTES, Panels, RowBlock
from distscore.kernels.kernels import Kernel

RANGE_ROWS = 2**23
_FEW_RANGES = 4
_ROWS_WORTH_A_RANGE = 100_000
_DRAWS_FOR_A_RANGE = 256
_CROSS_PANEL_ROWS = 2**20

_SECONDS_TO_START = 5e-4
_SECONDS_TO_SORT_A_ROW = 4e-8
_SECONDS_TO_PASS_A_ROW = 1e-8


class SortingMethod(FastMethod):
    """Sorts the rows by their one feature, and sweeps through them."""

    name = "sorted"

    def __init__(self, request: SumRequest) -> None:
        self._table_stage = _SortedTable(request)
        self.cross_stages = ()
        if request.targets is not None:
            self.cross_stages = tuple(
                _SortedCrossSums(request.targets, source.samples.pooled, request.kernel, Cpu())
                for source in request.sources
            )
        if request.wants_table:
            self.preparation = self._table_stage.draws
            self.work = (self._table_stage, *self.cross_stages)
        else:
            self.work = self.cross_stages

    @classmethod
    def for_request(cls, request: SumRequest) -> Self | None:
        if request.features > 1 or not LineKernel.supports(request.kernel):
            return None
        method = cls(request)
        if request.wants_table:
            seconds = method._table_stage.seconds
        else:
            seconds = sum(stage.seconds for stage in method.cross_stages)
        return method if _SECONDS_TO_START + seconds < MARGIN * request.direct_seconds else None

    def table(self, known: StageResults) -> Array:
        half = known[self._table_stage.name]["table"]
        return np.asarray(half + half.swapaxes(1, 2))


def _seconds_per_row(kernel: Kernel, groups: int) -> float:
    return _SECONDS_TO_SORT_A_ROW + kernel.outputs * (1.5e-8 + 2e-10 * groups + 4e-13 * groups**2)


class _RangeStart(NamedTuple):
    """The row with which a range starts. Rows are ordered by these fields, so that ties cannot swell a range."""

    value: float
    side: int = 0
    position: int = 0

    def is_reached_by(self, values: Array, side: int, positions: Array) -> Array:
        """Whether each of some rows of one side is this row or comes after it. The positions ascend."""
        if side < self.side:
            losing_ties = len(values)
        elif side == self.side:
            losing_ties = int(positions.searchsorted(self.position))
        else:
            losing_ties = 0
        return np.concatenate([values[:losing_ties] > self.value, values[losing_ties:] >= self.value])


@dataclass(frozen=True)
class _SortedTable(Stage):
    """Each unit sweeps one range of values. The result is the `RunSummary` of all rows, and the `LineKernel`."""

    request: SumRequest

    @property
    def name(self) -> str:
        return "sort and sweep"

    @cached_property
    def draws(self) -> tuple[RowDraw, ...]:
        """The stages that draw the rows whose quantiles divide the ranges."""
        if self.units == 1:
            return ()
        surveys = self.request.surveys
        rows = self.units * _DRAWS_FOR_A_RANGE
        return tuple(RowDraw(surveys, side, rows, self.request.seed, "find ranges of") for side in range(len(surveys)))

    @property
    def needs(self) -> tuple[str, ...]:
        draws = [draw.name for draw in self.draws]
        return (*self.request.needs, *draws, *median_needed_by(self.request.kernel))

    @property
    def units(self) -> int:
        rows = self.request.rows
        return max(parts_of(rows, RANGE_ROWS), min(_FEW_RANGES, rows // _ROWS_WORTH_A_RANGE))

    @property
    def seconds(self) -> float:
        request = self.request
        per_row = _seconds_per_row(request.kernel, request.expected_groups) + self.units * _SECONDS_TO_PASS_A_ROW
        return request.rows * per_row

    @property
    def memory(self) -> int:
        request = self.request
        tables = 48 * request.kernel.outputs * request.expected_groups**2
        return 42 * request.rows // self.units + min(2 * BLOCK_BYTES, 48 * request.rows) + tables

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return [read for source in self.request.sources for read in source.reads(slice(0, source.samples.size))]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        rows = concatenate_rows(self._read_range(unit, inputs, known))
        line = LineKernel.from_kernel(resolve_bandwidth(self.request.kernel, known))
        result = {"rates": line.rates, "slope": np.array(line.slope)}
        if len(rows.points):
            groups = group_offsets(self.request.sources, known)[-1]
            result |= line.summarise_rows(rows, groups)._asdict()
        return result

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        if "table" not in earlier or "table" not in later:  # a range was empty
            return earlier | later
        line = LineKernel(earlier["rates"], float(earlier["slope"]))
        return earlier | line.join_runs(_summary_in(earlier), _summary_in(later))._asdict()

    def _read_range(self, unit: int, inputs: Inputs, known: StageResults) -> Iterator[GroupedRows]:
        """Pass over all the sources, and keep the rows whose values lie in the unit's range."""
        start = self._find_range_start(unit, known)
        stop = self._find_range_start(unit + 1, known)
        offsets = group_offsets(self.request.sources, known)
        for side, source in enumerate(self.request.sources):
            panels = self.request.surveys[side].panels
            for number in range(len(panels)):
                span = panels[number]
                block = source.samples.block(inputs, span)
                values = block.points[:, 0].astype(float, copy=False)
                groups = source.assign_groups(block, inputs, span, known)
                is_kept = start.is_reached_by(values, side, block.positions)
                is_kept &= ~stop.is_reached_by(values, side, block.positions)
                kept = np.flatnonzero(is_kept)
                yield GroupedRows(values[kept], block.weights[kept], (groups[kept] + offsets[side]).astype(np.int16))

    def _find_range_start(self, number: int, known: StageResults) -> _RangeStart:
        if number == 0:
            return _RangeStart(-np.inf)
        if number == self.units:
            return _RangeStart(np.inf)
        drawn = [known[draw.name] for draw in self.draws]
        values = np.concatenate([rows["points"].ravel() for rows in drawn])
        positions = np.concatenate([rows["positions"] for rows in drawn])
        sides = np.arange(len(drawn)).repeat([len(rows["positions"]) for rows in drawn])
        row = values.argsort(kind="stable")[len(values) * number // self.units]
        return _RangeStart(values[row], sides[row], positions[row])


def _summary_in(result: PartialResult) -> RunSummary:
    return RunSummary(**{name: result[name] for name in RunSummary._fields})


class _SortedCrossSums(Between):
    """Pairs panels as the direct method does, but they are as large as memory allows, and each pair costs a sort."""

    @property
    def name(self) -> str:
        return f"{super().name}, sorted"

    @cached_property
    def seconds(self) -> float:
        x_panels, y_panels = self._panels
        rows = self.x.size * len(y_panels) + self.y.size * len(x_panels)
        return 2 * rows * _seconds_per_row(self.kernel, 1)

    @property
    def _block_rows(self) -> int:
        return min(_CROSS_PANEL_ROWS, BLOCK_BYTES // (8 * self.kernel.outputs))

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        return self.x.panels(self._block_rows), self.y.panels(self._block_rows)

    def _partial_sums(
        self, kernel: Kernel, inputs: Inputs, known: StageResults, x: RowBlock, y_span: slice
    ) -> Iterator[Array]:
        line = LineKernel.from_kernel(kernel)
        for y in self._read_blocks(self.y, inputs, y_span):
            yield line.sums_at(x.points[:, 0], y.points[:, 0], y.weights)
