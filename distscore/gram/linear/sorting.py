"""The stages that sum a kernel along one feature. A unit sorts one range of values, so the input need not fit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box, parts_of
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.devices import Cpu
from distscore.gram.draws import Draw
from distscore.gram.groups import Grouped, joined
from distscore.gram.linear.fast_method import MARGIN, FastMethod, SumRequest
from distscore.gram.linear.line import Line, Run
from distscore.gram.median import median_needed_by, settled
from distscore.gram.pairs import Between
from distscore.gram.samples import BLOCK_BYTES, Block, Panels
from distscore.kernels.kernels import Kernel

RANGE_ROWS = 2**23
_FEW_RANGES, _ROWS_WORTH_A_RANGE = 4, 100_000
_DRAWS_FOR_A_RANGE = 256
_CROSSED_ROWS = 2**20

_SECONDS_TO_START, _SECONDS_TO_SORT_A_ROW, _SECONDS_TO_PASS_A_ROW = 5e-4, 4e-8, 1e-8


class Sorting(FastMethod):
    method = "sorted"

    def __init__(self, question: SumRequest) -> None:
        self._ranges, targets = _Ranges(question), question.targets
        sources = [source.samples.pooled for source in question.sources]
        crossings = [_Crossing(targets, source, question.kernel, Cpu()) for source in sources] if targets else []
        self.preparation = self._ranges.draws if question.wants_table else ()
        self.work = (self._ranges, *crossings) if question.wants_table else tuple(crossings)
        self.crossings = tuple(stage.name for stage in crossings)

    @classmethod
    def offer(cls, question: SumRequest) -> FastMethod | None:
        if question.features > 1 or not Line.suits(question.kernel):
            return None
        sorting = cls(question)
        seconds = sum(stage.seconds for stage in (sorting.work[:1] if question.wants_table else sorting.work))
        return sorting if _SECONDS_TO_START + seconds < MARGIN * question.direct_seconds else None

    def table(self, known: StageResults) -> Array:
        table = known[self._ranges.name]["table"]
        return np.asarray(table + table.swapaxes(1, 2))


def _seconds_per_row(kernel: Kernel, groups: int) -> float:
    return _SECONDS_TO_SORT_A_ROW + kernel.outputs * (1.5e-8 + 2e-10 * groups + 4e-13 * groups**2)


@dataclass(frozen=True)
class _Ranges(Stage):
    """Its result is the `Run` of all rows. Ties are split by position, so that they cannot swell a range."""

    question: SumRequest

    @property
    def name(self) -> str:
        return "sort and sweep"

    @cached_property
    def draws(self) -> tuple[Draw, ...]:
        surveys, rows = self.question.surveys, self.units * _DRAWS_FOR_A_RANGE
        sides = range(len(surveys)) if self.units > 1 else ()
        return tuple(Draw(surveys, side, rows, self.question.seed, "find ranges of") for side in sides)

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.question.needs, *(draw.name for draw in self.draws), *median_needed_by(self.question.kernel))

    @property
    def units(self) -> int:
        rows = self.question.rows
        return max(parts_of(rows, RANGE_ROWS), min(_FEW_RANGES, rows // _ROWS_WORTH_A_RANGE))

    @property
    def seconds(self) -> float:
        question = self.question
        per_row = _seconds_per_row(question.kernel, question.expected_groups) + self.units * _SECONDS_TO_PASS_A_ROW
        return question.rows * per_row

    @property
    def memory(self) -> int:
        question = self.question
        tables = 48 * question.kernel.outputs * question.expected_groups**2
        return 42 * question.rows // self.units + min(2 * BLOCK_BYTES, 48 * question.rows) + tables

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return [read for source in self.question.sources for read in source.reads(slice(0, source.samples.size))]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        rows = joined(self._rows_in_range(unit, inputs, known))
        line = Line.of(settled(self.question.kernel, known))
        run = line.run_of(rows, self.question.first_groups(known)[-1])._asdict() if len(rows.points) else {}
        return {"rates": line.rates, "slope": np.array(line.slope), **run}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        if "table" not in earlier or "table" not in later:
            return earlier | later
        runs = (Run(*(state[name] for name in Run._fields)) for state in (earlier, later))
        return earlier | Line(earlier["rates"], float(earlier["slope"])).joined(*runs)._asdict()

    def _rows_in_range(self, unit: int, inputs: Inputs, known: StageResults) -> Iterator[Grouped]:
        question = self.question
        low, high = (self._edge(number, known) for number in (unit, unit + 1))
        for side, (source, survey) in enumerate(zip(question.sources, question.surveys, strict=True)):
            first_group = question.first_groups(known)[side]
            for span in map(survey.panels.__getitem__, range(survey.units)):
                block = source.samples.block(inputs, span)
                values, groups = (
                    block.points[:, 0].astype(float, copy=False),
                    source.groups_of(block, inputs, span, known),
                )
                kept = np.flatnonzero(_is_from(low, values, side, block) & ~_is_from(high, values, side, block))
                yield Grouped(values[kept], block.weights[kept], (groups[kept] + first_group).astype(np.int16))

    def _edge(self, number: int, known: StageResults) -> tuple[float, int, int]:
        """The value, side and position of the row with which a range starts."""
        if number in (0, self.units):
            return (np.inf if number else -np.inf), 0, 0
        drawn = [known[draw.name] for draw in self.draws]
        values, positions = (np.concatenate([one[name].ravel() for one in drawn]) for name in ("points", "positions"))
        sides = np.arange(len(drawn)).repeat([len(one["positions"]) for one in drawn])
        row = values.argsort(kind="stable")[len(values) * number // self.units]
        return values[row], sides[row], positions[row]


def _is_from(edge: tuple[float, int, int], values: Array, side: int, block: Block) -> Array:
    value, edge_side, position = edge
    tie = block.positions.searchsorted(position) if side == edge_side else len(values) * (side < edge_side)
    return np.concatenate([values[:tie] > value, values[tie:] >= value])


class _Crossing(Between):
    """Pairs panels as the direct method does, but they are as large as memory allows, and each pair costs a sort."""

    @property
    def name(self) -> str:
        return f"{super().name}, sorted"

    @cached_property
    def seconds(self) -> float:
        rows = self.x.size * len(self._panels[1]) + self.y.size * len(self._panels[0])
        return 2 * rows * _seconds_per_row(self.kernel, 1)

    @property
    def _block_rows(self) -> int:
        return min(_CROSSED_ROWS, BLOCK_BYTES // (8 * self.kernel.outputs))

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        return self.x.panels(self._block_rows), self.y.panels(self._block_rows)

    def _sums(self, kernel: Kernel, inputs: Inputs, known: StageResults, x: Block, y_span: slice) -> Iterator[Array]:
        for y in self._blocks(self.y, inputs, y_span):
            yield Line.of(kernel).sums_at(x.points[:, 0], y.points[:, 0], y.weights)
