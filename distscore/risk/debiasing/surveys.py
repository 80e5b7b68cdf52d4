"""Real reports in a table or a store, and the strata into which their keys divide them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from distscore.core.arrays import Array, Box, anchored_slices, as_list, length
from distscore.core.coded import Coded, distinct_rows
from distscore.core.errors import InputError, listed, require_choice
from distscore.core.threads import on_all_cores
from distscore.engine.plan import Inputs
from distscore.io.catalog import Catalog, MissingChunks
from distscore.io.formats import open_store
from distscore.io.labelled import chosen
from distscore.io.tables.listing import is_table
from distscore.io.tables.reader import Chunk, Kind
from distscore.io.tables.table import Table
from distscore.risk.estimators.sources import BATCH, ArrayReports, ReportBatch, Reports, positions_along
from distscore.spec import TableSpec

Units: TypeAlias = Literal["proportion", "percent"]
Keys: TypeAlias = Mapping[str, str]  # from a column of the strata to the column, variable or dimension behind it

MOST_STRATA = 100_000
_BYTES_PER_REPORT = 64


@dataclass(frozen=True)
class ReportSurvey:
    reports: Reports
    strata: pd.DataFrame  # a row for each; the columns are "by 0", "by 1", ... and the numbers that were asked for
    dims: list[str]  # what each "by" is called
    labels: Mapping[str, Array] = field(default_factory=dict)  # for each "by" that holds positions
    inputs: Inputs = field(default_factory=dict)


class ReportsSpec(TableSpec):
    report: str | list[str] | None = None  # several columns are a question each
    by: str | list[str] | None = None
    units: Units = "proportion"
    known: str | dict[str, float] | None = None
    known_units: Units | None = None
    missing_chunks: MissingChunks = "error"

    def open(self, catalog: Catalog, numbers: Keys) -> ReportSurvey:
        """`numbers` says where to find any of the stake, the wealth and the known probability."""
        by = {f"by {at}": name for at, name in enumerate(dict.fromkeys(as_list(self.by)))}
        return (self._in_table if is_table(self.path) else self._in_store)(catalog, by, numbers)

    def _in_table(self, catalog: Catalog, by: Keys, numbers: Keys) -> ReportSurvey:
        table = self.table("reports", catalog)
        if not self.report:
            raise InputError(f"Name the column of reports with --report. The columns are: {listed(table.columns)}.")
        columns, dims = table.matching(as_list(self.report)), [table.column(name) for name in by.values()]
        if both := {*columns} & {*dims, *map(table.column, numbers.values())}:
            raise InputError(f"The column {listed(both)} cannot hold both the reports and something else.")
        labels = {}
        if len(columns) > 1:
            labels[f"by {len(by)}"] = np.array(columns, object)
            dims.append("question")
        units = {"known": self.known_units or self.units}
        keys = {key: _KeyColumn(table.column(name), "text") for key, name in by.items()}
        keys |= {key: _KeyColumn(table.column(name), "number", _sign(units.get(key))) for key, name in numbers.items()}
        kinds: dict[str, Kind] = dict.fromkeys(columns, "number")
        kinds |= {key.column: key.kind for key in keys.values()}
        reports = _InTable(table, kinds, keys, columns, next(iter(labels), None), self.units)
        return ReportSurvey(reports, reports.strata, dims, labels, {"reports": reports.reader})

    def _in_store(self, catalog: Catalog, by: Keys, numbers: Keys) -> ReportSurvey:
        if len(names := as_list(self.report)) > 1 or self.where:
            raise InputError(f"{self.path} is not a table, so it takes one --report and no --where.")
        store, name = open_store(self.path, *names)
        data = catalog.array(
            "reports", store, chosen(store, name, (*by.values(), *numbers.values())), self.missing_chunks
        )
        if data.dtype.kind not in "biuf" or not (data.size and data.ndim):
            raise InputError(f"The reports in {self.path} must be an array of numbers, and not an empty one.")
        along = {key: name for key, name in by.items() if name in data.dims}
        variables = {}
        for key, name in {**by, **numbers}.items():
            if key not in along:
                require_choice(f"variable or dimension in {self.path}:", name, [*store.variables, *data.dims])
                variables[key] = variable = catalog.array(key, store, name, self.missing_chunks)
                if variable.sizes.items() - data.sizes.items() or (key in numbers and variable.dtype.kind not in "iuf"):
                    raise InputError(
                        f"{name!r} must lie along the reports' dimensions, and hold numbers unless it groups."
                    )
        reports = _InStore(data, along, variables, self.units)
        labels = {key: data[dim].values for key, dim in along.items()}
        return ReportSurvey(reports, reports.strata_table, list(by.values()), labels, reports.inputs(data, variables))


class _KeyColumn(NamedTuple):
    column: str
    kind: Kind
    sign: str = ""  # in which a cell may end

    def read(self, chunk: Chunk) -> Coded:
        if self.kind == "text":
            return chunk.labels(self.column, "text")
        return Coded.of(chunk.numbers(self.column, self.sign))


class _InTable(Reports):
    """The units are the reader's. Equal reports are counted, since people give few distinct ones."""

    def __init__(
        self,
        table: Table,
        kinds: Mapping[str, Kind],
        keys: Mapping[str, _KeyColumn],
        columns: Sequence[str],
        question: str | None,
        units: Units,
    ) -> None:
        """Several `columns` of reports are told apart by the key `question`."""
        self.reader = table.reader(kinds)
        self._keys, self._columns, self._question, self._units = keys, columns, question, units
        found = [one for one in on_all_cores(self._strata_of_unit, self.reader.units) if one[1]]
        if not found:
            raise table.no_rows()
        self._size = sum(size for _, size in found)
        strata = _few(pd.concat([own for own, _ in found]).drop_duplicates())
        self.strata = strata.sort_values(list(strata.columns), ignore_index=True)

    @property
    def units(self) -> int:
        return len(self.reader.units)

    @property
    def size(self) -> int:
        return self._size

    @property
    def at_once(self) -> int:
        return min(self._size, self.reader.memory // _BYTES_PER_REPORT)

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return [("reports", (self.reader.units[unit],))]

    def batches(self, unit: int, inputs: Inputs) -> Iterator[ReportBatch]:
        for chunk in inputs["reports"][(self.reader.units[unit],)]:
            places, own = self._strata_of_chunk(chunk)
            strata = Coded(places, _numbers_of(own, self.strata))
            ranks, (strata, reports) = distinct_rows(
                [strata, Coded.of(chunk.matrix(self._columns, _sign(self._units)))]
            )
            batch = _proportions(reports.labels, self._units), strata.labels, np.bincount(ranks.ravel()).astype(float)
            for span in anchored_slices(len(reports.codes), BATCH):
                yield ReportBatch(*(column[span] for column in batch))

    def _strata_of_unit(self, unit: slice) -> tuple[pd.DataFrame, int]:
        """And how many reports it has."""
        strata, size = None, 0
        for chunk in self.reader.chunks(unit):
            strata = _few(pd.concat([strata, self._strata_of_chunk(chunk)[1]]).drop_duplicates())
            size += len(chunk) * len(self._columns)
        return strata, size

    def _strata_of_chunk(self, chunk: Chunk) -> tuple[Array, pd.DataFrame]:
        """The distinct ones, after each report's place among them, which broadcasts to (row, column)."""
        keys = {name: key.read(chunk).take(np.s_[:, None]) for name, key in self._keys.items()}
        if self._question:
            keys[self._question] = Coded.of(np.arange(len(self._columns))[None])
        keys = dict(sorted(keys.items(), key=lambda item: not item[0].startswith("by "))) or {
            "all": Coded.of(np.zeros((1, 1)))
        }
        places, distinct = distinct_rows(list(keys.values()))
        return places, pd.DataFrame({name: key.labels for name, key in zip(keys, distinct, strict=True)})


class _InStore(ArrayReports):
    def __init__(self, data: xr.DataArray, along: Keys, variables: Mapping[str, xr.DataArray], units: Units) -> None:
        super().__init__(data.data)
        self._units, self._along = units, {key: data.dims.index(dim) for key, dim in along.items()}
        self._axes = {key: [data.dims.index(dim) for dim in variable.dims] for key, variable in variables.items()}
        self._keyed = {*self._along.values(), *(axis for axes in self._axes.values() for axis in axes)}
        found = None
        for box in self.boxes_along(self._keyed):
            keys = self._keys(box, self.inputs(data, variables))
            found = _few(pd.concat([found, keys]).drop_duplicates(ignore_index=True))
        self.strata_table = found

    @staticmethod
    def inputs(data: xr.DataArray, variables: Mapping[str, xr.DataArray]) -> Inputs:
        return {"reports": data.data} | {key: variable.data for key, variable in variables.items()}

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        for box in self.boxes(unit):
            yield "reports", box
            yield from ((key, tuple(box[axis] for axis in axes)) for key, axes in self._axes.items())

    def batches(self, unit: int, inputs: Inputs) -> Iterator[ReportBatch]:
        for batch in super().batches(unit, inputs):
            yield batch._replace(reports=_proportions(batch.reports, self._units))

    def strata(self, box: Box, inputs: Inputs) -> Array:
        return _numbers_of(self._keys(box, inputs), self.strata_table).reshape(self._keyed_shape(box))

    def _keyed_shape(self, box: Box) -> list[int]:
        return [length(span) if axis in self._keyed else 1 for axis, span in enumerate(box)]

    def _keys(self, box: Box, inputs: Inputs) -> pd.DataFrame:
        """A row for each position in the box along the axes that any key has."""
        keys = {key: positions_along(box, axis) for key, axis in self._along.items()}
        for key, axes in self._axes.items():
            values = np.asarray(inputs[key][tuple(box[axis] for axis in axes)]).transpose(np.argsort(axes))
            values = values.astype(str).astype(object) if values.dtype.kind == "S" else values
            values = values.astype(object) if values.dtype.kind in "TU" else values
            keys[key] = np.expand_dims(values, [axis for axis in range(len(box)) if axis not in axes])
        shape = self._keyed_shape(box)
        return pd.DataFrame(
            {key: np.broadcast_to(values, shape).ravel() for key, values in keys.items()} or {"all": np.zeros(1)}
        )


def _sign(units: Units | None) -> str:
    return "%" if units == "percent" else ""


def _few(strata: pd.DataFrame) -> pd.DataFrame:
    if len(strata) > MOST_STRATA:
        raise InputError(f"The groups, stakes and wealths make over {MOST_STRATA:,} combinations. Use fewer.")
    return strata


def _numbers_of(rows: pd.DataFrame, strata: pd.DataFrame) -> Array:
    return np.asarray(rows[strata.columns].merge(strata.reset_index(), how="left")["index"])


def _proportions(reports: Array, units: Units) -> Array:
    most = 100 if units == "percent" else 1
    if (outside := (reports < 0) | (reports > most)).any():
        hint = "" if units == "percent" else ' If they are percentages, add --percent (in a job, units = "percent").'
        raise InputError(
            f"Reports must lie from 0 to {most}, and one is {reports[outside][0]:g}.{hint} "
            "Leave out codes for no answer, such as -99, with --where."
        )
    return reports / most
