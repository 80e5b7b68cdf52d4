"""Fits a function h of the report whose expectation is a given function f of the belief, whatever the belief.

h is a first guess plus a spline, and minimises the mean over beliefs of bias² + variance / N. So its bias vanishes
as the number of forecasters N grows, and at small N it is no noisier than it need be.
"""

import numpy as np

from distscore.core.arrays import Array
from distscore.risk.estimators.axis import PIECES, Axis
from distscore.risk.estimators.model import Model
from distscore.risk.forecaster.binary import expit

_PIECES_PER_KNOT = 4
_BELIEFS = 401
_NOISE_CELLS = 384
_TAIL_WEIGHT = 0.05
_STIFFNESS = 1e-3


class Calibration:
    """The part of the fit that depends on neither N nor f. Functions of the report are known at the axis's points."""

    def __init__(self, model: Model, axis: Axis) -> None:
        self.model, self.axis = model, axis
        self.beliefs, self.prior = _beliefs()
        self._reports = self._spread(model.reports(self.beliefs))
        self._blur = self._blurring()
        self.chances = self._seen(_scattered(self._reports, model.weights))  # of each point, for each belief
        self._basis = self._splines()
        self._means = self.chances @ self._basis
        self._marginal = self.prior @ self.chances
        self._of_means = self._means.T * self.prior @ self._means
        self._of_squares = self._basis.T * self._marginal @ self._basis

    def fitted(self, guess: Array, wanted: Array, forecasters: int) -> Array:
        """Columns are functions: `guess` has a row for each point, and `wanted` for each of the `beliefs`."""
        share, means = 1 / forecasters, self.chances @ guess
        stiffness = _STIFFNESS * max(share, 1e-9) * self._roughness()
        normal = (1 - share) * self._of_means + share * self._of_squares + stiffness
        pull = self._means.T * self.prior @ (wanted - (1 - share) * means)
        pull -= share * self._basis.T * self._marginal @ guess
        return np.asarray(guess + self._basis @ np.linalg.solve(normal, pull))

    def allowance(self, fitted: Array, wanted: Array) -> Array:
        """The bias that a report at each point may hide, where many beliefs give one report and no fit can help."""
        bias, allowance = abs(self.chances @ fitted - wanted), np.zeros(len(fitted))
        if self.model.rounding:  # across a step the bias runs evenly from nothing to twice its mean
            seen = np.flatnonzero(self._marginal > 1e-12)
            mean = (self.prior * bias @ self.chances)[seen] / self._marginal[seen]
            allowance = 2 * np.interp(np.arange(len(fitted)), seen, mean)
        if self.model.censors:  # the worst among the beliefs that often lead to an end
            piled = self.chances[:, [0, -1]]
            allowance[[0, -1]] = np.where(piled > 0.1, bias[:, None] / np.maximum(piled, 0.1), 0).max(axis=0)
        return allowance

    def contrasts(self, values: Array, weights: Array) -> Array:
        """For each belief, the expectation of a function under other weights for the coefficients, one set a column."""
        expected = values if self._blur is None else self._blur[0] @ _interpolated(self._blur[1], values)
        return np.asarray(_interpolated(self._reports, expected) @ weights)

    def _spread(self, reports: Array) -> tuple[Array, Array]:
        """Each report's place among the points: the one below, and how far it is towards the next."""
        axis, last = self.axis, 3 * PIECES
        places = (axis.positions(reports) - axis.start) * (last / (axis.stop - axis.start))
        places = np.where(places < 0, 0, np.where(places >= last, last + 2, places + 1))
        below = np.minimum(places.astype(np.intp), last + 1)
        return below, places - below

    def _blurring(self) -> tuple[Array, tuple[Array, Array]] | None:
        if not (self.model.noise or self.model.rounding):
            return None
        grid = self.axis.logits(np.linspace(self.axis.start, self.axis.stop, _NOISE_CELLS + 1))
        seen, chances = self.model.blur(self.axis.points, grid)
        return chances, self._spread(seen)

    def _seen(self, chances: Array) -> Array:
        """From the chances of each point before noise and rounding, to those after."""
        if self._blur is None:
            return chances
        below, fraction = self._blur[1]
        return _scattered((np.broadcast_to(below, (len(chances), len(below))), fraction), chances @ self._blur[0])

    def _splines(self) -> Array:
        """Cubic B-splines, and where reports can pile up at an end, a value for each. Otherwise the ends are pinned."""
        knots = PIECES // _PIECES_PER_KNOT
        distance = abs(np.linspace(0, knots, 3 * PIECES + 1)[:, None] - np.arange(-1, knots + 2))
        outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
        basis = np.pad((outer * outer * outer - 4 * inner * inner * inner) / 6, 1)
        basis[0, 0] = basis[-1, -1] = self.model.censors
        return basis

    def _roughness(self) -> Array:
        """Settles the spline where no report falls."""
        size = self._basis.shape[1]
        bends = np.diff(np.eye(size)[1:-1], 2, axis=0)
        return np.asarray((bends.T @ bends + 1e-3 * np.eye(size)) / size)


def _beliefs() -> tuple[Array, Array]:
    """Logits and weights: uniform in probability, plus enough near 0 and 1 to remove the bias there as N grows."""
    steps = np.linspace(-1, 1, _BELIEFS) * np.arcsinh(37)
    logits = np.sinh(steps)
    uniform = expit(logits) * expit(-logits) * np.cosh(steps)
    weights = uniform / uniform.sum() + _TAIL_WEIGHT / _BELIEFS
    return np.concatenate([[-np.inf], logits, [np.inf]]), np.pad(weights, 1, mode="edge")


def _scattered(places: tuple[Array, Array], weights: Array) -> Array:
    """For each row of places, its weights shared among the neighbouring points."""
    (below, fraction), width = places, 3 * PIECES + 3
    flat, size = (below + width * np.arange(len(below))[:, None]).ravel(), width * len(below)
    lower, upper = (
        np.bincount(flat + up, (weights * share).ravel(), size) for up, share in enumerate([1 - fraction, fraction])
    )
    return np.asarray((lower + upper).reshape(-1, width))


def _interpolated(places: tuple[Array, Array], values: Array) -> Array:
    below, fraction = places
    return np.asarray(values[below] * (1 - fraction) + values[below + 1] * fraction)
