"""Turns a chunk of any layout into rows of one shape: keys, a model, a member and values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from distscore.core.arrays import Array
from distscore.core.coded import Coded
from distscore.core.errors import InputError, listed
from distscore.core.rows import Rows
from distscore.io.tables.cells import MISSING
from distscore.io.tables.reader import Chunk, Kind
from distscore.labels.matching import WHOLE_NUMBER
from distscore.verification.sources.tables.layouts import QUANTITY, ROW, Columns

MODEL = " model"  # the key of the models' names, which no column has

_NO_MEMBER = np.iinfo(np.int64).min
_MIXER = np.int64(-0x61C8864680B583EB)  # odd, so that multiplying by it loses nothing


class RowRuns(NamedTuple):
    """Rows, among which neighbours with equal keys may share them."""

    keys: Rows  # one for each run
    lengths: Array | None  # None if every run is one row
    arrays: Mapping[str, Array]  # "member" and "values"; maybe "observed", "weight" and "member_weight"

    def select(self, is_kept: Array) -> "RowRuns":
        rows = is_kept if self.lengths is None else is_kept.repeat(self.lengths)
        lengths = None if self.lengths is None else self.lengths[is_kept]
        return RowRuns(self.keys.take(is_kept), lengths, {name: array[rows] for name, array in self.arrays.items()})


@dataclass(frozen=True)
class RowFormat:
    """How to read one forecast's table."""

    columns: Columns
    keys: Mapping[str, tuple[str, Kind]]  # from each key's name to this table's column for it
    model: str  # unless a column names it
    member_kinds: Sequence[Kind]

    @property
    def wanted(self) -> dict[str, Kind]:
        columns = self.columns
        numbers = [*columns.values, *self._other_numbers.values()]
        wanted: dict[str, Kind] = dict.fromkeys(numbers, "number")
        wanted |= dict(zip(columns.members, self.member_kinds, strict=True)) | dict(self.keys.values())
        return wanted | {columns.model: "text"} if columns.model else wanted

    def runs(self, chunk: Chunk, first_row: int, first_member: int) -> tuple[RowRuns | None, int]:
        """The rows that hold a forecast, if any; and how many hold none, but only an observation.

        Args:
            first_row: The chunk's place in a table that has no keys.
            first_member: From which members are numbered, where no column does that.
        """
        columns = self.columns
        arrays = {"values": chunk.matrix(columns.values), "member": self._members(chunk, first_member)}
        arrays |= {name: chunk.numbers(column) for name, column in self._other_numbers.items()}
        if columns.are_draws:
            return self._runs_of_draws(arrays), 0
        is_bare = self._bare_rows(chunk, arrays)
        if is_bare is None:
            return self._runs(chunk, arrays, np.arange(len(chunk)) if not columns.keys else None, first_row), 0
        kept = np.flatnonzero(~is_bare)
        arrays = {name: array[kept] for name, array in arrays.items()}
        runs = self._runs(chunk.take(kept), arrays, None if columns.keys else kept, first_row) if len(kept) else None
        return runs, int(is_bare.sum())

    @property
    def _other_numbers(self) -> dict[str, str]:
        columns = self.columns
        named = {"observed": columns.observed, "weight": columns.weights, "member_weight": columns.member_weights}
        return {name: column for name, column in named.items() if column}

    def _runs(self, chunk: Chunk, arrays: Mapping[str, Array], rows: Array | None, first_row: int) -> RowRuns:
        """`rows` number the rows of a table that has no keys."""
        columns, lengths = self.columns, None
        labels = [column for column, _ in self.keys.values()]
        if columns.model:
            labels.append(columns.model)
        if columns.is_long and rows is None:
            starts = chunk.run_starts(labels)
            if 2 * len(starts) <= len(chunk):
                chunk, lengths = chunk.select(labels).take(starts), np.diff(starts, append=len(chunk))
        keys = {name: chunk.labels(column, kind) for name, (column, kind) in self.keys.items()}
        if rows is not None:
            keys[ROW] = Coded(np.arange(len(rows)), first_row + 1 + rows)
        keys[MODEL] = chunk.labels(columns.model, "text") if columns.model else _constant(self.model, len(chunk))
        if columns.model and "" in keys[MODEL].values:
            raise InputError("Some forecasts have no model's name. Fill the column in, or filter those rows out.")
        return RowRuns(Rows(keys, {}), lengths, arrays)

    def _runs_of_draws(self, arrays: Mapping[str, Array]) -> RowRuns:
        """Each column becomes a run."""
        draws, quantities = arrays["values"].shape
        keys = {QUANTITY: Coded.of(np.array(self.columns.values)), MODEL: _constant(self.model, quantities)}
        long = {name: np.tile(array, quantities) for name, array in arrays.items() if name != "values"}
        return RowRuns(
            Rows(keys, {}), np.full(quantities, draws), {"values": arrays["values"].T.reshape(-1, 1), **long}
        )

    def _members(self, chunk: Chunk, first_member: int) -> Array:
        """Numbers that tell apart the rows of one ensemble."""
        columns = self.columns
        if not columns.members:
            is_numbered = columns.is_long or columns.are_draws
            return first_member + np.arange(len(chunk)) if is_numbered else np.zeros(len(chunk), np.int8)
        members, *others = (_member_numbers(chunk, name) for name in columns.members)
        for numbers in others:
            is_unnamed = (members == _NO_MEMBER) | (numbers == _NO_MEMBER)
            members = np.where(is_unnamed, _NO_MEMBER, mix(members, numbers))
        return members

    def _bare_rows(self, chunk: Chunk, arrays: Mapping[str, Array]) -> Array | None:
        """Those with no value, and no model or no member. None if there is no such row."""
        values = arrays["values"]
        if not np.isnan(values[:, 0].min()):
            return None
        is_unnamed = arrays["member"] == _NO_MEMBER
        if self.columns.model:
            codes, names = chunk.labels(self.columns.model, "text")
            is_unnamed |= np.array([name.lower() in MISSING for name in names])[codes]
        is_bare = is_unnamed & np.isnan(values).all(axis=1)
        return is_bare if is_bare.any() else None


def mix(first: Array, second: Array) -> Array:
    """One number for two, which no other two are at all likely to give."""
    return np.asarray(first.astype(np.int64, copy=False) * _MIXER + second)


def spelled_case(keys: Mapping[str, Coded], row: int) -> str:
    """A row's labels, for a message."""
    labels = {name.strip(): str(key.values[key.codes[row]]) for name, key in keys.items()}
    tidy = {
        name: label.removesuffix(".000000").removesuffix("T00:00:00").removesuffix(".0")
        for name, label in labels.items()
    }
    return listed(f"{name} = {label}" for name, label in tidy.items() if label or name != MODEL.strip())


def _constant(label: str, count: int) -> Coded:
    return Coded(np.zeros(count, np.int8), np.array([label]))


def _member_numbers(chunk: Chunk, column: str) -> Array:
    """A whole number is itself, whether it is typed or is text, and any other label is its digest."""
    if (numbers := chunk.whole_numbers(column)) is not None:
        return numbers.astype(np.int64, copy=False)
    codes, labels = chunk.labels(column, "text")
    return np.array(list(map(_member_number, labels.tolist())), np.int64)[codes]


def _member_number(label: str) -> int:
    if label in ("", "NA"):
        return int(_NO_MEMBER)
    return int(label) if WHOLE_NUMBER.fullmatch(label) else xxhash.xxh3_64_intdigest(label.encode()) >> 1
