"""Labels as numbers, so that rows can be grouped, sorted and looked up by several labels at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, as_text

_LARGEST_NUMBER = 2**62


class Coded(NamedTuple):
    """Labels as positions among their distinct values."""

    codes: Array  # of any shape
    values: Array  # ascending, with NaN or NaT last; text has a fixed width

    @classmethod
    def of(cls, labels: Array) -> Self:
        labels = as_text(labels) if labels.dtype.kind in "OST" else labels
        values, codes = np.unique(labels, return_inverse=True)
        return cls(codes.reshape(labels.shape), values)

    @property
    def labels(self) -> Array:
        return np.asarray(self.values[self.codes])

    def take(self, index: Any) -> "Coded":
        return Coded(self.codes[index], self.values)

    def compacted(self) -> "Coded":
        """Without the values that no code stands for."""
        is_used = np.zeros(len(self.values), bool)
        is_used[self.codes] = True
        return self if is_used.all() else Coded(np.asarray((is_used.cumsum() - 1)[self.codes]), self.values[is_used])

    def recoded(self, new_values: Array) -> "Coded":
        """With each value replaced by a new one. Those that become equal share a code."""
        new = Coded.of(new_values)
        return Coded(np.asarray(new.codes[self.codes]), new.values)


def concatenate_coded(parts: Sequence[Coded]) -> Coded:
    values = np.unique(np.concatenate([part.values for part in parts]))
    return Coded(np.concatenate([values.searchsorted(part.values)[part.codes] for part in parts]), values)


def positions_in(ascending: Array, wanted: Array) -> Array:
    """Where each wanted label is, or -1. NaN matches NaN."""
    if not len(ascending):
        return np.full(wanted.shape, -1)
    found = np.minimum(ascending.searchsorted(wanted), len(ascending) - 1)
    is_equal = (ascending[found] == wanted) | ((wanted != wanted) & (ascending[found] != ascending[found]))
    return np.where(is_equal, found, -1)


def row_numbers(columns: Sequence[tuple[Array, Any]]) -> Array:
    """A number for each row of some columns, which sorts as the rows do. A column is its codes, and the values."""
    numbers, bound = np.zeros((), np.int64), 1
    for codes, values in columns:
        if bound * len(values) > _LARGEST_NUMBER:
            numbers, examples = ranked(numbers)
            bound = len(examples)
        numbers, bound = numbers * len(values) + codes, bound * len(values)
    return np.asarray(numbers)


def ranked(numbers: Array) -> tuple[Array, Array]:
    """Each number's rank among the distinct ones, and a flat index at which each rank occurs. Negative ones get -1."""
    flat = np.maximum(numbers.ravel(), -1) + 1
    if (bound := int(flat.max(initial=0)) + 1) <= 4 * len(flat) + 1024:  # counting is then faster than sorting
        is_present = np.zeros(bound, bool)
        is_present[flat] = is_present[0] = True
        ranks = (is_present.cumsum() - 2)[flat]
    else:
        distinct, ranks = np.unique(flat, return_inverse=True)
        ranks -= int(distinct[0] == 0)
    examples = np.empty(ranks.max(initial=-1) + 2, np.int64)  # the last is for the negative numbers
    examples[ranks] = np.arange(len(ranks))
    return ranks.reshape(numbers.shape), examples[:-1]


def distinct_rows(columns: Sequence[Coded], is_kept: Array | None = None) -> tuple[Array, tuple[Coded, ...]]:
    """Each row's rank among the distinct rows that are kept, or -1; and those rows. The arrays broadcast together."""
    numbers = row_numbers(columns)
    ranks, examples = ranked(numbers if is_kept is None else np.where(is_kept, numbers, -1))
    rows = (Coded(np.broadcast_to(codes, ranks.shape).flat[examples], values) for codes, values in columns)
    return ranks, tuple(column.compacted() for column in rows)


class RowIndex(NamedTuple):
    """Finds rows among distinct, ascending ones, a column at a time, so that no number can overflow."""

    values: Sequence[Array]  # of each column
    prefixes: Sequence[Array]  # for each column, the ascending numbers of the rows' prefixes that end with it

    @classmethod
    def of(cls, columns: Sequence[Coded]) -> Self:
        ranks, prefixes = np.zeros((), np.int64), []
        for codes, values in columns:
            numbers = ranks * len(values) + codes
            ranks, examples = ranked(numbers)
            prefixes.append(numbers[examples])
        return cls([column.values for column in columns], prefixes)

    def find(self, columns: Sequence[Coded]) -> Array:
        """The position of each row, or -1. The columns' codes broadcast together."""
        ranks = np.zeros((), np.int64)
        for column, values, prefixes in zip(columns, self.values, self.prefixes, strict=True):
            codes = positions_in(values, column.values)[column.codes]
            numbers = np.where((ranks < 0) | (codes < 0), -1, ranks * len(values) + codes)
            has_no_gap = len(prefixes) and prefixes[-1] == len(prefixes) - 1  # as on a grid
            ranks = np.where(numbers < len(prefixes), numbers, -1) if has_no_gap else positions_in(prefixes, numbers)
        return ranks
