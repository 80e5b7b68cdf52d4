"""The one reader of tables: CSV, TSV, Parquet and workbooks.

A `Table` holds no more than its first rows. It writes SQL, in which the users' names never appear:

    table = open_table(location, where=["horizon<=2"])
    with database() as db:
        db.sql(f"SELECT {table.text('model')}, avg({table.number('value')}) FROM {table.rows(db)} GROUP BY ALL")

`table.frame` is the short way for one that fits in memory. A cell that does not convert is an `InputError`.
"""

import logging
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, TypeAlias

from distscore.core.errors import InputError, listed, unknown
from distscore.io.tables import sql as table_sql
from distscore.io.tables.conditions import condition
from distscore.io.tables.files import HEAD_ROWS, NUMBER, SUFFIXES, TIME, Head, head_of
from distscore.io.tables.sql import MISSING, NUMERIC_DATE, Database, DateOrder, Decimal, database, literal
from distscore.labels.filters import Filter
from distscore.labels.spellings import folded

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

Kind: TypeAlias = Literal["number", "time", "text"]

_COMPACT_DATE = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_WRITERS_INDEX = re.compile(r"|unnamed:_\d+|__index_level_\d+__|\.\.\.1|rownames?")
_IDENTIFIER = re.compile(r"(.*[_.])?(id|idx|index)|row|no\.?|#")
_AMOUNT = re.compile(r"[-(]?[$€£¥] ?-?\d[\d., ]*\)?|\(\d[\d.,]*\)|-?\d+([.,]\d+ ?| |(?=[$€£¥°]))[^\d\s]{1,6}")
_TOTAL = re.compile(r"((grand )?totals?|sum|average):?", re.IGNORECASE)
_FEWEST_ROWS_TO_SEE_A_COUNTER = 8
_VOTING_CELLS = 100


def is_table(location: str) -> bool:
    return location.lower().endswith(SUFFIXES)


def open_table(
    location: str,
    *,
    where: Sequence[str] = (),
    sheet: str | None = None,
    header: bool | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
) -> "Table":
    """A file, or a folder of Parquet files. Each of `where` is like "model=a,b", "model!=c" or "horizon<=2"."""
    head = head_of(location, sheet, header)
    if not head.rows:
        raise InputError(f"{location} has a header and no rows.")
    filters = tuple(map(Filter.parse, where))
    if total := _total_row(head, filters):
        raise InputError(
            f"The last row of {location} looks like a total of the others. "
            f"Leave it out with --where {shlex.quote(total)}, or rename it if it is data."
        )
    return Table(location, head, decimal or _usual_decimal(head), dates, filters)


