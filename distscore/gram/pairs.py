"""Sums a kernel over pairs of rows directly. Each unit pairs one panel of rows with another."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np

from distscore.core.arrays import Array, Box, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, unit_seconds
from distscore.gram.devices import Device
from distscore.gram.long_runs import ADVICE_TO_ESTIMATE, LONG_SECONDS
from distscore.gram.median import median_needed_by, resolve_bandwidth
from distscore.gram.panel_totals import PanelTotals
from distscore.gram.samples import BLOCK_BYTES, Panels, RowBlock, Samples, nearest_power_of_two
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import Spans

_FEWEST_FALLBACK_UNITS = 96
_ROWS_FOR_A_FALLBACK_UNIT = 50_000
_FEWEST_ROWS_OF_ANY_PANEL = 1024
_FEWEST_PARTNERS = 64  # a row with fewer costs about as much
_FEW_POINTS = 128  # too few to fill the processor's vector lanes


def pair_stage_name(x: Samples, y: Samples) -> str:
    """The name of the stage that sums the pairs of these two directly."""
    return f"{x.name} with {y.name}"


@dataclass(frozen=True)
class Pairs(Stage):
    """Sums weighted kernel values over pairs of rows. The result is `sums`, as (bandwidth, set of x)."""

    x: Samples
    y: Samples
    kernel: Kernel
    device: Device
    unless: str | None = None  # a stage that may choose a faster method, in which case this one is skipped

    def __post_init__(self) -> None:
        self.device.require_support(self.kernel, self.x.features)

    @property
    @abstractmethod
    def pairs(self) -> int:
        """The number of pairs in all the units."""

    @abstractmethod
    def spans(self, unit: int) -> tuple[slice, slice]:
        """The rows of x and of y that the unit pairs."""

    @property
    @abstractmethod
    def _totals(self) -> PanelTotals:
        """The form of the partial results, which follows from the panels of x."""

    @abstractmethod
    def _partial_sums(
        self, kernel: Kernel, inputs: Inputs, known: StageResults, x: RowBlock, y_span: slice
    ) -> Iterator[Array]:
        """Terms, as (bandwidth, row of x), that add up to each row's sum over its partners in the span."""

    @property
    def name(self) -> str:
        return pair_stage_name(self.x, self.y)

    @property
    def needs(self) -> tuple[str, ...]:
        names = [*self.x.needs, *self.y.needs, *median_needed_by(self.kernel)]
        if self.unless is not None:
            names.append(self.unless)
        return tuple(dict.fromkeys(names))

    @property
    def is_fallback(self) -> bool:
        return self.unless is not None

    @property
    def advice(self) -> str:
        # The stage between two sides is about half of an MMD's work.
        return ADVICE_TO_ESTIMATE if 2 * self.seconds >= LONG_SECONDS else ""

    def wanted(self, known: StageResults) -> bool:
        return self.unless is None or not known[self.unless]

    @cached_property
    def seconds(self) -> float:
        return self.pairs * self._seconds_per_pair

    @property
    def memory(self) -> int:
        rows = min(self._block_rows, max(self.x.size, self.y.size))
        return rows * (self.device.block_copies * self.x.row_bytes + 32 * self.kernel.outputs) + BLOCK_BYTES // 2

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        x_span, y_span = self.spans(unit)
        return [*self.x.reads(x_span), *self.y.reads(y_span)]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel = resolve_bandwidth(self.kernel, known)
        inputs = self.x.complete_inputs(inputs, known)
        x_span, y_span = self.spans(unit)
        first_set = x_span.start // self.x.rows
        last_set = (x_span.stop - 1) // self.x.rows
        sums = np.zeros((kernel.outputs, last_set + 1 - first_set))
        for x in self._read_blocks(self.x, inputs, x_span):
            terms = self._partial_sums(kernel, inputs, known, x, y_span)
            by_row = sum(terms, start=np.zeros((kernel.outputs, 1))) * x.weights
            if first_set == last_set:
                sums += by_row.sum(axis=1, keepdims=True)
            else:
                sets, starts = np.unique(x.positions // self.x.rows, return_index=True)
                sums[:, sets - first_set] += np.add.reduceat(by_row, starts, axis=1)
        return self._totals.from_panel(first_set, {"sums": sums})

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return self._totals.merge(earlier, later)

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        return self._totals.conclude(merged)

    @property
    def _seconds_per_pair(self) -> float:
        return self.device.seconds_per_pair(self.kernel, self.x.features)

    def _make_panels(self, samples: Samples, partners: int) -> Panels:
        """Panels for rows that each have so many partners. Units are square, or long and thin if partners are few."""
        pairs = self._wanted_pairs_per_unit
        return samples.panels(nearest_power_of_two(max(isqrt(pairs), pairs // partners)))

    @property
    def _wanted_pairs_per_unit(self) -> int:
        fewest_rows = min(self.device.fewest_panel_rows, max(self._block_rows, _FEWEST_ROWS_OF_ANY_PANEL))
        pairs = max(fewest_rows**2, int(unit_seconds(self.seconds) / self._seconds_per_pair))
        if not self.is_fallback:
            return pairs
        # A lazy graph holds a fallback's tasks whether or not they are wanted, so they too must grow only linearly.
        most_units = max(_FEWEST_FALLBACK_UNITS, max(self.x.size, self.y.size) // _ROWS_FOR_A_FALLBACK_UNIT)
        return max(pairs, 2 * self.pairs // most_units)  # rounding may halve the pairs of a unit

    @property
    def _block_rows(self) -> int:
        """The most rows of a panel to read and pair at once."""
        row_bytes = self.x.row_bytes + 8 * self.kernel.outputs
        return min(self.device.most_block_rows, max(1, self.device.block_bytes // row_bytes))

    def _read_blocks(self, samples: Samples, inputs: Inputs, span: slice) -> Iterator[RowBlock]:
        """The span's rows, a block at a time. No block is empty."""
        for part in slices_up_to(span, self._block_rows):
            block = samples.block(inputs, part)
            if len(block.weights):
                yield block


class Between(Pairs):
    """Pairs every row of x with every row of y, which is one set."""

    @property
    def pairs(self) -> int:
        return self.x.size * self.y.size

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        """The panels of x and of y."""
        return self._make_panels(self.x, self.y.size), self._make_panels(self.y, self.x.size)

    @property
    def _totals(self) -> PanelTotals:
        x_panels, _ = self._panels
        return PanelTotals(self.x.sets, x_panels.sets_per_panel)

    @property
    def units(self) -> int:
        x_panels, y_panels = self._panels
        return len(x_panels) * len(y_panels)

    def spans(self, unit: int) -> tuple[slice, slice]:
        x_panels, y_panels = self._panels
        x_number, y_number = divmod(unit, len(y_panels))
        return x_panels[x_number], y_panels[y_number]

    def _partial_sums(
        self, kernel: Kernel, inputs: Inputs, known: StageResults, x: RowBlock, y_span: slice
    ) -> Iterator[Array]:
        for y in self._read_blocks(self.y, inputs, y_span):
            if self.x.sets == 1 and len(x.weights) < _FEW_POINTS < len(y.weights):
                # Only the total is needed, so y can lie across the lanes, and the rows of x share the sum by weight.
                at_y = self.device.sums_at(kernel, y.points, x.points, x.weights / x.weights.sum(), None)
                yield (at_y * y.weights).sum(axis=1, keepdims=True)
            else:
                yield self.device.sums_at(kernel, x.points, y.points, y.weights, None)


class Within(Pairs):
    """Pairs every row of x with the later rows of its set: one triangle of the Gram matrix, without the diagonal."""

    @property
    def pairs(self) -> int:
        return self.x.size * (self.x.rows - 1) // 2

    @cached_property
    def _panels(self) -> Panels:
        return self._make_panels(self.x, max(self.x.rows, _FEWEST_PARTNERS))

    @property
    def _totals(self) -> PanelTotals:
        return PanelTotals(self.x.sets, self._panels.sets_per_panel)

    @property
    def units(self) -> int:
        return len(self._panels) * (self._panels.parts + 1) // 2

    def spans(self, unit: int) -> tuple[slice, slice]:
        """Units that pair a panel with itself come last, since they have half the pairs."""
        panels = self._panels
        units_off_diagonal = self.units - len(panels)
        if unit >= units_off_diagonal:
            panel = panels[unit - units_off_diagonal]
            return panel, panel
        # The cells of a set's triangle are numbered (0, 1), (0, 2), (1, 2), (0, 3) and so on.
        set_number, cell = divmod(unit, panels.parts * (panels.parts - 1) // 2)
        later = (1 + isqrt(1 + 8 * cell)) // 2
        earlier = cell - later * (later - 1) // 2
        first_panel = set_number * panels.parts
        return panels[first_panel + earlier], panels[first_panel + later]

    def _partial_sums(
        self, kernel: Kernel, inputs: Inputs, known: StageResults, x: RowBlock, y_span: slice
    ) -> Iterator[Array]:
        set_ends = (x.positions // self.x.rows + 1) * self.x.rows

        def sum_later_rows(y: RowBlock) -> Array:
            spans = Spans(y.positions.searchsorted(x.positions, "right"), y.positions.searchsorted(set_ends))
            return self.device.sums_at(kernel, x.points, y.points, y.weights, spans)

        if y_span.start <= x.positions[0]:  # the span includes the block itself
            yield sum_later_rows(x)
        start = max(y_span.start, int(x.positions[-1]) + 1)
        stop = min(y_span.stop, int(set_ends[-1]))
        if start < stop:
            for y in self._read_blocks(self.x, inputs, slice(start, stop)):
                yield sum_later_rows(y)
