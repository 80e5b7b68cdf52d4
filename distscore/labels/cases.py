"""The labels of forecast cases, whether they lie on the axes of an array or in the rows of a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.coded import Coded, distinct_rows
from distscore.core.errors import InputError, unknown
from distscore.labels import times
from distscore.labels.selection import Filter, Selector
from distscore.labels.spellings import folded
from distscore.labels.times import Times
from distscore.labels.usual_names import usual

VALID_TIME = "valid_time"  # which may be selected and grouped by, whether or not it is stored


@dataclass(frozen=True)
class LabelSchema:
    """Which labels the cases have. Each column of a table is a dimension of its own."""

    title: str
    dims: tuple[str, ...]  # together they identify a case, or one feature of a case
    coordinates: Mapping[str, tuple[str, ...]]  # the dimensions along which each label varies
    roles: Mapping[str, str] = field(default_factory=dict)
    attrs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    features: tuple[str, ...] = ()  # the dimensions that lie within a vector
    are_rows: bool = False  # whether each case has its own label along every dimension

    def name_of(self, given: str) -> str | None:
        """A label may also be called by its role, or by any usual name for that."""
        if given in self.coordinates:
            return given
        if len(alike := [name for name in self.coordinates if folded(name) == folded(given)]) == 1:
            return alike[0]
        return next((name for role, name in self.roles.items() if usual(role, [given])), None)

    def subject_of(self, one: Filter) -> str:
        """The label that a filter is about."""
        if name := self.name_of(one.name):
            return name
        if usual("time", [one.name]):
            return VALID_TIME
        raise unknown("coordinate or column to filter by:", one.name, [*self.coordinates, VALID_TIME])

    def selectors(self, filters: Sequence[Filter]) -> dict[str, Selector]:
        """By the label that they are about. They have yet to be resolved."""
        by_subject = defaultdict(list)
        for one in filters:
            by_subject[self.subject_of(one)].append(one)
        roles = {name: role for role, name in self.roles.items()}
        return {name: Selector(tuple(own), self.units_of(name), roles.get(name)) for name, own in by_subject.items()}

    def selects_times(self, one: Filter) -> bool:
        subject = self.subject_of(one)
        return subject == VALID_TIME or not self.time_dims.isdisjoint(self.dims_of(subject))

    def units_of(self, name: str) -> str:
        return str(self.attrs.get(name, {}).get("units", ""))

    def dims_of(self, name: str | None) -> tuple[str, ...]:
        """Of a label, or of the valid time."""
        if name == VALID_TIME and name not in self.coordinates:
            return tuple(dict.fromkeys(dim for source in self.valid_from for dim in self.coordinates[source]))
        return () if name is None else self.coordinates[name]

    def varies_within_vectors(self, name: str) -> bool:
        return not set(self.dims_of(name)).isdisjoint(self.features)

    @property
    def valid_from(self) -> tuple[str, ...]:
        """The labels that give the valid time: itself, a start and a lead, or a start alone. Maybe none."""
        start, lead, time = (self.roles.get(role) for role in ("init", "lead", "time"))
        if start and lead and not (time and self._covers(time, start, lead)):
            return start, lead
        alone = time or start
        return (alone,) if alone else ()

    @property
    def series(self) -> str | None:
        """The label along which cases follow each other in time: their start, or else their valid time."""
        names = (self.roles.get(role) for role in ("init", "time"))
        return next((name for name in names if self.dims_of(name)), None)

    @property
    def time_dims(self) -> set[str]:
        """Those that say when a case is, and not where or how far ahead."""
        start, lead, time = (set(self.dims_of(self.roles.get(role))) for role in ("init", "lead", "time"))
        return set(self.dims_of(self.series)) | ((start | time) - lead)

    def _covers(self, time: str, start: str, lead: str) -> bool:
        """Whether a stored valid time tells every start and lead apart, as a table's column does."""
        return self.are_rows or {*self.dims_of(start), *self.dims_of(lead)} <= set(self.dims_of(time))


class CodedTimes(NamedTuple):
    codes: Array
    times: Times  # the distinct ones, in no particular order

    @property
    def keys(self) -> Array:
        return np.asarray(self.times.keys[self.codes])


@dataclass(frozen=True, eq=False)
class CaseLabels:
    """The labels of some cases. Each has all the axes of `shape`, with length 1 where it does not vary."""

    schema: LabelSchema
    shape: tuple[int, ...]
    labels: Mapping[str, Coded]
    feature_axes: tuple[int, ...] = ()  # those that lie within a vector

    @property
    def case_shape(self) -> tuple[int, ...]:
        return tuple(1 if axis in self.feature_axes else size for axis, size in enumerate(self.shape))

    def within(self, box: Box) -> Self:
        labels = {name: Coded(cut(codes, box), values) for name, (codes, values) in self.labels.items()}
        return replace(self, shape=tuple(span.stop - span.start for span in box), labels=labels)

    def keys(self, name: str) -> Coded:
        """A label in a form that can be stored, which a date of another calendar is not."""
        codes, values = self.labels[name]
        return Coded(codes, times.times_of(values).keys if values.dtype == object else values)

    def times(self, name: str) -> CodedTimes:
        codes, values = self.labels[name].compacted()
        return CodedTimes(codes, times.times_of(values, self.schema.units_of(name)))

    @cached_property
    def valid(self) -> CodedTimes:
        schema, names = self.schema, self.schema.valid_from
        if not names:
            raise InputError(f"{schema.title} has no time. Name it with --time, or with --init and --lead.")
        if len(names) == 1:
            return self.times(names[0])
        codes, (starts, leads) = distinct_rows([self.labels[name] for name in names])
        start_units, lead_units = map(schema.units_of, names)
        title = f"The lead {names[1]!r} of {schema.title}"
        return CodedTimes(codes, times.after(starts.labels, start_units, leads.labels, lead_units, title))

    def resolved(self, selectors: Mapping[str, Selector]) -> dict[str, Selector]:
        """Where these are all the cases that there are."""
        return {name: selector.resolved(self._subject(name)[1]) for name, selector in selectors.items()}

    def masks(self, selectors: Mapping[str, Selector]) -> list[Array]:
        """For each selector, which cases pass it."""
        subjects = ((selector, self._subject(name)) for name, selector in selectors.items())
        return [np.asarray(selector.passes(values)[codes]) for selector, (codes, values) in subjects]

    def passing(self, selectors: Mapping[str, Selector]) -> Array:
        return all_of(self.masks(selectors))

    def _subject(self, name: str) -> tuple[Array, Array | Times]:
        if name not in self.labels:
            return self.valid
        is_time = name in (self.schema.roles.get("init"), self.schema.roles.get("time"))
        if is_time and "since" in self.schema.units_of(name):  # months, which stay numbers when they are read
            return self.times(name)
        return self.labels[name]


def cut(array: Array, box: Box) -> Array:
    """The part of an array that broadcasts over the cases."""
    return np.asarray(
        array[tuple(span if size > 1 else slice(None) for span, size in zip(box, array.shape, strict=True))]
    )


def all_of(masks: Sequence[Array]) -> Array:
    return np.asarray(reduce(np.logical_and, masks, np.array(True)))
