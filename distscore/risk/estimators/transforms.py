"""Each estimator of a mean belief is the average of some function of one report. This module tabulates them."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, TypeAlias, get_args

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import whole_number
from distscore.core.errors import InputError, require_choice
from distscore.core.threads import one_blas_thread
from distscore.risk.estimators.axis import Axis
from distscore.risk.estimators.calibration import Calibration
from distscore.risk.estimators.cubics import Cubics
from distscore.risk.estimators.intervals import Estimates, estimates
from distscore.risk.estimators.laws import Law, aversion_law
from distscore.risk.estimators.model import Model, Moment, of_moment
from distscore.risk.forecaster.binary import logit
from distscore.risk.forecaster.rules import Quadratic
from distscore.risk.forecaster.utilities import CARA

Method: TypeAlias = Literal["calibrated", "plug-in", "naive"]

_DEGREE = 4


@dataclass(frozen=True)
class Transform:
    """Its functions are those that `intervals.estimates` needs the sums of."""

    axis: Axis
    table: Cubics

    def __call__(self, logits: Array) -> Array:
        return self.table(self.axis.positions(logits))


@dataclass(frozen=True)
class Estimator:
    model: Model
    method: Method = "calibrated"
    moment: Moment = 1

    def __post_init__(self) -> None:
        require_choice("method", self.method, get_args(Method))
        if not callable(self.moment):
            whole_number("The moment", self.moment, 1, 100)

    def transform(self, forecasters: int) -> Transform:
        """Sizes are rounded to powers of two, so that similar groups share a fit."""
        is_fitted = self.method == "calibrated" and not self.model.is_invertible
        return _transform(self, int(size_class(np.array(forecasters))) if is_fitted else 0)

    def estimates(self, sums: Array, level: float, fitted: tuple[int, Array] | None = None) -> Estimates:
        """`fitted` is the number of questions to which risk aversion was fitted, and the variance that this adds."""
        return estimates(sums, level, _range_of(self.moment), *(fitted or (self.measured,)))

    @property
    def measured(self) -> int:
        return 0 if self.method == "naive" else self.model.aversion.measured


def size_class(forecasters: Array) -> Array:
    return np.asarray(2 ** np.rint(np.log2(np.maximum(forecasters, 1))), np.int64)


def plug_in_weights(model: Model) -> Array:
    """From the value implied under each coefficient to the plug-in's functions: mean, no allowance, contrasts."""
    return np.column_stack([model.weights, 0 * model.weights, (1 - model.honest) * _contrasts(model.aversion)])


@lru_cache(256)
def _contrasts(aversion: Law) -> Array:
    """Weights for the coefficients, a set in each column, that split a smooth function's variance into squares.

    They come from orthonormal polynomials. The variance of a mean over measured values is that over their number.
    """
    values, weights = aversion.nodes
    roots, bounded = np.sqrt(weights)[:, None], values / (values + max(weights @ values, 1e-300))
    polynomials = np.linalg.qr(roots * np.vander(bounded - weights @ bounded, _DEGREE + 1, increasing=True))[0]
    return np.asarray(np.pad((roots * polynomials)[:, 1:], [(0, 1), (0, _DEGREE + 1 - polynomials.shape[1])]))


@lru_cache(16)
def _calibration(model: Model) -> Calibration:
    return Calibration(model, Axis.of(model))


@lru_cache(64)
def _range_of(moment: Moment) -> tuple[float, float]:
    values = of_moment(moment, logit(np.linspace(0, 1, 4097)))
    if values.shape != (4097,) or not np.isfinite(values).all():
        raise InputError("A moment that is a function must give a finite value for each belief from 0 to 1.")
    return float(values.min()), float(values.max())


@lru_cache(64)
def _plug_in(model: Model, moment: Moment) -> tuple[Axis, Array]:
    axis = Axis.of(model)
    implied = np.concatenate([of_moment(moment, model.beliefs(part)) for part in np.array_split(axis.points, 16)])
    # About the report's own value, so that certainty stays exact however the weights round.
    functions = (implied - implied[:, -1:]) @ plug_in_weights(model)
    functions[:, 0] += implied[:, -1]
    return axis, functions


@lru_cache(1024)
def _transform(estimator: Estimator, forecasters: int) -> Transform:
    model, moment = estimator.model, estimator.moment
    _range_of(moment)
    with one_blas_thread():  # or the bits would depend on who first asked
        axis, functions = _plug_in(model if estimator.method != "naive" else _truthful(), moment)
        if forecasters:
            functions = _calibrated(estimator, functions[:, :1], forecasters)
        count = (
            functions.shape[1] if estimator.measured else 2 if forecasters and (model.censors or model.rounding) else 1
        )
        return Transform(axis, axis.table(functions[:, :count]))


@cache
def _truthful() -> Model:
    return Model(Quadratic(), CARA, aversion_law(0), honest=1)


def _calibrated(estimator: Estimator, guess: Array, forecasters: int) -> Array:
    model, calibration = estimator.model, _calibration(estimator.model)
    wanted = of_moment(estimator.moment, calibration.beliefs)[:, None]
    fitted = calibration.fitted(guess, wanted, forecasters)
    functions = [fitted, calibration.allowance(fitted[:, 0], wanted[:, 0])[:, None]]
    if estimator.measured:
        shifts = calibration.contrasts(fitted[:, 0], plug_in_weights(model)[:, 2:])
        functions.append(calibration.fitted(np.zeros((len(fitted), _DEGREE)), shifts, forecasters))
    return np.hstack(functions)
