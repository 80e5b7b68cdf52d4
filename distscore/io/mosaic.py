"""Many files as one array. Each is placed by its labels, and where no file lies the array is NaN."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box, Source, StoredArray, explicit_box, length
from distscore.core.errors import InputError, listed
from distscore.core.paths import file_system, is_remote
from distscore.io.labelled import LabelledSource
from distscore.labels.roles import units_of
from distscore.labels.times import unit_of
from distscore.labels.usual_names import usual

_NETCDF_PATTERNS = ("*.nc", "*.nc4")
_NO_FILE = -1


def locations(pattern: str) -> list[str]:
    """The places that a pattern or a folder of NetCDF files stands for; otherwise the place itself."""
    system, path = file_system(pattern)
    found = []
    if system.isdir(path):
        found = [name for ending in _NETCDF_PATTERNS for name in system.glob(f"{glob.escape(path)}/{ending}")]
    elif glob.has_magic(path) and not system.exists(path):
        found = system.glob(path)
        if not found:
            raise InputError(f"No file matches {pattern}.")
    if not found:
        return [pattern]
    if is_remote(pattern):
        return [system.unstrip_protocol(name) for name in sorted(found)]
    return sorted(found)


@dataclass(frozen=True, eq=False)
class _PlacedFile:
    """One file's array, and where it lies in the mosaic."""

    source: Source
    axes: tuple[int, ...]  # of the mosaic, for each of its own
    positions: dict[int, Array]  # along those axes of the mosaic on which the files differ

    def copy_into(self, values: Array, box: Box) -> None:
        """Fill this file's share of `values`, which are the mosaic's within a box that the file overlaps."""
        # Along each axis on which the files differ, the file's own positions that lie in the box.
        inside = {
            axis: np.flatnonzero((box[axis].start <= positions) & (positions < box[axis].stop))
            for axis, positions in self.positions.items()
        }
        spans = {axis: slice(int(taken[0]), int(taken[-1]) + 1) for axis, taken in inside.items()}
        read = self.source[tuple(spans.get(axis, box[axis]) for axis in self.axes)]
        new_axes = [axis for axis in range(len(box)) if axis not in self.axes]
        read = np.expand_dims(read.transpose(np.argsort(self.axes)), new_axes)
        for axis, taken in inside.items():
            if len(taken) < read.shape[axis]:
                read = read.take(taken - taken[0], axis)
        targets = np.ix_(*(self.positions[axis][taken] - box[axis].start for axis, taken in inside.items()))
        placed_axes_first = [*inside, *(axis for axis in range(len(box)) if axis not in inside)]
        values.transpose(placed_axes_first)[targets] = read.transpose(placed_axes_first)


@dataclass(frozen=True, eq=False)
class Mosaic:
    """A source that reads each box from just the files that lie in it."""

    files: tuple[_PlacedFile, ...]
    owners: Array  # which file lies where, along the axes on which the files differ
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        box = explicit_box(box, self.shape)
        values = np.full([length(span) for span in box], np.nan, self.dtype)
        owners = self.owners[tuple(box[axis] for axis in self.files[0].positions)]
        for number in np.unique(owners):
            if number != _NO_FILE:
                self.files[number].copy_into(values, box)
        return values


def combine_files(files: Sequence[LabelledSource], titles: Sequence[str]) -> LabelledSource:
    """One array of all the files. A scalar coordinate that differs between them, such as the start, is a dimension."""
    first = files[0]
    _require_same_dims_and_units(files, titles)
    shared = {name: labels for name, labels in first.coords.items() if _is_shared(files, name)}
    differing = _differing_coordinates(files, shared)
    labels = {name: np.unique(np.concatenate([_labels(file, name) for file in files])) for name in differing}
    dims = (*(name for name in labels if name not in first.dims), *first.dims)
    shape = tuple(len(labels[dim]) if dim in labels else first.sizes[dim] for dim in dims)
    placed = tuple(_place(file, dims, labels) for file in files)
    dtype = np.result_type(np.float32, *{file.values.dtype for file in files})
    mosaic = Mosaic(placed, _owners(placed, titles, differing, shape), shape, dtype)
    chunks = [_chunks(files, placed, dim, axis, shape[axis]) for axis, dim in enumerate(dims)]
    gathered = {name: xr.Variable(name, values, first.coords[name].attrs) for name, values in labels.items()}
    return LabelledSource(first.name, dims, StoredArray(mosaic, chunks), {**shared, **gathered}, first.attrs)


