"""Picks parts of a result, by the selector that jobs use."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, as_text
from distscore.core.errors import InputError, listed, require_choice
from distscore.labels.selection import Filter, Selector, geographic_role


def headline(result: xr.Dataset) -> list[str]:
    """The variables that are shown unless others are asked for."""
    return [str(name) for name, variable in result.data_vars.items() if not variable.attrs.get("detail")]


def selected(result: xr.Dataset, selections: Sequence[str]) -> xr.Dataset:
    """The part that passes every filter. Each must be on a dimension, or on a coordinate that lies along one."""
    filters = list(map(Filter.parse, selections))
    choices = dict.fromkeys([*result.dims, *(name for name, labels in result.coords.items() if labels.ndim == 1)])
    for name in dict.fromkeys(one.name for one in filters):
        require_choice("dimension", name, choices)
        own = [one for one in filters if one.name == name]
        result = result.isel({result[name].dims[0]: np.flatnonzero(_passing(result[name], own))})
    return result


def spelled(labels: Array) -> Array:
    """Labels as users type them: numbers, dates or text. Durations are text such as 36h."""
    if labels.dtype.kind == "m":
        return np.array([f"{hours:g}h" for hours in labels / np.timedelta64(1, "h")])
    return labels if labels.dtype.kind in "iufM" else as_text(labels)


def _passing(coordinate: xr.DataArray, filters: Sequence[Filter]) -> Array:
    """A label that is asked for and is not there would otherwise leave a gap that nobody notices."""
    name, labels = str(coordinate.name), coordinate.values

    def passing(*own: Filter) -> Array:
        selector = Selector(own, str(coordinate.attrs.get("units", "")), geographic_role(name))
        return selector.resolved(labels).passes(labels)

    if sum(one.operator in ("=", "~") for one in filters) > 1:
        raise InputError(f"{name} is selected twice. Give its labels at once, as {name}=A,B or {name}=FROM..TO.")
    passes = passing(*filters)
    if labels.dtype.kind in "iufmM":
        for item in (item for one in filters if one.operator == "=" and one.is_list for item in one.items):
            if not passing(Filter(name, "=", item)).any():
                raise InputError(f"{name} has no label {item!r}. Choose from: {listed(spelled(labels))}.")
    if not passes.any():
        raise InputError(f"{name} has no label with {listed(filters)}. Its labels are: {listed(spelled(labels))}.")
    return passes
