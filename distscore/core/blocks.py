"""Sources that serve any box of an array from its Dask blocks."""

import threading
import uuid
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any, TypeAlias

import numpy as np
from cachetools import LRUCache, cached

from distscore.core.arrays import Array, Box, Source, length, slices_up_to, unmasked

BlockIndex: TypeAlias = tuple[int, ...]

CACHE_BYTES = 256 * 2**20
_FEWEST_CACHED_BLOCKS = 4  # however large they are


class Grid:
    """How an array is cut into blocks, given as Dask's `chunks`."""

    def __init__(self, chunks: Sequence[Sequence[int]]) -> None:
        self.edges = [list(accumulate(lengths, initial=0)) for lengths in chunks]
        self.shape = tuple(edges[-1] for edges in self.edges)
        self.largest_block = prod(max(lengths) for lengths in chunks)

    @classmethod
    def over(cls, shape: Sequence[int], most: float) -> "Grid":
        """Blocks of up to `most` values, each of which is one run in C order."""
        return cls([[size] for size in shape]).resized(most, most)

    @property
    def chunks(self) -> list[list[int]]:
        return [[stop - start for start, stop in pairwise(edges)] for edges in self.edges]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def __len__(self) -> int:
        return prod(self.counts)

    def __iter__(self) -> Iterator[Box]:
        return product(*([slice(*ends) for ends in pairwise(edges)] for edges in self.edges))

    def numbered(self, number: int) -> Box:
        return self.box(tuple(map(int, np.unravel_index(number, self.counts))))

    def resized(self, wanted: float, most: float) -> "Grid":
        """Blocks over `most` values are cut, from the first axis on; small ones are joined, from the last axis on."""
        chunks = self.chunks
        for axis in range(len(chunks)):
            if (block := prod(map(max, chunks))) > most:
                longest = most // (block // max(chunks[axis]))
                chunks[axis] = [length(part) for size in chunks[axis] for part in slices_up_to(slice(0, size), longest)]
        for axis in reversed(range(len(chunks))):
            lengths = chunks[axis]
            groups = slices_up_to(slice(0, len(lengths)), wanted // max(1, prod(map(max, chunks))))
            chunks[axis] = [sum(lengths[group]) for group in groups]
        return Grid(chunks)

    def touched_by(self, box: Box) -> Iterator[BlockIndex]:
        spans = zip(self.edges, box, strict=True)
        return product(*(range(bisect_right(edges, at.start) - 1, bisect_left(edges, at.stop)) for edges, at in spans))

    def box(self, block: BlockIndex) -> Box:
        return tuple(slice(edges[number], edges[number + 1]) for edges, number in zip(self.edges, block, strict=True))


class Blocks(ABC):
    def __init__(self, grid: Grid, dtype: np.dtype[Any]) -> None:
        self.grid, self.dtype, self.shape = grid, dtype, grid.shape

    @abstractmethod
    def block(self, index: BlockIndex) -> Array: ...

    def __getitem__(self, box: Box) -> Array:
        touched = list(self.grid.touched_by(box))
        if len(touched) == 1:
            return self.block(touched[0])[overlap(box, within=self.grid.box(touched[0]))]
        joined = None
        for index in touched:
            extent = self.grid.box(index)
            part = self.block(index)[overlap(box, within=extent)]
            if joined is None:
                joined = np.empty([length(span) for span in box], part.dtype)
            joined = joined.astype(np.result_type(joined, part), copy=False)  # masked integers arrive as reals
            joined[overlap(extent, within=box)] = part
        return np.empty([length(span) for span in box], self.dtype) if joined is None else joined


def overlap(box: Box, within: Box) -> Box:
    """The part of `within` that `box` covers, counted from the corner of `within`."""
    spans = zip(box, within, strict=True)
    return tuple(slice(max(a.start, b.start) - b.start, min(a.stop, b.stop) - b.start) for a, b in spans)


class ComputedBlocks(Blocks):
    """The blocks that Dask has computed for one task."""

    def __init__(self, grid: Grid, dtype: np.dtype[Any], blocks: Mapping[BlockIndex, Any]) -> None:
        super().__init__(grid, dtype)
        self._blocks = blocks

    def block(self, index: BlockIndex) -> Array:
        return unmasked(self._blocks[index])

    def __or__(self, other: Any) -> "ComputedBlocks":
        return ComputedBlocks(self.grid, self.dtype, {**self._blocks, **other._blocks})


@dataclass(frozen=True)
class Direct:
    """A store that is read without a cache, for work that needs each part of it once."""

    store: Source

    @property
    def shape(self) -> tuple[int, ...]:
        return self.store.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.store.dtype

    def __getitem__(self, box: Box) -> Array:
        return unmasked(self.store[box])


class StoredBlocks(Blocks):
    """Blocks read on demand. A process keeps the latest ones, since many units read the same rows."""

    def __init__(self, grid: Grid, store: Source) -> None:
        super().__init__(grid, store.dtype)
        self.store = store
        self.reading = uuid.uuid4().hex  # a later run must not see what this one cached

    def block(self, index: BlockIndex) -> Array:
        return _read_block(self, index)

    @property
    def block_bytes(self) -> int:
        return self.grid.largest_block * self.dtype.itemsize

    @staticmethod
    def cache_bytes(sources: Sequence["StoredBlocks"]) -> int:
        """The most that a process keeps of these sources."""
        most = max([CACHE_BYTES, *(_FEWEST_CACHED_BLOCKS * source.block_bytes for source in sources)])
        return min(most, sum(prod(source.shape) * source.dtype.itemsize for source in sources))


@cached(
    LRUCache(CACHE_BYTES, getsizeof=lambda block: min(block.nbytes, CACHE_BYTES // _FEWEST_CACHED_BLOCKS)),
    key=lambda blocks, index: (blocks.reading, index),
    condition=threading.Condition(),
)
def _read_block(blocks: StoredBlocks, index: BlockIndex) -> Array:
    return unmasked(blocks.store[blocks.grid.box(index)])


def forget_blocks() -> None:
    _read_block.cache_clear()


def store_behind(lazy: Any) -> Source | None:
    """The stored array of which a Dask array is an unchanged view, if it is one that any thread may read."""
    key = f"original-{lazy.name}"
    store: Source | None = lazy.dask.layers.get(key, {}).get(key)
    return store if type(store).__module__.partition(".")[0] in {"distscore", "xarray", "zarr"} else None
