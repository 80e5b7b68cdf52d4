"""Reads any run of a table's parts, as chunks of the rows that pass its filters."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distscore.core.arrays import Array, Box, narrowest_integers
from distscore.core.coded import Coded
from distscore.core.errors import InputError, listed
from distscore.io.tables import cells, parts
from distscore.io.tables.parts import ArrowArray, ArrowTable, Decimal, OpenFile, Part, Request, TableFile, TableOptions
from distscore.labels.dates import DateOrder
from distscore.labels.roles import LabelKind
from distscore.labels.selection import Selector
from distscore.labels.spellings import folded

Kind: TypeAlias = LabelKind

_WRITERS_INDEX = re.compile(r"|unnamed:_\d+|_+index_level_\d+_+|\.\.\.1|rownames?")
_FILES_BETWEEN_ANCHORS = 128
_FILE = "\0file"  # a column that says from which file each row is, for messages


class RowFilter(NamedTuple):
    column: str
    kind: Kind
    selector: Selector


@dataclass(frozen=True, eq=False)
class TableReader:
    """It holds no rows, so it can travel to workers. Among a plan's inputs, its one axis is that of the parts."""

    location: str
    parts: Sequence[Part]
    options: TableOptions
    columns: Mapping[str, Kind]
    filters: Sequence[RowFilter] = ()
    date_orders: Mapping[str, DateOrder] = field(default_factory=dict)
    optional: Collection[str] = ()  # the columns that a file may lack
    allowed: Collection[str] | None = None  # folded names or patterns, if a file may have no other columns
    like: OpenFile | None = None  # the first file, whose layout spares finding that of the others

    dtype: ClassVar[np.dtype[Any]] = np.dtype(object)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.parts),)

    @cached_property
    def units(self) -> list[slice]:
        """Runs of parts with about a chunk of rows.

        Small files are gathered. A run also ends at a file whose name has a rare checksum, so that one more file moves
        no boundary beyond the next such one.
        """
        units, first, gathered = [], 0, 0
        for number, part in enumerate(self.parts):
            if gathered and gathered + part.cells > parts.CHUNK_CELLS // 2:
                units.append(slice(first, number))
                first, gathered = number, 0
            gathered += max(1, part.cells)
            name = part.file.location.removeprefix(self.location.rpartition("/")[0])
            if zlib.crc32(name.encode()) % _FILES_BETWEEN_ANCHORS == 0:
                gathered = parts.CHUNK_CELLS
        return [*units, slice(first, len(self.parts))]

    def cells_in(self, span: slice) -> int:
        return sum(part.cells for part in self.parts[span])

    @property
    def memory(self) -> int:
        """Projected bytes of a chunk, as it is read and as it is converted."""
        largest = min(parts.CHUNK_CELLS, max(map(self.cells_in, self.units)))
        return 24 * largest + 2**12 * len(self.columns) + max(part.held_bytes for part in self.parts)

    def __getitem__(self, box: Box) -> Iterator["Chunk"]:
        return self.chunks(box[0])

    def chunks(self, span: slice = slice(None)) -> Iterator["Chunk"]:
        """In the order of the files. None is empty."""
        waiting: list[ArrowTable] = []
        decimal: Decimal = "."
        rows, most_rows = 0, parts.chunk_rows(len(self._names))
        for batch, batch_decimal in self._batches(span):
            fits = rows + len(batch) <= most_rows and batch_decimal == decimal
            if waiting and not (fits and batch.schema == waiting[0].schema):
                yield from self._filtered(waiting, decimal)
                waiting, rows = [], 0
            waiting.append(batch)
            rows, decimal = rows + len(batch), batch_decimal
        if waiting:
            yield from self._filtered(waiting, decimal)

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {one.column: one.kind for one in self.filters} | dict(self.columns)

    @cached_property
    def _numbers(self) -> set[str]:
        """The columns whose spelling nothing depends on."""
        spelled = {one.column for one in self.filters if one.kind != "number"}
        return {name for name, kind in self._kinds.items() if kind == "number"} - spelled

    @cached_property
    def _names(self) -> list[str]:
        return [*self._kinds, _FILE]

    def _batches(self, span: slice) -> Iterator[tuple[ArrowTable, Decimal]]:
        file: TableFile | None = None
        opened = self.like
        positions: dict[str, int] = {}
        for part in self.parts[span]:
            if opened is None or part.file is not file:
                header = opened.header if file and opened else None
                file, opened = part.file, part.file.open(self.options, opened)
                if header != opened.header:
                    positions = self._positions(file, opened)
            numbers = frozenset(at for name, at in positions.items() if name in self._numbers)
            for batch in opened.read(part.span, Request(list(positions.values()) or [0], numbers)):
                if len(batch):
                    yield self._completed(batch, part.file, positions), opened.decimal

    def _positions(self, file: TableFile, opened: OpenFile) -> dict[str, int]:
        """Where this file has each column. Files may differ in their columns' order and spelling."""
        exact = {name: at for at, name in enumerate(opened.header)}
        loose = {folded(name): at for at, name in enumerate(opened.header)}
        found = {name: exact.get(name, loose.get(folded(name))) for name in self._kinds}
        lacking = [name for name, at in found.items() if at is None and name not in file.constants]
        if odd := [name for name in lacking if name not in self.optional] + self._unexpected(loose):
            raise InputError(
                f"{self.parts[0].file.location} and {file.location} have different columns: only one has "
                f"{listed(map(repr, odd))}. If that does not matter, name it with --ignore, or else make them alike."
            )
        return {name: at for name, at in found.items() if at is not None}

    def _unexpected(self, names: Iterable[str]) -> list[str]:
        if self.allowed is None:
            return []
        others = (name for name in names if name not in self.allowed and not is_writers_index(name))
        return [name for name in others if not any(fnmatchcase(name, pattern) for pattern in self.allowed)]

    def _completed(self, batch: ArrowTable, file: TableFile, positions: Mapping[str, int]) -> ArrowTable:
        """With every column, in one order."""
        columns = dict(zip(positions, batch.columns, strict=False))
        constants = {**file.constants, _FILE: file.location}
        zeros = pa.array(np.zeros(len(batch), np.int8))
        for name in self._names:
            if name not in columns:
                columns[name] = pa.DictionaryArray.from_arrays(zeros, pa.array([constants.get(name) or ""]))
        return pa.table([columns[name] for name in self._names], names=self._names)

    def _filtered(self, batches: Sequence[ArrowTable], decimal: Decimal) -> Iterator["Chunk"]:
        if len(batches) > 1:  # more files than a byte can number may be joined
            wide = pa.dictionary(pa.int32(), pa.string())
            narrow = pa.dictionary(pa.int8(), pa.string())
            schema = pa.schema(one.with_type(wide) if one.type == narrow else one for one in batches[0].schema)
            batches = [batch.cast(schema) for batch in batches]
        chunk = Chunk(pa.concat_tables(batches).combine_chunks(), decimal, self.date_orders)
        for one in self.filters:
            passes = chunk.passing(one)
            if not passes.any():
                return
            if not passes.all():
                chunk = chunk.take(np.flatnonzero(passes))
        yield chunk


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table, as the file has them. A cell that does not convert is an `InputError`."""

    rows: ArrowTable
    decimal: Decimal
    date_orders: Mapping[str, DateOrder]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> "Chunk":
        return replace(self, rows=self.rows.take(rows))

    def select(self, names: Sequence[str]) -> "Chunk":
        return replace(self, rows=self.rows.select([*names, _FILE]))

    def numbers(self, name: str, unit: str = "") -> Array:
        """In float64, and NaN where one is missing. A cell may end in `unit`, such as %."""
        with self._naming(name):
            return cells.to_numbers(_plain(self._column(name)), self.decimal, unit)

    def matrix(self, names: Sequence[str], unit: str = "") -> Array:
        """The numbers of several columns, as (row, column)."""
        return np.stack([self.numbers(name, unit) for name in names]).T

    def labels(self, name: str, kind: Kind) -> Coded:
        """Only the distinct cells are converted. A missing one is NaN, NaT or empty."""
        if kind == "number" and (numbers := self.whole_numbers(name)) is not None:
            if numbers.dtype == np.uint64 and (largest := numbers.max()) >= 2**63:
                with self._naming(name):
                    raise cells.CellError(str(largest), "is too large for a label. Store the column as text.")
            codes, values = Coded.of(numbers.astype(np.int64, copy=False))  # which a float might round
            return Coded(narrowest_integers(codes), values)
        codes, distinct = self._encoded(name)
        with self._naming(name):
            if kind == "text":
                values = cells.to_texts(distinct)
            elif kind == "time":
                values = cells.to_times(distinct, self.date_orders.get(name))
            elif kind == "duration":
                values = cells.to_durations(distinct)
            else:
                values = cells.to_numbers(distinct, self.decimal)
        return Coded(codes, values).recoded(values)

    def run_starts(self, names: Sequence[str]) -> Array:
        """The rows in which any of these columns differs from the row before. The first row is one."""
        differs = np.zeros(len(self), bool)
        differs[0] = True
        for name in names:
            differs[1:] |= _differs_from_previous(self._column(name))
        return np.flatnonzero(differs)

    def whole_numbers(self, name: str) -> Array | None:
        """The column as it is, if the file holds it as integers and none is missing."""
        column = self._column(name)
        if pa.types.is_dictionary(column.type) and pa.types.is_integer(column.type.value_type):
            column = _plain(column)
        return column.to_numpy() if pa.types.is_integer(column.type) and not column.null_count else None

    def passing(self, one: RowFilter) -> Array:
        if one.kind == "number" and all(part.is_list for part in one.selector.filters):
            labels = self._numbers_or_nan(one.column)
        elif one.kind == "number" and pa.types.is_floating(self._column(one.column).type):
            return one.selector.passes(self.numbers(one.column))  # measurements, of which few are equal
        else:
            labels = self.labels(one.column, one.kind)
        return np.asarray(one.selector.passes(labels.values)[labels.codes])

    def _numbers_or_nan(self, name: str) -> Coded:
        """A list of numbers can pick from a column that holds words too, as location=25 does beside US."""
        try:
            return self.labels(name, "number")
        except InputError:
            texts = self.labels(name, "text")
            return texts.recoded(np.array([_number_or_nan(text, self.decimal) for text in texts.values]))

    def _column(self, name: str) -> ArrowArray:
        return self.rows.column(name).chunk(0)

    def _encoded(self, name: str) -> tuple[Array, ArrowArray]:
        """Each row's place among the distinct cells that occur, and those cells."""
        column = self._column(name)
        if pa.types.is_null(column.type) or pa.types.is_nested(column.type):
            column = cells.as_strings(column)
        if column.null_count or not pa.types.is_dictionary(column.type):
            column = _plain(column).dictionary_encode("encode")
            return column.indices.to_numpy(), column.dictionary
        used = Coded(column.indices.to_numpy(), np.arange(len(column.dictionary))).compacted()
        return used.codes, column.dictionary.take(used.values)

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            texts = cells.as_strings(_plain(self._column(name))).to_pylist()
            row = next((row for row, text in enumerate(texts) if text.startswith(error.cell)), 0)
            file = self._column(_FILE)[row].as_py()
            raise InputError(
                f'The column {name!r} of {file} holds "{error.cell[:60]}", which {error.problem}'
            ) from None


def _plain(column: ArrowArray) -> ArrowArray:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _differs_from_previous(column: ArrowArray) -> Array:
    """For each cell but the first."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        numbers = np.asarray(column.indices.fill_null(-1))
    elif (pa.types.is_integer(kind) or cells.is_dated(kind) or pa.types.is_floating(kind)) and not column.null_count:
        numbers = np.asarray(column.view(pa.type_for_alias(f"int{kind.bit_width}")))
    else:
        texts = column if pa.types.is_string(kind) and not column.null_count else cells.as_strings(column)
        return np.asarray(pc.not_equal(texts[1:], texts[:-1]))
    return np.asarray(numbers[1:] != numbers[:-1])


def _number_or_nan(text: str, decimal: Decimal) -> float:
    try:
        return cells.number_in(text, decimal)
    except cells.CellError:
        return np.nan


def is_writers_index(name: str) -> bool:
    """Whether pandas or R gave this name to the index that it wrote."""
    return bool(_WRITERS_INDEX.fullmatch(name.lower().replace(" ", "_")))
