"""Result stores: plain Zarr that xarray opens without distscore."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import xxhash
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import MemoryStore

from distscore._compat.zarr import from_buffer, store_over, to_buffer
from distscore.core.arrays import Array, as_text
from distscore.core.errors import InputError, RunError
from distscore.core.paths import place
from distscore.core.threads import cores
from distscore.engine.store.folder import Folder
from distscore.engine.store.output import CHECKSUMS, ROOT, Output, attributes_in

FORMAT = 1

_ORDER = "variable_order"  # an attribute, since Zarr sorts the variables
_CHUNK_VALUES = 2**19
_FAST_COMPRESSION = -1  # scores hardly compress, and labels do at any level
_LOADED_BYTES = 64 * 2**20


def write(result: xr.Dataset, attributes: Mapping[str, Any], folder: Path) -> None:
    """Write a result, and make it durable, in a folder that no reader knows of yet.

    A variable that is a Dask array is written a block at a time, and is never in memory whole.
    """
    large = [name for name, variable in result.variables.items() if variable.chunks]
    small = result.drop_vars(large)
    fresh = xr.Dataset(
        {name: _fresh(array.variable) for name, array in small.data_vars.items()},
        {name: _fresh(array.variable) for name, array in small.coords.items()},
        {**result.attrs, **attributes, "distscore_format": FORMAT, _ORDER: list(result.data_vars)},
    )
    files = _DraftFiles(folder)
    store = store_over(files)  # Zarr's own local store takes several times as long over a small file
    fresh.to_zarr(store, mode="w", zarr_format=3, consolidated=False, write_empty_chunks=True)
    for name in large:
        _write_by_block(result[name], store, is_coordinate=name in result.coords)
    with warnings.catch_warnings():
        # Format 3 has yet to specify consolidated metadata, but xarray warns every reader of a store without it.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(store)
    files.write_metadata()
    for path in [*folder.rglob("*"), folder]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class _DraftFiles(dict[str, Any]):
    """Keeps the metadata, which Zarr reads back. A chunk goes straight to the disk, and leaves only its checksum."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checksums: dict[str, str] = {}

    def __setitem__(self, name: str, buffer: Any) -> None:
        if name.endswith(ROOT):
            super().__setitem__(name, buffer)
        else:
            content = from_buffer(buffer)
            self._checksums[name] = xxhash.xxh3_64_hexdigest(content)
            self._write(name, content)

    def write_metadata(self) -> None:
        root = json.loads(bytes(from_buffer(self.pop(ROOT))))
        root["attributes"][CHECKSUMS] = json.dumps(self._checksums, sort_keys=True)
        for name, buffer in self.items():
            self._write(name, from_buffer(buffer))
        self._write(ROOT, json.dumps(root, indent=2).encode())

    def _write(self, name: str, content: Any) -> None:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(content)


def _fresh(variable: xr.Variable) -> xr.Variable:
    """The variable without the input's encoding, whose packing would corrupt it, and with checksummed chunks."""
    values = variable.values
    chunks = []
    room = _CHUNK_VALUES
    for size in reversed(values.shape):
        chunks.append(max(1, min(size, room)))
        room //= chunks[-1]
    encoding = {"chunks": tuple(reversed(chunks)), "compressors": (ZstdCodec(), Crc32cCodec())}
    if values.dtype.kind in "SUT":
        values = _text_as_objects(values)
    return xr.Variable(variable.dims, values, variable.attrs, encoding)


def _text_as_objects(text: Array) -> Array:
    """Zarr's format 3 has no specification for text of a fixed width."""
    return as_text(text).astype(object)


