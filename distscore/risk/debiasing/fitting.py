"""Fits risk aversion to questions whose probability is known, and tests it on questions that it has not seen.

What is fitted is one multiple of all the coefficients. The estimates are found at a ladder of multiples in one pass
over the reports, and interpolated between its rungs.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.risk.estimators.model import Model
from distscore.risk.forecaster.binary import belief_logits

MOST_QUESTIONS = 5000

_RUNGS = np.arange(19) / 2.5
_FINE = np.linspace(0, _RUNGS[-1], 501)
_FINEST = 0.125  # the rungs are this far apart near zero, in log-odds of shading, and spread geometrically further up


class Fit(NamedTuple):
    multiple: float
    standard_error: float
    held_out: Array  # each question's estimate under the multiple fitted to the others
    is_at_top: bool


@dataclass(frozen=True)
class Ladder:
    unit: float

    @classmethod
    def of(cls, model: Model) -> Self:
        """Scaled by how much the model shades, so that the stake's currency does not matter."""
        mean = model.multiple * model.aversion.moment(1)
        report = np.array([min(1.0, abs(model.ends).max() / 2)])
        unshaded = belief_logits(report, *model.felt(np.array(0.0)))
        return cls(_FINEST * float(report[0] / (belief_logits(report, *model.felt(np.array(mean))) - unshaded)[0]))

    @property
    def multiples(self) -> Array:
        return np.asarray(self.unit * np.sinh(_RUNGS))

    def fit(self, estimates: Array, known: Array) -> Fit:
        """Least squares, with a jackknife over the questions. `estimates` has a row for each rung."""
        squares = (np.einsum("pr,rq->pq", _spline_weights(_FINE), estimates).clip(0, 1) - known) ** 2
        total = squares.sum(axis=1, keepdims=True)
        best, without = _lowest(total)[0], _lowest(total - squares)
        held_out = np.einsum("qr,rq->q", _spline_weights(without), estimates)
        error = self.unit * np.sinh(without).std() * np.sqrt(len(known) - 1)
        return Fit(float(self.unit * np.sinh(best)), float(error), held_out.clip(0, 1), bool(best >= _FINE[-2]))


def tells_aversion(known: Array) -> Array:
    """Everyone reports 0, ½ and 1 truthfully."""
    return np.asarray((known > 0) & (known < 1) & (known != 0.5))


def _spline_weights(places: Array) -> Array:
    """Each rung's weight at each place, in a not-a-knot cubic spline. Importing SciPy's costs more than the fit."""

    def basis(at: Array) -> Array:
        return np.vstack([np.vander(at, 4).T, abs(at - _RUNGS[2:-2, None]) ** 3])

    return np.asarray(np.linalg.solve(basis(_RUNGS), basis(places)).T)


def _lowest(losses: Array) -> Array:
    """Where each column is least: the vertex of the parabola through its lowest point and the neighbours."""
    lowest = losses.argmin(axis=0)
    middle = lowest.clip(1, len(_FINE) - 2)
    before, at, after = (np.take_along_axis(losses, middle[None] + side, axis=0)[0] for side in (-1, 0, 1))
    bend = np.where(before + after > 2 * at, before + after - 2 * at, np.inf)
    return np.asarray(np.where(lowest == middle, middle + (before - after) / (2 * bend), lowest) * _FINE[1])
