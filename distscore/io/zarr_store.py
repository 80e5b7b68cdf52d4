"""Zarr stores of formats 2 and 3, from xarray or from plain Zarr.

They are read without xarray, which refuses arrays whose dimensions have no names and, in format 2, takes plain
Zarr's fill value of 0 for a mask.
"""

import base64
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import zarr

from distscore._compat.zarr import chunk_namer, dimension_names, shard_index_start, zarr_format
from distscore.core.arrays import Box
from distscore.core.dimensions import unnamed_dims
from distscore.core.paths import file_system
from distscore.io.files import Stamps, stamp_of, stamps_under
from distscore.io.stored import Store, StoredVariable, chunk_box, chunk_counts
from distscore.io.zarr_chunks import fastest_reader

# A shard's index holds an offset and a length for each chunk, both of which are this where it was never written.
_HOLE = 2**64 - 1
_INDEX_ENTRY_BYTES = 16


class ZarrStore(Store):
    def __init__(self, location: str) -> None:
        self.location = location
        node = _opened(location)
        self._arrays: dict[str, Any]
        if isinstance(node, zarr.Array):
            self._arrays = {"": node}
        else:
            self._arrays = {name: node[name] for name in _array_names(location, node)}
        self.variables = {name: _variable(array) for name, array in self._arrays.items()}

    def stamps(self, names: Sequence[str]) -> Stamps:
        return {place: stamp for name in names for place, stamp in self._stamps_of_array(name).items()}

    def _stamps_of_array(self, name: str) -> Stamps:
        folder = self._folder(name)
        metadata = ["zarr.json"] if zarr_format(self._arrays[name]) == 3 else [".zarray", ".zattrs"]
        places = [*(f"{folder}/{file}" for file in metadata), *self._chunk_files(name)]
        found = stamps_under(folder)
        if places[0] not in found:  # the store cannot be listed
            for place in places:
                with suppress(FileNotFoundError):
                    found[place] = stamp_of(place)
        return {place: found[place] for place in places if place in found}

    def absent(self, name: str, stamps: Stamps) -> Iterator[Box]:
        array = self._arrays[name]
        for place, index in self._chunk_files(name).items():
            if place not in stamps:
                yield chunk_box(index, array.shards or array.chunks, array.shape)
            elif array.shards:
                yield from _holes(array, index, place, stamps[place].size)

    def _folder(self, name: str) -> str:
        return f"{self.location}/{name}".rstrip("/")

    def _chunk_files(self, name: str) -> dict[str, tuple[int, ...]]:
        """The place of each chunk or shard, whether or not it was written, and its index."""
        array = self._arrays[name]
        folder = self._folder(name)
        chunk_name = chunk_namer(array)
        counts = chunk_counts(array.shape, array.shards or array.chunks)
        return {f"{folder}/{chunk_name(index)}": index for index in np.ndindex(*counts)}


def is_array_in_group(location: str) -> bool:
    """Whether the place is one labelled array of a larger store, whose neighbours are its coordinates."""
    try:
        node = _opened(location)
        is_named = isinstance(node, zarr.Array) and _dimension_names(node) is not None
        return is_named and isinstance(_opened(location.rpartition("/")[0]), zarr.Group)
    except (OSError, ValueError):
        return False


def _opened(location: str) -> Any:
    try:
        return zarr.open_array(location, mode="r")
    except (FileNotFoundError, ValueError):
        return zarr.open_group(location, mode="r", use_consolidated=False)


def _array_names(location: str, group: Any) -> list[str]:
    """Consolidated metadata goes stale, so it serves only to name the arrays of a store that cannot be listed."""
    with suppress(FileNotFoundError, PermissionError):
        names = sorted(group.array_keys())
        if names:
            return names
    return sorted(zarr.open_group(location, mode="r").array_keys())


def _dimension_names(array: Any) -> tuple[str, ...] | None:
    names = array.attrs.get("_ARRAY_DIMENSIONS", dimension_names(array))
    return tuple(names) if names and all(names) else None


def _variable(array: Any) -> StoredVariable:
    dims = _dimension_names(array)
    attrs = {key: value for key, value in array.attrs.items() if key != "_ARRAY_DIMENSIONS"}
    if zarr_format(array) == 2:
        is_packed = "scale_factor" in attrs or "add_offset" in attrs
        if dims and array.dtype.kind in "iuf" and array.fill_value is not None and (array.fill_value or is_packed):
            attrs["_FillValue"] = array.fill_value
    elif isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        (fill,) = struct.unpack("<d", base64.b64decode(attrs["_FillValue"]))  # as xarray writes it
        attrs["_FillValue"] = array.dtype.type(fill)
    return StoredVariable(dims or unnamed_dims(array.ndim), attrs, fastest_reader(array), array.chunks)


def _holes(array: Any, shard: tuple[int, ...], place: str, size: int) -> Iterator[Box]:
    """The chunks that a shard's index lacks. Zarr offers no way to ask."""
    counts = np.array(array.shards) // array.chunks
    index_bytes = _INDEX_ENTRY_BYTES * int(counts.prod())
    start = shard_index_start(array, size, index_bytes)
    system, path = file_system(place)
    index = system.cat_file(path, start=start, end=start + index_bytes) if start >= 0 else b""
    is_hole = np.ones(counts, bool)  # if the file is too short to hold an index
    if len(index) == index_bytes:
        is_hole = np.frombuffer(index, "<u8")[::2] == _HOLE
    for within in np.argwhere(is_hole.reshape(counts)):
        box = chunk_box(tuple((shard * counts + within).tolist()), array.chunks, array.shape)
        if all(span.start < span.stop for span in box):
            yield box
