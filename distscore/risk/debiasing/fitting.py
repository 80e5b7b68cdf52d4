"""Fits risk aversion to questions whose probability is known, and tests it on questions that it has not seen.

What is fitted is one multiple of all the coefficients. The estimates are found at a grid of multiples in one pass
over the reports, and interpolated by a spline with a knot at each.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.risk.estimators.model import ReportModel
from distscore.risk.forecaster.binary import belief_logits

MOST_QUESTIONS = 5000

_KNOTS = np.arange(19) / 2.5
_FINE = np.linspace(0, _KNOTS[-1], 501)
_FINEST = 0.125  # the knots are this far apart near zero, in log-odds of shading, and spread geometrically further up


class AversionFit(NamedTuple):
    multiple: float
    standard_error: float
    held_out: Array  # each question's estimate under the multiple fitted to the others
    is_at_limit: bool


@dataclass(frozen=True)
class MultipleGrid:
    """The multiples of the risk aversion at which the estimates are found."""

    unit: float

    @classmethod
    def of(cls, model: ReportModel) -> Self:
        """Scale the grid by how much the model shades, so that the stake's currency does not matter."""
        mean = model.multiple * model.aversion.moment(1)
        report = np.array([min(1.0, abs(model.ends).max() / 2)])
        unshaded = belief_logits(report, *model.incentives(np.array(0.0)))
        shading = belief_logits(report, *model.incentives(np.array(mean))) - unshaded
        return cls(_FINEST * float(report[0] / shading[0]))

    @property
    def multiples(self) -> Array:
        return np.asarray(self.unit * np.sinh(_KNOTS))

    def fit(self, estimates: Array, known: Array) -> AversionFit:
        """Fit by least squares, with a jackknife over the questions. `estimates` has a row for each multiple."""
        squares = (np.einsum("pr,rq->pq", _spline_weights(_FINE), estimates).clip(0, 1) - known) ** 2
        total = squares.sum(axis=1, keepdims=True)
        best = _locate_minima(total)[0]
        without = _locate_minima(total - squares)  # leaving out each question in turn
        held_out = np.einsum("qr,rq->q", _spline_weights(without), estimates)
        error = self.unit * np.sinh(without).std() * np.sqrt(len(known) - 1)
        return AversionFit(float(self.unit * np.sinh(best)), float(error), held_out.clip(0, 1), bool(best >= _FINE[-2]))


def reveals_aversion(known: Array) -> Array:
    """Which known probabilities say anything about risk aversion. Everyone reports 0, ½ and 1 truthfully."""
    return np.asarray((known > 0) & (known < 1) & (known != 0.5))


def _spline_weights(places: Array) -> Array:
    """Each knot's weight at each place, in a not-a-knot cubic spline. Importing SciPy's costs more than the fit."""

    def basis(at: Array) -> Array:
        return np.vstack([np.vander(at, 4).T, abs(at - _KNOTS[2:-2, None]) ** 3])

    return np.asarray(np.linalg.solve(basis(_KNOTS), basis(places)).T)


def _locate_minima(losses: Array) -> Array:
    """Where each column is least: the vertex of the parabola through its lowest point and the neighbours."""
    lowest = losses.argmin(axis=0)
    middle = lowest.clip(1, len(_FINE) - 2)
    columns = np.arange(losses.shape[1])
    before = losses[middle - 1, columns]
    at = losses[middle, columns]
    after = losses[middle + 1, columns]
    bend = np.where(before + after > 2 * at, before + after - 2 * at, np.inf)
    return np.asarray(np.where(lowest == middle, middle + (before - after) / (2 * bend), lowest) * _FINE[1])
