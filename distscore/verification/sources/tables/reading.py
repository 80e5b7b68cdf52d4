"""A stage whose units each read a run of the parts of one of the forecasts' tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from distscore.core.arrays import Box
from distscore.engine.plan import Inputs, Stage
from distscore.io.tables import parts
from distscore.io.tables.reader import TableReader
from distscore.labels.cases import CaseLabels, LabelSchema
from distscore.labels.selection import Selector
from distscore.verification.sources.tables.rows import RowFormat, RowRuns

SECONDS_PER_CELL = 1e-8

_WORKING_BYTES_PER_CELL = 16  # to group, score and spill a chunk
_MEMBERS_OF_A_UNIT = 2**36


class TableUnit(NamedTuple):
    input: str
    span: slice
    row_format: RowFormat
    is_all: bool  # whether it is a small table's only unit


class ChunkRuns(NamedTuple):
    runs: RowRuns | None
    rows: int
    bare_rows: int  # that hold only an observation


@dataclass(frozen=True, eq=False)
class TableUnits:
    units: Sequence[TableUnit]
    cells: int
    memory: int
    schema: LabelSchema
    selectors: Mapping[str, Mapping[str, Selector]]  # for each input, on what is no column: the valid time

    @classmethod
    def of(
        cls,
        tables: Mapping[str, tuple[TableReader, RowFormat]],
        schema: LabelSchema,
        selectors: Mapping[str, Mapping[str, Selector]],
    ) -> Self:
        units, cells, memory = [], 0, 0
        for name, (reader, row_format) in tables.items():
            own = reader.cells_in(slice(None))
            is_small = len(reader.units) == 1 and own <= parts.CHUNK_CELLS
            units += [TableUnit(name, span, row_format, is_small) for span in reader.units]
            cells += own
            memory = max(memory, reader.memory + _WORKING_BYTES_PER_CELL * min(own, parts.CHUNK_CELLS))
        return cls(units, cells, memory, schema, selectors)

    def chunks(self, unit: int, inputs: Inputs, first_row: int = 0) -> Iterator[ChunkRuns]:
        name, span, row_format, _ = self.units[unit]
        rows = 0
        for chunk in inputs[name][(span,)]:
            runs, bare_rows = row_format.runs(chunk, first_row + rows, unit * _MEMBERS_OF_A_UNIT + rows)
            if runs is not None and self.selectors[name]:
                is_kept = CaseLabels(self.schema, (len(runs.keys),), runs.keys.keys).passing(self.selectors[name])
                runs = runs.select(is_kept) if is_kept.any() else None
            count = len(chunk)
            del chunk  # while the caller works on its runs
            yield ChunkRuns(runs, count, bare_rows)
            rows += count


@dataclass(frozen=True, eq=False)
class ReadingStage(Stage):
    tables: TableUnits

    @property
    def units(self) -> int:
        return len(self.tables.units)

    @property
    def seconds(self) -> float:
        return SECONDS_PER_CELL * self.tables.cells

    @property
    def memory(self) -> int:
        return self.tables.memory

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        name, span, *_ = self.tables.units[unit]
        return [(name, (span,))]
