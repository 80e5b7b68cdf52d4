"""What only Zarr's metadata objects tell about an array, and stores that a plain mapping stands behind."""

from collections.abc import Callable, Mapping
from typing import Any

from zarr.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

_INDEX_CHECKSUM_BYTES = 4


def zarr_format(array: Any) -> int:
    return int(array.metadata.zarr_format)


def dimension_names(array: Any) -> tuple[str | None, ...] | None:
    """Those in the metadata of format 3."""
    return getattr(array.metadata, "dimension_names", None)


def chunk_namer(array: Any) -> Callable[[tuple[int, ...]], str]:
    """A picklable function from the index of a chunk or shard to its file within the array's folder."""
    return array.metadata.encode_chunk_key  # type: ignore[no-any-return]


def plain_compressors(array: Any) -> list[str] | None:
    """The names of the compressors, if a decompressed chunk is its values in C order. Otherwise None."""
    metadata = array.metadata.to_dict()
    if zarr_format(array) == 2:
        if metadata["order"] != "C" or array.filters:
            return None
        return [codec.codec_id for codec in array.compressors]
    first, *others = metadata["codecs"]
    if first["name"] != "bytes" or first.get("configuration", {}).get("endian", "little") != "little":
        return None
    return [codec["name"] for codec in others]


def shard_index_start(array: Any, shard_bytes: int, index_bytes: int) -> int:
    """Where in a shard's file its index of chunks begins. Negative if the file is too short to hold one."""
    sharding = array.metadata.to_dict()["codecs"][0]["configuration"]
    if sharding["index_location"] != "end":
        return 0
    checksums = len(sharding["index_codecs"]) - 1
    return shard_bytes - index_bytes - _INDEX_CHECKSUM_BYTES * checksums


def store_over(files: Mapping[str, Any], *, read_only: bool = False) -> MemoryStore:
    """A store that gets and sets each of its files as an item of the mapping. The items are Zarr's buffers."""
    return MemoryStore(files, read_only=read_only)  # type: ignore[arg-type]


def to_buffer(content: bytes) -> Any:
    return default_buffer_prototype().buffer.from_bytes(content)


def from_buffer(buffer: Any) -> Any:
    """The buffer's bytes, without a copy."""
    return buffer.as_buffer_like()
