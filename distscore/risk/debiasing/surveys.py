"""Real reports in a table or a store, and the strata into which their keys divide them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from distscore.core.arrays import Array, Box, as_list, length
from distscore.core.errors import InputError, listed, require_choice
from distscore.engine.plan import Inputs
from distscore.io.catalog import Catalog, MissingChunks
from distscore.io.formats import open_store
from distscore.io.labelled import chosen
from distscore.io.tables.sql import Database, database
from distscore.io.tables.table import Table, is_table
from distscore.risk.estimators.sources import BATCH, ArrayReports, ReportBatch, Reports, positions_along
from distscore.spec import TableSpec

Units: TypeAlias = Literal["proportion", "percent"]
Keys: TypeAlias = Mapping[str, str]  # from a column of the strata to the column, variable or dimension behind it

MOST_STRATA = 100_000


@dataclass(frozen=True)
class Survey:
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

    def open(self, catalog: Catalog, numbers: Keys) -> Survey:
        """`numbers` says where to find any of the stake, the wealth and the known probability."""
        by = {f"by {at}": name for at, name in enumerate(dict.fromkeys(as_list(self.by)))}
        return (self._in_table if is_table(self.path) else self._in_store)(catalog, by, numbers)

    def _in_table(self, catalog: Catalog, by: Keys, numbers: Keys) -> Survey:
        table = self.table("reports", catalog)
        if not self.report:
            raise InputError(f"Name the column of reports with --report. The columns are: {listed(table.columns)}.")
        columns, dims = table.matching(as_list(self.report)), [table.column(name) for name in by.values()]
        if both := {*columns} & {*dims, *map(table.column, numbers.values())}:
            raise InputError(f"The column {listed(both)} cannot hold both the reports and something else.")
        keys, labels = {key: f"coalesce({table.text(name)}, '')" for key, name in by.items()}, {}
        if len(columns) > 1:
            keys[f"by {len(by)}"], labels[f"by {len(by)}"] = f"unnest(range({len(columns)}))", np.array(columns, object)
            dims.append("question")
        signs = {"report": self.units, "known": self.known_units or self.units}
        keys |= {key: table.number(name, "%" * (signs.get(key) == "percent")) for key, name in numbers.items()}
        cells = ", ".join(table.number(name, "%" * (self.units == "percent")) for name in columns)
        reports = _InTable(table, keys, f"unnest([{cells}])", self.units)
        return Survey(reports, reports.strata, dims, labels)

    def _in_store(self, catalog: Catalog, by: Keys, numbers: Keys) -> Survey:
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
        return Survey(reports, reports.strata_table, list(by.values()), labels, reports.inputs(data, variables))


class _InTable(Reports):
    """One unit, in which DuckDB counts equal reports, spilling to disk if it must."""

    def __init__(self, table: Table, keys: Keys, report: str, units: Units) -> None:
        self._table, self._keys, self._report, self._units = table, keys or {"all": "0"}, report, units
        with database() as db:
            found = db.sql(
                f"SELECT * EXCLUDE (report), count(*) AS size FROM {self._rows(db)} "
                f"GROUP BY ALL ORDER BY ALL LIMIT {MOST_STRATA + 1}"
            ).df()
        if found.empty:
            raise table.no_rows()
        self._size, self.strata = int(found.pop("size").sum()), _few(found)

    @property
    def units(self) -> int:
        return 1

    @property
    def size(self) -> int:
        return self._size

    def batches(self, unit: int, inputs: Inputs) -> Iterator[ReportBatch]:
        with database() as db:
            counted = db.sql(f"SELECT *, count(*) AS repeats FROM {self._rows(db)} GROUP BY ALL ORDER BY ALL")
            for batch in counted.to_arrow_reader(BATCH):
                rows = batch.to_pandas()
                reports = _proportions(rows["report"].to_numpy(float), self._units)
                yield ReportBatch(reports, _numbers_of(rows, self.strata), rows["repeats"].to_numpy(float))

    def _rows(self, db: Database) -> str:
        keys = ", ".join(f'{cell} AS "{key}"' for key, cell in self._keys.items())
        return f"(SELECT {keys}, {self._report} AS report FROM {self._table.rows(db)})"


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


def _few(strata: pd.DataFrame) -> pd.DataFrame:
    if len(strata) > MOST_STRATA:
        raise InputError(f"The groups, stakes and wealths make over {MOST_STRATA:,} combinations. Use fewer.")
    return strata


def _numbers_of(rows: pd.DataFrame, strata: pd.DataFrame) -> Array:
    return np.asarray(rows[strata.columns].merge(strata.reset_index(), how="left")["index"])


def _proportions(reports: Array, units: Units) -> Array:
    most = 100 if units == "percent" else 1
    if (outside := (reports < 0) | (reports > most)).any():
        hint = ' If they are percentages, add --percent (in a job, units = "percent").' * (most == 1)
        raise InputError(
            f"Reports must lie from 0 to {most}, and one is {reports[outside][0]:g}.{hint} "
            "Leave out codes for no answer, such as -99, with --where."
        )
    return reports / most
