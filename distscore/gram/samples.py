"""Reads an array of any shape as rows of features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box, Source, length, parts_of, power_of_two_below
from distscore.engine.plan import Inputs, StageResults

BLOCK_BYTES = 32 * 2**20


class RowBlock(NamedTuple):
    """The rows of a span that *count*: those with a weight above zero and no omitted NaN."""

    points: Array  # (row, feature)
    weights: Array
    positions: Array


@dataclass(frozen=True)
class Panels:
    """The spans of rows that units work on. Each holds some whole sets, or one *part* of a set.

    They are *anchored*: they start at multiples of a fixed length, so appending rows to a set, or appending sets,
    changes only the last of them.
    """

    sets: int
    rows: int  # in each set
    sets_per_panel: int
    rows_per_part: int  # less than `rows` only if each panel lies in one set

    @cached_property
    def parts(self) -> int:
        """The number of parts of each set."""
        return parts_of(self.rows, self.rows_per_part)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, number: int) -> slice:
        if not 0 <= number < self._length:
            raise IndexError(number)
        batch, part = divmod(number, self.parts)
        first_set = batch * self.sets_per_panel
        last_set = min(first_set + self.sets_per_panel, self.sets) - 1
        first_row = part * self.rows_per_part
        stop_row = min(first_row + self.rows_per_part, self.rows)
        return slice(first_set * self.rows + first_row, last_set * self.rows + stop_row)

    @cached_property
    def _length(self) -> int:
        return parts_of(self.sets, self.sets_per_panel) * self.parts


@dataclass(frozen=True, eq=False)
class Samples:
    """How one input holds a sample set, or many sets of equal length. It holds no data.

    A row's *position* counts through the sets, one after the other. A *span* is a slice of positions.
    """

    name: str
    shape: tuple[int, ...]
    set_axes: tuple[int, ...]
    row_axes: tuple[int, ...]
    feature_axes: tuple[int, ...]
    feature_order: Array | None = None  # an index into the flattened features, if they must be reordered
    weight_axes: tuple[int, ...] | None = None  # for each axis of the weights, the axis of the data that it follows
    omit_nan: bool = False

    @cached_property
    def sets(self) -> int:
        return prod(self.shape[axis] for axis in self.set_axes)

    @cached_property
    def rows(self) -> int:
        """The number of rows in each set."""
        return prod(self.shape[axis] for axis in self.row_axes)

    @cached_property
    def features(self) -> int:
        return prod(self.shape[axis] for axis in self.feature_axes)

    @property
    def size(self) -> int:
        """The number of rows in all sets together."""
        return self.sets * self.rows

    @property
    def is_weighted(self) -> bool:
        return self.weight_axes is not None

    @property
    def may_skip_rows(self) -> bool:
        """Whether some rows might not count."""
        return self.is_weighted or self.omit_nan

    @property
    def weights_name(self) -> str:
        """The name of the input that holds the weights."""
        return f"{self.name} weights"

    @property
    def pooled(self) -> "Samples":
        """All the rows as one set, at the same positions."""
        return replace(self, set_axes=(), row_axes=self._leading_axes)

    @property
    def one_set_per_row(self) -> "Samples":
        """Each row as a set of its own, at the same position."""
        return replace(self, set_axes=self._leading_axes, row_axes=())

    @property
    def needs(self) -> tuple[str, ...]:
        """The stages that must be over before the rows are used."""
        return (survey_name(self),)

    def complete_inputs(self, inputs: Inputs, known: StageResults) -> Inputs:
        """The inputs from which to read the rows. Samples that come from earlier stages add themselves here."""
        return inputs

    @property
    def row_bytes(self) -> int:
        """The size of a row with its weight and position. It assumes float64, so that no dtype changes the units."""
        return 8 * (self.features + 2)

    @property
    def block_rows(self) -> int:
        """The most rows to hold in memory at once."""
        return max(1, min(self.size, BLOCK_BYTES // self.row_bytes))

    def panels(self, longest: float) -> Panels:
        """Panels of at most so many rows. Their length is rounded down, so that it seldom changes with `longest`."""
        if self.size <= longest:
            return Panels(self.sets, self.rows, self.sets, self.rows)
        step = power_of_two_below(longest)
        if self.rows <= longest:
            return Panels(self.sets, self.rows, max(1, step // self.rows), self.rows)
        return Panels(self.sets, self.rows, 1, step)

    def reads(self, span: slice) -> Iterator[tuple[str, Box]]:
        """The boxes of the inputs that `block` reads for a span."""
        for box in self._boxes(span):
            yield self.name, box
        if self.weight_axes is not None:
            yield from self.column_reads(self.weights_name, self.weight_axes, span)

    def points(self, inputs: Inputs, span: slice) -> Array:
        """Every row of the span, whether or not it counts, as (row, feature)."""
        axes = self._leading_axes + self.feature_axes
        parts = [inputs[self.name][box].transpose(axes).reshape(-1, self.features) for box in self._boxes(span)]
        points: Array = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.feature_order is None:
            return points
        return points.take(self.feature_order, axis=1)

    def weights(self, inputs: Inputs, span: slice) -> Array:
        """The weight of every row of the span."""
        if self.weight_axes is None:
            return np.ones(length(span))
        return self.column(inputs[self.weights_name], self.weight_axes, span).astype(float, copy=False)

    def column(self, source: Source, axes: tuple[int, ...], span: slice) -> Array:
        """A value for each row of the span, from a source whose axes follow these axes of the data."""
        leading = self._leading_axes
        axis_order = np.argsort([leading.index(axis) for axis in axes])
        parts = []
        for box in self._boxes(span):
            values = source[tuple(box[axis] for axis in axes)].transpose(axis_order)
            own_shape = [length(box[axis]) if axis in axes else 1 for axis in leading]
            full_shape = [length(box[axis]) for axis in leading]
            parts.append(np.broadcast_to(values.reshape(own_shape), full_shape).reshape(-1))
        return np.concatenate(parts)

    def column_reads(self, name: str, axes: tuple[int, ...], span: slice) -> Iterator[tuple[str, Box]]:
        """The boxes that `column` reads from the input of this name."""
        for box in self._boxes(span):
            yield name, tuple(box[axis] for axis in axes)

    def block(self, inputs: Inputs, span: slice) -> RowBlock:
        """The rows of the span that count."""
        points = self.points(inputs, span)
        weights = self.weights(inputs, span)
        positions = np.arange(span.start, span.stop)
        if self.may_skip_rows:
            is_counted = (weights > 0) & ~self.omitted(points, weights)
            if not is_counted.all():
                return RowBlock(points[is_counted], weights[is_counted], positions[is_counted])
        return RowBlock(points, weights, positions)

    def omitted(self, points: Array, weights: Array) -> Array:
        """Whether each row is left out because of a NaN."""
        if not self.omit_nan:
            return np.zeros(len(points), bool)
        is_omitted: Array = np.isnan(weights)
        if np.isnan(points.min()):  # far faster than looking row by row
            is_omitted |= np.isnan(points).any(axis=1)
        return is_omitted

    def row_at(self, position: int) -> str:
        """A row's name in messages."""
        if self.set_axes and not self.row_axes:
            return self.pooled.row_at(position)
        set_number, row = divmod(position, self.rows)
        if len(self.row_axes) <= 1:
            return f"row {row} of {self.set_at(set_number)}"
        index = np.unravel_index(row, [self.shape[axis] for axis in self.row_axes])
        return f"row ({', '.join(map(str, index))}) of {self.set_at(set_number)}"

    def set_at(self, number: int) -> str:
        """A set's name in messages."""
        return f"{self.name} {number}" if self.set_axes else self.name

    @cached_property
    def _leading_axes(self) -> tuple[int, ...]:
        """The axes that positions count through, slowest first."""
        return self.set_axes + self.row_axes

    def _boxes(self, span: slice) -> Iterator[Box]:
        """The boxes of the data that hold the span's rows, in order."""
        leading_shape = [self.shape[axis] for axis in self._leading_axes]
        for leading_box in _cover_with_boxes(span.start, span.stop, leading_shape):
            slices = dict(zip(self._leading_axes, leading_box, strict=True))
            yield tuple(slices.get(axis, slice(0, size)) for axis, size in enumerate(self.shape))


def nearest_power_of_two(rows: float) -> int:
    """A length for panels that is within a factor of √2 of the one wanted, and that `Samples.panels` keeps."""
    return power_of_two_below(rows * 2**0.5)


def survey_name(samples: Samples) -> str:
    """The name of the stage that surveys these samples."""
    return f"check {samples.name}"


def _cover_with_boxes(start: int, stop: int, shape: list[int]) -> Iterator[Box]:
    """The few boxes that hold exactly the flat positions from start to stop, in order."""
    if not shape:
        yield ()
        return
    if len(shape) == 1:
        yield (slice(start, stop),)
        return
    inner_shape = shape[1:]
    inner_size = prod(inner_shape)
    while start < stop:
        index, offset = divmod(start, inner_size)
        if offset == 0 and stop - start >= inner_size:
            indices = (stop - start) // inner_size
            taken = inner_size
        else:
            indices = 1
            taken = min(inner_size - offset, stop - start)
        for inner_box in _cover_with_boxes(offset, offset + taken, inner_shape):
            yield slice(index, index + indices), *inner_box
        start += indices * taken
