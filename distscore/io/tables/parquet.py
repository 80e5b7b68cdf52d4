"""Tables in Parquet files, and in memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from distscore.core.arrays import anchored_slices
from distscore.core.errors import InputError
from distscore.core.paths import file_system, is_remote
from distscore.io.tables.parts import (
    HEAD_CELLS,
    HEAD_ROWS,
    ArrowTable,
    Head,
    OpenFile,
    Part,
    Request,
    TableFile,
    TableOptions,
    chunk_rows,
    require_few_columns,
    table_of,
)

SUFFIXES = (".parquet", ".pq")

_LARGEST_UNSPLIT_BYTES = 2**20  # a smaller file is one part, which spares planning a look at its footer
_BUFFERED_BYTES = 2**25  # over all columns


def _head_rows(columns: int) -> int:
    return min(HEAD_ROWS, HEAD_CELLS // columns + 10)


class ParquetFile(TableFile):
    def head(self, options: TableOptions) -> Head:
        with _opened(self.location) as file:
            schema = file.schema_arrow
            require_few_columns(self.location, len(schema))
            first = next(file.iter_batches(_head_rows(len(schema)), use_threads=False), schema.empty_table())
            return Head(schema.names, table_of(first.columns), is_typed=True)

    def open(self, options: TableOptions, like: OpenFile | None = None) -> OpenFile:
        with _opened(self.location) as file:
            return _OpenParquet(self.location, file.metadata, file.schema_arrow.names)

    def parts(self) -> list[Part]:
        """Runs of row groups."""
        if self.size <= _LARGEST_UNSPLIT_BYTES:
            return super().parts()
        with _opened(self.location) as file:
            metadata = file.metadata
        parts, most_rows = [], chunk_rows(metadata.num_columns)
        first = rows = 0
        for group in range(metadata.num_row_groups):
            group_rows = metadata.row_group(group).num_rows
            if rows and rows + group_rows > most_rows:
                parts.append(Part(self, slice(first, group), rows * metadata.num_columns, _BUFFERED_BYTES))
                first, rows = group, 0
            rows += group_rows
        return [*parts, Part(self, slice(first, metadata.num_row_groups), rows * metadata.num_columns, _BUFFERED_BYTES)]

    def estimated_cells(self, size: int) -> int:
        return 2 * size


@dataclass(frozen=True)
class _OpenParquet(OpenFile):
    location: str
    footer: Any
    header: list[str]

    def read(self, span: slice, request: Request) -> Iterator[ArrowTable]:
        names = [self.header[position] for position in request.positions]
        labels = [self.header[position] for position in request.positions if position not in request.numbers]
        plain = {column.path for column in self.footer.schema} if labels else set()
        options = {
            "metadata": self.footer,
            "read_dictionary": [name for name in labels if name in plain],
            "buffer_size": max(2**12, _BUFFERED_BYTES // len(names)),
        }
        groups = range(self.footer.num_row_groups)[span]
        with _opened(self.location, **options) as file:
            for group in groups:
                for batch in file.iter_batches(chunk_rows(len(names)), [group], names, use_threads=False):
                    yield table_of(batch.select(names).columns)


@contextmanager
def _opened(location: str, **options: Any) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        source = location
        if is_remote(location):
            system, path = file_system(location)
            source = stack.enter_context(system.open(path))
        try:
            yield stack.enter_context(pq.ParquetFile(source, pre_buffer=False, **{"buffer_size": 2**16} | options))
        except (pa.ArrowInvalid, OSError) as error:
            if isinstance(error, OSError) and (error.errno or is_remote(location)):
                raise  # a failure of the disk or the store, which may pass
            raise InputError(f"Cannot read {location} as Parquet: {error}") from error


@dataclass(frozen=True)
class FrameInMemory(TableFile, OpenFile):
    """A data frame that a caller has passed. `location` is its name in messages."""

    rows: ArrowTable = None

    @property
    def header(self) -> list[str]:  # type: ignore[override]
        return list(self.rows.column_names)

    def head(self, options: TableOptions) -> Head:
        require_few_columns(self.location, len(self.header))
        return Head(self.header, table_of(self.rows.slice(0, _head_rows(len(self.header))).columns), is_typed=True)

    def open(self, options: TableOptions, like: OpenFile | None = None) -> OpenFile:
        return self

    def parts(self) -> list[Part]:
        spans = anchored_slices(len(self.rows), chunk_rows(len(self.header)))
        return [Part(self, span, (span.stop - span.start) * len(self.header)) for span in spans]

    def read(self, span: slice, request: Request) -> Iterator[ArrowTable]:
        yield table_of([self.rows.column(position)[span] for position in request.positions])
