"""What the paper sets the sample score against: scores of a histogram, and of a kernel density estimate."""

# Overloads overlap because Dask and xarray arrays are array-like too. The first that matches is right.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from functools import partial
from math import log, pi
from typing import TYPE_CHECKING, Any, Literal, Required, Unpack, overload

import numpy as np

from distscore.core.dimensions import Dims
from distscore.core.errors import InputError, require_choice
from distscore.elicitation import checks
from distscore.elicitation.bins import Bins
from distscore.elicitation.entries import ReportReader
from distscore.elicitation.forms import DRAWS
from distscore.elicitation.log_sums import LogSums
from distscore.elicitation.score import REWARD, ReadingOptions, score_reports
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, StageResults
from distscore.gram.arguments import NanPolicy, Side, align_features
from distscore.gram.plan import SumOptions
from distscore.gram.sums import Sums, plan_from_sums
from distscore.gram.survey import SampleSurvey
from distscore.kernels.kernels import Gaussian

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import AnyArray, InMemory, Labelled, Lazy
    from distscore.elicitation.types import Floats, NamedReports, Reports


class _BinnedOptions(ReadingOptions):
    bins: InMemory
    limits: InMemory


@overload
def binned_score(
    report: Labelled | NamedReports, outcomes: AnyArray, **options: Unpack[_BinnedOptions]
) -> xr.DataArray: ...
@overload
def binned_score(report: Reports, outcomes: Labelled, **options: Unpack[_BinnedOptions]) -> xr.DataArray: ...
@overload
def binned_score(report: Lazy, outcomes: AnyArray, **options: Unpack[_BinnedOptions]) -> Lazy: ...
@overload
def binned_score(report: Reports, outcomes: Lazy, **options: Unpack[_BinnedOptions]) -> Lazy: ...
@overload
def binned_score(report: Reports, outcomes: AnyArray, **options: Unpack[_BinnedOptions]) -> Floats: ...
def binned_score(
    report: Reports,
    outcomes: AnyArray,
    *,
    bins: InMemory,
    limits: InMemory,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> Any:
    """The quadratic score p(ω) - ½ ∫p² of the report's histogram p. Other arguments are those of `sample_score`.

    Args:
        bins: How many equal bins lie along each feature: one number, or one for each.
        limits: (low, high), or such a pair for each feature. The end bins also take the samples that lie beyond.
    """
    reader = ReportReader(Gaussian(1.0), sample_dim, nan_policy, draws, seed)
    entries = reader.read_entries(report, forecaster_dim)
    observed = reader.read_outcomes(outcomes, entries)
    kernel = Bins.of(bins, limits, entries.batches[0].samples.features)
    computation = score_reports(entries, observed, SumOptions(kernel), fee=0)
    return computation.variable("sample_score", labelled=entries.is_labelled or observed.is_xarray)


class _DensityOptions(ReadingOptions, total=False):
    bandwidth: Required[float]
    rule: Literal["quadratic", "logarithmic"]


@overload
def density_score(
    report: Labelled | NamedReports, outcomes: AnyArray, **options: Unpack[_DensityOptions]
) -> xr.DataArray: ...
@overload
def density_score(report: Reports, outcomes: Labelled, **options: Unpack[_DensityOptions]) -> xr.DataArray: ...
@overload
def density_score(report: Lazy, outcomes: AnyArray, **options: Unpack[_DensityOptions]) -> Lazy: ...
@overload
def density_score(report: Reports, outcomes: Lazy, **options: Unpack[_DensityOptions]) -> Lazy: ...
@overload
def density_score(report: Reports, outcomes: AnyArray, **options: Unpack[_DensityOptions]) -> Floats: ...
def density_score(
    report: Reports,
    outcomes: AnyArray,
    *,
    bandwidth: float,
    rule: Literal["quadratic", "logarithmic"] = "quadratic",
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> Any:
    """The score p(ω) - ½ ∫p², or log p(ω), of the report's Gaussian kernel density estimate p.

    Neither is proper for samples: a forecaster gains by reporting too narrow a spread, which the smoothing then
    widens. Other arguments are those of `sample_score`.
    """
    require_choice("rule", rule, ("quadratic", "logarithmic"))
    kernel = Gaussian(bandwidth)
    checks.require_one_bandwidth(kernel)
    reader = ReportReader(kernel, sample_dim, nan_policy, draws, seed)
    entries = reader.read_entries(report, forecaster_dim)
    observed = reader.read_outcomes(outcomes, entries)
    plan_batch = _plan_quadratic if rule == "quadratic" else _plan_logarithmic
    computation = entries.score_batches(partial(plan_batch, bandwidth, observed))
    return computation.variable("density_score", labelled=entries.is_labelled or observed.is_xarray)


def _fields(rule: str, bandwidth: float, reports: Side) -> dict[str, Field]:
    about = {"long_name": f"{rule} score of the density estimate", **REWARD, "kernel": repr(Gaussian(bandwidth))}
    return {"density_score": Field(tuple(reports.set_sizes), about)}


def _log_peak(bandwidth: float, features: int) -> float:
    """The logarithm of a Gaussian density's greatest value."""
    return -features * (log(bandwidth) + log(2 * pi) / 2)


def _plan_quadratic(bandwidth: float, outcomes: Side, reports: Side) -> Computation:
    """Plan the quadratic score. Its ∫p² is a Gram sum too, under a Gaussian that is √2 times as wide."""
    features = reports.samples.features
    fields = _fields("quadratic", bandwidth, reports)
    if abs(_log_peak(bandwidth, features)) > 600:
        raise InputError("With this bandwidth and so many features, densities overflow or vanish. Score their logs.")
    summing = SumOptions(Gaussian([bandwidth, 2**0.5 * bandwidth]))
    estimate = partial(_quadratic_scores, bandwidth, features)
    plan = plan_from_sums(reports, outcomes, summing, fields, estimate, within_y=False).plan
    return Computation(plan, Layout(fields, reports.set_sizes, reports.set_coords))


def _quadratic_scores(bandwidth: float, features: int, sums: Sums) -> PartialResult:
    scores = sums.mean_between[0] - 2 ** (-features / 2) * sums.x.mean(unbiased=False)[1] / 2
    return {"density_score": np.exp(_log_peak(bandwidth, features)) * scores}


def _plan_logarithmic(bandwidth: float, outcomes: Side, reports: Side) -> Computation:
    outcomes = align_features(reports, outcomes)
    logs = LogSums(reports.samples, outcomes.samples, bandwidth)
    surveys = [SampleSurvey(one.samples, Gaussian(bandwidth)) for one in (reports, outcomes)]
    plan = Plan({**reports.inputs, **outcomes.inputs}, [*surveys, logs], partial(_logarithmic_scores, logs))
    fields = _fields("logarithmic", bandwidth, reports)
    return Computation(plan, Layout(fields, reports.set_sizes, reports.set_coords))


def _logarithmic_scores(logs: LogSums, known: StageResults) -> PartialResult:
    reports_survey, outcomes_survey = logs.needs
    samples = known[reports_survey]["count"]
    outcomes = known[outcomes_survey]["count"]
    totals = known[logs.name]["sums"].reshape(len(samples), -1).sum(axis=1)
    return {"density_score": totals / outcomes - np.log(samples) + _log_peak(logs.bandwidth, logs.x.features)}
