"""Lays one variable's forecasts, observations and weights on one space of cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded
from distscore.core.errors import InputError, listed, require_choice
from distscore.labels import alignment
from distscore.labels.cases import CaseLabels, LabelSchema
from distscore.labels.roles import ArrayRoles, units_of
from distscore.labels.selection import Filter, Selector
from distscore.labels.usual_names import usual
from distscore.labels.views import Lookup, View
from distscore.verification.sources.arrays.inputs import OpenedArray

_KEPT_ATTRS = ("units", "long_name")


class ModelArrays(NamedTuple):
    name: str
    forecast: OpenedArray
    weights: OpenedArray | None
    kept: Mapping[str, Array]  # positions along its own dimensions: a list for members, and one for the others

    @property
    def member_shape(self) -> tuple[int, ...]:
        return tuple(len(self.kept[dim]) for dim in self.forecast.described.members)


def models_in(
    name: str, forecast: OpenedArray, weights: OpenedArray | None, dim: str | None, filters: list[Filter]
) -> list[ModelArrays]:
    """One for each label of the dimension of models, if there is one."""
    array, members = forecast.described.array, forecast.described.members
    dim = dim or usual("model", array.dims)
    kept = {own: kept_positions(forecast.described, own, filters) for own in members}
    if dim is None:
        return [ModelArrays(name, forecast, weights, kept)]
    require_choice(f"dimension of {forecast.described.title}:", dim, array.dims)
    positions = kept_positions(forecast.described, dim, filters)
    return [ModelArrays(str(array[dim].values[at]), forecast, weights, {**kept, dim: np.array(at)}) for at in positions]


def kept_positions(described: ArrayRoles, dim: str, filters: Sequence[Filter]) -> Array:
    labels, own = described.array[dim], [one for one in filters if one.name == dim]
    passing = Selector(tuple(own), units_of(labels)).resolved(labels.values).passes(labels.values)
    if not passing.any():
        raise InputError(f"{described.title} has nothing with {listed(own)}. Its {dim} is {listed(labels.values, 5)}.")
    return np.flatnonzero(passing)


@dataclass(frozen=True, eq=False)
class Space:
    """The axes on which the cases lie."""

    described: ArrayRoles
    features: tuple[str, ...] = ()  # the last dimensions, which form a vector

    @classmethod
    def of(cls, models: Sequence[ModelArrays]) -> Self:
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

    def with_features(self, dims: Sequence[str]) -> "Space":
        return Space(replace(self.described, array=self.described.array.transpose(..., *dims)), tuple(dims))

    @cached_property
    def labels(self) -> CaseLabels:
        """A dimension without labels has its positions for them."""
        array = self.described.array
        variables = {str(name): array[name].variable for name in dict.fromkeys([*array.dims, *array.coords])}
        schema = LabelSchema(
            self.described.title,
            self.dims,
            {name: tuple(map(str, one.dims)) for name, one in variables.items()},
            self.described.roles,
            {name: {key: one.attrs[key] for key in _KEPT_ATTRS if key in one.attrs} for name, one in variables.items()},
            tuple(dim for dim in self.features if array.sizes[dim] > 1),
        )
        labels = {name: Coded.of(one.set_dims(self.dims).values) for name, one in variables.items()}
        return CaseLabels(schema, self.shape, labels, tuple(map(self.dims.index, self.features)))

    def selected(self, filters: Sequence[Filter]) -> "Selection":
        """Axes keep only the positions at which some case passes."""
        masks = self.labels.masks(self.labels.resolved(self.labels.schema.selectors(filters)))
        kept = {axis: np.ones(size, bool) for axis, size in enumerate(self.shape)}
        for mask in masks:
            for axis in kept:
                kept[axis] &= mask.any(axis=tuple(other for other in kept if other != axis))
        if not all(map(np.any, [*masks, *kept.values()])):
            raise InputError(f"No case of {self.described.title} has {' and '.join(map(str, filters))}.")
        positions = {axis: np.flatnonzero(passes) for axis, passes in kept.items() if not passes.all()}
        if not positions:
            return Selection(self, self, positions, [mask for mask in masks if not mask.all()])
        array = _hollow_selection(self.described.array, {self.dims[axis]: at for axis, at in positions.items()})
        masks = [_taken(mask, positions) for mask in masks]
        space = replace(self, described=replace(self.described, array=array))
        return Selection(self, space, positions, [mask for mask in masks if not mask.all()])


def _taken(array: Array, positions: Mapping[int, Array]) -> Array:
    for axis, kept in positions.items():
        if array.shape[axis] > 1:
            array = array.take(kept, axis)
    return array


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

    def view(self, opened: OpenedArray, own: Mapping[str, Lookup] | None, part: alignment.Part) -> View:
        """Labels that the selection leaves out need not match."""
        view = alignment.view_on(self.whole.described, opened.described, opened.name, own, part)
        view = view.selected(self.positions)
        alignment.require_covered(self.space.described, opened.described, view, partly=True)
        return view

    def model_views(self, model: ModelArrays) -> tuple[View, View | None]:
        """Of the forecast and of its members' weights. The axes of its members follow those of the space."""
        members = {dim: (len(self.space.dims) + at,) for at, dim in enumerate(model.forecast.described.members)}
        own = {dim: Lookup(members.get(dim, ()), kept) for dim, kept in model.kept.items()}
        forecast = replace(self.view(model.forecast, own, "forecast"), chunks=model.forecast.chunks)
        return forecast, None if model.weights is None else self.view(model.weights, own, "weights")
