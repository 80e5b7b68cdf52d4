"""The mean belief of a population, from its members' reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from distscore.core.arrays import Array, is_labelled, is_lazy
from distscore.core.checks import reals
from distscore.core.dimensions import find_axes, find_axis, unnamed_dims
from distscore.core.errors import InputError, require_choice
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, Stage, StageResults
from distscore.risk.estimators.distributions import as_aversion_distribution
from distscore.risk.estimators.intervals import estimate_fields, require_level
from distscore.risk.estimators.model import Moment, ReportModel
from distscore.risk.estimators.sources import ArrayReports, ReportBatch
from distscore.risk.estimators.stages import (
    COUNT_STAGE,
    ESTIMATE_STAGE,
    BatchReducer,
    CountReports,
    StratumSummer,
    SumForEstimators,
)
from distscore.risk.estimators.transforms import Estimator, Method, plug_in_weights
from distscore.risk.forecaster import simplex
from distscore.risk.forecaster.binary import logit
from distscore.risk.forecaster.reports import OutcomeDim
from distscore.risk.forecaster.rules import PaymentScheme
from distscore.risk.forecaster.utilities import CARA, UtilityFamily

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import InMemory, Lazy
    from distscore.risk.types import DistributionLike


def mean_belief(
    reports: InMemory | Lazy | xr.DataArray,
    *,
    rule: PaymentScheme,
    utility: UtilityFamily = CARA,
    risk_aversion: DistributionLike,
    method: Method = "calibrated",
    moment: Moment = 1,
    honest: float = 0.0,
    noise: float = 0.0,
    rounding: float = 0.0,
    level: float = 0.95,
    forecaster_dim: str | int | Sequence[str | int] | None = None,
    outcome_dim: OutcomeDim = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> xr.Dataset:
    """Estimate what a population believes on average, given how risk aversion is spread in it, independently of belief.

    Args:
        reports: One probability from each forecaster; or with `outcome_dim`, one probability vector.
        rule: How the forecasters were paid.
        utility: The family, such as `CARA` or `functools.partial(CRRA, wealth=10)`.
        risk_aversion: A SciPy distribution, a number, or an array of measured coefficients. The interval allows for
            the sampling error of measured ones.
        method: "calibrated" is consistent. "plug-in", Proposition 4 of Peysakhovich and Plagborg-Møller (2012), is
            not. "naive" is the mean report. Only those two cover more than two outcomes, unless all are equally averse.
        moment: Estimate the mean of this power of the belief, or of this function of it.
        honest: The share of forecasters who report their belief, whatever it earns.
        noise: The standard deviation of normal noise in a report's log-odds. Only "calibrated" corrects for it.
        rounding: The step to which reports are rounded, such as 0.05. Only "calibrated" corrects for it.
        level: The confidence of the interval.
        forecaster_dim: The dimensions or axes to average over; by default "forecaster", or without it, all.
        outcome_dim: The dimension or axis along which reports sum to 1.
        nan_policy: "omit" leaves out reports that are NaN.

    Returns:
        `estimate`, `standard_error`, `lower`, `upper` and `n_reports`, over the other dimensions.
    """
    require_level(level)
    require_choice("nan_policy", nan_policy, ("raise", "omit"))
    axes = _ReportDims.of(reports, forecaster_dim, outcome_dim)
    model = ReportModel(rule, utility, as_aversion_distribution(risk_aversion), honest, noise, rounding).validate(
        axes.outcomes
    )
    estimator = Estimator(model, method, moment)
    omit_nan = nan_policy == "omit"
    forecasters = axes.size(axes.pooled)
    common = (ArrayReports(axes.array, axes.kept, axes.outcome), model.rule, axes.size(axes.kept), omit_nan)
    stages: list[Stage] = []
    if axes.outcomes is None:
        if omit_nan:  # the calibration depends on how many reports each group has left
            stages.append(CountReports(*common))
        stages.append(_EstimateEvent(*common, estimator=estimator, forecasters=forecasters))
    else:
        stages.append(_EstimateOutcomes(*common, estimator=estimator, forecasters=forecasters, outcomes=axes.outcomes))
    plan = Plan({"reports": axes.array}, stages, partial(_finish, estimator, level))
    return Computation(plan, axes.layout(estimator, level)).dataset()


def _finish(estimator: Estimator, level: float, known: StageResults) -> PartialResult:
    sums = known[ESTIMATE_STAGE]
    estimates = estimator.estimate(sums["0"], level)
    estimates.warn_if_clipped()
    return {name: values.T for name, values in estimates._asdict().items()} | {"n_reports": sums["count"]}


@dataclass(frozen=True)
class _ReportDims:
    """The reports' axes by role: `pooled` over, `kept` in the result, or holding the `outcome`."""

    array: Any
    dims: tuple[str, ...]
    coords: dict[str, Any]
    pooled: list[int]
    kept: list[int]
    outcome: int | None

    @classmethod
    def of(cls, reports: Any, forecaster_dim: Any, outcome_dim: OutcomeDim) -> _ReportDims:
        if hasattr(reports, "data_vars"):
            raise InputError("The reports must be one array. Pick a variable of this Dataset.")
        array = reports.data if is_labelled(reports) else reports
        array = array if is_lazy(array) else np.atleast_1d(reals("The reports", array))
        if not prod(array.shape) > 0:
            raise InputError(f"There are no reports, or Dask does not know how many: the shape is {array.shape}.")
        has_names = is_labelled(reports) and reports.ndim > 0
        dims = tuple(reports.dims) if has_names else unnamed_dims(array.ndim)
        outcome = None if outcome_dim is None else find_axis("outcome_dim", outcome_dim, "the reports", dims)
        others = [number for number in range(array.ndim) if number != outcome]
        if forecaster_dim is None and "forecaster" in dims:
            forecaster_dim = "forecaster"
        if forecaster_dim is None:
            pooled = others
        else:
            pooled = list(find_axes("forecaster_dim", forecaster_dim, "the reports", dims))
        if outcome in pooled:
            raise InputError("forecaster_dim and outcome_dim must differ.")
        left = {dim for number, dim in enumerate(dims) if number not in pooled}
        coords = {name: at.variable for name, at in getattr(reports, "coords", {}).items() if left >= set(at.dims)}
        return cls(array, dims, coords, pooled, [number for number in others if number not in pooled], outcome)

    @property
    def outcomes(self) -> int | None:
        return None if self.outcome is None else int(self.array.shape[self.outcome])

    def size(self, axes: Sequence[int]) -> int:
        return prod(self.array.shape[axis] for axis in axes)

    def layout(self, estimator: Estimator, level: float) -> Layout:
        groups = tuple(self.dims[axis] for axis in self.kept)
        dims = groups if self.outcome is None else (*groups, self.dims[self.outcome])
        fields = estimate_fields(dims, estimator.method, level) | {"n_reports": Field(groups, dtype="int64")}
        return Layout(fields, dict(zip(self.dims, self.array.shape, strict=True)), self.coords)


