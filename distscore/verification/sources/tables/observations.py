"""Observations in a table of their own: which columns they have, the stage that reads them, and their lookup."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.coded import Coded, RowIndex, distinct_rows
from distscore.core.errors import InputError, listed
from distscore.core.rows import Rows, concatenate_rows
from distscore.core.totals import with_prefix
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.engine.spilled_arrays import pack, unpack
from distscore.io.tables.reader import Chunk, Kind, TableReader
from distscore.io.tables.table import Table
from distscore.labels import times
from distscore.labels.cases import CaseLabels
from distscore.labels.periods import matching_note
from distscore.labels.spellings import folded
from distscore.labels.times import Grain, Times
from distscore.labels.usual_names import usual
from distscore.verification.sources.tables.layouts import QUANTITY, ROW
from distscore.verification.sources.tables.reading import SECONDS_PER_CELL
from distscore.verification.sources.tables.rows import spelled_case

OBSERVED, SURVEY = "observed", "survey the forecasts"  # the input, and the stage that may list the valid times

_REVISION = "as_of"  # of a hub's data, of which the latest counts
_PART = "output_type_id"  # a hub's oracle also has a row for each category and each point of a CDF
_GRAINS: tuple[Grain, ...] = ("second", "number", "month", "year")


@dataclass(frozen=True)
class ObservedColumns:
    values: tuple[str, ...]  # several if a single row holds one for each quantity
    time: str | None = None
    weights: str | None = None
    quantity: str | None = None  # the column that names each quantity, for a forecast of draws

    @classmethod
    def of(cls, table: Table, keys: Sequence[str], value: str | None, time: str | None, weights: str | None) -> Self:
        taken = set(map(folded, [*keys, weights or ""]))
        others = [name for name in table.columns if folded(name) not in taken]
        dates = [name for name in table.columns if table.kind(name) == "time" and folded(name) != _REVISION]
        time = table.column(time) if time else usual("time", table.columns)
        if time is None and len(dates) == 1:
            time = dates[0]
        value = value or usual("observed", others) or usual("value", others)
        numbers = [
            name for name in others if name != time and table.kind(name) == "number" and not table.is_index(name)
        ]
        if value is None and len(numbers) != 1:
            raise InputError(
                f"Name the observations' column with --observed. {table.location} has: {listed(table.columns)}."
            )
        return cls((table.column(value or numbers[0]),), time, weights)

    @classmethod
    def of_draws(cls, table: Table, columns: Sequence[str], value: str | None) -> Self:
        """One row with the forecast's columns; or a row for each of them, with its name."""
        if shared := tuple(name for name in columns if table.has(name)):
            return cls(shared)
        naming = [name for name in table.columns if set(table.sample(name)) & set(columns)]
        if not naming:
            raise InputError(f"{table.location} names none of the forecast's columns ({listed(columns, 5)}).")
        return cls(cls.of(table, naming[:1], value, None, None).values, quantity=naming[0])

    def __str__(self) -> str:
        values = f"observed {listed(map(repr, self.values), 3)}"
        return f"{values}; time {self.time!r}" if self.time else values


