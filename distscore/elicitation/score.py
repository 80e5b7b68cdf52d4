"""The sample score: a proper reward for a forecast that is reported as samples."""

# Overloads overlap because Dask and xarray arrays are array-like too. The first that matches is right.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Required, TypedDict, Unpack, overload

from distscore.core.dimensions import Dims
from distscore.elicitation import checks
from distscore.elicitation.entries import Entries, ReportReader
from distscore.elicitation.forms import DRAWS
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import NanPolicy, Side
from distscore.gram.devices import DeviceName
from distscore.gram.plan import Method, SumOptions
from distscore.gram.sampled import Variances, plan_from_sampled_sums
from distscore.gram.sums import Sums, plan_from_sums
from distscore.kernels.kernels import Kernel, require_fixed_kernel
from distscore.kernels.pairwise import Precision

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import AnyArray, Labelled, Lazy
    from distscore.elicitation.types import Floats, NamedReports, Reports


REWARD = {"orientation": "higher is better", "estimator": "empirical"}


class ReadingOptions(TypedDict, total=False):
    """The keywords with which every score reads its reports, so that overloads need not repeat them."""

    sample_dim: Dims
    forecaster_dim: Dims
    nan_policy: NanPolicy
    draws: int
    seed: int


class _SampleScoreOptions(ReadingOptions, total=False):
    kernel: Required[Kernel]
    fee: float
    report_weights: AnyArray | None
    outcome_weights: AnyArray | None
    method: Method
    precision: Precision
    device: DeviceName


