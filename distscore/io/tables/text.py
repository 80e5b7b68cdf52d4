"""Tables in text: CSV, TSV and the like."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distscore.core.arrays import anchored_slices
from distscore.core.errors import InputError
from distscore.core.paths import file_system
from distscore.io.tables.cells import MISSING, as_strings
from distscore.io.tables.header import find_header, padded_rows
from distscore.io.tables.parts import (
    HEAD_CELLS,
    HEAD_ROWS,
    ArrowTable,
    Decimal,
    Head,
    OpenFile,
    Part,
    Request,
    TableFile,
    TableOptions,
    table_of,
    text_table,
)

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")

PART_BYTES = 2**24
_LEAST_LOOKAHEAD = 2**18
_HEAD_CHARACTERS = 20 * HEAD_CELLS
_ROWS_THAT_PROVE_A_START, _MOST_STARTS_TRIED = 4, 1000
_LINE_END = re.compile(rb"\r\n|\n|\r")
_LAST_CELL = "-987654321e-298"  # of a row that is put after the last, to see whether an open quote swallows it
_NULLS = [spell(word) for word in MISSING for spell in (str.lower, str.upper, str.title)]


class TextFile(TableFile):
    def head(self, options: TableOptions) -> Head:
        text, rows = _sniff(self.location, options)
        return Head(list(text.header), text_table(rows, range(len(text.header))), decimal=text.decimal, opened=text)

    def open(self, options: TableOptions, like: OpenFile | None = None) -> OpenFile:
        if isinstance(like, _OpenText) and like.location == self.location:
            return like
        # With semicolons the decimal mark depends on the cells, and so may differ from file to file.
        if isinstance(like, _OpenText) and options.header is not False and (like.delimiter != ";" or options.decimal):
            with _opened(self.location) as file:
                if file.read(len(like.preamble)) == like.preamble:
                    return replace(like, location=self.location)
        return _sniff(self.location, options)[0]

    def parts(self) -> list[Part]:
        if self.location.lower().endswith(".gz"):  # which cannot be read from the middle
            return [Part(self, slice(None), 4 * self.estimated_cells(self.size))]
        spans = anchored_slices(self.size, PART_BYTES)
        return [Part(self, span, self.estimated_cells(span.stop - span.start)) for span in spans]


@dataclass(frozen=True)
class _OpenText(OpenFile):
    location: str
    preamble: bytes  # all that precedes the first row of data
    delimiter: str
    lookahead: int  # bytes that hold several rows
    header: tuple[str, ...]
    decimal: Decimal = "."

    def read(self, span: slice, request: Request) -> Iterator[ArrowTable]:
        for block in self._blocks(span):
            rows = self._parse_quickly(block, request)
            yield self._parse_leniently(block, request) if rows is None else rows

    def _blocks(self, span: slice) -> Iterator[bytes]:
        """Whole rows. Neighbouring parts agree on where one ends, since both look at the same bytes after the cut."""
        start, stop = span.start or 0, span.stop
        size = PART_BYTES if stop is None else stop - start
        with _opened(self.location) as file:
            if start:
                file.seek(start)
            data = file.read(size + self.lookahead)
            first = max(self._next_row(data, 0) if start else 0, len(self.preamble) - start)
            while True:
                last = self._next_row(data, size)
                if first < last:
                    yield data[first:last]
                if stop is not None or last == len(data):
                    return
                data = data[size:] + file.read(size)
                first = last - size

    def _next_row(self, data: bytes, cut: int) -> int:
        """Where the first row after a cut starts. A line may also start within a quoted cell."""
        window = data[cut : cut + self.lookahead]
        if b'"' in window:
            for line_end in islice(_LINE_END.finditer(window), _MOST_STARTS_TRIED):
                if self._starts_rows(window[line_end.end() :]):
                    return cut + line_end.end()
        if first_end := _LINE_END.search(window):
            return cut + first_end.end()
        if len(window) == self.lookahead:
            raise InputError(f"A line of {self.location} is far longer than the first ones. Is the file damaged?")
        return len(data)

    def _starts_rows(self, data: bytes) -> bool:
        lines = io.StringIO(data.decode(errors="replace"), newline="")
        quotes = 0

        def counted(line: str) -> str:
            nonlocal quotes
            quotes += line.count('"')
            return line

        with suppress(csv.Error):
            rows = islice(_rows_of(map(counted, lines), self.delimiter), _ROWS_THAT_PROVE_A_START)
            return all(quotes % 2 == 0 and (not any(row) or self._has_every_cell(row)) for row in rows)
        return False

    def _parse_quickly(self, block: bytes, request: Request) -> ArrowTable | None:
        """None unless every row has just the header's cells, and all is in order."""
        has_quotes = b'"' in block
        if has_quotes and f'{self.delimiter} "'.encode() in block:
            return None
        try:
            try:
                rows = self._parse_with_arrow(block, request, has_quotes)
            except pa.ArrowInvalid:  # some number is spelled in a way that only `cells` knows
                rows = self._parse_with_arrow(block, Request(request.positions), has_quotes)
            if rows is not None and _find_blank_rows(rows) is not None:
                whole = self._parse_with_arrow(block, Request(range(len(self.header))), has_quotes)
                is_blank = _find_blank_rows(whole)
                rows = rows if is_blank is None else rows.filter(pc.invert(is_blank))
        except pa.ArrowInvalid:
            return None
        return rows

    def _parse_with_arrow(self, block: bytes, request: Request, has_quotes: bool) -> ArrowTable | None:
        if has_quotes:
            block += self._closing_row().encode()
        types = {str(at): pa.float64() if at in request.numbers else pa.string() for at in request.positions}
        rows = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=self.lookahead, column_names=list(map(str, range(len(self.header))))
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=_NULLS, decimal_point=self.decimal
            ),
        )
        if has_quotes:
            if rows.column(0)[-1].as_py() not in (_LAST_CELL, float(_LAST_CELL)):
                return None
            rows = rows.slice(0, len(rows) - 1)
        return table_of(rows.columns)

    def _parse_leniently(self, block: bytes, request: Request) -> ArrowTable:
        """Takes rows that lack only unnamed cells, or that have blank ones to spare, and explains any other."""
        with _explained(self.location):
            lines = io.StringIO(block.decode() + self._closing_row(), newline="")
            *rows, closing = _rows_of(lines, self.delimiter)
        if closing[0] != _LAST_CELL or closing[-1] != _LAST_CELL:
            start = self.delimiter.join(closing).splitlines()[0][:200]
            raise InputError(f"A quote in {self.location} is never closed, in the row that starts: {start}")
        for row in rows:
            if any(row) and not self._has_every_cell(row):
                raise InputError(
                    f"A row of {self.location} does not have the header's {self._named_width} cells: "
                    f"{self.delimiter.join(row)[:200]}"
                )
        return text_table(padded_rows(rows, len(self.header)), request.positions)

    def _closing_row(self) -> str:
        return "\n" + self.delimiter.join([_LAST_CELL] * len(self.header)) + "\n"

    @property
    def _named_width(self) -> int:
        return next(at + 1 for at in reversed(range(len(self.header))) if self.header[at])

    def _has_every_cell(self, row: list[str]) -> bool:
        return len(row) >= self._named_width and not any(row[len(self.header) :])