@dataclass(frozen=True, eq=False)
class ReadObservations(Stage):
    """Its result is what `ObservationLookup` reads: one value for each distinct key."""

    location: str
    spans: Sequence[slice]
    cells: int
    chunk_memory: int
    keys: Mapping[str, tuple[str, Kind]]  # from the forecasts' name for each to its column here; a time comes last
    values: Mapping[str, str]  # from the name of each quantity, or from "", to its column
    extras: Mapping[str, str]  # the columns of any "weight", "revision" and "part"
    is_by_time: bool
    is_by_row: bool

    @classmethod
    def plan(
        cls, table: Table, columns: ObservedColumns, shared: Mapping[str, Kind], *, is_by_time: bool, are_draws: bool
    ) -> tuple[Self, TableReader]:
        """`shared` are the forecasts' keys by which the observations are found, besides the valid time."""
        is_by_row = list(shared) == [ROW] and not table.has(ROW)
        values, keys = {"": columns.values[0]}, {}
        if are_draws and columns.quantity is None:
            values = {name: table.column(name) for name in columns.values}
        elif not is_by_row:
            keys = {name: (table.column(columns.quantity or name), kind) for name, kind in shared.items()}
        if is_by_time and columns.time:
            keys[columns.time] = columns.time, "time" if table.kind(columns.time) == "time" else "number"
        named = {"weight": columns.weights, "revision": _REVISION, "part": _PART}
        extras = {name: table.column(column) for name, column in named.items() if column and table.has(column)}
        kinds: dict[str, Kind] = {"weight": "number", "revision": "time", "part": "text"}
        wanted = {column: kinds[name] for name, column in extras.items()} | dict(keys.values())
        reader = table.reader(wanted | dict.fromkeys(values.values(), "number"))
        cells = reader.cells_in(slice(None))
        return cls(
            table.location, reader.units, cells, reader.memory, keys, values, extras, is_by_time, is_by_row
        ), reader

    @property
    def name(self) -> str:
        return "read the observations"

    @property
    def units(self) -> int:
        return len(self.spans)

    @property
    def seconds(self) -> float:
        return 2 * SECONDS_PER_CELL * self.cells

    @property
    def memory(self) -> int:
        return self.chunk_memory + 20 * self.cells  # since every process that scores holds them all

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return [(OBSERVED, (self.spans[unit],))]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        result = {"units": np.array(1)}
        for number, chunk in enumerate(inputs[OBSERVED][(self.spans[unit],)]):
            rows = self._rows(chunk)
            arrays = [*(array for key in rows.keys.values() for array in key), *rows.arrays.values()]
            result[f"chunk {unit:07}.{number:07}"] = np.frombuffer(pack(arrays), np.uint8)
        return result

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return earlier | later

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        chunks = [self._unpacked(content) for _, content in sorted(with_prefix(merged, "chunk ").items())]
        if not (chunks and any(map(len, chunks))):
            raise InputError(f"{self.location} holds no observation.")
        rows = concatenate_rows(chunks)
        result = {"rows": np.array(len(rows))}
        if self.is_by_row:
            rows = Rows({ROW: Coded(np.arange(len(rows)), np.arange(len(rows)) + 1)}, rows.arrays)
        rows = self._current(rows)
        ranks, keys = distinct_rows(list(rows.keys.values()))
        ranks = np.broadcast_to(ranks, len(rows))
        result["observed"] = self._one_for_each(rows, ranks)
        if "weight" in rows.arrays:
            result["weight"] = _largest(rows.arrays["weight"], ranks)
        index = RowIndex.of(keys)
        result |= {f"values {at}": values for at, values in enumerate(index.values)}
        return result | {f"prefixes {at}": prefixes for at, prefixes in enumerate(index.prefixes)}

    def _rows(self, chunk: Chunk) -> Rows:
        keys = {name: chunk.labels(column, kind) for name, (column, kind) in self.keys.items()}
        arrays = {}
        if "weight" in self.extras:
            arrays["weight"] = chunk.numbers(self.extras["weight"])
        if "revision" in self.extras:
            arrays["revision"] = chunk.labels(self.extras["revision"], "time").labels.view(np.int64)
        rows = Rows(keys, {"observed": chunk.matrix(list(self.values.values())), **arrays})
        if "part" in self.extras:
            codes, parts = chunk.labels(self.extras["part"], "text")
            rows = rows.take(np.isin(parts, ["", "NA"])[codes])
        if "" in self.values:
            return Rows(rows.keys, {**rows.arrays, "observed": rows.arrays["observed"][:, 0]})
        each = rows.take(np.arange(len(rows)).repeat(len(self.values)))
        quantities = Coded.of(np.tile(np.array(list(self.values)), len(rows)))
        return Rows({QUANTITY: quantities}, {**each.arrays, "observed": rows.arrays["observed"].ravel()})

    def _unpacked(self, content: Array) -> Rows:
        names, arrays = list(self.keys) if "" in self.values else [QUANTITY], unpack(content.data)
        keys = {name: Coded(*arrays[2 * at : 2 * at + 2]) for at, name in enumerate(names)}
        others = ["observed", *(name for name in ("weight", "revision") if name in self.extras)]
        return Rows(keys, dict(zip(others, arrays[2 * len(names) :], strict=True)))

    def _current(self, rows: Rows) -> Rows:
        """The rows of the latest revision that hold a value and, if it is needed, a time. That may withdraw one."""
        is_kept = ~np.isnan(rows.arrays["observed"])
        if "revision" in rows.arrays:
            ranks = np.broadcast_to(distinct_rows(list(rows.keys.values()))[0], len(rows))
            latest = np.full(ranks.max() + 1, np.iinfo(np.int64).min)
            np.maximum.at(latest, ranks, rows.arrays["revision"])
            is_kept &= rows.arrays["revision"] == latest[ranks]
        if self.is_by_time:
            codes, moments = list(rows.keys.values())[-1]
            is_kept &= (moments == moments)[codes]
        if not is_kept.any():
            raise InputError(f"{self.location} holds no observation.")
        return rows.take(is_kept)

    def _one_for_each(self, rows: Rows, ranks: Array) -> Array:
        observed = rows.arrays["observed"]
        largest = _largest(observed, ranks)
        if (is_other := observed != largest[ranks]).any():
            row = int(is_other.argmax())
            raise InputError(
                f"{self.location} has duplicate rows for {spelled_case(rows.keys, row) or 'the one case'}, with the "
                f"values {observed[row]:g} and {largest[ranks[row]]:g}. Remove one, or give the forecasts the column "
                "that tells them apart."
            )
        return largest


