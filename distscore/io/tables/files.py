"""The file formats of tables. Each gives its header and first rows, and SQL for all rows, as columns c0, c1, ..."""

import csv
import datetime
import glob
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from distscore.core.errors import InputError, listed, require_choice
from distscore.core.paths import file_system, is_remote
from distscore.io.tables.sql import GROUPED, Database, database, literal, trimmed

HEAD_ROWS = 2000
_HEAD_CELLS = 200_000

NUMBER = re.compile(rf"[-+\u2212]?({GROUPED}|\d[\d.,]*|[.,]\d+)(e[-+]?\d+)? ?%?|[-+]?inf(inity)?", re.IGNORECASE)

TIME = re.compile(
    r"\d{4}-\d\d$|\d{1,4}([./-])\d\d?\1\d{1,4}(\b|T\d)|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}"
)
_TEXT = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
SUFFIXES = _TEXT + _WORKBOOKS + _PARQUET


class TableFile(ABC):
    @abstractmethod
    def rows(self, db: Database) -> str: ...


class Head(NamedTuple):
    file: TableFile
    header: list[str]
    rows: list[list[str]]
    types: list[str] | None = None  # DuckDB's, where cells are not all text
    has_semicolons: bool = False


def head_of(location: str, sheet: str | None, header: bool | None) -> Head:
    system, path = file_system(location)
    if not system.exists(path):
        raise InputError(f"{location} does not exist.")
    if location.lower().endswith(_PARQUET) or system.isdir(path):
        return _Parquet(location, system.isdir(path)).head()
    if location.lower().endswith(_WORKBOOKS):
        return _workbook_head(location, sheet, header)
    return _text_head(location, header)


def _path(location: str, db: Database, pattern: str = "") -> str:
    if is_remote(location) and not db.filesystem_is_registered(location.partition("://")[0]):
        db.register_filesystem(file_system(location)[0])
    return literal(glob.escape(location) + pattern)