def _find_blank_rows(rows: ArrowTable) -> ArrowTable | None:
    """Which rows have no cell filled in, or None if there is no such row."""
    is_blank = None
    for column in sorted(rows.columns, key=lambda column: pa.types.is_string(column.type)):  # numbers are quicker
        own = pc.equal(as_strings(column), "") if pa.types.is_string(column.type) else column.is_null()
        is_blank = own if is_blank is None else pc.and_(is_blank, own)
        if not pc.any(is_blank).as_py():
            return None
    return is_blank


def _rows_of(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row]


@contextmanager
def _opened(location: str) -> Iterator[IO[bytes]]:
    system, path = file_system(location)
    with _explained(location), system.open(path, compression="gzip" if path.lower().endswith(".gz") else None) as file:
        yield file


@contextmanager
def _explained(location: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{location} is not UTF-8 text. Save it as CSV UTF-8, or as xlsx.") from error
    except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error, PermissionError) as error:
        hint = " Is a quote never closed?" if isinstance(error, csv.Error) else ""
        raise InputError(f"Cannot read {location} as a table: {error}.{hint}") from error


def _sniff(location: str, options: TableOptions) -> tuple[_OpenText, list[list[str]]]:
    """The file's layout, and its first rows of data."""
    with _opened(location) as file:
        raw = list(_first_lines(io.TextIOWrapper(file, "utf-8", newline="")))
        if any("\0" in line for line in raw):
            raise InputError(f"{location} holds NUL bytes, so it is not UTF-8 text. Save it as CSV UTF-8, or as xlsx.")
        lines = [raw[0].removeprefix("\ufeff"), *raw[1:]] if raw else []
        delimiter = _find_delimiter(lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows, lines_before = [], [0]
        for row in reader:
            rows.append([cell.strip() for cell in row])
            lines_before.append(reader.line_num)
    names, start = find_header(location, rows, options.header)
    byte_order_mark = raw[0].removesuffix(lines[0])
    preamble = byte_order_mark + "".join(lines[: lines_before[start]])
    rows = padded_rows(rows[start:], len(names))
    decimal = options.decimal or ("," if delimiter == ";" and not _has_decimal_points(rows) else ".")
    lookahead = max(_LEAST_LOOKAHEAD, 16 * max(map(len, lines)))
    return _OpenText(location, preamble.encode(), delimiter, lookahead, tuple(names), decimal), rows


def _first_lines(file: IO[str]) -> Iterator[str]:
    characters = 0
    for line in islice(file, HEAD_ROWS):
        yield line
        characters += len(line)
        if characters > _HEAD_CHARACTERS:
            return


def _find_delimiter(lines: list[str]) -> str:
    sample = "".join(islice(filter(str.strip, lines), 30))
    present = [mark for mark in ",;\t|" if mark in sample]
    if len(present) == 1 and present[0] in lines[0]:
        return present[0]  # nothing to choose, so the slow import is spared
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
    return str((dialect and dialect.delimiter) or ",")


def _has_decimal_points(rows: list[list[str]]) -> bool:
    """Whether some point in a number cannot be marking thousands."""
    points = (cell for row in rows for cell in row if re.fullmatch(r"[-+]?\d*\.\d+(e.*)?", cell, re.IGNORECASE))
    return not all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) for cell in points)
