"""Totals for only those groups that some work touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, concatenate_coded, distinct_rows, positions_in


@dataclass(frozen=True)
class GroupedTotals:
    """Each array has a row for each group. Groups go by their labels, so totals keep their meaning as others appear."""

    keys: Sequence[Coded]  # the groups' labels along each dimension; the groups are distinct, and ascend
    sums: Mapping[str, Array]
    maxima: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter({**self.sums, **self.maxima}.values())))

    def merged(self, other: "GroupedTotals") -> "GroupedTotals":
        if not (len(self) and len(other)):
            return self if len(self) else other
        keys = self.keys
        mine: Array | slice = slice(None)
        theirs: Array | slice = slice(None)
        if not all(map(_are_equal, self.keys, other.keys)):
            places, keys = distinct_rows([concatenate_coded(pair) for pair in zip(self.keys, other.keys, strict=True)])
            mine, theirs = places[: len(self)], places[len(self) :]
        count = len(keys[0].codes) if keys else 1

        def combined(reduce: np.ufunc, blank: float, first: Array, second: Array) -> Array:
            total = np.full((count, *first.shape[1:]), blank)
            total[mine] = first
            total[theirs] = reduce(total[theirs], second)
            return total

        return GroupedTotals(
            keys,
            {name: combined(np.add, 0.0, own, other.sums[name]) for name, own in self.sums.items()},
            {name: combined(np.maximum, -np.inf, own, other.maxima[name]) for name, own in self.maxima.items()},
        )

    def dense(self, name: str, axes: Sequence[Array]) -> Array:
        """One of the totals for every combination of some labels, which may be in any order and must cover the keys."""
        cells = np.zeros(len(self), np.int64)
        for (codes, values), labels in zip(self.keys, axes, strict=True):
            order = labels.argsort()
            found = positions_in(labels[order], values)
            assert (found >= 0).all()
            cells = cells * len(labels) + order[found][codes]
        totals, blank = (self.sums[name], 0.0) if name in self.sums else (self.maxima[name], -np.inf)
        shape = tuple(map(len, axes))
        dense = np.full((prod(shape), *totals.shape[1:]), blank)
        dense[cells] = totals
        return dense.reshape(shape + totals.shape[1:])

    def to_arrays(self, prefix: str = "") -> dict[str, Array]:
        """As a unit returns them. The prefix sets them apart from whatever else it returns."""
        arrays = {f"{prefix}sum {name}": totals for name, totals in self.sums.items()}
        arrays |= {f"{prefix}max {name}": totals for name, totals in self.maxima.items()}
        for axis, key in enumerate(self.keys):
            arrays |= {f"{prefix}codes {axis}": key.codes, f"{prefix}values {axis}": key.values}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str = "") -> Self:
        codes, values, sums, maxima = (
            with_prefix(arrays, f"{prefix}{word} ") for word in ("codes", "values", "sum", "max")
        )
        return cls([Coded(codes[axis], values[axis]) for axis in codes], sums, maxima)


def with_prefix(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays whose names start with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def ratio(numerator: Array, denominator: Array) -> Array:
    """NaN where both are zero, with no warning."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(numerator / denominator)


def _are_equal(first: Coded, second: Coded) -> bool:
    return np.array_equal(first.values, second.values) and np.array_equal(first.codes, second.codes)
