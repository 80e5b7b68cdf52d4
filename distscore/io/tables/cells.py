"""Turns a column of cells into numbers, times or text."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distscore.core.arrays import Array
from distscore.io.tables.parts import ArrowArray, Decimal
from distscore.labels.dates import AMBIGUOUS_DATE, DateOrder, parse_dates, proven_order

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"])

_BLANKS = " \t\r\u00a0"
_GROUPING_MARKS = "[ \u00a0\u202f'\u2019]"  # which, unlike a comma or a point, can mean nothing else
_GROUPED = rf"\d{{1,3}}({_GROUPING_MARKS}\d{{3}})+([.,]\d+)?"
_PLAIN_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
_SWAP_MARKS = str.maketrans(",.", ".,")

NUMBER = re.compile(rf"[-+\u2212]?({_GROUPED}|\d[\d.,]*|[.,]\d+)(e[-+]?\d+)? ?%?|[-+]?inf(inity)?", re.IGNORECASE)
DURATION = re.compile(r"-?\d+ days?( \+?\d\d:\d\d:\d\d(\.\d+)?)?")  # as pandas writes them


class CellError(Exception):
    """A cell does not convert. The reader knows in which column and file it is."""

    def __init__(self, cell: str, problem: str) -> None:
        self.cell, self.problem = cell, problem


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def is_dated(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def as_strings(cells: ArrowArray) -> ArrowArray:
    """Trimmed, and empty where a cell is missing."""
    if pa.types.is_timestamp(cells.type):
        cells = pa.array([_spelled_time(time) for time in to_times(cells, None)], pa.string())
    try:
        cells = cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, and bytes that are no text
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    return pc.utf8_trim(cells, _BLANKS).fill_null("")


def to_texts(cells: ArrowArray) -> Array:
    """NA stays text, since it is also the code of Namibia and of North America."""
    strings = as_strings(cells)
    texts = strings.to_pylist()
    if not pc.all(pc.string_is_ascii(strings)).as_py():
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    return np.array(texts, str)


def to_numbers(cells: ArrowArray, decimal: Decimal, unit: str = "") -> Array:
    """In float64, and NaN where a cell is missing. A cell may end in `unit`, such as %."""
    if is_numeric(cells.type):
        return _as_floats(cells)
    if decimal == "." and pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            return _as_floats(cells)
    strings = pc.utf8_trim(as_strings(cells), _BLANKS + unit)
    strings = pc.if_else(pc.is_in(pc.ascii_lower(strings), pa.array(sorted(MISSING))), None, strings)
    if decimal == "." or not pc.any(pc.match_substring(strings, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            return _as_floats(pc.replace_substring(strings, decimal, "."))
    return np.array([np.nan if text is None else number_in(text, decimal) for text in strings.to_pylist()], float)


def number_in(text: str, decimal: Decimal) -> float:
    """The slow way, for the spellings that Arrow does not know."""
    tidy = text.replace("\u2212", "-")
    if re.fullmatch(f"[-+]?{_GROUPED}", tidy):
        tidy = re.sub(_GROUPING_MARKS, "", tidy)
    if decimal == ",":
        tidy = tidy.translate(_SWAP_MARKS)
    if _PLAIN_NUMBER.fullmatch(tidy):
        return float(tidy)
    raise CellError(
        text, f'is not a number with "{decimal}" as the decimal mark and no other separator. --decimal sets that mark.'
    )


def to_times(cells: ArrowArray, order: DateOrder | None) -> Array:
    """In UTC, and NaT where a cell is missing."""
    if is_dated(cells.type):
        return np.asarray(cells.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False))
    texts = np.array(as_strings(cells).to_pylist(), object)
    order = order or proven_order(texts)
    dates = parse_dates(texts, order)
    for text in texts[np.isnat(dates)]:
        if order is None and AMBIGUOUS_DATE.match(text):
            problem = "does not show which part is the day. Say so with --dates day-first or --dates month-first."
            raise CellError(text, problem)
        if text.lower() not in MISSING:
            raise CellError(text, "is not a date. Write dates like 2024-01-31.")
    return dates


def to_durations(cells: ArrowArray) -> Array:
    """NaT where a cell is missing."""
    import pandas as pd

    if pa.types.is_duration(cells.type):
        return np.asarray(cells.to_numpy(zero_copy_only=False), "m8[us]")
    texts = [None if text.lower() in MISSING else text for text in as_strings(cells).to_pylist()]
    for text in texts:
        if text is not None and not DURATION.fullmatch(text):
            raise CellError(text, "is not a duration such as 2 days 12:00:00.")
    return np.asarray(pd.to_timedelta(texts), "m8[us]")


def _as_floats(cells: ArrowArray) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _spelled_time(time: np.datetime64) -> str:
    return "" if np.isnat(time) else str(time).replace("T", " ").removesuffix(".000000").removesuffix(" 00:00:00")
