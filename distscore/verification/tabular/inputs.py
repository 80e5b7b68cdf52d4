"""Opens a job's tables, and settles from their first rows what each column is."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from distscore.core.errors import InputError
from distscore.io.catalog import Catalog
from distscore.io.mosaic import locations
from distscore.io.tables.sql import Database
from distscore.io.tables.table import open_table
from distscore.labels.filters import Filter
from distscore.labels.spellings import folded
from distscore.labels.usual_names import usual
from distscore.verification.spec import ForecastSpec, InputSpec, ScoreSpec
from distscore.verification.tabular.clock import Clock
from distscore.verification.tabular.hub import Hub, model_of
from distscore.verification.tabular.layouts import ROW, Key, Source, columns_of, keys_of
from distscore.verification.tabular.loading import Forecasts
from distscore.verification.tabular.observations import Observations

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """The tables of one forecast. All but the first are opened only when they are read."""

    job: ScoreSpec
    spec: ForecastSpec
    places: tuple[str, ...]
    is_hub: bool

    @classmethod
    def of(cls, job: ScoreSpec, spec: ForecastSpec, role: str, catalog: Catalog) -> Self:
        hub = Hub(spec.path)
        files = cls(job, spec, tuple(hub.files if hub.exists else locations(spec.path)), hub.exists)
        if files.is_hub:
            for one in (one for one in files._all_filters if usual("model", [one.name])):
                passes = one.passes(np.array(list(map(model_of, files.places))))
                files = replace(files, places=tuple(compress(files.places, passes)))
            if not files.places:
                raise InputError(f"The filters leave no model of {spec.path}.")
        watched = [*files.places, *filter(None, [hub.tasks if files.is_hub else None])]
        if watched == [spec.path]:
            catalog.watch_place(role, spec.path)
        else:
            catalog.watch_files(role, watched)
        return files

    @property
    def late_filters(self) -> list[Filter]:
        """One of many files may lack the label that a filter names, so those are applied to all the files together."""
        return [one for one in self._all_filters if not usual("model", [one.name])] if self.is_hub else []

    def source(self, place: str) -> Source:
        job, spec = self.job, self.spec
        where = [] if self.is_hub else [*job.where, *(spec.where or ())]
        table = open_table(place, where=where, **spec.table_options)
        weights = None if job.weights == "none" else job.weights
        columns = columns_of(table, spec, weights, has_observed=job.observed is None and not self.is_hub)
        return Source(table, columns, model_of(place) if self.is_hub else job.name_of(spec))

    @property
    def _all_filters(self) -> list[Filter]:
        return list(map(Filter.parse, [*self.job.where, *(self.spec.where or ())]))


@dataclass(frozen=True)
class Tables:
    files: tuple[Files, ...]
    firsts: tuple[Source, ...]
    keys: tuple[Key, ...]
    clock: Clock
    observations: Observations | None

    @classmethod
    def of(cls, job: ScoreSpec, catalog: Catalog) -> Self:
        files = tuple(Files.of(job, spec, role, catalog) for role, spec in job.roles.items())
        firsts = tuple(one.source(one.places[0]) for one in files)
        first, spec = firsts[0], job.forecasts[0]
        observations = _observations(job, first, Hub(spec.path) if files[0].is_hub else None, catalog)
        if first.columns.are_draws:
            if observations is None:
                raise InputError("Draws need a table of observations: one row, with the same columns.")
            firsts = tuple(_with_observed_quantities(one, observations) for one in firsts)
        clock = Clock.of(first.table, first.columns.keys, spec)
        keys = keys_of(
            firsts,
            [observations.table] if observations and not first.columns.are_draws else [],
            list(clock.roles.values()),
        )
        if files[0].is_hub:  # the first file's locations may all look like numbers
            keys = [
                key if key.name in clock.roles.values() or key.kind == "time" else Key(key.name, "text") for key in keys
            ]
        for one, source in zip(files, firsts, strict=True):
            log.info("%s: %s", one.spec.path, "; ".join(filter(None, map(str, (source.columns, clock)))))
        if observations:
            log.info("%s", observations)
        return cls(files, firsts, tuple(keys or [ROW]), clock, observations)

    def loaded(self, db: Database) -> tuple[Forecasts, tuple[str, ...]]:
        """The forecasts with their observations, and the names of the models."""
        columns = [source.columns for source in self.firsts]
        width = max(1 if one.are_draws else len(one.values) for one in columns)
        forecasts = Forecasts(db, self.keys, max(1, *(len(one.members) for one in columns)), width)
        for source in self._sources():
            forecasts.add(source)
        forecasts.keep([one for files in self.files for one in files.late_filters])
        models = forecasts.models()
        forecasts.question_spellings()
        if self.observations:
            self.observations.join(forecasts, self.clock, self.files[0].job.by, are_draws=columns[0].are_draws)
        given = [source.model for source in self.firsts]  # in the job's order, so that the first can be the baseline
        return forecasts, tuple(sorted(models, key=lambda name: given.index(name) if name in given else len(given)))

    def _sources(self) -> Iterator[Source]:
        for files, first in zip(self.files, self.firsts, strict=True):
            yield first
            for source in map(files.source, files.places[1:]):
                if not source.columns.are_draws:
                    keys_of([first, source], [], [])
                if len(source.columns.values) > len(first.columns.values) and not source.columns.are_draws:
                    raise InputError(f"{source.table.location} has more members than {first.table.location}.")
                yield source._replace(columns=first.columns) if source.columns.are_draws else source


def _observations(job: ScoreSpec, first: Source, hub: Hub | None, catalog: Catalog) -> Observations | None:
    spec = job.observed or (hub and InputSpec(path=hub.observations))
    if not spec:
        return None
    table, value = spec.table("observed", catalog), spec.value or job.forecasts[0].observed
    if first.columns.are_draws:
        return Observations.of_draws(table, first.columns.values, value)
    weights = None if job.weights in (None, "none") or first.columns.weights else table.column(job.weights or "")
    return Observations.of(table, first.columns.keys, value, spec.time, weights)


def _with_observed_quantities(source: Source, observations: Observations) -> Source:
    """A sampler's other columns, such as its chain and its log density, are no forecasts."""
    table, column = observations.table, observations.quantity
    wanted = set(map(folded, table.frame(texts=[column])[column].dropna() if column else observations.values))
    values = tuple(name for name in source.columns.values if folded(name) in wanted)
    return source._replace(columns=replace(source.columns, values=values))
