"""A table as its first rows show it: which columns it has, and what they hold.

    table = open_table(location, where=["horizon<=2"])
    for chunk in table.reader({"model": "text", "value": "number"}).chunks():
        chunk.labels("model", "text"), chunk.numbers("value")

`table.frame` is the short way for one that fits in memory.
"""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from distscore.core.arrays import Array, is_pandas
from distscore.core.errors import InputError, listed, unknown
from distscore.core.threads import on_all_cores
from distscore.io.tables import cells
from distscore.io.tables.cells import MISSING, NUMBER
from distscore.io.tables.listing import table_files
from distscore.io.tables.parquet import FrameInMemory, ParquetFile
from distscore.io.tables.parts import HEAD_ROWS, Head, Part, TableFile, TableOptions, table_of
from distscore.io.tables.reader import Kind, RowFilter, TableReader, is_writers_index
from distscore.labels.dates import AMBIGUOUS_DATE, LOOKS_LIKE_A_DATE, DateOrder, proven_order
from distscore.labels.selection import Filter, Selector, geographic_role
from distscore.labels.spellings import folded

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_COMPACT_DATE = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_IDENTIFIER = re.compile(r"(.*[_.])?(id|idx|index)|row|no\.?|#")
_AMOUNT = re.compile(r"[-(]?[$€£¥] ?-?\d[\d., ]*\)?|\(\d[\d.,]*\)|-?\d+([.,]\d+ ?| |(?=[$€£¥°]))[^\d\s]{1,6}")
_DIGIT = re.compile(r"\d")
_TOTAL = re.compile(r"((grand )?totals?|sum|average):?", re.IGNORECASE)
_FEWEST_ROWS_TO_SEE_A_COUNTER = 8
_VOTING_CELLS = 100


def open_table(location: str, *, where: Sequence[str] = (), **options: Any) -> "Table":
    """A file, a pattern of files or a folder. The options are those of `TableOptions`."""
    table = Table.of(location, table_files(location), TableOptions(**options))
    return table.where(list(map(Filter.parse, where)))


