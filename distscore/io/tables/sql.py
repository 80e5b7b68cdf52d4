"""The database through which tables are read, and the SQL that turns cells into text, numbers and times."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from distscore.core.errors import InputError
from distscore.core.paths import scratch_folder

Database: TypeAlias = Any  # a DuckDB connection
Decimal: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["day-first", "month-first"]

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none")
NUMERIC_DATE = r"^(\d{1,2})[/-](\d{1,2})[/-]\d{2,4}"  # whose order of day and month depends on the writer

_GROUPING_MARKS = "[ \u00a0\u202f'\u2019]"  # which, unlike a comma or a point, can mean nothing else
GROUPED = rf"\d{{1,3}}({_GROUPING_MARKS}\d{{3}})+([.,]\d+)?"
_NAMED_DATES = ("%d.%m.%y", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_BLANKS = " \t\r\u00a0"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


@contextmanager
def database(memory: str = "512MB") -> Iterator[Database]:
    """A database that spills to a temporary folder, and whose complaints about the input become `InputError`."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        scratch_folder() as spill,
        duckdb.connect(config={**offline, "memory_limit": memory, "temp_directory": str(spill)}) as connection,
    ):
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield connection
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.IOException) as error:
            raise InputError(_explained(str(error))) from error
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # what DuckDB makes of Ctrl-C
                raise
            raise KeyboardInterrupt from None
        finally:
            connection.interrupt()  # or closing would wait for an abandoned query to end


def _explained(message: str) -> str:
    if "Invalid unicode" in message:
        return "A table is not UTF-8 text. Save it as CSV UTF-8, or as xlsx."
    return message.partition("Error: ")[2].partition("\n\n")[0].partition("\nPossible")[0]


def literal(text: str) -> str:
    """Text as an SQL value."""
    return "'" + text.replace("'", "''").replace("\0", "\\0") + "'"


def trimmed(cell: str) -> str:
    """DuckDB's `trim` takes five times as long as seeing that a cell needs none."""
    ends = " OR ".join(f"suffix({cell}, '{blank}')" for blank in _BLANKS)
    return (
        f"CASE WHEN {cell} < '!' OR prefix({cell}, '\u00a0') OR {ends} THEN trim({cell}, '{_BLANKS}') ELSE {cell} END"
    )


def as_text(cell: str) -> str:
    """NULL if blank. NA stays text, since it is also the code of Namibia and of North America."""
    return f"nullif(nfc_normalize({trimmed(cell)}), '')"


def as_number(cell: str, decimal: Decimal, unit: str, title: str) -> str:
    tidy = f"trim(replace({cell}, '\u2212', '-'), {literal(_BLANKS + unit)})"
    ungrouped = f"regexp_replace({tidy}, {literal(_GROUPING_MARKS)}, '', 'g')"
    tidy = f"CASE WHEN regexp_full_match({tidy}, {literal(f'[-+]?{GROUPED}')}) THEN {ungrouped} ELSE {tidy} END"
    quick, thorough = (text if decimal == "." else f"translate({text}, ',.', '.,')" for text in (cell, tidy))
    remedy = f' with "{decimal}" as the decimal mark and no other separator. --decimal sets that mark.'
    refusal = _refusal(cell, title, f"a number{remedy}")
    quick, thorough = (f"nullif(try_cast({text} AS DOUBLE), 'nan'::DOUBLE)" for text in (quick, thorough))
    # Only a CASE keeps DuckDB from working out the slow way for every cell.
    return f"coalesce({quick}, CASE WHEN {cell} <> '' THEN coalesce({thorough}, {refusal}) END)"


def as_time(cell: str, order: DateOrder | None, title: str) -> str:
    """A timestamp, in UTC where the cell has an offset."""
    dates = list(_NAMED_DATES)
    if order:
        parts = ("%d", "%m") if order == "day-first" else ("%m", "%d")
        dates += [mark.join([*parts, year]) for mark in "/-" for year in ("%y", "%Y")]
    formats = ", ".join(literal(date + clock) for date in dates for clock in _CLOCKS)
    tidy = trimmed(cell)
    return f"""coalesce(
        CASE WHEN length({cell}) = 10 AND {cell}[5] = '-' THEN try_cast({cell} AS TIMESTAMP)
             WHEN regexp_matches({tidy}, '^\\d{{4}}-\\d\\d$') THEN try_cast({tidy} || '-01' AS TIMESTAMP)
             WHEN regexp_matches({tidy}, '^\\d{{8}}$') THEN try_strptime({tidy}, '%Y%m%d')
             WHEN regexp_matches({tidy}, '^\\d{{4}}[/-]') THEN try_cast({tidy} AS TIMESTAMPTZ)::TIMESTAMP
             ELSE try_strptime({tidy}, [{formats}]) END,
        {_refusal(cell, title, "a date. Write dates like 2024-01-31.")})"""


def within_period(time: str, text: str, order: DateOrder | None, title: str) -> tuple[str, str]:
    """A timestamp and a date, ready to compare. A year, a month or a day stands for all that it spans."""
    if re.search(r":|\dT\d", text):
        return time, as_time(f"({literal(text)})", order, title)
    period = "year" if len(text) == len("2024") else "month" if re.fullmatch(r"\d{4}-\d\d", text) else "day"
    return f"date_trunc('{period}', {time})", as_time(f"({literal(text + '-01' * (period == 'year'))})", order, title)


def _refusal(cell: str, title: str, expected: str) -> str:
    """NULL for a missing value, and an error for anything else."""
    is_missing = f"{cell} IS NULL OR lower({trimmed(cell)}) IN ({', '.join(map(literal, MISSING))})"
    message = f"""{literal(f'{title} holds "')} || {cell}[:60] || {literal(f'", which is not {expected}')}"""
    return f"CASE WHEN {is_missing} THEN NULL ELSE error({message}) END"
