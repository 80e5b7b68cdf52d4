"""A state that holds totals for only those cells of a result that a unit touched.

A *ledger* is an ascending array "NAME" of cells' numbers, and arrays "NAME.COLUMN" with a row for each. Columns add,
except that those whose names start with "most" keep the larger value.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import PartialResult


class Numbering(NamedTuple):
    """Numbers cells by their places along several dimensions, in C order."""

    places: tuple[Array, ...]  # each broadcasts over the space; -1 where a case has none
    shape: tuple[int, ...]
    masks: tuple[Array, ...] = ()

    @classmethod
    def by_position(cls, space: Sequence[int], axes: Sequence[int]) -> Self:
        """By a case's position along some axes of a space of this shape."""
        positions = np.indices(space, sparse=True)
        return cls(tuple(positions[axis] for axis in axes), tuple(space[axis] for axis in axes))

    def within(self, box: Box) -> Array:
        numbers, is_placed = np.zeros([1] * len(box), np.int64), all_of(self.masks, box)
        for places, size in zip(self.places, self.shape, strict=True):
            numbers, is_placed = numbers * size + cut(places, box), is_placed & (cut(places, box) >= 0)
        return np.where(is_placed, numbers, -1)


def cut(array: Array, box: Box) -> Array:
    """The part of an array that broadcasts over the space. Axes that the box lacks are dropped."""
    index: list[Any] = [span if size > 1 else slice(None) for span, size in zip(box, array.shape, strict=False)]
    return np.asarray(array[tuple(index + [0] * (array.ndim - len(box)))])


def all_of(masks: Sequence[Array], box: Box) -> Array:
    return np.asarray(reduce(np.logical_and, (cut(mask, box) for mask in masks), np.array(True)))


def cells_of(keys: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The distinct keys from 0 up, and each case's place among them, or -1. `keys` broadcasts to `shape`."""
    distinct, places = np.unique(keys, return_inverse=True)
    unwanted = int(np.searchsorted(distinct, 0))
    return distinct[unwanted:], flat(np.maximum(places.reshape(keys.shape) - unwanted, -1), shape)


def flat(values: Array, shape: tuple[int, ...]) -> Array:
    """A value for each case, in an array of its own."""
    return np.broadcast_to(values, shape).flatten()


def merged(earlier: PartialResult, later: PartialResult) -> PartialResult:
    state = {**earlier, **later}
    for ledger in (name for name in earlier if "." not in name and name in later):
        is_same = np.array_equal(earlier[ledger], later[ledger])
        keys = state[ledger] = earlier[ledger] if is_same else np.union1d(earlier[ledger], later[ledger])
        first, second = (slice(None) if is_same else np.searchsorted(keys, one[ledger]) for one in (earlier, later))
        for name in (name for name in earlier if name.startswith(f"{ledger}.")):
            column = state[name] = _blank(name, len(keys), earlier[name])
            column[first] = earlier[name]
            column[second] = (np.maximum if _keeps_most(name) else np.add)(column[second], later[name])
    return state


def dense(state: PartialResult, name: str, shape: tuple[int, ...]) -> Array:
    """A column with a row for every cell, in the shape of the cells."""
    column = _blank(name, prod(shape), state[name])
    column[state[name.partition(".")[0]]] = state[name]
    return column.reshape(shape + column.shape[1:])


def ratio(numerator: Array, denominator: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(numerator / denominator)


def _keeps_most(name: str) -> bool:
    return name.partition(".")[2].startswith("most")


def _blank(name: str, cells: int, like: Array) -> Array:
    return np.full((cells, *like.shape[1:]), -np.inf if _keeps_most(name) else 0.0)
