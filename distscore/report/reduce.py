"""Reduces a result over dimensions, as its variables' attributes say."""

from collections.abc import Sequence
from typing import Literal

import xarray as xr

from distscore.core.errors import InputError, listed, require_choice


def can_pool(variable: xr.DataArray, dims: Sequence[str]) -> bool:
    """Whether `pooled` can reduce the variable over these dimensions without misleading."""
    is_poolable = variable.attrs.get("pooling") != "none" and variable.dtype.kind in "biuf"
    return is_poolable or not set(dims) & set(variable.dims)


def pooled(result: xr.Dataset, name: str, dims: Sequence[str]) -> xr.DataArray:
    """What the variable would be had the job not kept the dimensions apart: means are weighted, and counts add."""
    variable = result[name]
    dims = [dim for dim in dims if dim in variable.dims]
    if not dims:
        return variable
    if not can_pool(variable, dims):
        raise InputError(f"A mean of {name} over {listed(dims)} would mislead. Run the job without that dimension.")
    pooling = variable.attrs.get("pooling")
    weight = variable.attrs.get("weight")
    is_a_weight = any(other.attrs.get("weight") == name for other in result.data_vars.values())
    is_a_count = not pooling and not weight and (variable.dtype.kind in "iu" or is_a_weight)
    if pooling == "sum" or is_a_count:
        return variable.sum(dims, keep_attrs=True)
    power = 2 if pooling == "rms" else 1
    weights = result[weight].fillna(0) if weight else xr.DataArray(1)
    counted = weights * variable.notnull()  # unlike `where`, this keeps the weights' type
    total = counted.sum(dims)
    mean = (variable.fillna(0) ** power * counted).sum(dims) / total.where(total > 0)
    pool: xr.DataArray = mean ** (1 / power)
    return pool.assign_attrs(variable.attrs)


def averaged(result: xr.Dataset, names: Sequence[str], dims: Sequence[str]) -> xr.Dataset:
    """Pool the named variables over the dimensions."""
    for name in names:
        require_choice("variable", name, result.data_vars)
    for dim in dims:
        require_choice("dimension", dim, result.dims)
    return xr.Dataset({name: pooled(result, name, dims) for name in names})


def extreme(result: xr.Dataset, which: Literal["min", "max"], dims: Sequence[str]) -> xr.Dataset:
    """Take each variable's least or greatest value over the dimensions."""
    for dim in dims:
        require_choice("dimension", dim, result.dims)
    return getattr(result, which)(dims, keep_attrs=True) if dims else result
