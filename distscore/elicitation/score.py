"""The sample score: a proper reward for a forecast that is reported as samples."""

from functools import partial
from numbers import Real

import numpy as np

from distscore.arrays import Data
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import State
from distscore.errors import InputError
from distscore.gram.arguments import USUAL_SET_DIMS, Dims, NanPolicy, Side, side
from distscore.gram.sums import Method, Summing, Sums, from_sums
from distscore.kernels.kernels import Kernel, require_fixed_kernel
from distscore.kernels.pairwise import Precision


def sample_score(
    report: Data,
    outcomes: Data,
    *,
    kernel: Kernel,
    fee: float = 0.0,
    report_weights: Data = None,
    outcome_weights: Data = None,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    nan_policy: NanPolicy = "raise",
) -> Data:
    """The reward mean k(x, ω) - ½ mean k(x, x') - fee · m for a report of m samples x, averaged over the outcomes ω.

    This is equation 8 of Zawadzki and Lahaie (2015). Other arguments are those of `mmd2`.

    Args:
        report: A sample set, or several along `forecaster_dim`. Pad shorter ones with NaN, and omit those rows.
        outcomes: A sample set, or a single outcome.
        kernel: Its bandwidth must be a number, chosen before the report is seen.
        fee: The charge for each sample.
        forecaster_dim: The dimensions, or the axis, that tell reports apart; by default "forecaster" or "model".
    """
    set_dim = USUAL_SET_DIMS if forecaster_dim is None else forecaster_dim
    reports = side(
        "report", report, weights=report_weights, sample_dim=sample_dim, set_dim=set_dim, nan_policy=nan_policy
    )
    outcome_dim = () if _is_one_outcome(outcomes, reports) else sample_dim
    realised = side("outcomes", outcomes, weights=outcome_weights, sample_dim=outcome_dim, nan_policy=nan_policy)
    computation = score_reports(reports, realised, Summing(kernel, method, precision), fee)
    return computation.variable("sample_score", labelled=reports.is_xarray or realised.is_xarray)


def score_reports(reports: Side, outcomes: Side, summing: Summing, fee: float) -> Computation:
    require_fixed_kernel(summing.kernel)
    if not (isinstance(fee, Real) and 0 <= fee < np.inf):
        raise InputError(f"The fee must be zero or a positive number, not {fee!r}.")
    sets = tuple(reports.set_sizes)
    attrs = {"orientation": "higher is better", "estimator": "empirical", "fee": float(fee), **summing.attrs}
    fields = {
        "sample_score": Field(summing.dims + sets, {"long_name": "sample score", "weight": "outcome_weight", **attrs}),
        "n_samples": Field(sets, {"long_name": "samples in the report"}, "int64"),
        "n_outcomes": Field((), {"long_name": "outcomes used"}, "int64"),
        "outcome_weight": Field((), {"long_name": "sum of the outcomes' weights"}, is_detail=True),
        "omitted_samples": Field(sets, {"long_name": "samples left out for a NaN"}, "int64", is_detail=True),
        "omitted_outcomes": Field((), {"long_name": "outcomes left out for a NaN"}, "int64", is_detail=True),
    }
    return from_sums(reports, outcomes, summing, fields, partial(_scores, float(fee)), within_y=False)


def _scores(fee: float, sums: Sums) -> State:
    return {
        "sample_score": sums.mean_between - sums.x.mean(unbiased=False) / 2 - fee * sums.x.count,
        "n_samples": sums.x.count,
        "n_outcomes": sums.y.count,
        "outcome_weight": sums.y.weight,
        "omitted_samples": sums.x.omitted,
        "omitted_outcomes": sums.y.omitted,
    }


def _is_one_outcome(outcomes: Data, reports: Side) -> bool:
    """Whether the outcomes have no dimension besides the features."""
    if hasattr(outcomes, "data_vars"):
        return False
    shape = [reports.samples.shape[axis] for axis in reports.samples.feature_axes]
    try:
        return sorted(np.shape(outcomes)) == sorted(shape)
    except ValueError:  # ragged, which `side` explains
        return False
