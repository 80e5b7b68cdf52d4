"""Functions tabulated as cubics on equal pieces, which cost a nanosecond or two however costly the original."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array

_FROM_THIRDS = np.linalg.inv(np.vander(np.linspace(0, 1, 4), increasing=True))


@dataclass(frozen=True)
class PiecewiseCubics:
    start: float
    stop: float
    pieces: Array  # (2 + pieces, functions, powers): the first and the last are the constants beyond the ends

    @staticmethod
    def points(start: float, stop: float, pieces: int) -> Array:
        """The points at which `through` needs the functions' values."""
        return np.linspace(start, stop, 3 * pieces + 1)

    @classmethod
    def through(cls, start: float, stop: float, values: Array, beyond: Array) -> Self:
        """Interpolate functions, which are the columns of `values` and `beyond`.

        `values` has a row for each of the `points`, and `beyond` has one for each end.
        """
        thirds = np.lib.stride_tricks.sliding_window_view(values, 4, axis=0)[::3]
        pieces = np.zeros((len(thirds) + 2, values.shape[1], 4))
        pieces[1:-1] = thirds @ _FROM_THIRDS.T
        pieces[[0, -1], :, 0] = beyond
        return cls(start, stop, pieces)

    @property
    def functions(self) -> int:
        return int(self.pieces.shape[1])

    def __call__(self, points: Array) -> Array:
        """Evaluate at a flat array of points. The result has a row for each function."""
        from distscore.risk.estimators.cubics_loop import evaluate

        values = np.empty((self.functions, len(points)))
        density = (len(self.pieces) - 2) / (self.stop - self.start)
        evaluate(self.pieces, self.start, density, np.ascontiguousarray(points), values)
        return values