def table_in_memory(name: str, frame: Any, options: TableOptions) -> "Table":
    """Any data frame that Arrow takes. An index of pandas counts as columns if it has names."""
    try:
        if is_pandas(frame):
            frame = frame.to_frame(frame.name or "value") if frame.ndim == 1 else frame
            if named := [level for level in frame.index.names if level is not None and level not in frame.columns]:
                frame = frame.reset_index(named)
            frame = frame.rename(columns=str)
            periods = {name: column.dt.start_time for name, column in frame.items() if _is_period(column)}
            rows = pa.Table.from_pandas(frame.assign(**periods), preserve_index=False)
        else:
            rows = pa.table(frame)
    except (ValueError, TypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {name} as a table: {error}") from error
    if not rows.num_columns:
        raise InputError(f"{name} has no columns.")
    return Table.of(name, [FrameInMemory(name, rows.nbytes, rows=rows)], options)


def _is_period(column: "pd.Series") -> bool:
    return str(column.dtype).startswith("period")


@dataclass(frozen=True, eq=False)
class Table:
    location: str
    files: Sequence[TableFile]
    options: TableOptions
    head: Head = field(repr=False)
    filters: tuple[Filter, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    sparse_columns: frozenset[str] = frozenset()  # those that only some of the files have
    _samples: dict[int, list[str]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, location: str, files: Sequence[TableFile], options: TableOptions) -> Self:
        """The first file that has rows speaks for all. In a folder of Parquet files, others may add columns."""
        heads = ((file, file.head(options)) for file in files)
        first, head = next(((file, head) for file, head in heads if len(head.rows)), (None, None))
        if first is None or head is None:
            raise InputError(f"{location} has a header and no rows.")
        is_folder = all(isinstance(file, ParquetFile) and file.location.startswith(f"{location}/") for file in files)
        sparse: set[str] = set()
        if is_folder:
            head, sparse = _with_columns_of_all(head, files, options)
        return cls(location, files, options, _with_constants(head, files), sparse_columns=frozenset(sparse))

    def where(self, filters: Sequence[Filter], units: Mapping[str, str] | None = None) -> Self:
        """With these filters too. `units` are those of columns, in which a filter such as lead<=48h is taken."""
        return replace(self, filters=(*self.filters, *filters), units=units or self.units)

    @cached_property
    def columns(self) -> list[str]:
        """The names as the file spells them, without the index that pandas or R wrote."""
        return [name for name in self.head.header if not is_writers_index(name)]

    def has(self, name: str) -> bool:
        return folded(name) in self._by_folded_name and not is_writers_index(name)

    def column(self, name: str) -> str:
        return self.head.header[self._position(name)]

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The columns that the names or patterns, such as "m*", pick."""
        picked: list[str] = []
        for pattern in patterns:
            is_name = self.has(pattern)
            found = [] if is_name else [name for name in self.columns if fnmatchcase(folded(name), folded(pattern))]
            picked += found or [self.column(pattern)]
        return list(dict.fromkeys(picked))

    def measures(self, besides: Collection[str] = ()) -> list[str]:
        """The columns of numbers, besides those that filter the rows. Raises if it is unclear which they are."""
        taken = {self.column(name) for name in besides}
        filtering = {self.column(one.name) for one in self.filters} - taken
        if left_out := [repr(name) for name in sorted(filtering) if self.kind(name) == "number"]:
            log.info("Left out of %s, as a filter, unless --columns names it: %s.", self.location, listed(left_out))
        taken |= filtering
        others = [name for name in self.columns if name not in taken]
        numbers = [name for name in others if self.kind(name) == "number" and self.sample(name)]
        if suspects := [repr(name) for name in numbers if self.is_index(name)]:
            raise InputError(f"In {self.location}, {listed(suspects)} may be an index or id. Name the columns to use.")
        for name in (name for name in others if self.kind(name) == "text"):
            sample = self.sample(name)[:_VOTING_CELLS]
            if 2 * len(amounts := list(filter(_AMOUNT.fullmatch, sample))) > len(sample):
                raise InputError(
                    f"{self._title(name)} holds amounts like {amounts[0]!r}. Make them plain numbers, or name the "
                    "columns to use."
                )
        if not numbers:
            raise InputError(
                f"{self.location} has no column of numbers that neither filters, groups nor weighs its rows. Name "
                f"the columns to use, of: {listed(self.columns)}."
            )
        if left_out := [repr(name) for name in others if self.kind(name) != "number" or not self.sample(name)]:
            log.info("Left out of %s, for not holding numbers: %s.", self.location, listed(left_out))
        return numbers

    def is_index(self, name: str) -> bool:
        """Whether the column is named like an id, or counts the rows."""
        sample = self.sample(name)
        are_whole = len(sample) >= _FEWEST_ROWS_TO_SEE_A_COUNTER and all(map(str.isdecimal, sample))
        counts = are_whole and all(int(later) - int(earlier) == 1 for earlier, later in pairwise(sample))
        return counts or bool(_IDENTIFIER.fullmatch(folded(name)))

    def sample(self, name: str) -> list[str]:
        """The column's cells in the first rows, without the missing ones, and whatever the filters."""
        if (at := self._position(name)) not in self._samples:
            texts = cells.as_strings(self.head.rows.column(at).combine_chunks()).to_pylist()
            self._samples[at] = [text for text in texts if text.lower() not in MISSING]
        return self._samples[at]

    def kind(self, name: str) -> Kind:
        """What most of the first cells are, so that a stray word is an error later. Codes such as 01 are text."""
        sample = self.sample(name)
        voters = sample[:: len(sample) // _VOTING_CELLS + 1]
        are_compact_dates = bool(voters) and all(map(_COMPACT_DATE.fullmatch, voters))
        if are_compact_dates or 2 * sum(map(bool, map(LOOKS_LIKE_A_DATE.match, voters))) > len(voters):
            return "time"
        is_duration = pa.types.is_duration(self.head.rows.column(self._position(name)).type)
        if is_duration or 2 * sum(map(bool, map(cells.DURATION.fullmatch, voters))) > len(voters):
            return "duration"
        are_codes = any(map(_is_code, filter(str.isdecimal, sample)))
        return "text" if are_codes or 2 * sum(map(bool, map(NUMBER.fullmatch, voters))) < len(voters) else "number"

    def is_typed(self, name: str) -> bool:
        """Whether the file itself holds the column as numbers or dates."""
        kind = self.head.rows.column(self._position(name)).type
        return self.head.is_typed and (cells.is_numeric(kind) or cells.is_dated(kind))

    def reader(
        self, columns: Mapping[str, Kind], *, optional: Collection[str] = (), ignored: Sequence[str] | None = None
    ) -> TableReader:
        """For these columns, as the table spells them, of the rows that pass the filters.

        Args:
            optional: The columns that a file may lack.
            ignored: If given, a file may have no columns but the table's own and those that match these patterns.
        """
        self._require_no_total()
        filters = self._row_filters
        dated = [name for name, kind in columns.items() if kind == "time"]
        dated += [one.column for one in filters if one.kind == "time"]
        return TableReader(
            self.location,
            self._parts_that_may_pass(),
            self.options,
            {self.column(name): kind for name, kind in columns.items()},
            filters,
            {name: order for name in dated if (order := self._date_order(name))},
            frozenset(optional) | self.sparse_columns,
            None if ignored is None else frozenset(map(folded, [*self.head.header, *ignored])),
            self.head.opened,
        )

    def frame(
        self, numbers: Sequence[str] = (), texts: Sequence[str] = (), times: Sequence[str] = ()
    ) -> "pd.DataFrame":
        """The columns in memory, under the names by which they were asked for."""
        import pandas as pd

        by_kind: dict[Kind, Sequence[str]] = {"number": numbers, "text": texts, "time": times}
        kinds = {name: kind for kind, names in by_kind.items() for name in names}
        frames = [
            pd.DataFrame({name: chunk.labels(self.column(name), kind).labels for name, kind in kinds.items()})
            for chunk in self.reader({self.column(name): kind for name, kind in kinds.items()}).chunks()
        ]
        if not frames:
            raise self.no_rows()
        return pd.concat(frames, ignore_index=True)

    def no_rows(self) -> InputError:
        return InputError(f"No row of {self.location} has {' and '.join(map(str, self.filters))}.")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for at, name in enumerate(self.head.header):
            positions[folded(name)].append(at)
        return dict(positions)

    def _position(self, name: str) -> int:
        alike = self._by_folded_name.get(folded(name), [])
        found = [at for at in alike if self.head.header[at] == name] or alike
        if not found:
            raise unknown(f"column of {self.location}:", name, self.columns)
        if len(found) > 1:
            raise InputError(f"{self.location} has {len(found)} columns named {name!r}. Rename or remove the others.")
        return found[0]

    def _title(self, name: str) -> str:
        return f"The column {self.column(name)!r} of {self.location}"

    @cached_property
    def _parts(self) -> list[Part]:
        return [part for file in self.files for part in file.parts()]

    def _parts_that_may_pass(self) -> list[Part]:
        """A filter on the name of a folder spares reading its files."""
        parts = self._parts
        for column, kind, selector in self._row_filters:
            if kind == "text" and all(column in part.file.constants for part in parts):
                passes = selector.passes(np.array([part.file.constants[column] or "" for part in parts]))
                parts = [part for part, is_kept in zip(parts, passes, strict=True) if is_kept] or parts[:1]
        return parts

    def _distinct_by_chunk(self, name: str, kind: Kind) -> Iterator[Array]:
        """The column's distinct labels in each chunk, whatever the filters. It is read as they are taken."""
        orders = {name: order} if kind == "time" and (order := self._date_order(name)) else {}
        if all(name in file.constants for file in self.files) and kind == "text":
            yield np.array([file.constants[name] or "" for file in self.files])
            return
        reader = TableReader(
            self.location,
            self._parts,
            self.options,
            {name: kind},
            (),
            orders,
            self.sparse_columns,
            like=self.head.opened,
        )
        for unit in reader.units:
            for chunk in reader.chunks(unit):
                yield chunk.labels(name, kind).values

    @cached_property
    def _row_filters(self) -> list[RowFilter]:
        """Those on text come first, since they may remove rows whose other cells would not convert."""
        by_column: dict[tuple[str, Kind], list[Filter]] = defaultdict(list)
        for one in self.filters:
            by_column[self.column(one.name), self._kind_to_compare(one)].append(one)
        filters = [RowFilter(*key, self._selector(*key, own)) for key, own in by_column.items()]
        return sorted(filters, key=lambda one: one.kind != "text")

    def _kind_to_compare(self, one: Filter) -> Kind:
        """A word can be picked from a column of numbers or dates, as Total can."""
        kind = self.kind(one.name)
        is_convertible = (
            NUMBER.fullmatch if kind == "number" and not self.units.get(self.column(one.name)) else _DIGIT.search
        )
        return "text" if one.is_list and not all(map(is_convertible, one.items)) else kind

    def _selector(self, column: str, kind: Kind, filters: list[Filter]) -> Selector:
        return self.resolved(
            column, kind, Selector(tuple(filters), self.units.get(column, ""), geographic_role(column))
        )

    def resolved(self, column: str, kind: Kind, selector: Selector) -> Selector:
        """Against the column's labels, which are read only as far as they must be."""
        if kind == "time":
            selector = replace(selector, date_order=self._date_order(column))
        naming = [one for one in selector.filters if one.labels is None and one.operator[0] not in "<>"]
        if not any(kind == "text" or one.operator == "~" for one in naming):
            return selector
        labels = np.array(self.sample(column), str)
        if kind != "text":
            labels = np.unique(np.concatenate(list(self._distinct_by_chunk(column, kind))))
        else:
            later = self._distinct_by_chunk(column, kind)
            while not _has_all(labels, naming) and (more := next(later, None)) is not None:
                labels = np.union1d(labels, more)
        return selector.resolved(labels, f"{column!r} in {self.location}")

    def _date_order(self, name: str) -> DateOrder | None:
        """For dates like 01/02/2024: the order that some other date of the column proves."""
        examples = list(filter(AMBIGUOUS_DATE.match, self.sample(name)))
        if order := self.options.dates or proven_order(examples):
            return order
        if not examples:
            return None
        for texts in self._distinct_by_chunk(self.column(name), "text"):
            if order := proven_order(texts):
                return order
        raise InputError(
            f"{self._title(name)} holds dates like {examples[0]}, and does not show which part is the day. "
            "Say so with --dates day-first or --dates month-first."
        )

    def _require_no_total(self) -> None:
        """A spreadsheet's closing total must be filtered out."""
        rows, filtered = self.head.rows, {folded(one.name) for one in self.filters}
        if not 1 < len(rows) < HEAD_ROWS:
            return
        for name, column in zip(self.head.header, rows.columns, strict=True):
            last = column[-1].as_py()
            is_total = isinstance(last, str) and _TOTAL.fullmatch(last) and column.to_pylist().count(last) == 1
            if is_total and folded(name) not in filtered:
                raise InputError(
                    f"The last row of {self.location} looks like a total of the others. "
                    f"Leave it out with --where {shlex.quote(f'{name}!={last}')}, or rename it if it is data."
                )


def _is_code(digits: str) -> bool:
    """Whether they have a leading zero, or are too many for a whole number, as those of a hash are."""
    has_leading_zero = len(digits) > 1 and digits[0] == "0"
    return has_leading_zero or (len(digits) in (19, 20) and 2**63 <= int(digits) < 2**64)


def _has_all(labels: Array, filters: Sequence[Filter]) -> bool:
    known = set(labels.tolist())
    return all(one.text in known or (one.is_list and known.issuperset(one.items)) for one in filters)


def _with_columns_of_all(head: Head, files: Sequence[TableFile], options: TableOptions) -> tuple[Head, set[str]]:
    """And the names of the columns that some file lacks."""
    headers = list(on_all_cores(lambda file: set(map(folded, file.open(options).header)), files))
    for file, header in zip(files, headers, strict=True):
        if unseen := header - set(map(folded, head.header)):
            own = file.head(options)
            added = [name for name in own.header if folded(name) in unseen]
            rows = np.resize(np.arange(len(own.rows)), len(head.rows)) if len(own.rows) else None
            columns = [own.rows.column(own.header.index(name)) for name in added]
            columns = [pa.nulls(len(head.rows)) if rows is None else column.take(rows) for column in columns]
            head = head._replace(header=[*head.header, *added], rows=table_of([*head.rows.columns, *columns]))
    everywhere = set.intersection(*headers)
    return head, {name for name in head.header if folded(name) not in everywhere}


def _with_constants(head: Head, files: Sequence[TableFile]) -> Head:
    """With a column for each key in the folders' names. Its first rows show the values of as many files as they can."""
    own = set(map(folded, head.header))
    names = [
        name for name in dict.fromkeys(name for file in files for name in file.constants) if folded(name) not in own
    ]
    distinct = [np.array(list({file.constants.get(name): None for file in files}), object) for name in names]
    columns = [pa.array(np.resize(values, len(head.rows)), pa.string()) for values in distinct]
    return head._replace(header=[*head.header, *names], rows=table_of([*head.rows.columns, *columns]))
