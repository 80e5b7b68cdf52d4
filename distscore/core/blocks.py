"""How arrays are cut into blocks, and sources that serve any box of an array from its blocks."""

import threading
import uuid
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any, ClassVar, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache, cached

from distscore.core.arrays import Array, Box, StoredArray, anchored_slices, length, unmasked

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
        """The number of blocks along each axis."""
        return tuple(len(edges) - 1 for edges in self.edges)

    def __len__(self) -> int:
        return prod(self.counts)

    def __iter__(self) -> Iterator[Box]:
        return product(*([slice(*ends) for ends in pairwise(edges)] for edges in self.edges))

    def numbered(self, number: int) -> Box:
        """The box of a block, counted in C order."""
        return self.box(tuple(map(int, np.unravel_index(number, self.counts))))

    def resized(self, wanted: float, most: float) -> "Grid":
        """A grid whose blocks hold at most `most` values, and up to `wanted` where they were smaller.

        Large blocks are cut from the first axis on, and small ones are joined from the last axis on. Both start at
        the beginning of each axis, so an array that grows keeps all but its last blocks.
        """
        chunks = self.chunks
        for axis in range(len(chunks)):
            block = prod(map(max, chunks))
            if block > most:
                longest = max(1, int(most // (block // max(chunks[axis]))))
                chunks[axis] = [length(part) for size in chunks[axis] for part in anchored_slices(size, longest)]
        for axis in reversed(range(len(chunks))):
            lengths = chunks[axis]
            joined = min(len(lengths), wanted / max(1, prod(map(max, chunks))))
            groups = anchored_slices(len(lengths), max(1, int(joined)))
            chunks[axis] = [sum(lengths[group]) for group in groups]
        return Grid(chunks)

    def touched_by(self, box: Box) -> Iterator[BlockIndex]:
        """The blocks that overlap a box."""
        spans = zip(self.edges, box, strict=True)
        return product(*(range(bisect_right(edges, at.start) - 1, bisect_left(edges, at.stop)) for edges, at in spans))

    def box(self, block: BlockIndex) -> Box:
        return tuple(slice(edges[number], edges[number + 1]) for edges, number in zip(self.edges, block, strict=True))


class Blocks(ABC):
    """A source that puts a box together from the blocks that it touches."""

    def __init__(self, grid: Grid, dtype: np.dtype[Any]) -> None:
        self.grid = grid
        self.dtype = dtype
        self.shape = grid.shape

    @abstractmethod
    def block(self, index: BlockIndex) -> Array: ...

    def __getitem__(self, box: Box) -> Array:
        touched = list(self.grid.touched_by(box))
        if len(touched) == 1:
            return self.block(touched[0])[overlap(box, within=self.grid.box(touched[0]))]
        shape = [length(span) for span in box]
        values = None
        for index in touched:
            extent = self.grid.box(index)
            part = self.block(index)[overlap(box, within=extent)]
            if values is None:
                values = np.empty(shape, part.dtype)
            values = values.astype(np.result_type(values, part), copy=False)  # masked integers arrive as reals
            values[overlap(extent, within=box)] = part
        return np.empty(shape, self.dtype) if values is None else values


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


class BlockCache:
    """The latest blocks that one job, or one `compute`, has read. Many units read the same rows.

    It lives only as long as that work refers to it, so a later run never sees what it holds. It is pickled without
    its blocks, and all the copies that reach one process are the same object there.
    """

    _living: ClassVar[WeakValueDictionary[str, "BlockCache"]] = WeakValueDictionary()
    _living_lock = threading.Lock()

    def __init__(self, name: str | None = None) -> None:
        self._name = name or uuid.uuid4().hex
        # The condition makes a thread wait for a block that another is reading, in place of reading it too.
        remember = cached(LRUCache(CACHE_BYTES, _counted_bytes), key=_block_key, condition=threading.Condition())
        self.read = remember(_read_block)
        self._living[self._name] = self

    def clear(self) -> None:
        self.read.cache_clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCache._named, (self._name,)

    @classmethod
    def _named(cls, name: str) -> "BlockCache":
        with cls._living_lock:
            return cls._living.get(name) or cls(name)


class CachedBlocks(Blocks):
    """A stored array that is read a whole block at a time, through a cache in which `name` tells it from others."""

    def __init__(self, name: str, array: StoredArray, cache: BlockCache) -> None:
        super().__init__(Grid(array.chunks), array.dtype)
        self.name = name
        self.source = array.source
        self.cache = cache

    def block(self, index: BlockIndex) -> Array:
        return self.cache.read(self, index)

    @property
    def block_bytes(self) -> int:
        return self.grid.largest_block * self.dtype.itemsize


def most_cached_bytes(sources: Sequence[CachedBlocks]) -> int:
    """The most that a cache holds of these sources."""
    largest_block = max((source.block_bytes for source in sources), default=0)
    total = sum(prod(source.shape) * source.dtype.itemsize for source in sources)
    return min(total, max(CACHE_BYTES, _FEWEST_CACHED_BLOCKS * largest_block))


def _read_block(blocks: CachedBlocks, index: BlockIndex) -> Array:
    return unmasked(blocks.source[blocks.grid.box(index)])


def _block_key(blocks: CachedBlocks, index: BlockIndex) -> tuple[str, BlockIndex]:
    return blocks.name, index


def _counted_bytes(block: Array) -> int:
    return min(block.nbytes, CACHE_BYTES // _FEWEST_CACHED_BLOCKS)
