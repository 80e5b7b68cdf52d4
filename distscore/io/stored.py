"""What every format tells about its arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from distscore.core.arrays import Box, Source, anchored_slices, length
from distscore.io.files import Stamps, stamp_of


@dataclass(frozen=True)
class StoredVariable:
    """An array as it is stored, before any decoding. `values` holds no open file, so it can travel to workers."""

    dims: tuple[str, ...]
    attrs: Mapping[str, Any]
    values: Source
    chunks: tuple[int, ...] | None = None  # None where the values lie in one run, in C order


class Store(ABC):
    """A file or folder of named arrays."""

    location: str
    variables: Mapping[str, StoredVariable]

    def stamps(self, names: Sequence[str]) -> Stamps:
        """The files that hold some variables, as they are now."""
        return {self.location: stamp_of(self.location)}

    @abstractmethod
    def absent(self, name: str, stamps: Stamps) -> Iterator[Box]:
        """The chunks that were never written, which would read as the fill value."""


def chunk_counts(shape: tuple[int, ...], chunks: tuple[int, ...]) -> list[int]:
    """How many chunks of this shape lie along each axis."""
    return [-(-size // max(1, chunk)) for size, chunk in zip(shape, chunks, strict=True)]


def chunks_touched(box: Box, chunks: tuple[int, ...]) -> list[range]:
    """The numbers, along each axis, of the chunks that overlap a box."""
    return [range(span.start // chunk, -(-span.stop // chunk)) for span, chunk in zip(box, chunks, strict=True)]


def chunk_lengths(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """The length of each chunk along each axis, as in a Dask array's `chunks`."""
    return tuple(
        tuple(map(length, anchored_slices(size, max(1, chunk)))) for size, chunk in zip(shape, chunks, strict=True)
    )


def chunk_box(index: tuple[int, ...], chunks: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    axes = zip(index, chunks, shape, strict=True)
    return tuple(slice(number * chunk, min((number + 1) * chunk, size)) for number, chunk, size in axes)
