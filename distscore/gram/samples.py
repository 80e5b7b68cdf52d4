"""Reads an array of any shape as rows of features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box, Source, even_slice, length, parts_of
from distscore.engine.plan import Inputs, StageResults

BLOCK_BYTES = 32 * 2**20


class Block(NamedTuple):
    """The rows of a span that count: those with a weight above zero and no omitted NaN."""

    points: Array
    weights: Array
    positions: Array


@dataclass(frozen=True)
class Panels:
    """Spans that cover all rows. Each holds whole sets, or is one of the equally many parts of a set."""

    sets: int
    rows: int
    groups: int
    parts: int

    def __len__(self) -> int:
        return self.groups * self.parts

    def __getitem__(self, number: int) -> slice:
        if not 0 <= number < len(self):
            raise IndexError(number)
        group, part = divmod(number, self.parts)
        sets, rows = even_slice(self.sets, self.groups, group), even_slice(self.rows, self.parts, part)
        return slice(sets.start * self.rows + rows.start, (sets.stop - 1) * self.rows + rows.stop)


@dataclass(frozen=True, eq=False)
class Samples:
    """How one input holds a sample set, or many sets of equal length. It holds no data.

    A row's *position* counts through the sets, one after the other.
    """

    name: str
    shape: tuple[int, ...]
    set_axes: tuple[int, ...]
    row_axes: tuple[int, ...]
    feature_axes: tuple[int, ...]
    feature_order: Array | None = None
    weight_axes: tuple[int, ...] | None = None  # for each axis of the weights, the axis of the data that it follows
    omit_nan: bool = False

    @cached_property
    def sets(self) -> int:
        return prod(self.shape[axis] for axis in self.set_axes)

    @cached_property
    def rows(self) -> int:
        """In each set."""
        return prod(self.shape[axis] for axis in self.row_axes)

    @cached_property
    def features(self) -> int:
        return prod(self.shape[axis] for axis in self.feature_axes)

    @property
    def size(self) -> int:
        return self.sets * self.rows

    @property
    def weights_name(self) -> str:
        return f"{self.name} weights"

    @property
    def pooled(self) -> "Samples":
        """All the rows as one set, at the same positions."""
        return replace(self, set_axes=(), row_axes=self._leading_axes)

    @property
    def singly(self) -> "Samples":
        """Each row as a set of its own, at the same position."""
        return replace(self, set_axes=self._leading_axes, row_axes=())

    @property
    def needs(self) -> tuple[str, ...]:
        """The stages that must be over before the rows are used."""
        return (survey_of(self),)

    def among(self, inputs: Inputs, known: StageResults) -> Inputs:
        """Inputs that include these samples."""
        return inputs

    @property
    def row_bytes(self) -> int:
        """With its weight and position, in float64 whatever the input's type, which must not move the units."""
        return 8 * (self.features + 2)

    @property
    def block_rows(self) -> int:
        return max(1, min(self.size, BLOCK_BYTES // self.row_bytes))

    def panels(self, longest: float) -> Panels:
        groups = parts_of(self.sets, longest // self.rows)
        return Panels(self.sets, self.rows, groups, parts_of(self.rows, longest))

    def reads(self, span: slice) -> Iterator[tuple[str, Box]]:
        yield from ((self.name, box) for box in self._boxes(span))
        if self.weight_axes is not None:
            yield from self.column_reads(self.weights_name, self.weight_axes, span)

    def points(self, inputs: Inputs, span: slice) -> Array:
        """Every row of the span, as (row, feature)."""
        axes = self._leading_axes + self.feature_axes
        parts = [inputs[self.name][box].transpose(axes).reshape(-1, self.features) for box in self._boxes(span)]
        points: Array = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return points if self.feature_order is None else points.take(self.feature_order, axis=1)

    def weights(self, inputs: Inputs, span: slice) -> Array:
        if self.weight_axes is None:
            return np.ones(length(span))
        return self.column(inputs[self.weights_name], self.weight_axes, span).astype(float, copy=False)

    def column(self, source: Source, axes: tuple[int, ...], span: slice) -> Array:
        """A value for each row of the span, from a source whose axes follow these axes of the data."""
        parts = []
        for box in self._boxes(span):
            given = source[tuple(box[axis] for axis in axes)]
            ordered = given.transpose(np.argsort([self._leading_axes.index(axis) for axis in axes]))
            sizes = [length(box[axis]) for axis in self._leading_axes]
            spread = [length(box[axis]) if axis in axes else 1 for axis in self._leading_axes]
            parts.append(np.broadcast_to(ordered.reshape(spread), sizes).reshape(-1))
        return np.concatenate(parts)

    def column_reads(self, name: str, axes: tuple[int, ...], span: slice) -> Iterator[tuple[str, Box]]:
        return ((name, tuple(box[axis] for axis in axes)) for box in self._boxes(span))

    def block(self, inputs: Inputs, span: slice) -> Block:
        block = Block(self.points(inputs, span), self.weights(inputs, span), np.arange(span.start, span.stop))
        if self.weight_axes is None and not self.omit_nan:
            return block
        counts = (block.weights > 0) & ~self.omitted(block.points, block.weights)
        return block if counts.all() else Block(*(column[counts] for column in block))

    def omitted(self, points: Array, weights: Array) -> Array:
        if not self.omit_nan:
            return np.zeros(len(points), bool)
        return np.isnan(weights) | np.isnan(points).any(axis=1) if np.isnan(points.min()) else np.isnan(weights)

    def row_at(self, position: int) -> str:
        """A row's name in messages."""
        if self.set_axes and not self.row_axes:
            return self.pooled.row_at(position)
        group, row = divmod(position, self.rows)
        index = np.unravel_index(row, [self.shape[axis] for axis in self.row_axes])
        spelled = f"({', '.join(map(str, index))})" if len(index) > 1 else row
        return f"row {spelled} of {self.set_at(group)}"

    def set_at(self, number: int) -> str:
        return f"{self.name} {number}" if self.set_axes else self.name

    @cached_property
    def _leading_axes(self) -> tuple[int, ...]:
        return self.set_axes + self.row_axes

    def _boxes(self, span: slice) -> Iterator[Box]:
        for leading in _covering(span.start, span.stop, [self.shape[axis] for axis in self._leading_axes]):
            spans = dict(zip(self._leading_axes, leading, strict=True))
            yield tuple(spans.get(axis, slice(0, size)) for axis, size in enumerate(self.shape))


def survey_of(samples: Samples) -> str:
    return f"check {samples.name}"


def _covering(start: int, stop: int, shape: list[int]) -> Iterator[Box]:
    """The few boxes that hold exactly the flat positions from start to stop, in order."""
    if len(shape) <= 1:
        yield (slice(start, stop),) * len(shape)
        return
    inner = prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, inner)
        whole = 0 if offset else (stop - start) // inner
        taken = inner if whole else min(inner - offset, stop - start)
        for box in _covering(offset, offset + taken, shape[1:]):
            yield slice(index, index + max(1, whole)), *box
        start += max(1, whole) * taken
