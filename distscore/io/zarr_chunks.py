"""Reads the chunks of a plain local Zarr array straight into place.

Zarr passes each chunk through an event loop and two copies, which takes as long as decompressing it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numcodecs
import numpy as np
from zarr.storage import LocalStore

from distscore._compat.zarr import chunk_namer, plain_compressors
from distscore.core.arrays import Array, Box, Source, explicit_box, length
from distscore.core.blocks import overlap
from distscore.io.stored import chunk_box, chunks_touched

_COMPRESSORS = {"zstd": numcodecs.Zstd(), "blosc": numcodecs.Blosc()}  # each stream describes itself

# A zstd frame starts with four magic bytes and a descriptor, whose bits say which fields follow.
_ZSTD_SINGLE_SEGMENT = 0x20  # if it is not set, a byte for the window comes before the size
_ZSTD_SIZE_AND_DICTIONARY_BITS = 0xC3
_ZSTD_FOUR_BYTE_SIZE_AND_NO_DICTIONARY = 0x80


@dataclass(frozen=True)
class LocalChunks:
    """A Zarr array in a local folder, as a source."""

    folder: str
    chunk_name: Callable[[tuple[int, ...]], str]
    fill_value: Any
    compressor: str | None
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        box = explicit_box(box, self.shape)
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
        """Read the chunk at this index into `chunk`, and return that."""
        path = f"{self.folder}/{self.chunk_name(index)}"
        try:
            stored = np.fromfile(path, np.uint8)
        except FileNotFoundError:
            chunk[...] = self.fill_value
            return chunk
        if self.compressor is None:
            chunk[...] = stored.view(self.dtype).reshape(self.chunks)
        elif _sizes_agree(self.compressor, stored, chunk.nbytes):
            _COMPRESSORS[self.compressor].decode(stored, chunk)
        elif self.compressor == "blosc":
            raise ValueError("a chunk has the wrong size")
        else:  # zstd's header may give the size in another form, or not at all
            decoded = _COMPRESSORS[self.compressor].decode(stored)
            chunk[...] = np.frombuffer(decoded, self.dtype).reshape(self.chunks)
        return chunk


def _sizes_agree(compressor: str, stored: Array, size: int) -> bool:
    """Whether the stream's header promises a whole chunk. A shorter one would leave part of the buffer as it was."""
    header = stored[:18].tobytes()
    wanted = size.to_bytes(4, "little")
    if compressor == "blosc":
        compressed_size = int.from_bytes(header[12:16], "little")
        return header[4:8] == wanted and compressed_size == len(stored)
    if len(header) < 18:
        return False
    descriptor = header[4]
    if descriptor & _ZSTD_SIZE_AND_DICTIONARY_BITS != _ZSTD_FOUR_BYTE_SIZE_AND_NO_DICTIONARY:
        return False
    start = 5 if descriptor & _ZSTD_SINGLE_SEGMENT else 6
    return header[start : start + 4] == wanted


def fastest_reader(array: Any) -> Source:
    """A direct reader where the array is local, unsharded, in C order and simply compressed; or else the array."""
    compressors = plain_compressors(array)
    holds_native_numbers = array.dtype.kind in "iuf" and array.dtype.isnative and np.little_endian
    is_readable = type(array.store) is LocalStore and holds_native_numbers and array.ndim > 0 and array.size > 0
    if not is_readable or compressors not in ([], ["zstd"], ["blosc"]):
        return array  # type: ignore[no-any-return]
    return LocalChunks(
        folder=str(array.store.root / array.path),
        chunk_name=chunk_namer(array),
        fill_value=array.fill_value or 0,
        compressor=compressors[0] if compressors else None,
        shape=array.shape,
        chunks=array.chunks,
        dtype=array.dtype,
    )
