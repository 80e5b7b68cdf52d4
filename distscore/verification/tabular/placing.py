"""Says, for a chunk of a table's cases, to which group, region and time each belongs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from distscore.core.arrays import Array
from distscore.core.errors import InputError, unknown
from distscore.labels.filters import Filter, longitudes_for
from distscore.labels.matching import plain
from distscore.labels.times import steps_ahead, times_of
from distscore.labels.usual_names import usual
from distscore.verification.periods import PERIODS, coded, period_keys, period_labels
from distscore.verification.tabular.chunks import Chunk
from distscore.verification.tabular.clock import Clock
from distscore.verification.tabular.loading import Forecasts, as_labels
from distscore.verification.tally import Placement, region_labels


class Placing:
    """`cases` are the keys that identify a case. Vectors are not grouped by any other."""

    def __init__(
        self,
        forecasts: Forecasts,
        clock: Clock,
        cases: Sequence[str],
        by: Sequence[str],
        regions: Mapping[str, list[str]],
    ) -> None:
        self._forecasts, self._clock, self._cases = forecasts, clock, cases
        self.labels = region_labels(regions)
        self._known: dict[str, Any] = {}  # each group's keys, in the order of its labels
        for given in by:
            if name := forecasts.name_of(given):
                self._add_column(name)
            elif given in PERIODS:
                self._add_period(given)
            else:
                raise unknown("column to group by:", given, [*(key.name for key in forecasts.keys), *PERIODS, "model"])
        self._regions = [list(map(self._region_filter, map(Filter.parse, texts))) for texts in regions.values()]
        is_series = clock.series in cases and clock.series not in self.labels
        self.times = (
            coded(times_of(self._distinct(clock.series)).keys)[0] if is_series and clock.series else np.zeros(0)
        )

    def placed(self, chunk: Chunk, weights: Array | None, first_number: int | None) -> Placement:
        labels, count = chunk.labels(), len(chunk.first_rows)
        groups = np.zeros(count, np.int64)
        for name, known in self._known.items():
            places = known.get_indexer(labels[name] if name in labels else period_keys(name, self._clock.valid(labels)))
            groups = groups * len(known) + places
        regions = tuple(
            np.all([np.ones(count, bool), *(pd.Index(labels[name]).isin(kept) for name, kept in filters)], axis=0)
            for filters in self._regions
        )
        numbers = None if first_number is None else first_number + np.arange(count)
        return Placement(
            (count,), groups, np.ones(1) if weights is None else weights, *self._timing(chunk, labels), regions, numbers
        )

    def _timing(self, chunk: Chunk, labels: Mapping[str, Array]) -> tuple[Array, Array]:
        """A vector's horizon is that of its last feature."""
        horizons, clock = np.zeros(1), self._clock
        if not (len(self.times) and clock.series):
            return horizons.astype(int) - 1, horizons
        starts = times_of(labels[clock.series]).keys
        if "init" in clock.roles and len(clock.roles) > 1:
            with suppress(InputError):  # the lead has no units, and nothing else has needed them
                valid = np.fmax(*(clock.valid(own).keys for own in (labels, chunk.labels(chunk.last_rows))))
                horizons = steps_ahead(starts, np.fmax(valid, starts), self.times)
        return np.where(np.isnan(starts), -1, np.searchsorted(self.times, starts)), horizons

    def _distinct(self, name: str) -> Array:
        return as_labels(self._forecasts.distinct([name])[0])

    def _add_column(self, name: str) -> None:
        if name in self._cases:
            known = self._distinct(name)
            labels = plain(known)
            order = np.argsort(labels, kind="stable")
            self.labels[name], self._known[name] = (name, labels[order]), pd.Index(known[order])

    def _add_period(self, name: str) -> None:
        columns = self._clock.valid_columns
        if set(columns) <= set(self._cases):
            distinct = self._forecasts.distinct(columns) if columns else {}
            valid = self._clock.valid({column: as_labels(distinct[column]) for column in columns})
            if np.isnan(valid.keys).any():
                raise InputError(f"Some rows have no time, and so no {name}. Filter them out with --where.")
            keys = coded(period_keys(name, valid))[0]
            self.labels[name], self._known[name] = (name, period_labels(name, keys, valid)), pd.Index(keys)

    def _region_filter(self, one: Filter) -> tuple[str, Array]:
        """A column, and its labels that lie in the region."""
        role = next((role for role in ("latitude", "longitude") if usual(role, [one.name])), None)
        name = usual(role, self._cases) if role else self._forecasts.name_of(one.name)
        if name is None or name not in self._cases:
            raise unknown("column for a region:", one.name, self._cases)
        known = self._distinct(name)
        return name, known[one.passes(longitudes_for([one], plain(known)) if role == "longitude" else plain(known))]
