"""Lays a result out as records: one for each cell, with its coordinates first."""

from collections.abc import Hashable, Iterator
from math import prod

import numpy as np
import pandas as pd
import xarray as xr

from distscore.core.arrays import slices_up_to
from distscore.report.select import spelled

_CELLS_AT_ONCE = 100_000


def by_dimensions(result: xr.Dataset) -> list[xr.Dataset]:
    """Split a result into tables of variables with the same dimensions, so that none is repeated down the rows."""
    groups: dict[frozenset[Hashable], list[Hashable]] = {}
    for name, variable in result.data_vars.items():
        groups.setdefault(frozenset(variable.dims), []).append(name)
    return [result[names] for names in groups.values()]


def columns(part: xr.Dataset) -> list[Hashable]:
    """The names of a table's columns: its dimensions, its other coordinates, and then its variables."""
    return [*dict.fromkeys([*_dims(part), *part.coords]), *part.data_vars]


def cells(part: xr.Dataset) -> int:
    """How many records a table has."""
    return prod(part.sizes.values())


def frames(part: xr.Dataset) -> Iterator[pd.DataFrame]:
    """Yield the records of a table from `by_dimensions`, a slab at a time, so that only those used are read."""
    part = part.assign_coords({dim: np.arange(size) for dim, size in part.sizes.items() if dim not in part.coords})
    if cells(part) <= _CELLS_AT_ONCE:
        yield _frame(part)
        return
    dim = next(dim for dim in _dims(part) if part.sizes[dim] > 1)
    for span in slices_up_to(slice(0, part.sizes[dim]), _CELLS_AT_ONCE * part.sizes[dim] / cells(part)):
        yield from frames(part.isel({dim: span}))


def _dims(part: xr.Dataset) -> list[Hashable]:
    return list(dict.fromkeys(dim for variable in part.data_vars.values() for dim in variable.dims))


def _frame(part: xr.Dataset) -> pd.DataFrame:
    sizes = {dim: part.sizes[dim] for dim in _dims(part)}
    values = {name: part[name].variable.load().set_dims(sizes).values.reshape(-1) for name in columns(part)}
    return pd.DataFrame(
        {name: spelled(column) if column.dtype.kind == "m" else column for name, column in values.items()}
    )