@overload
def sample_score(
    report: Labelled | NamedReports, outcomes: AnyArray, **options: Unpack[_SampleScoreOptions]
) -> xr.DataArray: ...
@overload
def sample_score(report: Reports, outcomes: Labelled, **options: Unpack[_SampleScoreOptions]) -> xr.DataArray: ...
@overload
def sample_score(report: Lazy, outcomes: AnyArray, **options: Unpack[_SampleScoreOptions]) -> Lazy: ...
@overload
def sample_score(report: Reports, outcomes: Lazy, **options: Unpack[_SampleScoreOptions]) -> Lazy: ...
@overload
def sample_score(report: Reports, outcomes: AnyArray, **options: Unpack[_SampleScoreOptions]) -> Floats: ...
def sample_score(
    report: Reports,
    outcomes: AnyArray,
    *,
    kernel: Kernel,
    fee: float = 0.0,
    report_weights: AnyArray | None = None,
    outcome_weights: AnyArray | None = None,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    device: DeviceName = "cpu",
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> Any:
    """The reward mean k(x, ω) - ½ mean k(x, x') - fee · m for a report of m samples x, averaged over the outcomes ω.

    This is equation 8 of Zawadzki and Lahaie (2015). Other arguments are those of `mmd2`.

    Args:
        report: A sample set, or anything that `elicitation.draw` can sample. Several reports are a mapping from
            names, or one array with a `forecaster_dim`, in which shorter ones are padded with NaN rows to omit.
        outcomes: A sample set, or a single outcome.
        kernel: Its bandwidth must be a number, chosen before the report is seen.
        fee: The charge for each sample.
        forecaster_dim: The dimensions, or the axis, that tell reports apart; by default "forecaster" or "model".
        draws, seed: For reports that are not samples already. Equal reports get equal draws.
    """
    reader = ReportReader(kernel, sample_dim, nan_policy, draws, seed)
    entries = reader.read_entries(report, forecaster_dim, report_weights)
    observed = reader.read_outcomes(outcomes, entries, outcome_weights)
    options = SumOptions(kernel, method, precision, device_name=device)
    computation = score_reports(entries, observed, options, fee)
    return computation.variable("sample_score", labelled=entries.is_labelled or observed.is_xarray)


def stochastic_score(
    report: Reports,
    outcomes: AnyArray,
    *,
    kernel: Kernel,
    pairs_per_row: float = 5,
    cross_pairs: bool = False,
    fee: float = 0.0,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> xr.Dataset:
    """An unbiased estimate of the `sample_score`, with its `standard_error`, from a few of the report's m² pairs.

    Args:
        pairs_per_row: It draws this many times m pairs.
        cross_pairs: Also sample the pairs of a sample with an outcome, which helps where the outcomes are many.
        seed: Keep it from the forecasters, who could otherwise tell which pairs count.
    """
    reader = ReportReader(kernel, sample_dim, nan_policy, draws, seed)
    entries = reader.read_entries(report, forecaster_dim)
    observed = reader.read_outcomes(outcomes, entries)
    sampling = PairSampling(pairs_per_row, cross_pairs)
    return score_reports(entries, observed, SumOptions(kernel, seed=seed), fee, sampling).dataset()


class PairSampling(NamedTuple):
    """Which pairs the stochastic score draws."""

    pairs_per_row: float
    cross_pairs: bool


def score_reports(
    entries: Entries, outcomes: Side, summing: SumOptions, fee: float, sampling: PairSampling | None = None
) -> Computation:
    """Plan the sample score of every entry: exactly, or with `sampling` from some of the pairs."""
    require_fixed_kernel(summing.kernel)
    return entries.score_batches(partial(_score_batch, outcomes, summing, checks.check_fee(fee), sampling))


def _score_batch(
    outcomes: Side, summing: SumOptions, fee: float, sampling: PairSampling | None, reports: Side
) -> Computation:
    fields = _fields(tuple(reports.set_sizes), summing, fee, "empirical" if sampling is None else "stochastic")
    if sampling is None:
        return plan_from_sums(reports, outcomes, summing, fields, partial(_scores, fee), within_y=False)
    score = fields["sample_score"]
    error = Field(score.dims, {"long_name": "standard error from sampling the pairs", "pooling": "none"})
    fields = {"sample_score": score, "standard_error": error, **fields}
    estimate = partial(_stochastic_scores, fee)
    return plan_from_sampled_sums(reports, outcomes, summing, fields, estimate, within_y=False, **sampling._asdict())


def _fields(sets: tuple[str, ...], summing: SumOptions, fee: float, estimator: str) -> dict[str, Field]:
    dims = summing.dims + sets
    mean = {"weight": "outcome_weight", **summing.attrs}
    return {
        "sample_score": Field(
            dims, {"long_name": "sample score", **REWARD, "estimator": estimator, "fee": fee, **mean}
        ),
        "n_samples": Field(sets, {"long_name": "samples in the report"}, "int64"),
        "n_outcomes": Field((), {"long_name": "outcomes used"}, "int64"),
        "mean_between": Field(dims, {"long_name": "mean of k(x, ω)", **mean}, is_detail=True),
        "mean_within": Field(dims, {"long_name": "mean of k(x, x')", **summing.attrs}, is_detail=True),
        "outcome_weight": Field((), {"long_name": "sum of the outcomes' weights"}, is_detail=True),
        "omitted_samples": Field(sets, {"long_name": "samples left out for a NaN"}, "int64", is_detail=True),
        "omitted_outcomes": Field((), {"long_name": "outcomes left out for a NaN"}, "int64", is_detail=True),
    }


def _scores(fee: float, sums: Sums) -> PartialResult:
    between = sums.mean_between
    within = sums.x.mean(unbiased=False)
    return {
        "sample_score": between - within / 2 - fee * sums.x.count,
        "n_samples": sums.x.count,
        "n_outcomes": sums.y.count,
        "mean_between": between,
        "mean_within": within,
        "outcome_weight": sums.y.weight,
        "omitted_samples": sums.x.omitted,
        "omitted_outcomes": sums.y.omitted,
    }


def _stochastic_scores(fee: float, sums: Sums, variances: Variances) -> PartialResult:
    return _scores(fee, sums) | {"standard_error": (variances.between + variances.x / 4) ** 0.5}