def _require_same_dims_and_units(files: Sequence[LabelledSource], titles: Sequence[str]) -> None:
    def describe(file: LabelledSource) -> str:
        return f"{listed(file.dims)} in {units_of(file) or 'no units'}"

    first = files[0]
    for file, title in zip(files, titles, strict=True):
        if set(file.dims) != set(first.dims) or units_of(file) != units_of(first):
            raise InputError(f"The files differ: {titles[0]} has {describe(first)}, and {title} has {describe(file)}.")


def _labels(file: LabelledSource, name: str) -> Array:
    return np.atleast_1d(file.coords[name].values)


def _is_shared(files: Sequence[LabelledSource], name: str) -> bool:
    """Whether every file has the same labels for this coordinate."""
    wanted = files[0].coords[name]
    for file in files:
        found = file.coords.get(name)
        if found is None or not (found is wanted or found.equals(wanted)):
            return False
        if unit_of(units_of(found)) != unit_of(units_of(wanted)):  # a lead of 1 hour is not one of 1 day
            return False
    return True


def _has_labels(file: LabelledSource, dim: str) -> bool:
    return dim in file.coords and file.coords[dim].dims == (dim,)


def _differing_coordinates(files: Sequence[LabelledSource], shared: Mapping[str, xr.Variable]) -> list[str]:
    """The dimensions and scalar coordinates by which the files are placed."""
    first = files[0]
    for dim, size in first.sizes.items():
        if _has_labels(first, dim):
            can_be_placed = all(_has_labels(file, dim) for file in files)
        else:
            can_be_placed = all(file.sizes[dim] == size for file in files)
        if not can_be_placed:
            raise InputError(f"The files differ in {dim!r}, and some have no labels by which to place them.")
    names = [name for name, labels in first.coords.items() if name not in shared and labels.dims in ((), (name,))]
    for name in names:
        if usual("latitude", [name]) or usual("longitude", [name]):
            raise InputError(f"The files have different grids: their {name!r} differs.")
        units = units_of(first.coords[name])
        if any(name not in file.coords or units_of(file.coords[name]) != units for file in files):
            raise InputError(f"The coordinate {name!r} is absent from some files, or has different units in them.")
    has_lead = any(usual("lead", [name]) for name in first.coords)
    if has_lead and len(names) > 1:  # then a scalar valid time follows from the start and the lead
        return [name for name in names if name in first.dims or "valid" not in name.lower()]
    return names


def _place(file: LabelledSource, dims: tuple[str, ...], labels: dict[str, Array]) -> _PlacedFile:
    positions = {dims.index(name): np.searchsorted(every, _labels(file, name)) for name, every in labels.items()}
    return _PlacedFile(file.values.source, tuple(dims.index(dim) for dim in file.dims), positions)


def _owners(placed: Sequence[_PlacedFile], titles: Sequence[str], names: list[str], shape: tuple[int, ...]) -> Array:
    """The number of the file at each combination of the differing labels. Raises if two files claim one."""
    owners = np.full([shape[axis] for axis in placed[0].positions], _NO_FILE, np.int32)
    for number, file in enumerate(placed):
        cells = np.ix_(*file.positions.values())
        repeats_a_label = any(len(np.unique(positions)) < len(positions) for positions in file.positions.values())
        earlier = number if repeats_a_label else int(owners[cells].max())
        if earlier != _NO_FILE:
            raise InputError(
                f"{titles[earlier]} and {titles[number]} hold the same {listed(names) or 'labels'}. Remove the "
                "duplicate, or give each file a coordinate that tells it apart."
            )
        owners[cells] = number
    return owners


def _chunks(
    files: Sequence[LabelledSource], placed: Sequence[_PlacedFile], dim: str, axis: int, size: int
) -> tuple[int, ...]:
    """The mosaic's blocks along one axis. One starts wherever a block of any file does."""
    first = files[0]
    if dim not in first.dims:
        return (1,) * size
    if axis not in placed[0].positions:
        return first.values.chunks[first.dims.index(dim)]
    edges = {0, size}
    for file, place in zip(files, placed, strict=True):
        starts = np.cumsum([0, *file.values.chunks[file.dims.index(dim)][:-1]])
        edges.update(place.positions[axis][starts].tolist())
    return tuple(np.diff(sorted(edges)).tolist())
