"""The mean belief of a population, from its members' reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from distscore.core.arrays import Array, Data, as_list, is_labelled, is_lazy
from distscore.core.checks import reals
from distscore.core.errors import InputError, require_choice
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, Stage, StageResults
from distscore.risk.estimators.intervals import estimate_fields, require_level
from distscore.risk.estimators.laws import aversion_law
from distscore.risk.estimators.model import Model, Moment
from distscore.risk.estimators.tally import ArrayReports, Batch, Estimating, Tally
from distscore.risk.estimators.transforms import Estimator, Method, plug_in_weights
from distscore.risk.forecaster import simplex
from distscore.risk.forecaster.binary import logit
from distscore.risk.forecaster.reports import OutcomeDim, axis_of, dim_of
from distscore.risk.forecaster.rules import Scheme
from distscore.risk.forecaster.utilities import CARA, Family

if TYPE_CHECKING:
    import xarray as xr


def mean_belief(
    reports: Data,
    *,
    rule: Scheme,
    utility: Family = CARA,
    risk_aversion: Any,
    method: Method = "calibrated",
    moment: Moment = 1,
    honest: float = 0.0,
    noise: float = 0.0,
    rounding: float = 0.0,
    level: float = 0.95,
    forecaster_dim: str | int | Sequence[str | int] | None = None,
    outcome_dim: OutcomeDim = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> "xr.Dataset":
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
    axes = _Axes.of(reports, forecaster_dim, outcome_dim)
    model = Model(rule, utility, aversion_law(risk_aversion), honest, noise, rounding).checked(axes.outcomes)
    estimator, omits = Estimator(model, method, moment), nan_policy == "omit"
    common = (ArrayReports(axes.array, axes.kept, axes.outcome), model.rule, axes.size(axes.kept), omits)
    stages: Sequence[Stage]
    if axes.outcomes is None:
        stages = [Tally(*common)] * omits + [_Binary(*common, estimator=estimator, forecasters=axes.size(axes.pooled))]
    else:
        stages = [_Vectors(*common, estimator=estimator, forecasters=axes.size(axes.pooled), outcomes=axes.outcomes)]
    plan = Plan({"reports": axes.array}, stages, partial(_finish, estimator, level))
    return Computation(plan, axes.layout(estimator, level)).dataset()


def _finish(estimator: Estimator, level: float, known: StageResults) -> PartialResult:
    tallied = known["estimate"]
    found = estimator.estimates(tallied["0"], level).questioned()
    return {name: values.T for name, values in found._asdict().items()} | {"n_reports": tallied["count"]}


@dataclass(frozen=True)
class _Axes:
    array: Any
    dims: tuple[str, ...]
    coords: dict[str, Any]
    pooled: list[int]
    kept: list[int]
    outcome: int | None

    @classmethod
    def of(cls, reports: Data, forecaster_dim: Any, outcome_dim: OutcomeDim) -> "_Axes":
        if hasattr(reports, "data_vars"):
            raise InputError("The reports must be one array. Pick a variable of this Dataset.")
        array = reports.data if is_labelled(reports) else reports
        array = array if is_lazy(array) else np.atleast_1d(reals("The reports", array))
        if not prod(array.shape) > 0:
            raise InputError(f"There are no reports, or Dask does not know how many: the shape is {array.shape}.")
        has_names = is_labelled(reports) and reports.ndim > 0
        dims = tuple(reports.dims) if has_names else tuple(f"dim_{axis}" for axis in range(array.ndim))

        def axis(dim: Any) -> int:
            return dims.index(dim_of(dim, reports)) if has_names else axis_of(dim, array.ndim)

        outcome = None if outcome_dim is None else axis(outcome_dim)
        others = [number for number in range(array.ndim) if number != outcome]
        named = "forecaster" if forecaster_dim is None and "forecaster" in dims else forecaster_dim
        pooled = others if named is None else list(map(axis, as_list(named)))
        if outcome in pooled:
            raise InputError("forecaster_dim and outcome_dim must differ.")
        left = {dim for number, dim in enumerate(dims) if number not in pooled}
        coords = {name: at.variable for name, at in getattr(reports, "coords", {}).items() if left >= set(at.dims)}
        return cls(array, dims, coords, pooled, [number for number in others if number not in pooled], outcome)

    @property
    def outcomes(self) -> int | None:
        return None if self.outcome is None else int(self.array.shape[self.outcome])

    def size(self, axes: Sequence[int]) -> int:
        return prod(self.array.shape[axis] for axis in set(axes))

    def layout(self, estimator: Estimator, level: float) -> Layout:
        groups = tuple(self.dims[axis] for axis in self.kept)
        dims = groups if self.outcome is None else (*groups, self.dims[self.outcome])
        fields = estimate_fields(dims, estimator.method, level) | {"n_reports": Field(groups, dtype="int64")}
        return Layout(fields, dict(zip(self.dims, self.array.shape, strict=True)), self.coords)


@dataclass(frozen=True, kw_only=True)
class _Binary(Estimating):
    estimator: Estimator
    forecasters: int

    @property
    def name(self) -> str:
        return "estimate"

    @property
    def needs(self) -> tuple[str, ...]:
        return ("count reports",) * self.omits

    def estimators(self, known: StageResults) -> list[list[Estimator]]:
        return [[self.estimator]]

    def situations(self, strata: Array, known: StageResults) -> tuple[Array, Array]:
        return np.array(0), known["count reports"]["count"][strata] if self.omits else np.array(self.forecasters)


@dataclass(frozen=True, kw_only=True)
class _Vectors(_Binary):
    """Its sums have an axis for the outcomes. Two outcomes are an event and its opposite, unless limits differ."""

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
        return self.outcomes == 2 and abs(sum(self.rule.bounds) - 1) < 1e-12

    def summer(self, known: StageResults) -> Callable[[Batch, Callable[[Array], Array]], PartialResult]:
        def sums(batch: Batch, total: Callable[[Array], Array]) -> PartialResult:
            terms = self._terms(batch.reports)
            columns = [np.ones_like(terms[0]), terms[0] ** 2, *terms]
            return {"0": np.array([[total(outcome) for outcome in column] for column in columns])}

        return sums

    def _terms(self, reports: Array) -> Array:
        """The functions of a `Transform`, for each outcome and report."""
        estimator, model = self.estimator, self.estimator.model
        if self._is_binary:
            return np.stack([estimator.transform(self.forecasters)(logit(column)) for column in reports.T], axis=1)
        moment = estimator.moment if callable(estimator.moment) else lambda beliefs: beliefs**estimator.moment
        if estimator.method == "naive":
            return np.asarray(moment(reports.T))[None]
        weights = plug_in_weights(model)[:, : None if estimator.measured else 1, None, None]
        terms = weights[-1] * moment(reports.T)
        for coefficient, weight in zip(model.coefficients, weights, strict=False):
            terms += weight * moment(simplex.beliefs_behind(reports, *model.felt(np.asarray(coefficient))).T)
        return np.asarray(terms)
