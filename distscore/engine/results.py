"""Result stores: plain Zarr that xarray opens without distscore."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from distscore.errors import InputError
from distscore.places import place

FORMAT = 1
UNFINISHED_SUFFIX = ".partial"

_CHUNK_VALUES = 2**19
_LOADED_BYTES = 64 * 2**20


def write(result: xr.Dataset, attributes: Mapping[str, Any], folder: Path) -> None:
    """Write a result, and make it durable, in a folder that no reader knows of yet."""
    fresh = xr.Dataset(
        {name: _fresh(array.variable) for name, array in result.data_vars.items()},
        {name: _fresh(array.variable) for name, array in result.coords.items()},
        {**result.attrs, **attributes, "distscore_format": FORMAT},
    )
    with warnings.catch_warnings():
        # Format 3 has yet to specify consolidated metadata, but xarray warns every reader of a store without it.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        fresh.to_zarr(folder, mode="w", zarr_format=3, consolidated=True, write_empty_chunks=True)
    for path in [*folder.rglob("*"), folder]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _fresh(variable: xr.Variable) -> xr.Variable:
    """The variable without the input's encoding, whose packing would corrupt it, and with checksummed chunks."""
    values = variable.values
    chunks, room = [], _CHUNK_VALUES
    for size in reversed(values.shape):
        chunks.append(max(1, min(size, room)))
        room //= chunks[-1]
    encoding = {"chunks": tuple(reversed(chunks)), "compressors": (ZstdCodec(), Crc32cCodec())}
    text_as_objects = values.astype(str).astype(object) if values.dtype.kind in "SUT" else values
    return xr.Variable(variable.dims, text_as_objects, variable.attrs, encoding)


def attributes_of(location: str) -> dict[str, Any] | None:
    """The attributes of the result store at this place, or None if there is no such store."""
    try:
        attributes = dict(zarr.open_group(location, mode="r", zarr_format=3).attrs)
    except (OSError, ValueError, TypeError, KeyError):
        return None
    return attributes if "distscore_format" in attributes else None


def open_results(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open the result of a finished job. A small one is read at once, and a large one as it is used."""
    location = place(path)
    attributes = attributes_of(location)
    if attributes is None:
        if os.path.exists(location + UNFINISHED_SUFFIX):
            raise InputError(f"The job for {location} has not finished. If it has stopped, run it again to resume.")
        raise InputError(f"There is no distscore result at {location}.")
    if attributes["distscore_format"] != FORMAT:
        raise InputError(f"{location} has format {attributes['distscore_format']}. Upgrade distscore to open it.")
    try:
        for name, array in zarr.open_group(location, mode="r").arrays():
            if np.prod(array.shape) and array.nchunks_initialized < array.nchunks:
                raise ValueError(f"chunks of {name!r} are missing")
        result: xr.Dataset = xr.open_zarr(location, chunks=None)
        return result.load() if result.nbytes <= _LOADED_BYTES else result
    except (ValueError, RuntimeError) as error:
        raise InputError(f"The result at {location} is damaged ({error}). Run its job with --overwrite.") from error
