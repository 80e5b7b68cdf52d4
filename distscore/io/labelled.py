"""Turns a stored variable into a DataArray with its coordinates. Its values are decoded as they are read."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import xarray as xr
import xxhash

from distscore.core.arrays import Array, Box, Source, StoredArray, explicit_box, parts_of, whole_box
from distscore.core.errors import InputError, listed, unknown
from distscore.io.stored import Store, StoredVariable, chunk_lengths

# Tasks of this size read several times faster than a task for each small chunk.
BLOCK_BYTES = 16 * 2**20

_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


@dataclass(frozen=True)
class _DecodedValues:
    """A stored variable that unpacks and masks what it reads, as the CF conventions say."""

    title: str
    raw: Source
    packing: Mapping[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self._decoded(np.zeros(1, self.raw.dtype)).dtype

    def __getitem__(self, box: Box) -> Array:
        box = explicit_box(box, self.shape)
        try:
            return self._decoded(np.asarray(self.raw[box]))
        except (ValueError, RuntimeError, EOFError) as error:
            raise InputError(f"{self.title} is damaged within {format_box(box)}: {error}") from error

    def _decoded(self, raw: Array) -> Array:
        values = raw if raw.dtype.isnative else raw.astype(raw.dtype.newbyteorder("="))
        if not self.packing:
            return values
        packed = xr.Dataset({"values": ("flat", values.reshape(-1), dict(self.packing))})
        return np.asarray(xr.decode_cf(packed).variables["values"].values).reshape(raw.shape)


@dataclass(frozen=True, eq=False)
class LabelledSource:
    """The parts of a DataArray. Making a real one for each of many small files takes longer than reading them."""

    name: str
    dims: tuple[str, ...]
    values: StoredArray
    coords: Mapping[str, xr.Variable]
    attrs: Mapping[str, Any]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.values.shape, strict=True))

    def to_xarray(self) -> xr.DataArray:
        return xr.DataArray(self.values, self.coords, self.dims, self.name or None, self.attrs)


class CoordinateDecoder:
    """Decodes coordinates as the CF conventions say. Those that are stored alike in several files are decoded once."""

    def __init__(self) -> None:
        self._decoded: dict[Any, xr.Variable] = {}

    def decode(self, name: str, variable: StoredVariable, data_dims: tuple[str, ...]) -> xr.Variable:
        """`data_dims` are those of the array that it labels. Characters along any other are joined into text."""
        values = np.asarray(variable.values[whole_box(variable.values.shape)])
        if values.dtype.kind == "T":
            values = values.astype(object)
        attrs = {key: value for key, value in variable.attrs.items() if key != "coordinates"}
        joins_characters = not set(variable.dims[-1:]) <= set(data_dims)
        attribute_digests = tuple((key, _digest(value)) for key, value in attrs.items())
        stored_form = (name, variable.dims, joins_characters, _digest(values), attribute_digests)
        if stored_form not in self._decoded:
            raw = xr.Variable(variable.dims, values, attrs)
            self._decoded[stored_form] = _decode_coordinate(name, raw, joins_characters)
        return self._decoded[stored_form]


def _digest(value: Any) -> Any:
    """Something hashable that only equal values of one type share."""
    if isinstance(value, np.ndarray):
        content = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
        return value.dtype.str, value.shape, xxhash.xxh3_128_digest(content)
    return repr(value)


def _decode_coordinate(name: str, raw: xr.Variable, joins_characters: bool) -> xr.Variable:
    dataset = xr.Dataset(coords=xr.Coordinates({name: raw}, indexes={}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        try:
            decoded = xr.decode_cf(dataset, concat_characters=joins_characters, decode_timedelta=False)
            return decoded.variables[name].load()
        except (ValueError, OverflowError):  # "months since" is no fixed length; such labels stay numbers
            return xr.decode_cf(dataset, concat_characters=joins_characters, decode_times=False).variables[name].load()


def format_box(box: Box) -> str:
    return f"[{', '.join(f'{span.start}:{span.stop}' for span in box)}]"


def title_of(store: Store, name: str) -> str:
    """What messages call a variable."""
    return f"{name!r} in {store.location}" if name else store.location


def chosen(store: Store, name: str | None, besides: tuple[str | None, ...] = ()) -> str:
    """The name of the variable to read: the given one, or else the only one that holds data and is not `besides`."""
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
    """The arrays of numbers that neither label nor describe another."""
    describing = set()
    for variable in store.variables.values():
        for key in ("coordinates", "bounds", "grid_mapping"):
            describing.update(str(variable.attrs.get(key, "")).split())
    return [
        name
        for name, variable in store.variables.items()
        if variable.dims not in ((), (name,)) and variable.values.dtype.kind in "biuf" and name not in describing
    ]


def coordinates_of(store: Store, name: str) -> list[str]:
    variable = store.variables[name]
    names = dict.fromkeys([*variable.dims, *str(variable.attrs.get("coordinates", "")).split()])
    return [other for other in names if other in store.variables and other != name]


def labelled_source(store: Store, name: str, decoder: CoordinateDecoder) -> LabelledSource:
    variable = store.variables[name]
    title = title_of(store, name)
    packing = {key: value for key, value in variable.attrs.items() if key in _PACKING and not _is_nan(value)}
    decoded = _DecodedValues(title, variable.values, packing)
    values = StoredArray(decoded, chunk_lengths(decoded.shape, _block_shape(variable)))
    attrs = {key: value for key, value in variable.attrs.items() if key not in (*_PACKING, "coordinates")}
    coords = {}
    for other in coordinates_of(store, name):
        labels = decoder.decode(other, store.variables[other], variable.dims)
        if set(labels.dims) <= set(variable.dims):
            coords[other] = labels
    source = LabelledSource(name, variable.dims, values, coords, attrs)
    _require_fitting(source, title)
    return source


def _require_fitting(source: LabelledSource, title: str) -> None:
    sizes = source.sizes
    if all(labels.shape == tuple(sizes[str(dim)] for dim in labels.dims) for labels in source.coords.values()):
        return
    try:
        source.to_xarray()  # for its account of what does not fit
    except ValueError as error:
        raise InputError(f"{title} does not fit its coordinates: {error}. Was it still being written?") from error


def _is_nan(value: Any) -> bool:
    return bool(np.all(np.asarray(value) != np.asarray(value)))


def _block_shape(variable: StoredVariable) -> tuple[int, ...]:
    """Whole stored chunks, joined from the last axis to the first until a block is large enough."""
    shape = variable.values.shape
    block = [max(1, min(chunk, size)) for chunk, size in zip(variable.chunks or [1] * len(shape), shape, strict=True)]
    for axis in reversed(range(len(shape))):
        chunks_that_fit = BLOCK_BYTES // (prod(block) * variable.values.dtype.itemsize)
        chunks = parts_of(shape[axis], block[axis])
        blocks = parts_of(chunks, chunks_that_fit)
        chunks_in_a_block = parts_of(chunks, blocks)
        block[axis] = max(1, min(shape[axis], block[axis] * chunks_in_a_block))
    return tuple(block)
