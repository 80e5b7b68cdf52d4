"""Labels as numbers, so that rows can be grouped, sorted and looked up by several labels at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, as_text, narrowest_integers

_LARGEST_NUMBER = 2**62


class Coded(NamedTuple):
    """Labels as positions among their distinct values."""

    codes: Array  # of any shape
    values: Array  # ascending, with NaN or NaT last; text has a fixed width

    @classmethod
    def of(cls, labels: Array) -> Self:
        """Objects become text, unless they are dates."""
        are_dates = labels.dtype == object and labels.size and hasattr(labels.flat[0], "month")
        if labels.dtype.kind in "OST" and not are_dates:
            labels = as_text(labels)
        if labels.dtype.kind == "i" and labels.size and int(labels.max()) - int(labels.min()) < _LARGEST_NUMBER:
            codes, examples = ranked(labels.astype(np.int64, copy=False) - labels.min())
            return cls(codes, labels.flat[examples])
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
        return self if is_used.all() else self._mapped(is_used.cumsum() - 1, self.values[is_used])

    def recoded(self, new_values: Array) -> "Coded":
        """With each value replaced by a new one. Those that become equal share a code."""
        new = Coded.of(new_values)
        return self._mapped(new.codes, new.values)

    def among(self, values: Array) -> "Coded":
        """As positions among other ascending values, which include its own."""
        is_same = len(values) == len(self.values)
        return Coded(self.codes, values) if is_same else self._mapped(values.searchsorted(self.values), values)

    def follows(self, places: Array) -> bool:
        """Whether all the labels at each of some numbered places are the same."""
        places = np.broadcast_to(places, self.codes.shape)
        last = np.empty(places.max() + 1, self.codes.dtype)
        last[places] = self.codes
        return bool((last[places] == self.codes).all())

    def _mapped(self, new_codes: Array, values: Array) -> "Coded":
        return Coded(np.asarray(narrowest_integers(new_codes).take(self.codes)), values)


def concatenate_coded(parts: Sequence[Coded]) -> Coded:
    every = Coded.of(np.concatenate([part.values for part in parts]))
    new_codes = np.split(narrowest_integers(every.codes), np.cumsum([len(part.values) for part in parts])[:-1])
    codes = [new.take(part.codes) for new, part in zip(new_codes, parts, strict=True)]
    return Coded(np.concatenate(codes), every.values)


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
        numbers, bound = numbers * np.int64(len(values)) + codes, bound * len(values)
    return np.asarray(numbers)


def ranked(numbers: Array) -> tuple[Array, Array]:
    """Each number's rank among the distinct ones, and a flat index at which each rank occurs. Negative ones get -1."""
    flat = np.maximum(numbers.ravel(), -1, dtype=np.int64) + 1
    if (bound := int(flat.max(initial=0)) + 1) <= 4 * len(flat) + 1024:  # counting is then faster than sorting
        is_present = np.zeros(bound, bool)
        is_present[flat] = is_present[0] = True
        ranks = (is_present.cumsum() - 2)[flat]
    else:
        order = sort_order(flat)
        ranks = np.empty_like(order)
        ranks[order] = np.cumsum(np.diff(flat[order], prepend=0) != 0) - 1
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


def sort_order(numbers: Array) -> Array:
    """A stable `argsort` of numbers from 0 up. Sorting them with their positions attached is several times faster."""
    position_bits = len(numbers).bit_length()
    if int(numbers.max(initial=0)).bit_length() + position_bits > 63:
        return numbers.argsort(kind="stable")
    packed = numbers.astype(np.int64) << position_bits
    packed |= np.arange(len(numbers))
    packed.sort()
    packed &= (1 << position_bits) - 1
    return packed
