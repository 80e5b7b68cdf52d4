"""A table's numbers as arrays that can be read a box at a time.

One pass counts the rows of each of the reader's units, and a box is then read from the units that hold its rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box, StoredArray, anchored_slices, length
from distscore.core.categories import category_code
from distscore.core.coded import Coded, sort_order
from distscore.core.errors import InputError
from distscore.core.threads import on_all_cores
from distscore.io.labelled import BLOCK_BYTES
from distscore.io.tables.reader import Chunk, Kind, TableReader
from distscore.io.tables.table import Table
from distscore.labels.matching import plain
from distscore.labels.spellings import folded

Content: TypeAlias = Literal["points", "weights", "labels"]

_MOST_PASSES = 16  # over a table whose sets are scattered through it


class _Label(NamedTuple):
    column: str
    kind: Kind


@dataclass(frozen=True, eq=False)
class TableMatrix:
    """It holds no rows, so it can travel to workers."""

    reader: TableReader
    features: Mapping[str, Kind]  # text stands for categories
    weights: str | None
    label: _Label | None
    labels: Array  # the distinct ones, ascending
    counts: Array  # of rows, as (unit, label)

    @classmethod
    def of(
        cls, table: Table, features: Sequence[str], weights: str | None, label: str | None, *, are_categories: bool
    ) -> Self:
        """With `are_categories`, a feature may hold text."""
        kinds: dict[str, Kind] = {
            name: "text" if are_categories and table.kind(name) != "number" else "number" for name in features
        }
        weights = weights and table.column(weights)
        numbers: dict[str, Kind] = {weights: "number"} if weights else {}
        named = (
            None
            if label is None
            else _Label(table.column(label), "number" if table.kind(label) == "number" else "text")
        )
        labelling = {named.column: named.kind} if named else {}
        counter = table.reader(labelling)
        by_unit = list(on_all_cores(lambda unit: _count_labels(counter, unit, named), counter.units))
        found = [counted for chunks in by_unit for counted in chunks]
        if not found:
            raise table.no_rows()
        labels = np.unique(np.concatenate([own for own, _ in found]))
        counts = np.zeros((len(by_unit), len(labels)), np.int64)
        for unit, chunks in enumerate(by_unit):
            for own, own_counts in chunks:
                counts[unit, labels.searchsorted(own)] += own_counts
        return cls(table.reader(numbers | kinds | labelling), kinds, weights, named, labels, counts)

    @property
    def names(self) -> Array:
        """The labels, as results show them."""
        return plain(self.labels)

    def rows(self, content: Content) -> xr.DataArray:
        """Along `sample`, in the table's order. A label is its position among the `names`."""
        sizes = self.counts.sum(axis=1)
        return self._array(_InOrder(self, content), ["sample"], {}, [tuple(sizes[sizes > 0].tolist())])

    def sets(self, content: Content) -> xr.DataArray:
        """Along the labels and `sample`. Rows of weight 0 pad the shorter sets."""
        assert self.label is not None
        source, dim = _BySet(self, content), self.label.column
        sets, rows = source.shape[:2]
        block_rows = max(1, BLOCK_BYTES // (8 * len(self.features)))
        if np.count_nonzero(self.counts) > 2 * sum(self.counts.shape):  # so that every block reads much of the table
            block_rows = max(block_rows, sets * rows // _MOST_PASSES)
        chunks = [anchored_slices(sets, max(1, block_rows // rows)), anchored_slices(rows, block_rows)]
        return self._array(source, [dim, "sample"], {dim: self.names}, [tuple(map(length, own)) for own in chunks])

    def read_unit(self, unit: int, content: Content) -> Iterator[tuple[Chunk, Array]]:
        for chunk in self.reader.chunks(self.reader.units[unit]):
            if content == "points":
                yield chunk, np.stack([self._feature(chunk, name) for name in self.features]).T
            elif content == "labels":
                yield chunk, self.positions(chunk)
            else:
                yield chunk, chunk.numbers(self.weights) if self.weights else np.ones(len(chunk))

    def positions(self, chunk: Chunk) -> Array:
        assert self.label is not None
        return chunk.labels(*self.label).among(self.labels).codes

    def _feature(self, chunk: Chunk, name: str) -> Array:
        if self.features[name] == "number":
            return chunk.numbers(name)
        codes, texts = chunk.labels(name, "text")
        return np.asarray(np.array([category_code(text) if text else np.nan for text in texts.tolist()])[codes])

    def _array(self, source: "_TableArray", dims: list[str], coords: dict[str, Any], chunks: list[Any]) -> xr.DataArray:
        if source.content == "points":
            dims, chunks = [*dims, "feature"], [*chunks, (len(self.features),)]
            coords = {**coords, "feature": list(map(folded, self.features))}
        return xr.DataArray(StoredArray(source, chunks), coords, dims)


def _count_labels(reader: TableReader, unit: slice, label: _Label | None) -> list[tuple[Array, Array]]:
    """For each chunk, its distinct labels and how many rows have each."""
    counted = []
    for chunk in reader.chunks(unit):
        codes, values = chunk.labels(*label) if label else Coded(np.zeros(len(chunk), np.int8), np.zeros(1))
        if label and ((values == "") if label.kind == "text" else (values != values)).any():
            raise InputError(f"Some rows of {reader.location} have no {label.column!r}. Label them, or filter them.")
        counted.append((values, np.bincount(codes)))
    return counted


@dataclass(frozen=True)
class _TableArray(ABC):
    matrix: TableMatrix
    content: Content

    dtype: ClassVar[np.dtype[Any]] = np.dtype(float)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self._rows_shape, len(self.matrix.features)) if self.content == "points" else self._rows_shape

    @property
    @abstractmethod
    def _rows_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def __getitem__(self, box: Box) -> Array: ...


class _InOrder(_TableArray):
    @property
    def _rows_shape(self) -> tuple[int, ...]:
        return (int(self.matrix.counts.sum()),)

    def __getitem__(self, box: Box) -> Array:
        rows, *features = box
        values = np.empty([length(span) for span in (rows, *features)])
        for unit, (first, last) in enumerate(pairwise([0, *self.matrix.counts.sum(axis=1).cumsum()])):
            if max(first, rows.start) >= min(last, rows.stop):
                continue
            for _, read in self.matrix.read_unit(unit, self.content):
                start, stop = max(first, rows.start), min(first + len(read), rows.stop)
                if start < stop:
                    values[start - rows.start : stop - rows.start] = read[start - first : stop - first, *features]
                first += len(read)
        return values


class _BySet(_TableArray):
    @property
    def _rows_shape(self) -> tuple[int, ...]:
        return len(self.matrix.labels), int(self.matrix.counts.sum(axis=0).max())

    def __getitem__(self, box: Box) -> Array:
        sets, rows, *features = box
        values, counts = np.zeros([length(span) for span in (sets, rows, *features)]), self.matrix.counts
        before = counts.cumsum(axis=0) - counts
        holds_any = (counts > 0) & (before < rows.stop) & (before + counts > rows.start)
        for unit in np.flatnonzero(holds_any[:, sets].any(axis=1)).tolist():
            for chunk, read in self.matrix.read_unit(unit, self.content):
                labels = self.matrix.positions(chunk)
                ranks = _ranks_within_labels(labels, before[unit])
                before[unit] += np.bincount(labels, minlength=counts.shape[1])
                kept = (sets.start <= labels) & (labels < sets.stop) & (rows.start <= ranks) & (ranks < rows.stop)
                values[labels[kept].astype(int) - sets.start, ranks[kept] - rows.start] = read[kept][:, *features]
        return values


def _ranks_within_labels(labels: Array, before: Array) -> Array:
    """Each row's place among those of its label, of which some came `before` these."""
    order, counts = sort_order(labels), np.bincount(labels, minlength=len(before))
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) + np.repeat(before - (counts.cumsum() - counts), counts)
    return ranks
