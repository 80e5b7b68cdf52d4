"""Many files as one array. Each is placed by its labels, and where no file lies the array is NaN."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box, Source, length
from distscore.core.blocks import store_behind
from distscore.core.errors import InputError, listed
from distscore.core.paths import file_system, is_remote
from distscore.labels.roles import units_of
from distscore.labels.usual_names import usual

_NETCDF = ("*.nc", "*.nc4")


def locations(pattern: str) -> list[str]:
    """The places that a pattern or a folder of NetCDF files stands for; otherwise the place itself."""
    system, path = file_system(pattern)
    if system.isdir(path):
        found = [name for ending in _NETCDF for name in system.glob(f"{glob.escape(path)}/{ending}")]
    elif glob.has_magic(path) and not system.exists(path):
        if not (found := system.glob(path)):
            raise InputError(f"No file matches {pattern}.")
    else:
        found = []
    return [system.unstrip_protocol(name) if is_remote(pattern) else name for name in sorted(found)] or [pattern]


@dataclass(frozen=True, eq=False)
class _Part:
    source: Source
    axes: tuple[int, ...]  # of the mosaic, for each of its own
    positions: dict[int, Array]  # along those axes of the mosaic on which the files differ

    def copy(self, box: Box, values: Array) -> None:
        inside = {
            axis: np.flatnonzero((box[axis].start <= at) & (at < box[axis].stop)) for axis, at in self.positions.items()
        }
        if not all(map(len, inside.values())):
            return
        own = tuple(slice(inside[axis][0], inside[axis][-1] + 1) if axis in inside else box[axis] for axis in self.axes)
        stacked = [axis for axis in range(len(box)) if axis not in self.axes]
        read = np.expand_dims(self.source[own].transpose(np.argsort(self.axes)), stacked)
        for axis, taken in inside.items():
            read = read if len(taken) == read.shape[axis] else read.take(taken - taken[0], axis)
        targets = np.ix_(*(self.positions[axis][taken] - box[axis].start for axis, taken in inside.items()))
        front = range(len(inside))
        np.moveaxis(values, list(inside), front)[targets] = np.moveaxis(read, list(inside), front)


@dataclass(frozen=True, eq=False)
class Mosaic:
    parts: tuple[_Part, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, box: Box) -> Array:
        box = tuple(slice(*span.indices(size)) for span, size in zip(box, self.shape, strict=True))
        values = np.full([length(span) for span in box], np.nan, self.dtype)
        for part in self.parts:
            part.copy(box, values)
        return values


def combined(arrays: Sequence[xr.DataArray], titles: Sequence[str]) -> xr.DataArray:
    """A scalar coordinate that differs between the files, such as the start time, becomes a dimension."""
    import dask.array as da  # which a job on tables never needs

    first = arrays[0]
    for array, title in zip(arrays, titles, strict=True):
        if set(array.dims) != set(first.dims) or units_of(array) != units_of(first):
            about = [f"{listed(one.dims)} in {units_of(one) or 'no units'}" for one in (first, array)]
            raise InputError(f"The files differ: {titles[0]} has {about[0]}, and {title} has {about[1]}.")
    labels = {name: np.unique(np.concatenate([_labels(one, name) for one in arrays])) for name in _differing(arrays)}
    dims = [*(name for name in labels if name not in first.dims), *map(str, first.dims)]
    parts = tuple(_part(array, dims, labels) for array in arrays)
    shape = tuple(len(labels[dim]) if dim in labels else first.sizes[dim] for dim in dims)
    _require_apart(parts, titles, list(labels), shape)
    mosaic = Mosaic(parts, shape, np.result_type(np.float32, *(array.dtype for array in arrays)))
    chunks = [_chunks(arrays, parts, dim, axis, shape[axis]) for axis, dim in enumerate(dims)]
    lazy = da.from_array(mosaic, tuple(chunks), name=False, meta=np.empty((0,) * len(dims), mosaic.dtype), fancy=False)
    shared = {name: one.variable for name, one in first.coords.items() if _is_shared(arrays, name)}
    own = {name: xr.Variable(name, values, first[name].attrs) for name, values in labels.items()}
    return xr.DataArray(lazy, {**shared, **own}, dims, first.name, first.attrs)


def _labels(array: xr.DataArray, name: str) -> Array:
    return np.atleast_1d(array[name].values)


def _is_shared(arrays: Sequence[xr.DataArray], name: Any) -> bool:
    return all(name in array.coords and array[name].variable.equals(arrays[0][name].variable) for array in arrays)


def _differing(arrays: Sequence[xr.DataArray]) -> list[str]:
    """The dimensions and scalar coordinates by which the files are placed."""
    first = arrays[0]
    for dim, size in first.sizes.items():
        if not all(dim in array.indexes if dim in first.indexes else array.sizes[dim] == size for array in arrays):
            raise InputError(f"The files differ in {dim!r}, and some have no labels by which to place them.")
    names = [str(name) for name in first.coords if not _is_shared(arrays, name) and first[name].dims in ((), (name,))]
    for name in names:
        if usual("latitude", [name]) or usual("longitude", [name]):
            raise InputError(f"The files have different grids: their {name!r} differs.")
        if any(name not in array.coords or units_of(array[name]) != units_of(first[name]) for array in arrays):
            raise InputError(f"The coordinate {name!r} is absent from some files, or has different units in them.")
    # A scalar valid time follows from the start and the lead.
    is_derived = any(usual("lead", [name]) for name in first.coords) and len(names) > 1
    return [name for name in names if name in first.dims or not (is_derived and "valid" in name.lower())]


def _part(array: xr.DataArray, dims: list[str], labels: dict[str, Array]) -> _Part:
    source = store_behind(array.data)
    assert source is not None
    positions = {dims.index(name): np.searchsorted(every, _labels(array, name)) for name, every in labels.items()}
    return _Part(source, tuple(dims.index(str(dim)) for dim in array.dims), positions)


def _require_apart(parts: Sequence[_Part], titles: Sequence[str], names: list[str], shape: tuple[int, ...]) -> None:
    owners = np.full([shape[axis] for axis in parts[0].positions], -1, np.int32)
    for number, part in enumerate(parts):
        cells = np.ix_(*part.positions.values())
        is_repeating = any(len(np.unique(at)) < len(at) for at in part.positions.values())
        if (earlier := number if is_repeating else int(owners[cells].max())) >= 0:
            raise InputError(
                f"{titles[earlier]} and {titles[number]} hold the same {listed(names) or 'labels'}. Remove the "
                "duplicate, or give each file a coordinate that tells it apart."
            )
        owners[cells] = number


def _chunks(arrays: Sequence[xr.DataArray], parts: Sequence[_Part], dim: str, axis: int, size: int) -> tuple[int, ...]:
    if dim not in arrays[0].dims:
        return (1,) * size
    if axis not in parts[0].positions:
        return arrays[0].chunksizes[dim]
    starts = (np.cumsum([0, *array.chunksizes[dim][:-1]]) for array in arrays)
    edges = [part.positions[axis][own] for part, own in zip(parts, starts, strict=True)]
    return tuple(np.diff(np.unique(np.concatenate([[0, size], *edges]))).tolist())
