"""Fits a function h of the report whose expectation is a given function f of the belief, whatever the belief.

h is a first guess plus a spline, and minimises the mean over beliefs of bias² + variance / N. So its bias vanishes
as the number of forecasters N grows, and at small N it is no noisier than it need be.
"""

import numpy as np

from distscore.core.arrays import Array
from distscore.risk.estimators.axis import PIECES, ReportAxis
from distscore.risk.estimators.model import ReportModel
from distscore.risk.forecaster.binary import expit

_PIECES_PER_KNOT = 4
_BELIEFS = 401
_NOISE_CELLS = 384
_TAIL_WEIGHT = 0.05
_STIFFNESS = 1e-3


class Calibration:
    """The part of the fit that depends on neither N nor f. Functions of the report are known at the axis's points."""

    def __init__(self, model: ReportModel) -> None:
        self.model = model
        self.axis = ReportAxis.of(model)
        self.beliefs, self.prior = _belief_grid()
        self._reports = self._locate(model.reports(self.beliefs))
        self._blur = self._noise_and_rounding()
        self.chances = self._add_noise_and_rounding(
            _scatter(self._reports, model.weights)
        )  # of each point, for each belief
        self._basis = self._spline_basis()
        self._means = self.chances @ self._basis
        self._marginal = self.prior @ self.chances
        self._gram_of_means = self._means.T * self.prior @ self._means
        self._gram_of_basis = self._basis.T * self._marginal @ self._basis

    def fit(self, guess: Array, wanted: Array, forecasters: int) -> Array:
        """Correct guesses at h, so that their expectations come close to the wanted functions.

        Columns are functions: `guess` has a row for each point, and `wanted` for each of the `beliefs`.
        """
        share = 1 / forecasters
        means = self.chances @ guess
        stiffness = _STIFFNESS * max(share, 1e-9) * self._roughness_penalty()
        normal = (1 - share) * self._gram_of_means + share * self._gram_of_basis + stiffness
        pull = self._means.T * self.prior @ (wanted - (1 - share) * means)
        pull -= share * self._basis.T * self._marginal @ guess
        return np.asarray(guess + self._basis @ np.linalg.solve(normal, pull))

    def bias_allowance(self, fitted: Array, wanted: Array) -> Array:
        """The bias that a report at each point may hide, where many beliefs give one report and no fit can help."""
        bias = abs(self.chances @ fitted - wanted)
        allowance = np.zeros(len(fitted))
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
        if self._blur is not None:
            chances, places = self._blur
            values = chances @ _interpolate(places, values)
        return np.asarray(_interpolate(self._reports, values) @ weights)

    def _locate(self, reports: Array) -> tuple[Array, Array]:
        """Each report's place among the points: the one below, and how far it is towards the next."""
        axis = self.axis
        last = 3 * PIECES
        places = (axis.positions(reports) - axis.start) * (last / (axis.stop - axis.start))
        places = np.where(places < 0, 0, np.where(places >= last, last + 2, places + 1))
        below = np.minimum(places.astype(np.intp), last + 1)
        return below, places - below

    def _noise_and_rounding(self) -> tuple[Array, tuple[Array, Array]] | None:
        """Each point's chance of being seen as each possible report, and where those lie among the points."""
        if not (self.model.noise or self.model.rounding):
            return None
        grid = self.axis.logits(np.linspace(self.axis.start, self.axis.stop, _NOISE_CELLS + 1))
        seen, chances = self.model.blur(self.axis.points, grid)
        return chances, self._locate(seen)

    def _add_noise_and_rounding(self, chances: Array) -> Array:
        """Turn the chances of each point before noise and rounding into those after."""
        if self._blur is None:
            return chances
        transitions, (below, fraction) = self._blur
        places = np.broadcast_to(below, (len(chances), len(below))), fraction
        return _scatter(places, chances @ transitions)

    def _spline_basis(self) -> Array:
        """Cubic B-splines, and where reports can pile up at an end, a value for each. Otherwise the ends are pinned."""
        knots = PIECES // _PIECES_PER_KNOT
        distance = abs(np.linspace(0, knots, 3 * PIECES + 1)[:, None] - np.arange(-1, knots + 2))
        outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
        basis = np.pad((outer * outer * outer - 4 * inner * inner * inner) / 6, 1)
        if self.model.censors:
            basis[0, 0] = basis[-1, -1] = 1
        return basis

    def _roughness_penalty(self) -> Array:
        """A penalty on second differences, which settles the spline where no report falls."""
        size = self._basis.shape[1]
        bends = np.diff(np.eye(size)[1:-1], 2, axis=0)
        return np.asarray((bends.T @ bends + 1e-3 * np.eye(size)) / size)


def _belief_grid() -> tuple[Array, Array]:
    """The logits of the beliefs over which the fit averages, and their weights.

    They are uniform in probability, plus enough near 0 and 1 to remove the bias there as N grows.
    """
    steps = np.linspace(-1, 1, _BELIEFS) * np.arcsinh(37)
    logits = np.sinh(steps)
    uniform = expit(logits) * expit(-logits) * np.cosh(steps)
    weights = uniform / uniform.sum() + _TAIL_WEIGHT / _BELIEFS
    return np.concatenate([[-np.inf], logits, [np.inf]]), np.pad(weights, 1, mode="edge")


def _scatter(places: tuple[Array, Array], weights: Array) -> Array:
    """For each row of places, share its weights among the neighbouring points."""
    below, fraction = places
    width = 3 * PIECES + 3
    size = width * len(below)
    flat = (below + width * np.arange(len(below))[:, None]).ravel()
    lower = np.bincount(flat, (weights * (1 - fraction)).ravel(), size)
    upper = np.bincount(flat + 1, (weights * fraction).ravel(), size)
    return np.asarray((lower + upper).reshape(-1, width))


def _interpolate(places: tuple[Array, Array], values: Array) -> Array:
    below, fraction = places
    return np.asarray(values[below] * (1 - fraction) + values[below + 1] * fraction)