@dataclass(frozen=True, eq=False)
class Table:
    location: str
    head: Head = field(repr=False)
    decimal: Decimal
    dates: DateOrder | None
    filters: tuple[Filter, ...]
    _samples: dict[int, list[str]] = field(default_factory=dict, repr=False)

    @property
    def columns(self) -> list[str]:
        """The names as the file spells them, without the index that pandas or R wrote."""
        return [name for name in self.head.header if not _is_writers_index(name)]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.columns)

    def column(self, name: str) -> str:
        return self.head.header[self._position(name)]

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The columns that the names or patterns, such as "m*", pick."""
        picked: list[str] = []
        for pattern in patterns:
            found = (
                []
                if self.has(pattern)
                else [name for name in self.columns if fnmatchcase(folded(name), folded(pattern))]
            )
            picked += found or [self.column(pattern)]
        return list(dict.fromkeys(picked))

    def measures(self, besides: Collection[str] = ()) -> list[str]:
        """The columns of numbers, besides those that filter the rows. Raises if it is unclear which they are."""
        taken = {self.column(name) for name in besides}
        filtering = {self.column(one.name) for one in self.filters} - taken
        if left_out := [repr(name) for name in sorted(filtering) if self.kind(name) == "number"]:
            log.info("Left out of %s, as a filter, unless --columns names it: %s.", self.location, listed(left_out))
        others = [name for name in self.columns if name not in taken | filtering]
        numbers = [name for name in others if self.kind(name) == "number" and self.sample(name)]
        if suspects := [repr(name) for name in numbers if self.is_index(name)]:
            raise InputError(f"In {self.location}, {listed(suspects)} may be an index or id. Name the columns to use.")
        for name in (name for name in others if self.kind(name) == "text"):
            cells = self.sample(name)[:_VOTING_CELLS]
            if 2 * len(amounts := list(filter(_AMOUNT.fullmatch, cells))) > len(cells):
                raise InputError(
                    f"{self._title(name)} holds amounts like {amounts[0]!r}. Make them plain numbers, or name the "
                    "columns to use."
                )
        if not numbers:
            raise InputError(
                f"{self.location} has no column of numbers that neither filters, groups nor weighs its rows. Name "
                f"the columns to use, of: {listed(self.columns)}."
            )
        if left_out := [repr(name) for name in others if name not in numbers]:
            log.info("Left out of %s, for not holding numbers: %s.", self.location, listed(left_out))
        return numbers

    def is_index(self, name: str) -> bool:
        """Whether the column is named like an id, or counts the rows."""
        cells = self.sample(name)
        are_whole = len(cells) >= _FEWEST_ROWS_TO_SEE_A_COUNTER and all(map(str.isdecimal, cells))
        counts = are_whole and all(int(later) - int(earlier) == 1 for earlier, later in pairwise(cells))
        return counts or bool(_IDENTIFIER.fullmatch(folded(name)))

    def sample(self, name: str) -> list[str]:
        """The column's cells in the first rows, without the missing ones, and whatever the filters."""
        if (at := self._position(name)) not in self._samples:
            self._samples[at] = [row[at] for row in self.head.rows if row[at].lower() not in MISSING]
        return self._samples[at]

    def kind(self, name: str) -> Kind:
        """What most of the first cells are, so that a stray word is an error later. Codes such as 01 are text."""
        cells = self.sample(name)
        voters = cells[:: len(cells) // _VOTING_CELLS + 1]
        are_compact_dates = bool(voters) and all(map(_COMPACT_DATE.fullmatch, voters))
        if are_compact_dates or 2 * sum(map(bool, map(TIME.match, voters))) > len(voters):
            return "time"
        are_codes = any(cell[0] == "0" != cell for cell in filter(str.isdecimal, cells))
        return "text" if are_codes or 2 * sum(map(bool, map(NUMBER.fullmatch, voters))) < len(voters) else "number"

    def rows(self, db: Database) -> str:
        """SQL for the rows that pass the filters, in the file's order."""
        conditions = [condition(self, one) for one in self.filters]
        return f"(FROM {self.head.file.rows(db)} WHERE {' AND '.join(conditions) or 'true'})"

    def text(self, name: str) -> str:
        return table_sql.as_text(self._cell(name))

    def number(self, name: str, unit: str = "") -> str:
        """SQL for a float64, NULL where it is missing. A cell may end in `unit`, such as %."""
        if re.search("INT|FLOAT|DOUBLE|DECIMAL|BOOLEAN", self._type(name)) and "[" not in self._type(name):
            return f"nullif(c{self._position(name)}::DOUBLE, 'nan'::DOUBLE)"
        return table_sql.as_number(self._cell(name), self.decimal, unit, self._title(name))

    def category(self, name: str) -> str:
        """SQL for a number that equal cells share, in any table. The text 7 is the number 7, and 07 is not."""
        if self.kind(name) == "number":
            return self.number(name)
        text = self.text(name)
        code = f"(md5_number_lower({text}) >> 11)::DOUBLE"
        return f"CASE WHEN regexp_full_match({text}, '0|-?[1-9][0-9]{{0,14}}') THEN {text}::DOUBLE ELSE {code} END"

    def time(self, name: str) -> str:
        if self._type(name).startswith(("DATE", "TIMESTAMP")):
            return f"c{self._position(name)}::TIMESTAMP"
        return table_sql.as_time(self._cell(name), self.dates or self._date_order(name), self._title(name))

    def frame(
        self, numbers: Sequence[str] = (), texts: Sequence[str] = (), times: Sequence[str] = ()
    ) -> "pd.DataFrame":
        """The columns in memory, under the names by which they were asked for."""
        cells = [*map(self.number, numbers), *map(self.text, texts), *map(self.time, times)]
        with database() as db:
            frame = db.sql(
                f"SELECT {', '.join(f'{cell} AS v{at}' for at, cell in enumerate(cells))} FROM {self.rows(db)}"
            ).df()
        if frame.empty:
            raise self.no_rows()
        return frame.set_axis([*numbers, *texts, *times], axis="columns")

    def no_rows(self) -> InputError:
        return InputError(f"No row of {self.location} has {' and '.join(map(str, self.filters))}.")

    def _position(self, name: str) -> int:
        header = self.head.header
        found = [at for at, own in enumerate(header) if own == name]
        found = found or [at for at, own in enumerate(header) if folded(own) == folded(name)]
        if not found:
            raise unknown(f"column of {self.location}:", name, self.columns)
        if len(found) > 1:
            raise InputError(f"{self.location} has {len(found)} columns named {name!r}. Rename or remove the others.")
        return found[0]

    def _type(self, name: str) -> str:
        return self.head.types[self._position(name)] if self.head.types else "VARCHAR"

    def _cell(self, name: str) -> str:
        return f"(c{self._position(name)}::VARCHAR)"

    def _title(self, name: str) -> str:
        return f"The column {self.column(name)!r} of {self.location}"

    def _date_order(self, name: str) -> DateOrder | None:
        """For dates like 01/02/2024: the order that some other date of the column proves."""
        if not (examples := [cell for cell in self.sample(name) if re.match(NUMERIC_DATE, cell)]):
            return None
        parts = (f"try_cast(regexp_extract({self.text(name)}, {literal(NUMERIC_DATE)}, {at}) AS INT)" for at in (1, 2))
        with database() as db:
            largest = ", ".join(f"max({part})" for part in parts)
            [(first, second)] = db.sql(f"SELECT {largest} FROM {self.head.file.rows(db)}").fetchall()
        if (first > 12) == (second > 12):
            raise InputError(
                f"{self._title(name)} holds dates like {examples[0]}, and does not show which part is the day. "
                "Say so with --dates day-first or --dates month-first."
            )
        return "day-first" if first > 12 else "month-first"


def _is_writers_index(name: str) -> bool:
    return bool(_WRITERS_INDEX.fullmatch(name.lower().replace(" ", "_")))


def _total_row(head: Head, filters: Sequence[Filter]) -> str | None:
    """The filter that removes a spreadsheet's closing total, if there is one that no filter mentions."""
    for at, cell in enumerate(head.rows[-1] if len(head.rows) < HEAD_ROWS else ()):
        is_total = _TOTAL.fullmatch(cell) and sum(row[at] == cell for row in head.rows) == 1 < len(head.rows)
        if is_total and not any(folded(one.name) == folded(head.header[at]) for one in filters):
            return f"{head.header[at]}!={cell}"
    return None


def _usual_decimal(head: Head) -> Decimal:
    """A comma in a file with semicolons, unless a point there cannot be marking thousands."""
    points = (cell for row in head.rows for cell in row if re.fullmatch(r"[-+]?\d*\.\d+(e.*)?", cell, re.IGNORECASE))
    is_comma = head.has_semicolons and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) for cell in points)
    return "," if is_comma else "."
