"""Opens a job's tables, settles from their first rows what each column is, and plans the passes over them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from distscore.core.arrays import is_pandas
from distscore.core.errors import InputError, listed, unknown
from distscore.engine.plan import Stage
from distscore.io.catalog import Catalog
from distscore.io.tables.reader import Kind
from distscore.io.tables.table import Table, table_in_memory
from distscore.labels.cases import LabelSchema
from distscore.labels.roles import Candidate, assign_roles, describe_roles
from distscore.labels.selection import Filter, Selector
from distscore.labels.spellings import folded
from distscore.labels.usual_names import USUAL, usual
from distscore.verification.grouping import CaseGrouping
from distscore.verification.sources.source import CaseRequest, Forecasts, PlannedCases
from distscore.verification.sources.tables.cases import Check, TableCases
from distscore.verification.sources.tables.hub import Hub
from distscore.verification.sources.tables.layouts import ROW, Columns, columns_of, key_kinds
from distscore.verification.sources.tables.observations import (
    OBSERVED,
    ObservationLookup,
    ObservedColumns,
    ReadObservations,
)
from distscore.verification.sources.tables.reading import TableUnits
from distscore.verification.sources.tables.rows import RowFormat
from distscore.verification.sources.tables.scan import Scan
from distscore.verification.sources.tables.setup import TableSetup
from distscore.verification.sources.tables.survey import TableSurvey
from distscore.verification.spec import ForecastSpec, InputSpec, ScoreSpec

log = logging.getLogger(__name__)

_TIME_ROLES = ("init", "lead", "time")


class _ForecastTable(NamedTuple):
    role: str
    spec: ForecastSpec
    table: Table
    columns: Columns
    hub: Hub | None


class TableForecasts(Forecasts):
    name = ""

    def __init__(self, job: ScoreSpec, catalog: Catalog, in_memory: Mapping[str, Any]) -> None:
        if job.feature_weights:
            raise InputError("feature_weights are for stores. For a table, scale the values, or use ds.energy_score.")
        self._job, self._catalog, self._in_memory = job, catalog, in_memory
        self.filters = list(map(Filter.parse, job.where))
        self._tables = [self._open_forecast(role, spec) for role, spec in job.roles.items()]
        self._observed = self._open_observed()
        if self._first.columns.are_draws:
            self._tables = [one._replace(columns=self._with_observed_quantities(one.columns)) for one in self._tables]
        roles = self._roles()
        self._kinds = self._key_kinds(roles)
        lead_attrs = {roles["lead"]: {"units": self._first.spec.lead_units or ""}} if "lead" in roles else {}
        coordinates = {name: (name,) for name in self._kinds}
        self.schema = LabelSchema(
            self._first.table.location, tuple(self._kinds), coordinates, roles, lead_attrs, are_rows=True
        )
        for one in self._tables:
            log.info("%s: %s", one.spec.path, "; ".join([str(one.columns), *describe_roles(roles)]))
        if self._observed:
            log.info("%s: %s", self._observed[0].location, self._observed[1])

    def cases(self, request: CaseRequest) -> PlannedCases:
        job, inputs, stages = self._job, dict[str, Any](), list[Stage]()
        schema = replace(self.schema, features=tuple(self._features if request.scorer.are_vectors else ()))
        grouping = CaseGrouping(schema) if request.is_baseline else CaseGrouping.of(job, schema, self._resolved)
        lookup = None
        if self._observations is not None:
            stage, inputs[OBSERVED], lookup = self._observations
            stages.append(stage)
        if survey := self._survey(lookup, inputs):
            stages.append(survey)
        may_have_rivals = len(self._tables) > 1 or self._first.columns.model is not None
        setup = TableSetup(schema, request.scorer, grouping, lookup, request.climate, bool(survey), may_have_rivals)

        title, tables = (
            request.title,
            self._units(request.title, request.filters, inputs, all_times=request.is_baseline),
        )
        models = [job.name_of(one.spec) for one in self._tables]
        # Vectors are compared on the features that all models have, so each model's must wait for the others'.
        scores_early = not (request.scorer.are_vectors and may_have_rivals)
        spans_rows = request.scorer.are_vectors or not all(one.columns.is_wide for one in self._tables)
        scan = Scan(tables, f"read rows for {title}", setup, models, request.is_baseline, scores_early)
        check = Check(f"check rows for {title}", scan, can_be_split=scores_early and spans_rows)
        stages += [scan, check]
        rescan = None
        if check.can_be_split:
            rescan = replace(scan, title=f"sort rows for {title}", scores_early=False, instead_of=check.name)
            stages.append(rescan)
        are_all_long = not request.is_baseline and all(one.columns.is_long for one in self._tables)
        return PlannedCases(TableCases(scan, check, rescan, self._weights_name, are_all_long), inputs, stages)

    @property
    def _first(self) -> _ForecastTable:
        return self._tables[0]

    @property
    def _weights_name(self) -> str | None:
        return None if self._job.weights in ("none", "latitude") else self._job.weights

    def _open(self, role: str, spec: InputSpec) -> Table:
        if role in self._in_memory:
            return table_in_memory(spec.path, self._in_memory[role], spec.table_options)
        return spec.unfiltered_table(role, self._catalog)

    def _open_forecast(self, role: str, spec: ForecastSpec) -> _ForecastTable:
        hub = None if role in self._in_memory else Hub.at(spec.path)
        table = hub.forecasts(role, self._catalog, spec.table_options) if hub else self._open(role, spec)
        if hub:  # a submission's folder names its model
            spec = spec.model_copy(update={"ignore": [*(spec.ignore or ()), *filter(table.has, USUAL["model"][1:])]})
        columns = columns_of(table, spec, self._weights_name, has_observed=self._job.observed is None and not hub)
        return _ForecastTable(role, spec, table, columns, hub)

    def _open_observed(self) -> tuple[Table, ObservedColumns] | None:
        first = self._first
        spec = self._job.observed or (first.hub and InputSpec(path=first.hub.observations))
        if not spec:
            if first.columns.are_draws:
                raise InputError("Draws need a table of observations: one row, with the same columns.")
            return None
        table = self._open(OBSERVED, spec).where(list(map(Filter.parse, spec.where or ())))
        value = spec.value or first.spec.observed
        if first.columns.are_draws:
            return table, ObservedColumns.of_draws(table, first.columns.values, value)
        if not first.columns.keys:
            self._require_equal_indexes()
        weights = table.column(self._weights_name) if self._weights_name and not first.columns.weights else None
        return table, ObservedColumns.of(table, first.columns.keys, value, spec.time, weights)

    def _require_equal_indexes(self) -> None:
        """Frames without keys are matched row by row, which must not go against their indexes."""
        indexes = [data.index for data in self._in_memory.values() if is_pandas(data)]
        if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes):
            raise InputError(
                "The data frames have no column in common, and their indexes differ. Give the indexes a name, to match "
                "by them, or reset them, to match row by row."
            )

    def _with_observed_quantities(self, columns: Columns) -> Columns:
        """A sampler's other columns, such as its chain and its log density, are no forecasts."""
        assert self._observed is not None
        table, observed = self._observed
        names = table.frame(texts=[observed.quantity])[observed.quantity] if observed.quantity else observed.values
        wanted = set(map(folded, names))
        return replace(columns, values=tuple(name for name in columns.values if folded(name) in wanted))

    def _roles(self) -> dict[str, str]:
        _, spec, table, columns, _ = self._first
        given = {role: table.column(name) for role, name in spec.roles.items() if name}
        if stray := [name for name in given.values() if name not in columns.keys]:
            raise InputError(f"The column {stray[0]!r} of {table.location} cannot be a time and something else too.")
        candidates = {name: Candidate(table.kind(name), (name,)) for name in columns.keys if table.has(name)}
        return assign_roles(candidates, given)

    def _key_kinds(self, roles: Mapping[str, str]) -> dict[str, Kind]:
        others = [self._observed[0]] if self._observed and not self._first.columns.are_draws else []
        kinds = key_kinds([(one.table, one.columns) for one in self._tables], others, list(roles.values()))
        if self._first.hub:  # the first file's locations may all look like numbers
            kinds = {name: kind if name in roles.values() or kind == "time" else "text" for name, kind in kinds.items()}
        return kinds or {ROW: "number"}

    @cached_property
    def _features(self) -> list[str]:
        """The columns that form a vector. A hub says which its samples span."""
        first, roles, given = self._first, self.schema.roles, self._job.vector_dims or []
        if not given and first.columns.are_draws:
            given = list(self._kinds)
        if not given and first.hub and (fixed := set(map(folded, first.hub.joint_columns()))):
            given = [name for name in self._kinds if folded(name) not in fixed and not usual("target", [name])]
        if not (given := given or [roles[role] for role in ("latitude", "longitude") if role in roles]):
            raise InputError(f"Say with --vector-dim which columns form a vector: {listed(self._kinds)}.")
        if any(one.columns.is_long and not one.columns.members for one in self._tables):
            raise InputError(
                "A score of vectors needs to know which rows are one member. Name that with --member-column."
            )
        features = []
        for name in given:
            if (column := self.schema.name_of(name)) is None:
                raise unknown("column for vector_dims:", name, self._kinds)
            features.append(column)
        ahead = [roles[role] for role in ("lead", "time") if role in roles and "init" in roles]
        return list(dict.fromkeys(features + ahead if set(ahead) & set(features) else features))

    @property
    def _time_keys(self) -> list[str]:
        return [self.schema.roles[role] for role in _TIME_ROLES if role in self.schema.roles]

    @cached_property
    def _observations(self) -> tuple[ReadObservations, Any, ObservationLookup] | None:
        """They are found by the columns that the two share, and by the valid time unless they have leads too."""
        if self._observed is None:
            return None
        (table, columns), are_draws = self._observed, self._first.columns.are_draws
        has_leads = "lead" in self.schema.roles and table.has(self.schema.roles["lead"])
        is_by_time = bool(columns.time and self.schema.valid_from) and not has_leads
        is_keyless = not self._first.columns.keys
        shared = {name: kind for name, kind in self._kinds.items() if table.has(name) or are_draws or is_keyless}
        if is_by_time:
            shared = {name: kind for name, kind in shared.items() if name not in self._time_keys}
        deciding = [*shared, *(name for name in map(self.schema.name_of, self._job.by) if name)]
        if columns.time:
            deciding += self._time_keys
        stage, reader = ReadObservations.plan(table, columns, shared, is_by_time=is_by_time, are_draws=are_draws)
        about = table.location, table.columns[:21], list(shared), deciding, self.schema.roles
        return stage, reader, ObservationLookup(stage.name, *about, is_by_time, stage.is_by_row)

    def _survey(self, lookup: ObservationLookup | None, inputs: dict[str, Any]) -> TableSurvey | None:
        job, places, candidates = self._job, list[str](), list[str]()
        if job.scorers[-1].are_vectors and (places := [name for name in self._features if name not in self._time_keys]):
            apart = {*self._features, *self._time_keys, *map(self.schema.name_of, [*job.by, job.target or ""])}
            candidates = [name for name in self._kinds if name not in apart and not usual("target", [name])]
        numbers_rows = not self._first.columns.keys
        if not (numbers_rows or candidates or (lookup and lookup.is_by_time)):
            return None
        filters = [one for one in self.filters if not (job.anomalies and self.selects_times(one))]
        tables = self._units("survey", filters, inputs, all_times=bool(job.anomalies))
        return TableSurvey(tables, lookup, numbers_rows, places, candidates)

    def selects_times(self, one: Filter) -> bool:
        """A filter may also be on a column that is no key."""
        is_key = self.schema.name_of(one.name) is not None or bool(usual("time", [one.name]))
        return is_key and self.schema.selects_times(one)

    def _units(self, title: str, filters: Sequence[Filter], inputs: dict[str, Any], *, all_times: bool) -> TableUnits:
        """Adds a reader of each table to the inputs. With `all_times`, a table's own filters on time do not apply."""
        readers, on_valid_time = {}, {}
        for one in self._tables:
            own = [
                own for own in map(Filter.parse, one.spec.where or ()) if not (all_times and self.selects_times(own))
            ]
            name, row_format = f"{one.role} for {title}", self._row_format(one)
            table, on_valid_time[name] = self._filtered(one, [*filters, *own])
            optional = one.columns.values if one.columns.is_wide else ()  # files may differ in their members
            ignored = [*(one.spec.ignore or ()), *USUAL["observed"], *(USUAL["model"] if one.hub else ())]
            inputs[name] = table.reader(
                row_format.wanted, optional=optional, ignored=None if one.columns.are_draws else ignored
            )
            readers[name] = inputs[name], row_format
        return TableUnits.of(readers, self.schema, on_valid_time)

    def _row_format(self, one: _ForecastTable) -> RowFormat:
        table, columns = one.table, one.columns
        has_keys = bool(columns.keys) and not columns.are_draws
        keys = {name: (table.column(name), kind) for name, kind in self._kinds.items()} if has_keys else {}
        kinds: list[Kind] = ["number" if table.is_typed(name) else "text" for name in columns.members]
        return RowFormat(columns, keys, self._job.name_of(one.spec), kinds)

    def _filtered(self, one: _ForecastTable, filters: Sequence[Filter]) -> tuple[Table, dict[str, Selector]]:
        """The table with the filters on its columns, and the selector of those on the valid time, if it has none."""
        on_columns, others = [], []
        if one.columns.kind:  # a hub's other rows are quantiles and the like
            on_columns.append(Filter(one.columns.kind, "=", "sample", labels=("sample",)))
        for given in filters:
            column = given.name if one.table.has(given.name) else self.schema.name_of(given.name)
            if column is None and usual("model", [given.name]):
                column = one.columns.model
            if column is not None and one.table.has(column):
                on_columns.append(replace(given, name=column))
            elif column is not None or usual("time", [given.name]):
                others.append(given)
            else:
                raise unknown(f"column of {one.table.location}:", given.name, one.table.columns)
        units = {name: self.schema.units_of(name) for name in self.schema.attrs}
        return one.table.where(on_columns, units), self._resolved(self.schema.selectors(others))

    def _resolved(self, selectors: Mapping[str, Selector]) -> dict[str, Selector]:
        """Against the first table, which is read only as far as it must be."""
        table, resolved = self._first.table, {}
        for name, selector in selectors.items():
            if table.has(name):
                resolved[name] = table.resolved(name, self._kinds[name], selector)
            elif any(one.operator == "~" for one in selector.filters):
                raise InputError(f"{name} is no column of {table.location}, so its nearest label cannot be found.")
            else:
                resolved[name] = selector
        return resolved
