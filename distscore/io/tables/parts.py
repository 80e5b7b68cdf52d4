"""What every format of table provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import pyarrow as pa

from distscore.core.errors import InputError
from distscore.labels.dates import DateOrder

Decimal: TypeAlias = Literal[".", ","]
ArrowTable: TypeAlias = Any
ArrowArray: TypeAlias = Any

HEAD_ROWS = 2000
HEAD_CELLS = 200_000
MOST_COLUMNS = 20_000

# The size of a chunk. Smaller ones spend their time in Python, and larger ones only take memory.
CHUNK_ROWS = 2**20
CHUNK_CELLS = 2**23


class TableOptions(NamedTuple):
    """Settle what a file leaves unclear."""

    sheet: str | None = None
    header: bool | None = None
    decimal: Decimal | None = None
    dates: DateOrder | None = None


class Head(NamedTuple):
    """The start of a file."""

    header: list[str]
    rows: ArrowTable  # the first few, with a column for each name of the header
    is_typed: bool = False  # whether the file says what its columns hold
    decimal: Decimal = "."
    opened: "OpenFile | None" = None  # if finding its layout took long


class Request(NamedTuple):
    """The columns to read from a file."""

    positions: Sequence[int]
    numbers: frozenset[int] = frozenset()  # those that should hold numbers; the others hold labels


class OpenFile(ABC):
    """A file whose header has been read."""

    header: Sequence[str]
    decimal: Decimal = "."

    @abstractmethod
    def read(self, span: slice, request: Request) -> Iterator[ArrowTable]:
        """The rows of a part, at most a chunk at a time, with the requested columns in their order."""


@dataclass(frozen=True)
class TableFile(ABC):
    location: str
    size: int  # in bytes
    constants: Mapping[str, str | None] = field(default_factory=dict)  # columns that its folders' names give

    @abstractmethod
    def head(self, options: TableOptions) -> Head: ...

    @abstractmethod
    def open(self, options: TableOptions, like: OpenFile | None = None) -> OpenFile:
        """`like` is another file of the same table, from which the layout may be taken if it fits."""

    def parts(self) -> list["Part"]:
        """Fixed from the start of the file on, so that appending to it changes only the last."""
        return [Part(self, slice(None), self.estimated_cells(self.size))]

    def estimated_cells(self, size: int) -> int:
        return size // 4


class Part(NamedTuple):
    """Rows that can be read without the others."""

    file: TableFile
    span: slice  # in the format's own units; all of the file if it has no ends
    cells: int  # an estimate
    held_bytes: int = 0  # what must be in memory while any of it is read


def chunk_rows(columns: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, columns)))


def table_of(columns: Sequence[ArrowArray]) -> ArrowTable:
    """Columns go by position, since a file may repeat a name or leave one out."""
    return pa.table(list(map(_in_usual_type, columns)), names=[str(position) for position in range(len(columns))])


def _in_usual_type(column: ArrowArray) -> ArrowArray:
    """Arrow cannot compute on string views or extension types, and unsigned codes have no room for -1."""
    kind = column.type
    if isinstance(kind, pa.UuidType):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return column.cast(kind.storage_type)
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(kind) and (pa.types.is_string_view(kind.value_type) or kind.index_type != pa.int32()):
        values = pa.string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        return column.cast(pa.dictionary(pa.int32(), values))
    return column


def text_table(rows: Sequence[Sequence[str]], positions: Sequence[int]) -> ArrowTable:
    return table_of([pa.array([row[position] for row in rows], pa.string()) for position in positions])


def require_few_columns(location: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{location} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Store it as a long table, or as an "
            "array in a .npy, NetCDF or Zarr file."
        )
