"""Lays one variable's forecasts, observations and weights on one space of cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed, require_choice, unknown
from distscore.labels import alignment
from distscore.labels.filters import Filter, longitudes_for
from distscore.labels.roles import ArrayRoles, units_of
from distscore.labels.times import Times, times_of
from distscore.labels.usual_names import usual
from distscore.labels.views import Lookup, View
from distscore.verification.gridded.inputs import Opened


class Model(NamedTuple):
    name: str
    forecast: Opened
    weights: Opened | None
    kept: Mapping[str, Array]  # positions along its own dimensions: a list for members, and one for the others

    @property
    def member_shape(self) -> tuple[int, ...]:
        return tuple(len(self.kept[dim]) for dim in self.forecast.described.members)


def models_in(
    name: str, forecast: Opened, weights: Opened | None, dim: str | None, filters: list[Filter]
) -> list[Model]:
    """One for each label of the dimension of models, if there is one."""
    array, members = forecast.described.array, forecast.described.members
    dim = dim or usual("model", array.dims)
    kept = {own: kept_positions(forecast.described, own, filters) for own in members}
    if dim is None:
        return [Model(name, forecast, weights, kept)]
    require_choice(f"dimension of {forecast.described.title}:", dim, array.dims)
    positions = kept_positions(forecast.described, dim, filters)
    return [Model(str(array[dim].values[at]), forecast, weights, {**kept, dim: np.array(at)}) for at in positions]


def kept_positions(described: ArrayRoles, dim: str, filters: Sequence[Filter]) -> Array:
    labels, own = described.array[dim], [one for one in filters if one.name == dim]
    passing = np.all(
        [np.ones(len(labels), bool), *(one.passes(labels.values, units_of(labels)) for one in own)], axis=0
    )
    if not passing.any():
        raise InputError(f"{described.title} has nothing with {listed(own)}. Its {dim} is {listed(labels.values, 5)}.")
    return np.flatnonzero(passing)


@dataclass(frozen=True, eq=False)
class Space:
    """The labels of the cases. Arrays that describe them have all their axes, with length 1 where they do not vary."""

    described: ArrayRoles

    @classmethod
    def of(cls, models: Sequence[Model]) -> Self:
        """The axes of the forecast that has most, with the labels of all."""
        own = [alignment.space_of(model.forecast.described, model.kept) for model in models]
        widest = max(own, key=lambda one: ("lead" in one.roles, one.array.ndim))
        return cls(reduce(alignment.widened, own, widest))

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(map(str, self.described.array.dims))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.described.array.shape

    def with_last(self, dims: Sequence[str]) -> Self:
        return replace(self, described=replace(self.described, array=self.described.array.transpose(..., *dims)))

    def spread(self, values: Array, dims: Sequence[Any]) -> Array:
        """An array along some of the dimensions, as one that broadcasts over the space."""
        ordered = np.asarray(values).transpose(np.argsort([self.dims.index(dim) for dim in dims]))
        return np.expand_dims(ordered, [axis for axis, dim in enumerate(self.dims) if dim not in dims])

    def name_of(self, given: str) -> str | None:
        """A coordinate may also be called by its role, or by any usual name for that."""
        if given in self.described.array.coords or given in self.dims:
            return given
        return next((name for role, name in self.described.roles.items() if usual(role, [given])), None)

    def labels(self, name: str) -> Array:
        labels = self.described.array[name]
        return self.spread(labels.values, labels.dims)

    @property
    def valid(self) -> Times:
        if self.described.valid_dims is None:
            raise InputError(f"{self.described.title} has no time. Name it with --time, or with --init and --lead.")
        return self.described.valid._replace(keys=self.spread(self.described.valid.keys, self.described.valid_dims))

    @property
    def series_dims(self) -> tuple[str, ...]:
        """Those of the start times, or else of the valid times."""
        return self.described.dims_of("init") or self.described.dims_of("time")

    @property
    def series(self) -> Times:
        name = self.described.roles["init" if self.described.dims_of("init") else "time"]
        return times_of(self.labels(name), units_of(self.described.array[name]))

    def passing(self, filters: Sequence[Filter]) -> list[Array]:
        """For each coordinate that the filters name, which cases pass them."""
        masks = []
        for name, group in groupby(sorted(filters, key=self._subject), self._subject):
            own = list(group)
            labels: Any = self.valid if name == "valid_time" else self.labels(name)
            if name == self.described.roles.get("longitude"):
                labels = longitudes_for(own, labels)
            units = "" if name == "valid_time" else units_of(self.described.array[name])
            masks.append(reduce(np.logical_and, (one.passes(labels, units) for one in own)))
        return masks

    def selected(self, filters: Sequence[Filter]) -> "Selection":
        """Axes keep only the positions at which some case passes."""
        kept, masks = {axis: np.ones(size, bool) for axis, size in enumerate(self.shape)}, self.passing(filters)
        for mask in masks:
            for axis in kept:
                kept[axis] &= mask.any(axis=tuple(other for other in kept if other != axis))
        if not all(map(np.any, [*masks, *kept.values()])):
            raise InputError(f"No case of {self.described.title} has {' and '.join(map(str, filters))}.")
        positions = {axis: np.flatnonzero(passes) for axis, passes in kept.items() if not passes.all()}
        array = _hollow_selection(self.described.array, {self.dims[axis]: at for axis, at in positions.items()})
        selection = Selection(self, Space(replace(self.described, array=array)), positions, [])
        return selection._replace(masks=[mask for mask in map(selection.cut, masks) if not mask.all()])

    def _subject(self, one: Filter) -> str:
        name = self.name_of(one.name)
        if name is None and usual("time", [one.name]):
            return "valid_time"
        if name is None:
            raise unknown("coordinate to filter by:", one.name, [*self.described.array.coords, "valid_time"])
        return name


def _hollow_selection(array: Any, positions: Mapping[str, Array]) -> Any:
    """`isel` would fill the space with values. A dimension without labels takes its former positions for them."""
    coords = array.assign_coords({dim: array[dim] for dim in positions}).coords.to_dataset().isel(positions).coords
    shape = [len(positions[dim]) if dim in positions else size for dim, size in array.sizes.items()]
    return type(array)(np.broadcast_to(np.float32(0), shape), coords, array.dims, attrs=array.attrs)


class Selection(NamedTuple):
    whole: Space
    space: Space
    positions: Mapping[int, Array]
    masks: Sequence[Array]  # a case that fails one of these is not selected, though its labels are

    def cut(self, array: Array) -> Array:
        """From the whole space to the selected one."""
        for axis, kept in self.positions.items():
            array = array.take(kept, axis) if array.shape[axis] > 1 else array
        return array

    def view(self, opened: Opened, own: Mapping[str, Lookup] | None, part: alignment.Part) -> View:
        """Labels that the selection leaves out need not match."""
        view = alignment.view_on(self.whole.described, opened.described, opened.name, own, part)
        view = view.selected(self.positions)
        alignment.require_covered(self.space.described, opened.described, view, partly=True)
        return view

    def model_views(self, model: Model) -> tuple[View, View | None]:
        """Of the forecast and of its members' weights. The axes of its members follow those of the space."""
        members = {dim: (len(self.space.dims) + at,) for at, dim in enumerate(model.forecast.described.members)}
        own = {dim: Lookup(members.get(dim, ()), kept) for dim, kept in model.kept.items()}
        forecast = replace(self.view(model.forecast, own, "forecast"), chunks=model.forecast.chunks)
        return forecast, None if model.weights is None else self.view(model.weights, own, "weights")
