"""Each estimator of a mean belief is the average of some function of one report. This module tabulates them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import whole_number
from distscore.core.errors import InputError, require_choice
from distscore.core.threads import one_blas_thread
from distscore.risk.estimators.axis import ReportAxis
from distscore.risk.estimators.calibration import Calibration
from distscore.risk.estimators.cubics import PiecewiseCubics
from distscore.risk.estimators.distributions import PopulationDistribution, as_aversion_distribution
from distscore.risk.estimators.intervals import Estimates, estimate_from_sums
from distscore.risk.estimators.model import Moment, ReportModel, apply_moment
from distscore.risk.forecaster.binary import logit
from distscore.risk.forecaster.rules import Quadratic
from distscore.risk.forecaster.utilities import CARA

Method: TypeAlias = Literal["calibrated", "plug-in", "naive"]

_DEGREE = 4


@dataclass(frozen=True)
class Transform:
    """An estimator's tabulated functions of a report: those whose sums `estimate_from_sums` takes."""

    axis: ReportAxis
    table: PiecewiseCubics

    def __call__(self, logits: Array) -> Array:
        return self.table(self.axis.positions(logits))


@dataclass(frozen=True)
class Estimator:
    """A way to estimate the mean of some moment of the beliefs, in a population that reports as modelled."""

    model: ReportModel
    method: Method = "calibrated"
    moment: Moment = 1

    def __post_init__(self) -> None:
        require_choice("method", self.method, get_args(Method))
        if not callable(self.moment):
            whole_number("The moment", self.moment, 1, 100)

    def calibration_size(self, forecasters: int) -> int | None:
        """The number of forecasters to calibrate for, or None if the estimator needs no calibration."""
        if self.method != "calibrated" or self.model.is_invertible:
            return None
        return int(round_to_size_class(np.array(forecasters)))

    def estimate(self, sums: Array, level: float) -> Estimates:
        return estimate_from_sums(sums, level, self.bounds, self.measured)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value of what is estimated."""
        return _moment_range(self.moment)

    @property
    def measured(self) -> int:
        """How many measured coefficients the estimate rests on, or 0 if they are not a sample."""
        return 0 if self.method == "naive" else self.model.aversion.measured


def round_to_size_class(forecasters: Array) -> Array:
    """Round sizes to powers of two, so that similar groups share a calibration."""
    return np.asarray(2 ** np.rint(np.log2(np.maximum(forecasters, 1))), np.int64)


def plug_in_weights(model: ReportModel) -> Array:
    """Weights that turn the value implied under each coefficient into the plug-in's functions.

    The columns give the mean, an allowance for bias of zero, and the contrasts.
    """
    contrasts = (1 - model.honest) * _contrast_weights(model.aversion)
    return np.column_stack([model.weights, np.zeros_like(model.weights), contrasts])


def _contrast_weights(aversion: PopulationDistribution) -> Array:
    """Weights for the coefficients, a set in each column, that split a smooth function's variance into squares.

    They come from orthonormal polynomials. The variance of a mean over measured values is that over their number.
    """
    values, weights = aversion.nodes
    roots = np.sqrt(weights)[:, None]
    bounded = values / (values + max(weights @ values, 1e-300))
    polynomials = np.linalg.qr(roots * np.vander(bounded - weights @ bounded, _DEGREE + 1, increasing=True))[0]
    return np.asarray(np.pad((roots * polynomials)[:, 1:], [(0, 1), (0, _DEGREE + 1 - polynomials.shape[1])]))


def _moment_range(moment: Moment) -> tuple[float, float]:
    values = apply_moment(moment, logit(np.linspace(0, 1, 4097)))
    if values.shape != (4097,) or not np.isfinite(values).all():
        raise InputError("A moment that is a function must give a finite value for each belief from 0 to 1.")
    return float(values.min()), float(values.max())


def tabulate_plug_in(model: ReportModel, moment: Moment) -> tuple[ReportAxis, Array]:
    """Return the model's axis, and the plug-in's functions with a row for each of its points."""
    axis = ReportAxis.of(model)
    implied = np.concatenate([apply_moment(moment, model.beliefs(part)) for part in np.array_split(axis.points, 16)])
    # About the report's own value, so that certainty stays exact however the weights round.
    functions = (implied - implied[:, -1:]) @ plug_in_weights(model)
    functions[:, 0] += implied[:, -1]
    return axis, functions


def build_transform(
    estimator: Estimator,
    calibration_size: int | None,
    *,
    plug_in: Callable[[ReportModel, Moment], tuple[ReportAxis, Array]],
    calibrate: Callable[[ReportModel], Calibration],
) -> Transform:
    """Tabulate an estimator. `plug_in` and `calibrate` stand for `tabulate_plug_in` and `Calibration`, cached."""
    _moment_range(estimator.moment)  # which checks a user's function
    model = estimator.model
    if estimator.method == "naive":
        model = ReportModel(Quadratic(), CARA, as_aversion_distribution(0), honest=1)
    with one_blas_thread():  # or the bits would depend on who first asked
        axis, functions = plug_in(model, estimator.moment)
        if calibration_size is not None:
            functions = _calibrate_functions(estimator, calibrate(model), functions[:, :1], calibration_size)
        if not estimator.measured:  # the contrasts are needless, and so is the allowance where it is zero
            has_allowance = calibration_size is not None and (model.censors or model.rounding)
            functions = functions[:, :2] if has_allowance else functions[:, :1]
        return Transform(axis, axis.table(functions))


def _calibrate_functions(estimator: Estimator, calibration: Calibration, guess: Array, forecasters: int) -> Array:
    """The calibrated function of the report, its allowance for bias, and its contrasts if aversion was measured."""
    wanted = apply_moment(estimator.moment, calibration.beliefs)[:, None]
    fitted = calibration.fit(guess, wanted, forecasters)
    functions = [fitted, calibration.bias_allowance(fitted[:, 0], wanted[:, 0])[:, None]]
    if estimator.measured:
        shifts = calibration.contrasts(fitted[:, 0], plug_in_weights(estimator.model)[:, 2:])
        functions.append(calibration.fit(np.zeros((len(fitted), _DEGREE)), shifts, forecasters))
    return np.hstack(functions)
