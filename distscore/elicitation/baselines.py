"""What the paper sets the sample score against: scores of a histogram, and of a kernel density estimate."""

from functools import partial
from math import log, pi
from typing import Literal

import numpy as np

from distscore.core.arrays import Data
from distscore.core.errors import InputError, require_choice
from distscore.elicitation import checks
from distscore.elicitation.bins import Bins
from distscore.elicitation.entries import Reading
from distscore.elicitation.forms import DRAWS
from distscore.elicitation.log_sums import LogSums
from distscore.elicitation.score import REWARD, score_reports
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, StageResults
from distscore.gram.arguments import Dims, NanPolicy, Side, matched
from distscore.gram.summation import SumOptions
from distscore.gram.sums import Sums, from_sums
from distscore.gram.survey import Survey
from distscore.kernels.kernels import Gaussian


def binned_score(
    report: Data,
    outcomes: Data,
    *,
    bins: Data,
    limits: Data,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> Data:
    """The quadratic score p(ω) - ½ ∫p² of the report's histogram p. Other arguments are those of `sample_score`.

    Args:
        bins: How many equal bins lie along each feature: one number, or one for each.
        limits: (low, high), or such a pair for each feature. The end bins also take the samples that lie beyond.
    """
    reading = Reading(Gaussian(1.0), sample_dim, nan_policy, draws, seed)
    entries = reading.entries(report, forecaster_dim)
    realised, kernel = reading.outcomes(outcomes, entries), Bins.of(bins, limits, entries.batches[0].samples.features)
    computation = score_reports(entries, realised, SumOptions(kernel), fee=0)
    return computation.variable("sample_score", labelled=entries.is_labelled or realised.is_xarray)


def density_score(
    report: Data,
    outcomes: Data,
    *,
    bandwidth: float,
    rule: Literal["quadratic", "logarithmic"] = "quadratic",
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> Data:
    """The score p(ω) - ½ ∫p², or log p(ω), of the report's Gaussian kernel density estimate p.

    Neither is proper for samples: a forecaster gains by reporting too narrow a spread, which the smoothing then
    widens. Other arguments are those of `sample_score`.
    """
    require_choice("rule", rule, ("quadratic", "logarithmic"))
    checks.require_one_rule(kernel := Gaussian(bandwidth))
    reading = Reading(kernel, sample_dim, nan_policy, draws, seed)
    entries = reading.entries(report, forecaster_dim)
    realised = reading.outcomes(outcomes, entries)
    computation = entries.scored(partial(_quadratic if rule == "quadratic" else _logarithmic, bandwidth, realised))
    return computation.variable("density_score", labelled=entries.is_labelled or realised.is_xarray)


def _fields(rule: str, bandwidth: float, reports: Side) -> dict[str, Field]:
    about = {"long_name": f"{rule} score of the density estimate", **REWARD, "kernel": repr(Gaussian(bandwidth))}
    return {"density_score": Field(tuple(reports.set_sizes), about)}


def _log_peak(bandwidth: float, features: int) -> float:
    return -features * (log(bandwidth) + log(2 * pi) / 2)


def _quadratic(bandwidth: float, outcomes: Side, reports: Side) -> Computation:
    """Two bumps overlap as much as the value of one that is √2 times as wide."""
    features, fields = reports.samples.features, _fields("quadratic", bandwidth, reports)
    if abs(_log_peak(bandwidth, features)) > 600:
        raise InputError("With this bandwidth and so many features, densities overflow or vanish. Score their logs.")
    summing = SumOptions(Gaussian([bandwidth, 2**0.5 * bandwidth]))
    estimate = partial(_quadratic_scores, bandwidth, features)
    plan = from_sums(reports, outcomes, summing, fields, estimate, within_y=False).plan
    return Computation(plan, Layout(fields, reports.set_sizes, reports.set_coords))


def _quadratic_scores(bandwidth: float, features: int, sums: Sums) -> PartialResult:
    scores = sums.mean_between[0] - 2 ** (-features / 2) * sums.x.mean(unbiased=False)[1] / 2
    return {"density_score": np.exp(_log_peak(bandwidth, features)) * scores}


def _logarithmic(bandwidth: float, outcomes: Side, reports: Side) -> Computation:
    outcomes = matched(reports, outcomes)
    logs = LogSums(reports.samples, outcomes.samples, bandwidth)
    surveys = [Survey(one.samples, Gaussian(bandwidth)) for one in (reports, outcomes)]
    plan = Plan({**reports.inputs, **outcomes.inputs}, [*surveys, logs], partial(_logarithmic_scores, logs))
    fields = _fields("logarithmic", bandwidth, reports)
    return Computation(plan, Layout(fields, reports.set_sizes, reports.set_coords))


def _logarithmic_scores(logs: LogSums, known: StageResults) -> PartialResult:
    samples, outcomes = (known[name]["count"] for name in logs.needs)
    totals = known[logs.name]["sums"].reshape(len(samples), -1).sum(axis=1)
    return {"density_score": totals / outcomes - np.log(samples) + _log_peak(logs.bandwidth, logs.x.features)}