def _write_by_block(array: xr.DataArray, store: MemoryStore, *, is_coordinate: bool) -> None:
    """Write a Dask-backed variable in the form that xarray would, which would first load text whole."""
    values = array.data.rechunk(array.data.chunksize)
    attrs = dict(array.attrs)
    if values.dtype.kind in "SUT":
        values = values.map_blocks(_text_as_objects, meta=np.empty((0,) * values.ndim, object))
    elif values.dtype.kind == "M":
        unit, word = ("ns", "nanoseconds") if values.dtype == "M8[ns]" else ("us", "microseconds")
        values = values.astype(f"M8[{unit}]").view(np.int64)
        attrs |= {"units": f"{word} since 1970-01-01", "calendar": "proleptic_gregorian"}
    labels = [str(name) for name in array.coords if name not in array.dims]
    if labels and not is_coordinate:
        attrs["coordinates"] = " ".join(labels)
    stored = zarr.create_array(
        store,
        name=str(array.name),
        shape=values.shape,
        dtype=str if values.dtype == object else values.dtype,
        chunks=values.chunksize,
        compressors=(ZstdCodec(level=_FAST_COMPRESSION), Crc32cCodec()),
        attributes=attrs,
        dimension_names=list(map(str, array.dims)),
        config={"write_empty_chunks": True},
    )
    values.store(stored, lock=False, scheduler="threads", num_workers=cores())


def open_results(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open the result of a finished job. A small one is read at once, and a large one as it is used.

    A chunk that is missing, damaged or from another result raises an error when it is read.
    """
    output = Output(place(path))
    try:
        files = _VerifiedFiles(output.result, _root_of(output))
        store = store_over(files, read_only=True)
        stored = xr.open_zarr(store, chunks=None, consolidated=True, zarr_format=3)
        order = stored.attrs.pop(_ORDER)
        del stored.attrs[CHECKSUMS]
        result = xr.Dataset({name: stored.variables[name] for name in order}, stored.coords, stored.attrs)
        if result.nbytes <= _LOADED_BYTES:
            return result.load()
        files.require_all_present()
    except InputError:
        raise
    except OSError as error:
        raise RunError(f"Cannot read the result at {output.location}: {error.strerror or error}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(output.location, "its metadata is not as it was written") from error
    return result


def _root_of(output: Output) -> bytes:
    root = output.result.read(ROOT)
    attributes = attributes_in(root)
    if root is None or attributes is None:
        if output.work.is_occupied():
            raise InputError(
                f"The job for {output.location} has not finished. If it has stopped, run it again to resume."
            )
        raise InputError(f"There is no distscore result at {output.location}.")
    if attributes["distscore_format"] != FORMAT:
        raise InputError(
            f"{output.location} has format {attributes['distscore_format']}. Upgrade distscore to open it."
        )
    return root


def _damaged(location: str, how: str) -> InputError:
    return InputError(f"The result at {location} is damaged: {how}. Run its job with --overwrite.")


class _VerifiedFiles(Mapping[str, Any]):
    """The files of a result as it was when opened. Zarr itself would read a missing chunk as the fill value."""

    def __init__(self, folder: Folder, root: bytes) -> None:
        self._folder = folder
        self._root = root
        self._checksums: dict[str, str] = json.loads(json.loads(root)["attributes"][CHECKSUMS])

    def __getitem__(self, name: str) -> Any:
        return to_buffer(self._root if name == ROOT else self._chunk(name))

    def __iter__(self) -> Iterator[str]:
        return iter([ROOT, *self._checksums])

    def __len__(self) -> int:
        return 1 + len(self._checksums)

    def require_all_present(self) -> None:
        present = self._folder.files()  # none, where the store cannot be listed
        missing = self._checksums.keys() - present
        if present and missing:
            raise _damaged(self._folder.location, f"the chunk {min(missing)} is missing")

    def _chunk(self, name: str) -> bytes:
        if name.endswith(ROOT):
            raise KeyError(name)
        content = self._folder.read(name) if name in self._checksums else None
        if content is None:
            raise _damaged(self._folder.location, f"the chunk {name} is missing")
        if xxhash.xxh3_64_hexdigest(content) != self._checksums[name]:
            raise _damaged(self._folder.location, f"the chunk {name} has changed since the result was written")
        return content
