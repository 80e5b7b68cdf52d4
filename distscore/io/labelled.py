"""Turns a stored variable into a DataArray that holds a Dask array of decoded values."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box, Source, parts_of
from distscore.core.errors import InputError, listed, unknown
from distscore.io.stored import Store, StoredVariable

# Tasks of this size read several times faster than a task for each small chunk.
BLOCK_BYTES = 16 * 2**20

_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


@dataclass(frozen=True)
class StoredArray:
    """A stored variable that unpacks and masks what it reads, as the CF conventions say."""

    title: str
    raw: Source
    packing: Mapping[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._decoded(np.zeros(1, self.raw.dtype)).dtype

    def __getitem__(self, box: Box) -> Array:
        box = tuple(slice(*span.indices(size)) for span, size in zip(box, self.shape, strict=True))
        try:
            return self._decoded(np.asarray(self.raw[box]))
        except (ValueError, RuntimeError, EOFError) as error:
            raise InputError(f"{self.title} is damaged within {format_box(box)}: {error}") from error

    def _decoded(self, raw: Array) -> Array:
        values = raw if raw.dtype.isnative else raw.astype(raw.dtype.newbyteorder("="))
        if not self.packing:
            return values
        flat = xr.Variable("value", values.reshape(-1), dict(self.packing))
        return np.asarray(xr.conventions.decode_cf_variable("value", flat).values).reshape(raw.shape)


def format_box(box: Box) -> str:
    return f"[{', '.join(f'{span.start}:{span.stop}' for span in box)}]"


def title_of(store: Store, name: str) -> str:
    return f"{name!r} in {store.location}" if name else store.location


def chosen(store: Store, name: str | None, besides: tuple[str | None, ...] = ()) -> str:
    """The named variable; without a name, the only one that holds data."""
    if name is None:
        candidates = [name for name in data_variables(store) if name not in besides]
        if len(candidates) == 1:
            return candidates[0]
        if not candidates:
            raise InputError(f"{store.location} holds no array of numbers. If it is in a group, write group/name.")
        raise InputError(f"{store.location} holds several variables: {listed(candidates)}. Name one with --variable.")
    if list(store.variables) == [""]:
        return ""  # a lone array has no name, and the same --variable may be meant for the other input
    if name not in store.variables:
        raise unknown(f"variable in {store.location}:", name, store.variables)
    return name


def data_variables(store: Store) -> list[str]:
    referring = ("coordinates", "bounds", "grid_mapping")
    attributes = (str(variable.attrs.get(key, "")) for variable in store.variables.values() for key in referring)
    describing = {name for names in attributes for name in names.split()}
    return [
        name
        for name, variable in store.variables.items()
        if variable.dims not in ((), (name,)) and variable.values.dtype.kind in "biuf" and name not in describing
    ]


def coordinates_of(store: Store, name: str) -> list[str]:
    variable = store.variables[name]
    names = dict.fromkeys([*variable.dims, *str(variable.attrs.get("coordinates", "")).split()])
    return [other for other in names if other in store.variables and other != name]


def labelled(store: Store, name: str) -> xr.DataArray:
    import dask.array as da  # which a job on tables never needs

    variable = store.variables[name]
    packing = {key: value for key, value in variable.attrs.items() if key in _PACKING and not _is_nan(value)}
    values = StoredArray(title_of(store, name), variable.values, packing)
    meta = np.empty((0,) * values.ndim, values.dtype)
    lazy = da.from_array(values, _blocks(variable), name=False, meta=meta, fancy=False)
    attrs = {key: value for key, value in variable.attrs.items() if key not in (*_PACKING, "coordinates")}
    coordinates = _coordinates(store, coordinates_of(store, name))
    fitting = {key: labels for key, labels in coordinates.items() if set(labels.dims) <= set(variable.dims)}
    try:
        return xr.DataArray(lazy, fitting, variable.dims, name or None, attrs)
    except ValueError as error:
        raise InputError(
            f"{values.title} does not fit its coordinates: {error}. Was it still being written?"
        ) from error


def _is_nan(value: Any) -> bool:
    return bool(np.all(np.asarray(value) != np.asarray(value)))


def _coordinates(store: Store, names: list[str]) -> Mapping[Any, xr.Variable]:
    raw = xr.Dataset({name: _loaded(store.variables[name]) for name in names})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        try:
            return xr.decode_cf(raw, decode_timedelta=False).load().variables
        except (ValueError, OverflowError):  # "months since" is no fixed length; such labels stay numbers
            return xr.decode_cf(raw, decode_times=False).load().variables


def _loaded(variable: StoredVariable) -> xr.Variable:
    values = np.asarray(variable.values[tuple(slice(0, size) for size in variable.values.shape)])
    attrs = {key: value for key, value in variable.attrs.items() if key != "coordinates"}
    return xr.Variable(variable.dims, values.astype(object) if values.dtype.kind == "T" else values, attrs)


def _blocks(variable: StoredVariable) -> tuple[int, ...]:
    """Whole stored chunks, joined from the last axis to the first until a block is large enough."""
    shape = variable.values.shape
    block = [max(1, min(chunk, size)) for chunk, size in zip(variable.chunks or [1] * len(shape), shape, strict=True)]
    for axis in reversed(range(len(shape))):
        room = BLOCK_BYTES // (prod(block) * variable.values.dtype.itemsize)
        chunks = parts_of(shape[axis], block[axis])
        block[axis] = max(1, min(shape[axis], block[axis] * parts_of(chunks, parts_of(chunks, room))))
    return tuple(block)