@dataclass(frozen=True)
class _Parquet(TableFile):
    location: str
    is_folder: bool

    def _scan(self, db: Database) -> str:
        if not self.is_folder:
            return f"read_parquet({_path(self.location, db)}, hive_partitioning = false)"
        files = _path(self.location, db, "/**/*.parquet")
        return f"read_parquet({files}, union_by_name = true, hive_types_autocast = false)"

    def rows(self, db: Database) -> str:
        count = len(db.sql(f"FROM {self._scan(db)}").columns)
        return f"(FROM {self._scan(db)} AS cells({', '.join(f'c{at}' for at in range(count))}))"

    def head(self) -> Head:
        with database() as db:
            table = db.sql(f"FROM {self._scan(db)}")
            limit = min(HEAD_ROWS, _HEAD_CELLS // len(table.columns) + 10)
            rows = table.limit(limit).select("coalesce(COLUMNS(*)::VARCHAR, '')").fetchall()
            return Head(self, table.columns, list(map(list, rows)), list(map(str, table.types)))


@dataclass(frozen=True)
class _Text(TableFile):
    location: str
    delimiter: str
    skipped_lines: int
    width: int
    named_width: int  # a row that ends before this is cut short

    def rows(self, db: Database) -> str:
        """Rows are padded and get a spare column, so that blank ones can pass while ragged ones are refused."""
        cells = [f"c{at}" for at in range(self.width + 1)]
        scan = f"""read_csv({_path(self.location, db)}, auto_detect = false, header = false,
            skip = {self.skipped_lines}, delim = {literal(self.delimiter)}, quote = '"', escape = '"', nullstr = '\1',
            null_padding = true, strict_mode = false, parallel = false, hive_partitioning = false,
            columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}})"""
        row = f"concat_ws({literal(self.delimiter)}, {', '.join(cells)})"
        complaint = literal(f"A row of {self.location} does not have the header's {self.named_width} cells: ")
        return f"""(FROM {scan} WHERE CASE
            WHEN ({trimmed("c0")} = '') AND regexp_full_match(concat({", ".join(cells)}), '[ \t\r\u00a0]*') THEN false
            WHEN c{self.named_width - 1} IS NULL OR {trimmed(cells[-1])} <> '' THEN error({complaint} || {row}[:200])
            ELSE true END)"""


def _text_head(location: str, header: bool | None) -> Head:
    system, path = file_system(location)
    try:
        with system.open(path, "rt", compression="infer", encoding="utf-8-sig", newline="") as file:
            lines = file.readlines(20 * _HEAD_CELLS)[:HEAD_ROWS]
        if any("\0" in line for line in lines):
            raise InputError(f"{location} holds NUL bytes, so it is not UTF-8 text. Save it as CSV UTF-8, or as xlsx.")
        delimiter = _delimiter(lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ends, rows = [0], []
        for row in reader:
            ends.append(reader.line_num)
            rows.append([cell.strip() for cell in row])
    except UnicodeDecodeError as error:
        raise InputError(f"{location} is not UTF-8 text. Save it as CSV UTF-8, or as xlsx.") from error
    except (csv.Error, OSError, EOFError) as error:
        raise InputError(f"Cannot read {location} as a table: {error}.") from error
    names, start = _header(location, rows, header)
    named_width = max(at for at, name in enumerate(names) if name) + 1
    text = _Text(location, delimiter, ends[start], len(names), named_width)
    return Head(text, names, _filled(rows[start:], len(names)), has_semicolons=delimiter == ";")


def _delimiter(lines: list[str]) -> str:
    sample = "".join(islice(filter(str.strip, lines), 30))
    if len(present := [mark for mark in ",;\t|" if mark in sample]) == 1 and present[0] in lines[0]:
        return present[0]  # nothing to choose, so the slow import is spared
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
    return str((dialect and dialect.delimiter) or ",")


@dataclass(frozen=True)
class _Sheet(TableFile):
    location: str
    sheet: str
    skipped_rows: int
    width: int

    def rows(self, db: Database) -> str:
        import pyarrow as pa

        rows = _filled(_cells(_workbook(self.location), self.sheet)[self.skipped_rows :], self.width)
        name = f"sheet_{abs(hash(self))}"
        db.register(
            name, pa.table({f"c{at}": pa.array([row[at] for row in rows], "string") for at in range(self.width)})
        )
        return name


def _workbook(location: str) -> Any:
    import python_calamine

    system, path = file_system(location)
    try:
        with system.open(path) as file:
            return python_calamine.CalamineWorkbook.from_filelike(file)
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot read {location} as a workbook: {error}.") from error


def _workbook_head(location: str, sheet: str | None, header: bool | None) -> Head:
    workbook = _workbook(location)
    if sheet is None:
        sheets = [name for name in workbook.sheet_names if _holds_numbers(_cells(workbook, name, HEAD_ROWS))]
        if len(sheets) > 1:
            raise InputError(f"{location} has several sheets: {listed(sheets)}. Name one with --sheet.")
        sheet = [*sheets, *workbook.sheet_names][0]
    require_choice("sheet", sheet, workbook.sheet_names)
    rows = _cells(workbook, sheet, HEAD_ROWS)
    names, start = _header(location, rows, header)
    return Head(_Sheet(location, sheet, start, len(names)), names, _filled(rows[start:], len(names)))


def _holds_numbers(rows: list[list[str]]) -> bool:
    """Tells a sheet of data from one of notes."""
    return sum(any(map(NUMBER.fullmatch, row)) for row in rows) > 1


def _cells(workbook: Any, sheet: str, most: int | None = None) -> list[list[str]]:
    """The cells as text. A label merged down several rows belongs to each of them."""
    loaded = workbook.get_sheet_by_name(sheet, load_merged_cells=True)
    rows = [list(map(_spelled, row)) for row in loaded.to_python(skip_empty_area=False, nrows=most)]
    for (top, left), (bottom, _) in loaded.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _spelled(value: object) -> str:
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _filled(rows: list[list[str]], width: int) -> list[list[str]]:
    return [(row + [""] * width)[:width] for row in rows if any(row)]


def _header(location: str, rows: list[list[str]], header: bool | None) -> tuple[list[str], int]:
    """The column names, and the number of the first row of data. Titles and notes above the table fill fewer cells."""
    counts = sorted(sum(map(bool, row)) for row in rows if any(row))
    if not counts:
        raise InputError(f"{location} is empty.")
    usual = counts[len(counts) // 2]
    # A header lacks one name if the first column is an index.
    at, names = next(
        (at, row) for at, row in enumerate(rows) if any(row) and sum(map(bool, row)) + (not row[0]) >= usual
    )
    if header is False:
        return [str(number + 1) for number in range(len(names))], at
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    if header is None and (len(numbers) == len(names) or not all(map(str.isdigit, numbers))):
        raise InputError(
            f"The first row of {location} holds numbers ({listed(numbers, 3)}), so it may be data and not a header. "
            "Say which with --header or --no-header (in a job, header = true or false)."
        )
    return names, at + 1
