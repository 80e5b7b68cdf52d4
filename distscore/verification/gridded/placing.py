"""Says, for any tile of a space, to which group, region and time each case belongs, and what it weighs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.arrays import Array, Box, length
from distscore.data.filters import Filter
from distscore.data.roles import times_along
from distscore.data.times import steps_ahead
from distscore.data.views import View
from distscore.engine.plan import Inputs
from distscore.errors import InputError, unknown
from distscore.verification.gridded.space import Selection, Space
from distscore.verification.periods import PERIODS, coded, period_keys, period_labels
from distscore.verification.tally import Placement


def cut(array: Array, box: Box) -> Array:
    """The part of an array that broadcasts over the space. Axes that the box lacks are dropped."""
    spans = (span if size > 1 else slice(None) for span, size in zip(box, array.shape, strict=False))
    return array[(*spans, *[0] * (array.ndim - len(box)), ...)]


class Numbering(NamedTuple):
    """Numbers cells by their places along several dimensions, in C order."""

    places: tuple[Array, ...]  # each broadcasts over the space; -1 where a case has none
    shape: tuple[int, ...]
    masks: tuple[Array, ...] = ()

    def within(self, box: Box) -> Array:
        numbers, is_placed = (
            np.zeros([1] * len(box), np.int64),
            reduce(np.logical_and, (cut(mask, box) for mask in self.masks), np.True_),
        )
        for places, size in zip(self.places, self.shape, strict=True):
            numbers, is_placed = numbers * size + cut(places, box), is_placed & (cut(places, box) >= 0)
        return np.where(is_placed, numbers, -1)

    @classmethod
    def by_position(cls, space: Space, dims: Sequence[str]) -> Self:
        sizes = tuple(space.shape[space.dims.index(dim)] for dim in dims)
        return cls(tuple(space.spread(np.arange(size), [dim]) for dim, size in zip(dims, sizes, strict=True)), sizes)


@dataclass(frozen=True, eq=False)
class Placing:
    groups: Numbering
    weights: Array | View
    times: Array
    horizons: Array
    regions: tuple[tuple[Array, ...], ...]
    cases: Numbering | None

    def within(self, inputs: Inputs, tile: Box, box: Box) -> Placement:
        """`box` is the tile with the axes of the features."""
        weights = self.weights
        weights = (
            cut(weights.read(inputs, box), (slice(None),) * len(tile))
            if isinstance(weights, View)
            else cut(weights, tile)
        )
        regions = tuple(
            reduce(np.logical_and, (cut(mask, tile) for mask in masks), np.array(True)) for masks in self.regions
        )
        numbers = None if self.cases is None else self.cases.within(tile)
        times, horizons = cut(self.times, tile), cut(self.horizons, tile)
        return Placement(tuple(map(length, tile)), self.groups.within(tile), weights, times, horizons, regions, numbers)


def grouped(selection: Selection, by: Sequence[str], features: Sequence[str]) -> tuple[dict[str, Any], Numbering]:
    """The labels of the groups, and their numbering. A vector cannot be grouped by what varies within it."""
    space, labels, places = selection.space, {}, []
    for given in by:
        name = space.name_of(given)
        if name is None and given not in PERIODS:
            raise unknown("dimension to group by:", given, [*space.described.array.coords, *PERIODS, "region"])
        values, own = _periods(selection, given) if name is None else _distinct(space, name)
        if not varies_along(space, own, features):
            name = name or given
            attrs = space.described.array[name].attrs if name in space.described.array.coords else {}
            labels[name] = (name, values, {key: attrs[key] for key in ("units", "long_name") if key in attrs})
            places.append(own)
    if any(varies_along(space, mask, features) for mask in selection.masks):
        raise InputError("A filter would keep a different part of each vector. Filter by the vector's own dimensions.")
    return labels, Numbering(tuple(places), tuple(len(one[1]) for one in labels.values()), tuple(selection.masks))


def _periods(selection: Selection, name: str) -> tuple[Array, Array]:
    """Only those in which some selected case is valid."""
    valid = selection.space.valid
    keys = period_keys(name, valid)
    for mask in (mask for mask in selection.masks if mask.shape == keys.shape):
        keys = np.where(mask, keys, np.nan)
    distinct, places = coded(keys)
    return period_labels(name, distinct, valid), places


def _distinct(space: Space, name: str) -> tuple[Array, Array]:
    """A dimension keeps its order."""
    labels = space.labels(name)
    values, places = np.unique(labels, return_inverse=True)
    if name in space.dims and len(values) == labels.size:
        return labels.ravel(), np.arange(labels.size).reshape(labels.shape)
    return values, places.reshape(labels.shape)


def varies_along(space: Space, array: Array, dims: Sequence[str]) -> bool:
    return any(array.shape[space.dims.index(dim)] > 1 for dim in dims)


def region_masks(
    space: Space, regions: Mapping[str, list[str]], features: Sequence[str]
) -> tuple[tuple[Array, ...], ...]:
    masks = tuple(tuple(space.passing(list(map(Filter.parse, texts)))) for texts in regions.values())
    if any(varies_along(space, mask, features) for own in masks for mask in own):
        raise InputError("A region would split the vectors. Run a job for each, with the region's filters as `where`.")
    return masks


def latitude_weights(space: Space) -> Array:
    if "latitude" not in space.described.roles:
        raise InputError(f"{space.described.title} has no latitude by which to weight.")
    latitudes = space.labels(space.described.roles["latitude"]).astype(float)
    if not (np.abs(latitudes) <= 90.001).all():
        raise InputError(
            f"The latitudes reach {np.abs(latitudes).max():g}, so they are not degrees. Use --weights none."
        )
    return np.asarray(np.maximum(np.cos(np.radians(latitudes)), 0))


def time_series(space: Space, features: Sequence[str]) -> tuple[int, Array, Array]:
    """How many times there are, each case's place among them, and its horizon."""
    described, nothing = space.described, np.zeros([1] * len(space.dims), np.int64)
    role = "init" if described.dims_of("init") or "time" not in described.roles else "time"
    dims = described.dims_of(role)
    if not dims or set(dims) & set(features) or (role == "time" and "init" in described.roles):
        return 0, nothing - 1, nothing
    keys = space.spread(times_along(described.array[described.roles[role]].variable, dims).keys, dims)
    distinct, places = coded(keys)
    try:
        is_ahead = role == "init" and bool({"lead", "time"} & set(described.roles))
        horizons = steps_ahead(keys, space.valid.keys, distinct) if is_ahead else nothing
    except InputError:  # the lead has no units, and nothing else has needed them
        horizons = nothing
    axes = tuple(space.dims.index(dim) for dim in features)
    return len(distinct), places, horizons.max(axis=axes, keepdims=True)
