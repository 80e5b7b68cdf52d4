"""Says, from their labels, to which groups, regions and times cases belong, and what they weigh."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded
from distscore.core.errors import InputError, unknown
from distscore.labels.cases import VALID_TIME, CaseLabels, LabelSchema
from distscore.labels.periods import PERIODS, period_keys, period_labels
from distscore.labels.selection import Filter, Selector
from distscore.labels.spellings import folded
from distscore.labels.times import Times
from distscore.labels.usual_names import USUAL, usual

if TYPE_CHECKING:
    from distscore.verification.spec import ScoreSpec

USUAL_REGIONS = {
    "global": [],
    "northern extratropics": ["latitude>20"],
    "tropics": ["latitude>=-20", "latitude<=20"],
    "southern extratropics": ["latitude<-20"],
}

Resolve = Callable[[Mapping[str, Selector]], Mapping[str, Selector]]  # against all of a source's labels


class Axis(NamedTuple):
    """A dimension of the result."""

    keys: Array  # by which totals know its groups, in the result's order
    labels: Array
    attrs: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False)
class CaseGrouping:
    schema: LabelSchema
    by: Sequence[str] = ()  # labels, or periods of the valid time
    regions: Mapping[str, Mapping[str, Selector]] = field(default_factory=dict)
    target: str | None = None  # within which models are compared, if they cover its labels unevenly
    series: str | None = None  # the label along which a group's scores form a time series
    weighs_by_latitude: bool = False

    @classmethod
    def of(cls, job: "ScoreSpec", schema: LabelSchema, resolve: Resolve) -> Self:
        """A vector is not grouped by what varies within it."""
        regions = job.regions
        if not regions and "region" in job.by and schema.name_of("region") is None:
            regions = USUAL_REGIONS
        by = [name for name in _names_to_group_by(job, schema, bool(regions)) if not _splits_vectors(schema, name)]
        selectors = {name: schema.selectors(list(map(Filter.parse, texts))) for name, texts in regions.items()}
        if any(schema.varies_within_vectors(subject) for own in selectors.values() for subject in own):
            raise split_vectors_error()
        return cls(
            schema,
            by,
            {name: resolve(own) for name, own in selectors.items()},
            _target(job, schema, by),
            _series(schema, by),
            _weighs_by_latitude(job, schema),
        )

    @property
    def names(self) -> list[str]:
        """Of the labels and periods that may tell groups apart."""
        return [*self.by, self.target] if self.target else list(self.by)

    def keys(self, labels: CaseLabels, name: str) -> Coded:
        if name in self.schema.coordinates:
            return labels.keys(name)
        codes, times = labels.valid
        return Coded(codes, times.keys).recoded(period_keys(name, times))

    def distinct_keys(self, labels: CaseLabels, name: str, is_selected: Array) -> Array:
        """Those of the selected cases."""
        codes, values = self.keys(labels, name)
        if name not in self.schema.coordinates:
            codes, is_selected = np.broadcast_arrays(codes, is_selected)
            codes = codes[is_selected]
            if np.isnan(values[codes]).any():
                raise InputError(f"Some cases have no time, and so no {name}. Filter them out with --where.")
        return Coded(codes, values).compacted().values

    def period_axis(self, name: str, keys: Array, valid: Times) -> Axis:
        return Axis(keys, period_labels(name, keys, valid))

    def region_masks(self, labels: CaseLabels) -> list[Array]:
        return [labels.passing(selectors) for selectors in self.regions.values()]

    def time_keys(self, labels: CaseLabels) -> Coded:
        """Where each case lies in the series."""
        assert self.series is not None
        codes, times = labels.times(self.series)
        return Coded(codes, times.keys)

    def ends(self, labels: CaseLabels) -> Array:
        """The key of the time at which each case is wholly verified; minus infinity where that is not known."""
        roles = self.schema.roles
        if roles.get("init") == self.series and ("lead" in roles or "time" in roles):
            with suppress(InputError):  # the lead has no units, and nothing else has needed them
                keys = np.nan_to_num(labels.valid.keys, nan=-np.inf)
                return np.asarray(keys.max(axis=labels.feature_axes, keepdims=True))
        return np.array(-np.inf)


def cosines_of_latitude(labels: CaseLabels) -> Array:
    if "latitude" not in labels.schema.roles:
        raise InputError(f"{labels.schema.title} has no latitude by which to weight.")
    codes, latitudes = labels.labels[labels.schema.roles["latitude"]]
    if not (np.abs(latitudes) <= 90.001).all():
        raise InputError(f"The latitudes reach {np.abs(latitudes).max():g}, and are not degrees. Use --weights none.")
    return np.asarray(np.maximum(np.cos(np.radians(latitudes.astype(float))), 0)[codes])


def split_vectors_error() -> InputError:
    return InputError("A region would split the vectors. Run a job for each, with the region's filters as `where`.")


def _names_to_group_by(job: "ScoreSpec", schema: LabelSchema, has_regions: bool) -> list[str]:
    """Models, variables and regions are dimensions of the result anyway."""
    apart = {*USUAL["model"], *(one.model.lower() for one in job.forecasts if one.model)}
    if has_regions:
        apart.add("region")
    names = []
    for given in job.by:
        name = schema.name_of(given)
        if given in PERIODS and name is not None and folded(name) != given:
            name = None  # "year" and "valid_time" are also usual names of a column of times
        if given.lower() in apart or (given == "variable" and name is None):
            continue
        if name is None and given not in PERIODS:
            raise unknown("dimension or column to group by:", given, [*schema.coordinates, *PERIODS, "region", "model"])
        names.append(name or given)
    return list(dict.fromkeys(names))


def _splits_vectors(schema: LabelSchema, name: str) -> bool:
    return schema.varies_within_vectors(name if name in schema.coordinates else VALID_TIME)


def _target(job: "ScoreSpec", schema: LabelSchema, by: Sequence[str]) -> str | None:
    name = schema.name_of(job.target) if job.target else usual("target", schema.dims)
    if job.target and name is None:
        raise unknown("dimension or column for target:", job.target, schema.dims)
    return None if name is None or name in by or schema.varies_within_vectors(name) else name


def _series(schema: LabelSchema, by: Sequence[str]) -> str | None:
    """The leads of a single start are no series, nor are times that each have a group or lie within a vector."""
    name = schema.series
    if name is None or name != schema.roles.get("init", name) or schema.varies_within_vectors(name):
        return None
    return None if name in by or set(schema.dims_of(name)) <= set(by) else name


def _weighs_by_latitude(job: "ScoreSpec", schema: LabelSchema) -> bool:
    """On a grid by default, and never where the latitude varies within a vector."""
    latitude = schema.roles.get("latitude")
    if latitude is not None and schema.varies_within_vectors(latitude):
        return False
    return job.weights == "latitude" or (job.weights is None and latitude in schema.dims and not schema.are_rows)
