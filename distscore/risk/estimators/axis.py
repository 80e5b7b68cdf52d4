"""The axis along which functions of a report are tabulated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array
from distscore.risk.estimators.cubics import PiecewiseCubics
from distscore.risk.estimators.model import ReportModel

PIECES = 512
CERTAIN = 40.0  # a logit beyond this is taken for certainty

_AT_THE_LIMIT = 1e-5  # in logits; a report of 0.9 may have passed through float32


@dataclass(frozen=True)
class ReportAxis:
    """Maps a report to the position asinh(logit / unit).

    That is fine near ½, where the very averse crowd together, and still reaches 0 and 1. Reports at the ends themselves
    lie beyond `start` and `stop`, and have values of their own.
    """

    unit: float
    start: float
    stop: float
    ends: tuple[float, float]

    @classmethod
    def of(cls, model: ReportModel) -> Self:
        step = 1e-9
        slopes = np.nan_to_num(model.beliefs(np.array([step]))[0, model.weights > 1e-4] / step)
        unit = 1 / float(np.clip(slopes.max(), 1, 1 / step))
        low, high = model.ends.clip(-CERTAIN, CERTAIN)
        margin = min(_AT_THE_LIMIT, (high - low) / 100)
        start, stop = np.arcsinh(np.array([low + margin, high - margin]) / unit).tolist()
        return cls(unit, start, stop, tuple(model.ends))

    def positions(self, reports: Array) -> Array:
        scaled = reports * (1 / self.unit)
        return np.asarray(np.arcsinh(scaled, out=scaled))

    def logits(self, positions: Array) -> Array:
        return np.asarray(self.unit * np.sinh(positions))

    @property
    def points(self) -> Array:
        """The logits at which a function is needed: the lower end, those between, and the upper end."""
        inner = self.logits(PiecewiseCubics.points(self.start, self.stop, PIECES))
        return np.concatenate([self.ends[:1], inner, self.ends[1:]])

    def table(self, values: Array) -> PiecewiseCubics:
        """Tabulate functions from their values, which have a row for each of the `points`."""
        return PiecewiseCubics.through(self.start, self.stop, values[1:-1], values[[0, -1]])
