"""Reads the chunks of a plain local Zarr array straight into place.

Zarr passes each chunk through an event loop and two copies, which takes as long as decompressing it.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.storage import LocalStore

from distscore.core.arrays import Array, Box, Source, length
from distscore.core.blocks import overlap, store_behind
from distscore.io.stored import chunk_box, chunks_touched

_COMPRESSORS = {"zstd": numcodecs.Zstd(), "blosc": numcodecs.Blosc()}  # each stream describes itself
# xarray's wrappers that change no value. Any other means that it decodes or selects.
_TRANSPARENT = ("ImplicitToExplicitIndexingAdapter", "CopyOnWriteArray", "MemoryCachedArray", "LazilyIndexedArray")


@dataclass(frozen=True)
class LocalChunks:
    metadata: Any
    folder: str
    compressor: str | None
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, box: Box) -> Array:
        box = tuple(slice(*span.indices(size)) for span, size in zip(box, self.shape, strict=True))
        values = np.empty([length(span) for span in box], self.dtype)
        for index in product(*chunks_touched(box, self.chunks)):
            extent = chunk_box(index, self.chunks, self.shape)
            target = values[overlap(extent, within=box)]
            if target.shape == self.chunks and target.flags.c_contiguous:
                self._decode(index, target)
            else:
                target[...] = self._decode(index, np.empty(self.chunks, self.dtype))[overlap(box, within=extent)]
        return values

    def _decode(self, index: tuple[int, ...], chunk: Array) -> Array:
        path = f"{self.folder}/{self.metadata.encode_chunk_key(index)}"
        try:
            stored = np.fromfile(path, np.uint8)
        except FileNotFoundError:
            chunk[...] = self.metadata.fill_value or 0
            return chunk
        if self.compressor is None:
            chunk[...] = stored.view(self.dtype).reshape(self.chunks)
        elif _sizes_agree(self.compressor, stored, chunk.nbytes):
            _COMPRESSORS[self.compressor].decode(stored, chunk)
        else:
            chunk[...] = np.frombuffer(_decoded_alone(self.compressor, stored), self.dtype).reshape(self.chunks)
        return chunk


def _sizes_agree(compressor: str, stored: Array, size: int) -> bool:
    """Whether the stream's header promises a whole chunk. A shorter one would leave part of the buffer as it was."""
    header = stored[:18].tobytes()
    if compressor == "blosc":
        return header[4:8] == size.to_bytes(4, "little") and int.from_bytes(header[12:16], "little") == len(stored)
    descriptor = header[4] if len(header) == 18 else 0
    start = 5 if descriptor & 0x20 else 6
    return descriptor & 0xC3 == 0x80 and header[start : start + 4] == size.to_bytes(4, "little")


def _decoded_alone(compressor: str, stored: Array) -> Any:
    if compressor == "blosc":
        raise ValueError("a chunk has the wrong size")
    return _COMPRESSORS[compressor].decode(stored)


def fastest_reader(array: Any) -> Source:
    """A direct reader where the array is local, unsharded, in C order and simply compressed; or else the array."""
    about = array.metadata.to_dict()
    if array.metadata.zarr_format == 2:
        is_plain = about["order"] == "C" and not array.filters
        names = [codec.codec_id for codec in array.compressors]
    else:
        first, *others = about["codecs"]
        is_plain = first["name"] == "bytes" and first.get("configuration", {}).get("endian", "little") == "little"
        names = [codec["name"] for codec in others]
    is_simple = array.dtype.kind in "iuf" and array.dtype.isnative and array.ndim and array.size and np.little_endian
    if not (type(array.store) is LocalStore and is_plain and is_simple and names in ([], ["zstd"], ["blosc"])):
        return array  # type: ignore[no-any-return]
    folder = str(array.store.root / array.path)
    return LocalChunks(array.metadata, folder, next(iter(names), None), array.shape, array.chunks, array.dtype)


def read_directly(lazy: Any) -> Any:
    """The same Dask array on a direct reader, if it is an unchanged view of a Zarr array that allows one."""
    import dask.array as da

    inner: Any = store_behind(lazy)
    while type(inner).__name__ in _TRANSPARENT and _selects_all(inner):
        inner = inner.array
    inner = inner.get_array() if type(inner).__name__ == "ZarrArrayWrapper" else inner
    if not isinstance(inner, zarr.Array) or (inner.shape, inner.dtype) != (lazy.shape, lazy.dtype):
        return lazy
    return da.from_array(fastest_reader(inner), lazy.chunks, name=False, meta=lazy._meta, fancy=False)


def _selects_all(wrapper: Any) -> bool:
    key = getattr(getattr(wrapper, "key", None), "tuple", ())
    return all(isinstance(span, slice) and span == slice(None) for span in key)
