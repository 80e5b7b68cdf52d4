"""Rows that have coded labels and arrays of values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, concatenate_coded, row_numbers


@dataclass(frozen=True)
class Rows:
    keys: Mapping[str, Coded]
    arrays: Mapping[str, Array]  # whose first axis is that of the rows

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())).codes if self.keys else next(iter(self.arrays.values())))

    def take(self, rows: Any) -> "Rows":
        keys = {name: key.take(rows) for name, key in self.keys.items()}
        return Rows(keys, {name: array[rows] for name, array in self.arrays.items()})

    def numbers(self, names: Sequence[str]) -> Array:
        """A number for each row, which is equal and sorts as these keys are and do."""
        return np.broadcast_to(row_numbers([self.keys[name] for name in names]), len(self))


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    keys = {name: concatenate_coded([part.keys[name] for part in parts]) for name in parts[0].keys}
    return Rows(keys, {name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays})
