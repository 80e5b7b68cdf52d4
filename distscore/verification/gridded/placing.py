"""Says, for any tile of a space, to which group, region and time each case belongs, and what it weighs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from distscore.core.arrays import Array, Box, length
from distscore.core.errors import InputError, unknown
from distscore.engine.plan import Inputs
from distscore.labels.filters import Filter
from distscore.labels.times import steps_ahead
from distscore.labels.views import View
from distscore.verification.gridded.space import Selection, Space
from distscore.verification.periods import PERIODS, coded, period_keys, period_labels
from distscore.verification.tally import Placement
from distscore.verification.totals import Numbering, all_of, cut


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
        if isinstance(self.weights, View):
            weights = cut(self.weights.read(inputs, box), (slice(None),) * len(tile))
        else:
            weights = cut(self.weights, tile)
        regions = tuple(all_of(masks, tile) for masks in self.regions)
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
        if not varies_along(space, own, features) and (name or given) not in labels:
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


def time_series(space: Space, features: Sequence[str]) -> tuple[int, Array, Array]:
    """How many times there are, each case's place among them, and its horizon."""
    roles, horizons = space.described.roles, np.zeros([1] * len(space.dims), np.int64)
    is_one_start = "init" in roles and not space.described.dims_of("init")
    if is_one_start or not space.series_dims or set(space.series_dims) & set(features):
        return 0, horizons - 1, horizons
    distinct, places = coded(space.series.keys)
    if "init" in roles and {"lead", "time"} & set(roles):
        with suppress(InputError):  # the lead has no units, and nothing else has needed them
            horizons = steps_ahead(space.series.keys, space.valid.keys, distinct)
    return len(distinct), places, horizons.max(axis=tuple(map(space.dims.index, features)), keepdims=True)