@dataclass(frozen=True, kw_only=True)
class _EstimateEvent(SumForEstimators):
    """Sums for one estimator, over reports that are each the probability of an event."""

    estimator: Estimator
    forecasters: int  # in each group, before any are omitted

    @property
    def needs(self) -> tuple[str, ...]:
        return (COUNT_STAGE,) if self.omit_nan else ()

    def estimators(self, known: StageResults) -> list[list[Estimator]]:
        return [[self.estimator]]

    def conditions_and_sizes(self, strata: Array, known: StageResults) -> tuple[Array, Array]:
        sizes = known[COUNT_STAGE]["count"][strata] if self.omit_nan else np.array(self.forecasters)
        return np.array(0), sizes


@dataclass(frozen=True, kw_only=True)
class _EstimateOutcomes(_EstimateEvent):
    """Sums over reports that are probability vectors. The sums have an axis for the outcomes."""

    outcomes: int

    def __post_init__(self) -> None:
        model = self.estimator.model
        if self.estimator.method == "calibrated" and not (model.is_invertible or self._is_binary):
            raise InputError(
                "The calibrated method covers one event, or any number of outcomes if all are equally risk averse and "
                'report exactly. Here use method="plug-in", which keeps some bias however many forecasters there are.'
            )

    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    @property
    def seconds(self) -> float:
        return super().seconds * len(self.estimator.model.weights)

    @property
    def _is_binary(self) -> bool:
        """Whether the outcomes are an event and its opposite, under the same limits."""
        return self.outcomes == 2 and abs(sum(self.rule.bounds) - 1) < 1e-12

    def batch_reducer(self, known: StageResults) -> BatchReducer:
        def reduce_batch(batch: ReportBatch, by_stratum: StratumSummer) -> PartialResult:
            terms = self._terms(batch.reports)
            columns = [np.ones_like(terms[0]), terms[0] ** 2, *terms]
            return {"0": np.array([[by_stratum(outcome) for outcome in column] for column in columns])}

        return reduce_batch

    def _terms(self, reports: Array) -> Array:
        """The functions of a `Transform`, as (function, outcome, report)."""
        if self._is_binary:
            transform = self.tables.transform(self.estimator, self.forecasters)
            return np.stack([transform(logit(column)) for column in reports.T], axis=1)
        if self.estimator.method == "naive":
            return self._moment(reports.T)[None]
        model = self.estimator.model
        weights = plug_in_weights(model)[:, :, None, None]
        if not self.estimator.measured:
            weights = weights[:, :1]
        terms = weights[-1] * self._moment(reports.T)  # of the honest
        for coefficient, weight in zip(model.coefficients, weights[:-1], strict=True):
            beliefs = simplex.implied_beliefs(reports, *model.incentives(np.asarray(coefficient)))
            terms += weight * self._moment(beliefs.T)
        return np.asarray(terms)

    def _moment(self, beliefs: Array) -> Array:
        moment = self.estimator.moment
        return np.asarray(moment(beliefs) if callable(moment) else beliefs**moment)
