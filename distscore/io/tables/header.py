"""Finds the header among the first rows of a text file or a sheet."""

from collections.abc import Sequence

from distscore.core.errors import InputError, listed
from distscore.io.tables.cells import NUMBER
from distscore.io.tables.parts import require_few_columns


def find_header(location: str, rows: Sequence[list[str]], has_header: bool | None) -> tuple[list[str], int]:
    """The column names, and the number of the first row of data. Titles and notes above the table fill fewer cells."""
    counts = sorted(_filled_cells(row) for row in rows if any(row))
    if not counts:
        raise InputError(f"{location} is empty.")
    usual = counts[len(counts) // 2]
    at = next(at for at, row in enumerate(rows) if _could_be_header(row, usual))
    names = rows[at]
    require_few_columns(location, len(names))
    if has_header is False:
        return [str(number + 1) for number in range(len(names))], at
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    if has_header is None and (len(numbers) == len(names) or not all(map(str.isdigit, numbers))):
        raise InputError(
            f"The first row of {location} holds numbers ({listed(numbers, 3)}), so it may be data and not a header. "
            "Say which with --header or --no-header (in a job, header = true or false)."
        )
    return names, at + 1


def padded_rows(rows: Sequence[list[str]], width: int) -> list[list[str]]:
    """The rows that are not empty, cut or padded to one width."""
    return [row[:width] + [""] * (width - len(row)) for row in rows if any(row)]


def _filled_cells(row: list[str]) -> int:
    return len(row) - row.count("")


def _could_be_header(row: list[str], usual_cells: int) -> bool:
    """A header lacks its first name if that column is an index."""
    if not any(row):
        return False
    return _filled_cells(row) >= (usual_cells if row[0] else usual_cells - 1)
