"""A state that holds totals for only those cells of a result that a unit touched.

A *ledger* is an ascending array "NAME" of cells' numbers, and arrays "NAME.COLUMN" with a row for each. Columns add,
except that those whose names start with "most" keep the larger value.
"""

from math import prod

import numpy as np

from distscore.arrays import Array
from distscore.engine.plan import State


def cells_of(keys: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The distinct keys from 0 up, and each case's place among them, or -1. `keys` broadcasts to `shape`."""
    distinct, places = np.unique(keys, return_inverse=True)
    unwanted = int(np.searchsorted(distinct, 0))
    return distinct[unwanted:], flat(np.maximum(places.reshape(keys.shape) - unwanted, -1), shape)


def flat(values: Array, shape: tuple[int, ...]) -> Array:
    """A value for each case, in an array of its own."""
    return np.broadcast_to(values, shape).flatten()


def merged(earlier: State, later: State) -> State:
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


def dense(state: State, name: str, shape: tuple[int, ...]) -> Array:
    """A column with a row for every cell, in the shape of the cells."""
    column = _blank(name, prod(shape), state[name])
    column[state[name.partition(".")[0]]] = state[name]
    return column.reshape(shape + column.shape[1:])


def _keeps_most(name: str) -> bool:
    return name.partition(".")[2].startswith("most")


def _blank(name: str, cells: int, like: Array) -> Array:
    return np.full((cells, *like.shape[1:]), -np.inf if _keeps_most(name) else 0.0)
