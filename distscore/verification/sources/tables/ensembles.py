"""Groups rows into ensembles, each of which is one model's forecast of one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, sort_order
from distscore.core.errors import InputError
from distscore.core.rows import Rows
from distscore.verification.sources.tables.rows import RowRuns, mix, spelled_case


@dataclass(frozen=True, eq=False)
class EnsembleRows:
    """Rows in which those of each ensemble lie together."""

    keys: Rows  # of each ensemble
    lengths: Array
    rows: Rows  # whose keys are those of the features
    ascending: Array  # the ensembles in order of their keys
    origins: Array | None = None  # where each row was before, if the rows were moved

    @classmethod
    def of(cls, runs: RowRuns, names: Sequence[str]) -> Self:
        """`names` are the keys of an ensemble. The rows move only if they must, which they seldom do."""
        features = Rows({name: key for name, key in runs.keys.keys.items() if name not in names}, {})
        keys, lengths = Rows({name: runs.keys.keys[name] for name in names}, {}), runs.lengths
        if lengths is not None:
            features = Rows(
                {name: Coded(codes.repeat(lengths), values) for name, (codes, values) in features.keys.items()}, {}
            )
        rows, numbers = Rows(features.keys, runs.arrays), keys.numbers(names)
        order = sort_order(numbers)
        firsts = starts_of_equal(numbers[order])
        if len(firsts) == len(order):
            return cls(keys, np.ones(len(order), np.int64) if lengths is None else lengths, rows, order)
        if lengths is None:
            origins, sizes = order, np.diff(firsts, append=len(order))
        else:
            origins = spread_out((lengths.cumsum() - lengths)[order], lengths[order])
            sizes = np.add.reduceat(lengths[order], firsts)
        return cls(keys.take(order[firsts]), sizes, rows.take(origins), np.arange(len(firsts)), origins)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Array:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @cached_property
    def of_rows(self) -> Array:
        """Each row's ensemble."""
        return np.arange(len(self)).repeat(self.lengths)

    def select(self, is_kept: Array) -> "EnsembleRows":
        """One or more of the ensembles, in the order in which they lie."""
        if is_kept.all():
            return self
        ascending = (is_kept.cumsum() - 1)[self.ascending[is_kept[self.ascending]]]
        first, last = np.flatnonzero(is_kept)[[0, -1]]
        if is_kept[first:last].all():  # as when a chunk's ends cut two ensembles; a slice copies nothing
            rows = self.rows.take(slice(self.starts[first], self.starts[last] + self.lengths[last]))
        else:
            rows = self.rows.take(is_kept.repeat(self.lengths))
        return EnsembleRows(self.keys.take(is_kept), self.lengths[is_kept], rows, ascending)

    def sorted_rows(self, is_kept: Array) -> Rows:
        """Those of some ensembles, each with all its keys, in their order."""
        chosen = self.ascending[is_kept[self.ascending]]
        lengths, rows = self.lengths[chosen], self.rows
        if self.origins is None or len(chosen) < len(self):
            rows = rows.take(spread_out(self.starts[chosen], lengths))
        keys = {name: Coded(codes[chosen].repeat(lengths), values) for name, (codes, values) in self.keys.keys.items()}
        return Rows(keys | dict(rows.keys), rows.arrays)

    def seem_whole(self) -> Array:
        """Which ensembles would have no row beyond these rows, if theirs went on as evenly as they do here.

        This is a guess, and a later stage checks it.
        """
        first, last = self.starts, self.starts + self.lengths - 1
        if self.origins is not None:
            first, last = self.origins[first], self.origins[last]
        gap = (last - first) // np.maximum(self.lengths - 1, 1)
        seem_whole = (self.lengths > 1) & (first - gap >= 0) & (last + gap < len(self.rows))
        is_scattered = 2 * self.lengths[seem_whole].sum() < len(self.rows)
        return np.zeros(len(self), bool) if is_scattered else seem_whole

    def require_distinct_rows(self) -> None:
        members, features = self.rows.arrays["member"], self.rows.numbers(list(self.rows.keys))
        if not self.rows.keys:
            is_in_order = members[1:] > members[:-1]
            is_in_order[self.starts[1:] - 1] = True
            if is_in_order.all():
                return
        digests = mix(mix(features, self.of_rows), members)
        ordered = np.sort(digests)
        suspects = np.flatnonzero(np.isin(digests, ordered[1:][ordered[1:] == ordered[:-1]]))
        seen = set()
        for row in suspects.tolist():
            if (identity := (self.of_rows[row], members[row], features[row])) in seen:
                raise duplicates_error(self.labels_of_row(row), 0)
            seen.add(identity)

    def labels_of_row(self, row: int) -> dict[str, Coded]:
        return {**self.keys.take([self.of_rows[row]]).keys, **self.rows.take([row]).keys}


def starts_of_equal(numbers: Array) -> Array:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))


def spread_out(starts: Array, lengths: Array) -> Array:
    """The positions of some spans, end to end."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths))


def duplicates_error(keys: Mapping[str, Coded], row: int) -> InputError:
    return InputError(
        f"There are duplicate rows for {spelled_case(keys, row)}. Remove them, or add the column that tells them "
        "apart; if that numbers the members, name it with --member-column."
    )


def agreed(values: Array, places: Array, keys: Mapping[str, Coded], noun: str) -> Array:
    """The value at each place, which all of its rows that have one must share. `keys` are those of the places."""
    common = np.full(places.max() + 1, np.nan)
    given = ~np.isnan(values) if np.isnan(values.min()) else slice(None)
    common[places[given]] = values[given]
    expected = common[places]
    if (values == expected).all():
        return common
    with np.errstate(invalid="ignore"):  # the scores refuse an infinite value
        differs = np.abs(values - expected) > 1e-6 * np.abs(values)
    if differs.any():
        row = int(differs.argmax())
        raise InputError(
            f"The rows for {spelled_case(keys, places[row])} hold different {noun}: {values[row]:g} and "
            f"{expected[row]:g}. Add the column that tells these cases apart."
        )
    return common
