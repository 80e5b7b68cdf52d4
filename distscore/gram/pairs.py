"""Sums a kernel over pairs of rows directly, a pair of panels to a unit."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import isqrt

import numpy as np

from distscore.core.arrays import Array, Box, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, unit_seconds
from distscore.gram.devices import Device
from distscore.gram.long_runs import ESTIMATES, LONG_SECONDS
from distscore.gram.median import median_needed_by, settled
from distscore.gram.samples import BLOCK_BYTES, Block, Panels, Samples
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import Spans

_FEWEST_FALLBACK_UNITS, _ROWS_FOR_A_FALLBACK_UNIT = 96, 50_000
_FEWEST_ROWS_OF_ANY_PANEL = 1024
_FEW_POINTS = 128  # too few to fill the lanes


def merged_by_set(earlier: PartialResult, later: PartialResult) -> PartialResult:
    """Add states that span only the sets from their `first_set` on, so that they stay small when there are many."""
    starts = [int(state["first_set"]) for state in (earlier, later)]
    stop = max(start + state["sums"].shape[1] for start, state in zip(starts, (earlier, later), strict=True))
    merged = {name: np.zeros((len(earlier[name]), stop - min(starts))) for name in earlier if name != "first_set"}
    for start, state in zip(starts, (earlier, later), strict=True):
        for name, total in merged.items():
            total[:, start - min(starts) :][:, : state[name].shape[1]] += state[name]
    return {"first_set": np.array(min(starts)), **merged}


@dataclass(frozen=True)
class Pairs(Stage):
    """Its result is `sums`, as (bandwidth, set of x), of weighted kernel values."""

    x: Samples
    y: Samples
    kernel: Kernel
    device: Device
    unless: str | None = None  # the stage that may choose a faster method

    @property
    @abstractmethod
    def pairs(self) -> int: ...

    @abstractmethod
    def spans(self, unit: int) -> tuple[slice, slice]:
        """The rows of x and of y that the unit pairs."""

    @abstractmethod
    def _sums(self, kernel: Kernel, inputs: Inputs, known: StageResults, x: Block, y_span: slice) -> Iterator[Array]:
        """Terms, as (bandwidth, row of x), that add up to each row's sum over its partners in the span."""

    @property
    def name(self) -> str:
        return f"{self.x.name} with {self.y.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        names = (*self.x.needs, *self.y.needs, *median_needed_by(self.kernel), *filter(None, [self.unless]))
        return tuple(dict.fromkeys(names))

    @property
    def is_fallback(self) -> bool:
        return self.unless is not None

    @property
    def advice(self) -> str:
        return ESTIMATES if 2 * self.seconds >= LONG_SECONDS else ""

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
        kernel, (x_span, y_span), rows = settled(self.kernel, known), self.spans(unit), self.x.rows
        inputs, first_set = self.x.among(inputs, known), x_span.start // rows
        sums = np.zeros((kernel.outputs, (x_span.stop - 1) // rows + 1 - first_set))
        for x in self._blocks(self.x, inputs, x_span):
            by_row = sum(self._sums(kernel, inputs, known, x, y_span), np.zeros((kernel.outputs, 1))) * x.weights
            if sums.shape[1] == 1:
                sums += by_row.sum(axis=1, keepdims=True)
            else:
                sets, starts = np.unique(x.positions // rows, return_index=True)
                sums[:, sets - first_set] += np.add.reduceat(by_row, starts, axis=1)
        return {"first_set": np.array(first_set), "sums": sums}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return merged_by_set(earlier, later)

    @property
    def _seconds_per_pair(self) -> float:
        return self.device.seconds_per_pair(self.kernel, self.x.features)

    @property
    def _pairs_per_unit(self) -> int:
        fewest_rows = min(self.device.fewest_panel_rows, max(self._block_rows, _FEWEST_ROWS_OF_ANY_PANEL))
        pairs = max(fewest_rows**2, int(unit_seconds(self.seconds) / self._seconds_per_pair))
        # A lazy graph holds a fallback's tasks whether or not they are wanted, so they too must grow only linearly.
        most_units = max(_FEWEST_FALLBACK_UNITS, max(self.x.size, self.y.size) // _ROWS_FOR_A_FALLBACK_UNIT)
        return max(pairs, self.pairs // most_units) if self.is_fallback else pairs

    @property
    def _block_rows(self) -> int:
        row_bytes = self.x.row_bytes + 8 * self.kernel.outputs
        return min(self.device.most_block_rows, max(1, self.device.block_bytes // row_bytes))

    def _blocks(self, samples: Samples, inputs: Inputs, span: slice) -> Iterator[Block]:
        blocks = (samples.block(inputs, part) for part in slices_up_to(span, self._block_rows))
        return (block for block in blocks if len(block.weights))


class Between(Pairs):
    """Every row of x with every row of y, which is one set."""

    @property
    def pairs(self) -> int:
        return self.x.size * self.y.size

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        pairs = self._pairs_per_unit
        y_rows = min(self.y.size, max(isqrt(pairs), pairs // self.x.size))
        return self.x.panels(pairs // y_rows), self.y.panels(y_rows)

    @property
    def units(self) -> int:
        return len(self._panels[0]) * len(self._panels[1])

    def spans(self, unit: int) -> tuple[slice, slice]:
        x_panel, y_panel = divmod(unit, len(self._panels[1]))
        return self._panels[0][x_panel], self._panels[1][y_panel]

    def _sums(self, kernel: Kernel, inputs: Inputs, known: StageResults, x: Block, y_span: slice) -> Iterator[Array]:
        for y in self._blocks(self.y, inputs, y_span):
            if self.x.sets == 1 and len(x.weights) < _FEW_POINTS < len(y.weights):
                # Only the total is needed, so y can lie across the lanes, and the rows of x share the sum by weight.
                at_y = self.device.sums_at(kernel, y.points, x.points, x.weights / x.weights.sum(), None)
                yield (at_y * y.weights).sum(axis=1, keepdims=True)
            else:
                yield self.device.sums_at(kernel, x.points, y.points, y.weights, None)


class Within(Pairs):
    """Every row of x with the later rows of its set: one triangle of the Gram matrix, without the diagonal."""

    @property
    def pairs(self) -> int:
        return self.x.size * (self.x.rows - 1) // 2

    @cached_property
    def _panels(self) -> Panels:
        return self.x.panels(max(isqrt(self._pairs_per_unit), self._pairs_per_unit // max(self.x.rows, 64)))

    @property
    def units(self) -> int:
        return len(self._panels) * (self._panels.parts + 1) // 2

    def spans(self, unit: int) -> tuple[slice, slice]:
        """Panels on the diagonal come last, since they have half the pairs."""
        panels = self._panels
        if (on_diagonal := unit - (self.units - len(panels))) >= 0:
            return panels[on_diagonal], panels[on_diagonal]
        group, cell = divmod(unit, panels.parts * (panels.parts - 1) // 2)
        later = (1 + isqrt(1 + 8 * cell)) // 2
        earlier = cell - later * (later - 1) // 2
        return panels[group * panels.parts + earlier], panels[group * panels.parts + later]

    def _sums(self, kernel: Kernel, inputs: Inputs, known: StageResults, x: Block, y_span: slice) -> Iterator[Array]:
        set_ends = (x.positions // self.x.rows + 1) * self.x.rows
        beyond = slice(max(y_span.start, int(x.positions[-1]) + 1), min(y_span.stop, int(set_ends[-1])))
        itself = [x] if y_span.start <= x.positions[0] else []
        for y in chain(itself, self._blocks(self.x, inputs, beyond) if beyond.start < beyond.stop else ()):
            spans = Spans(y.positions.searchsorted(x.positions, "right"), y.positions.searchsorted(set_ends))
            yield self.device.sums_at(kernel, x.points, y.points, y.weights, spans)
