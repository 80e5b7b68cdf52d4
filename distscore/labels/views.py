"""Reads an array as if it lay on other axes, which are called the *space*.

Positions are looked up for each box, so nothing is copied beforehand, and an observation that serves forty lead times
is still stored once.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, Box, Source, length


class Lookup(NamedTuple):
    """Where the space's cells lie along one axis of an array."""

    axes: tuple[int, ...]  # of the space: those on which the position depends
    positions: Array | None = None  # with those axes, and -1 where the array has nothing; None if they are the same

    def within(self, box: Box) -> Array | slice:
        """The positions of a box's cells; a slice if they are one run."""
        if self.positions is None:
            return box[self.axes[0]]
        found = np.asarray(self.positions[tuple(box[axis] for axis in self.axes)])
        is_run = found.ndim == 1 and found[0] >= 0 and (np.diff(found) == 1).all()
        return slice(int(found[0]), int(found[-1]) + 1) if is_run else found

    def selected(self, kept: Mapping[int, Array]) -> "Lookup":
        """The lookup for a space that keeps only these positions of some axes."""
        if self.positions is None:
            return Lookup(self.axes, kept.get(self.axes[0]))
        positions = self.positions
        for at, axis in enumerate(self.axes):
            if axis in kept:
                positions = positions.take(kept[axis], at)
        return Lookup(self.axes, positions)


@dataclass(frozen=True, eq=False)
class View:
    """How one input lies on a space. It holds no data."""

    name: str
    lookups: tuple[Lookup, ...]  # one for each of the input's axes
    chunks: tuple[tuple[int, ...], ...] | None = None  # as Dask gives them

    @property
    def axes(self) -> list[int]:
        """The axes of the space on which the input's values depend."""
        return [axis for lookup in self.lookups for axis in lookup.axes]

    def selected(self, kept: Mapping[int, Array]) -> Self:
        """The view for a space that keeps only these positions of some axes."""
        return replace(self, lookups=tuple(lookup.selected(kept) for lookup in self.lookups))

    def space_chunks(self, shape: Sequence[int]) -> list[list[int]]:
        """The space, cut wherever the input passes from one chunk to another."""
        cut = [[size] for size in shape]
        for lookup, lengths in zip(self.lookups, self.chunks or (), strict=False):
            if len(lookup.axes) == 1:
                [axis] = lookup.axes
                positions = np.arange(shape[axis]) if lookup.positions is None else lookup.positions
                changes = np.flatnonzero(np.diff(_chunk_numbers(positions, lengths))) + 1
                cut[axis] = np.diff([0, *changes, shape[axis]]).tolist()
        return cut

    def reads(self, box: Box) -> Iterator[tuple[str, Box]]:
        """The boxes of the input that `read` needs for a box of the space."""
        runs = [self._runs(axis, lookup.within(box)) for axis, lookup in enumerate(self.lookups)]
        return ((self.name, part) for part in product(*runs))

    def read(self, inputs: Mapping[str, Source], box: Box) -> Array:
        """The box's values, NaN where there are none. Axes on which they do not depend have length 1."""
        wanted = [lookup.within(box) for lookup in self.lookups]
        runs = [self._runs(axis, positions) for axis, positions in enumerate(wanted)]
        if not all(runs):
            return np.full([1] * len(box), np.nan, np.float32)
        values = _assembled(inputs[self.name], runs)
        for axis, positions in reversed(list(enumerate(wanted))):
            if not isinstance(positions, slice):
                values = _taken(values, axis, positions, runs[axis])
        axes = self.axes
        # This puts the axes in the space's order, and takes the diagonal where two follow the same axis of the space.
        ordered = np.einsum(values, axes, sorted(set(axes)))
        return np.expand_dims(ordered, [axis for axis in range(len(box)) if axis not in axes])

    def _runs(self, axis: int, positions: Array | slice) -> list[slice]:
        """Slices that cover the positions. They pass over a gap only within a chunk, which is read whole anyway."""
        if isinstance(positions, slice):
            return [positions]
        needed = np.unique(positions[positions >= 0])
        if not len(needed):
            return []
        apart = np.diff(needed) > 1
        if self.chunks:
            apart &= np.diff(_chunk_numbers(needed, self.chunks[axis])) > 0
        elif needed[-1] - needed[0] < 4 * len(needed):
            apart[:] = False
        return [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(needed, np.flatnonzero(apart) + 1)]


def _chunk_numbers(positions: Array, lengths: Sequence[int]) -> Array:
    """The chunk in which each position lies."""
    return np.searchsorted(np.cumsum(lengths), positions, "right")


def _offsets(runs: list[slice]) -> list[int]:
    """Where each run starts once they are laid end to end."""
    return list(accumulate(map(length, runs), initial=0))


def _assembled(source: Source, runs: list[list[slice]]) -> Array:
    """Read the runs of each axis, and lay them end to end."""

    def along(chosen: Box) -> Array:
        if len(chosen) == len(runs):
            return np.asarray(source[chosen])
        parts = [along((*chosen, run)) for run in runs[len(chosen)]]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, len(chosen))

    return along(())


def _taken(values: Array, axis: int, positions: Array, runs: list[slice]) -> Array:
    """From values that were `_assembled` from the runs, those at the input's positions. NaN where that is -1."""
    starts = np.array([run.start for run in runs])
    run = np.maximum(np.searchsorted(starts, positions, "right") - 1, 0)
    taken = np.asarray(values.take(positions - starts[run] + np.array(_offsets(runs))[run], axis, mode="clip"))
    if (positions < 0).any():
        taken = taken.astype(np.result_type(taken, np.float32), copy=False)
        is_missing = (positions < 0).reshape(positions.shape + (1,) * (values.ndim - axis - 1))
        np.copyto(taken, np.nan, where=is_missing)
    return taken
