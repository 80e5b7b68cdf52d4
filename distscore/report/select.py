"""Picks and averages parts of a result."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from distscore.data.labels import positions
from distscore.errors import InputError, listed, require_choice


def headline(result: xr.Dataset) -> list[str]:
    """The variables that are shown unless others are asked for."""
    return [str(name) for name, variable in result.data_vars.items() if not variable.attrs.get("detail")]


def selected(result: xr.Dataset, selections: Sequence[str]) -> xr.Dataset:
    """Each selection is DIM=VALUE."""
    for selection in selections:
        dim, equals, text = (part.strip() for part in selection.partition("="))
        if not equals:
            raise InputError(f"A selection is DIM=VALUE, and {selection!r} has no value.")
        require_choice("dimension", dim, result.dims)
        result = result.isel({dim: [_position(result[dim], text)]})
    return result


def averaged(result: xr.Dataset, names: Sequence[str], dims: Sequence[str]) -> xr.Dataset:
    """Means over the dimensions. A stored mean counts by the variable that its `weight` attribute names."""
    for name in names:
        require_choice("variable", name, result.data_vars)
    for dim in dims:
        require_choice("dimension", dim, result.dims)
    return xr.Dataset({name: _mean(result, name, [dim for dim in dims if dim in result[name].dims]) for name in names})


def _mean(result: xr.Dataset, name: str, dims: list[str]) -> xr.DataArray:
    variable = result[name]
    if not dims:
        return variable
    weight = variable.attrs.get("weight")
    return variable.weighted(result[weight] if weight else xr.DataArray(1)).mean(dims, keep_attrs=True)


def _position(labels: xr.DataArray, text: str) -> int:
    try:
        values = labels.values if labels.dtype.kind in "iufM" else labels.values.astype(str)
        wanted = np.array([text], {"i": "f8", "u": "f8", "f": "f8", "M": "M8[ns]"}.get(labels.dtype.kind, "U"))
        position = int(positions(wanted, values)[0])
    except ValueError:
        position = -1
    if position < 0:
        raise InputError(f"{labels.name} has no label {text!r}. Choose from: {listed(labels.values)}.")
    return position
