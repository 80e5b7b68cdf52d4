"""Tables in workbooks, which are read whole."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from distscore.core.errors import InputError, listed, require_choice
from distscore.core.paths import file_system
from distscore.io.tables.cells import NUMBER
from distscore.io.tables.header import find_header, padded_rows
from distscore.io.tables.parts import (
    HEAD_ROWS,
    ArrowTable,
    Decimal,
    Head,
    OpenFile,
    Part,
    Request,
    TableFile,
    TableOptions,
    text_table,
)

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_BYTES_IN_MEMORY_PER_STORED_BYTE = 30


class Workbook(TableFile):
    def head(self, options: TableOptions) -> Head:
        sheet = self._sheet(options, HEAD_ROWS)
        return Head(sheet.header, text_table(sheet.rows, range(len(sheet.header))), decimal=sheet.decimal)

    def open(self, options: TableOptions, like: OpenFile | None = None) -> OpenFile:
        return self._sheet(options, None)

    def parts(self) -> list[Part]:
        return [Part(self, slice(None), self.estimated_cells(self.size), _BYTES_IN_MEMORY_PER_STORED_BYTE * self.size)]

    def _sheet(self, options: TableOptions, most_rows: int | None) -> "_Sheet":
        workbook, name = _load(self.location), options.sheet
        if name is None:
            sheets = [name for name in workbook.sheet_names if _holds_numbers(_cells(workbook, name, HEAD_ROWS))]
            if len(sheets) > 1:
                raise InputError(f"{self.location} has several sheets: {listed(sheets)}. Name one with --sheet.")
            name = (sheets or workbook.sheet_names)[0]
        require_choice("sheet", name, workbook.sheet_names)
        rows = _cells(workbook, name, most_rows)
        header, start = find_header(self.location, rows[:HEAD_ROWS], options.header)
        return _Sheet(padded_rows(rows[start:], len(header)), header, options.decimal or ".")


@dataclass(frozen=True)
class _Sheet(OpenFile):
    rows: list[list[str]]
    header: list[str]
    decimal: Decimal = "."

    def read(self, span: slice, request: Request) -> Iterator[ArrowTable]:
        yield text_table(self.rows, request.positions)


def _load(location: str) -> Any:
    import python_calamine

    system, path = file_system(location)
    try:
        with system.open(path) as file:
            return python_calamine.CalamineWorkbook.from_filelike(file)
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot read {location} as a workbook: {error}.") from error


def _holds_numbers(rows: list[list[str]]) -> bool:
    """Tells a sheet of data from one of notes."""
    return sum(any(map(NUMBER.fullmatch, row)) for row in rows) > 1


def _cells(workbook: Any, sheet: str, most_rows: int | None) -> list[list[str]]:
    """The cells as text. A label merged down several rows belongs to each of them."""
    loaded = workbook.get_sheet_by_name(sheet, load_merged_cells=True)
    rows = [list(map(_spelled, row)) for row in loaded.to_python(skip_empty_area=False, nrows=most_rows)]
    for (top, left), (bottom, _) in loaded.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _spelled(value: object) -> str:
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