def _largest(values: Array, ranks: Array) -> Array:
    """With NaN after the last, which the rank -1 finds."""
    largest = np.full(ranks.max() + 2, np.nan)
    largest[ranks] = values
    if len(ranks) >= len(largest):
        np.fmax.at(largest, ranks, values)
    return largest


@dataclass(frozen=True)
class ObservationLookup:
    stage: str
    location: str
    columns: Sequence[str]
    shared: Sequence[str]  # the forecasts' keys that the observations have too
    deciding: Sequence[str]  # those, the times, and the keys whose labels the means keep apart
    roles: Mapping[str, str]
    is_by_time: bool
    is_by_row: bool

    def needs_all_times(self, known: StageResults) -> bool:
        """Whether two monthly or yearly series may meet, which a part of the forecasts cannot tell."""
        if not self.is_by_time:
            return False
        moments = self._moments(known)
        return moments.grain == "number" or times.spacing(moments) != "second"

    def find(self, labels: CaseLabels, known: StageResults) -> tuple[Array, Array | None]:
        """Each case's observation and weight, or NaN."""
        stored, keys = known[self.stage], [labels.labels[name] for name in self.shared]
        values, prefixes = (list(with_prefix(stored, name).values()) for name in ("values ", "prefixes "))
        if self.is_by_time:
            keys.append(Coded(labels.valid.codes, self._matched(labels.valid.times, known)[0]))
            values[-1] = np.arange(len(values[-1]))
        found = np.broadcast_to(RowIndex(values, prefixes).find(keys), labels.shape)
        return stored["observed"][found], stored["weight"][found] if "weight" in stored else None

    def findings(self, labels: CaseLabels, is_any_observed: bool, known: StageResults) -> PartialResult:
        if not self.is_by_time:
            return {}
        valid = labels.valid.times
        found, grain = self._matched(valid, known)
        keys = valid.keys[~np.isnan(valid.keys)]
        return {
            "overlaps": np.array(is_any_observed or (found >= 0).any()),
            "ends": np.array([(-keys).max(initial=-np.inf), keys.max(initial=-np.inf)]),
            "grains": np.array([_GRAINS.index(valid.grain), _GRAINS.index(grain)]),
        }

    def conclude(self, findings: PartialResult, known: StageResults) -> list[str]:
        if not self.is_by_time:
            return []
        own_grain, matched_grain = (_GRAINS[number] for number in findings["grains"])
        if not findings["overlaps"] and np.isfinite(findings["ends"]).all():
            covered, observed = Times(findings["ends"] * [-1, 1], own_grain), self._moments(known)
            raise InputError(
                f"There is no overlap in time: the forecasts cover {covered}, and {self.location} {observed}."
            )
        return [matching_note(self.roles, matched_grain)]

    def _moments(self, known: StageResults) -> Times:
        return times.times_of(known[self.stage][f"values {len(self.shared)}"])

    def _matched(self, valid: Times, known: StageResults) -> tuple[Array, Grain]:
        others = known.get(SURVEY, {}).get("valid_times", np.zeros(0))
        every = valid._replace(keys=np.concatenate([valid.keys, others]))
        found, grain = times.matched(every, self._moments(known), self.location)
        return found[: len(valid.keys)], grain
