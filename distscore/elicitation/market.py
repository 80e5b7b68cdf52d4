"""Hanson's (2003) market scoring rule on the sample score: each report is paid for what it adds to the last."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from distscore.core.arrays import Array
from distscore.core.dimensions import Dims
from distscore.elicitation import checks
from distscore.elicitation.entries import Entries, ReportReader
from distscore.elicitation.forms import DRAWS, encode_categories, load_rows, restore_features
from distscore.elicitation.score import REWARD, score_reports
from distscore.engine.combined import combine_plans
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import NanPolicy, Side, align_features, make_side
from distscore.gram.plan import SumOptions
from distscore.kernels.kernels import Kernel

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import AnyArray
    from distscore.elicitation.types import Report, Reports


def settle_market(
    reports: Reports,
    outcomes: AnyArray,
    *,
    opening: Report,
    kernel: Kernel,
    liquidity: float = 1.0,
    fee: float = 0.0,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> xr.Dataset:
    """Pay each report the `payoff` liquidity · (its score - the previous report's) - fee · m.

    That is a `payout`, which depends on the outcome, less an `escrow`, which does not, less the `fees`. The Dataset
    also holds the `maker_loss` and its bound, the `worst_case_loss`. Other arguments are those of `sample_score`.

    Args:
        reports: In order of arrival: a list, a mapping from names to reports, or one array of them.
        opening: The market maker's own forecast, which the first report must beat.
        liquidity: The money paid for one unit of score.
    """
    reader = ReportReader(kernel, sample_dim, nan_policy, draws, seed)
    entries = reader.read_participants(reports, forecaster_dim)
    first = reader.read_report("opening", opening)
    observed = reader.read_outcomes(outcomes, entries)
    return plan_market(entries, first, observed, SumOptions(kernel), liquidity, fee).dataset()


def escrow(
    report: Report,
    previous: Report,
    *,
    kernel: Kernel,
    liquidity: float = 1.0,
    sample_dim: Dims = None,
    draws: int = DRAWS,
    seed: int = 0,
) -> float:
    """What a trader deposits on replacing the previous report: ½ liquidity · the rise in mean k(x, x')."""
    reader = ReportReader(kernel, sample_dim, "raise", draws, seed)
    later = reader.read_report("report", report)
    earlier = align_features(later, reader.read_report("previous", previous))
    return checks.check_liquidity(liquidity) * (_mean_within(later, kernel) - _mean_within(earlier, kernel)) / 2


def worst_case_loss(
    opening: Report,
    *,
    kernel: Kernel,
    liquidity: float = 1.0,
    possible: AnyArray | None = None,
    sample_dim: Dims = None,
    draws: int = DRAWS,
    seed: int = 0,
) -> float:
    """The most that the market maker can lose, which it does when the last report is sure of an unlikely outcome.

    Args:
        possible: Every outcome that can happen, as a sample set. The loss is then exact, for any kernel. Without it
            the kernel must be bounded, and the loss is that of an outcome far from the opening forecast.
    """
    first = ReportReader(kernel, sample_dim, "raise", draws, seed).read_report("opening", opening)
    if possible is None:
        low, high = checks.require_bounds(kernel, "Without the possible outcomes, the worst-case loss")
        return checks.check_liquidity(liquidity) * float(_worst_loss(low, high, _mean_within(first, kernel)))
    within = _mean_within(first, kernel)
    rows = load_rows(first)
    points = load_rows(align_features(first, make_side("possible", encode_categories(possible, kernel))))
    between = kernel.sums_at(points, rows, np.full(len(rows), 1 / len(rows)))[0]
    return checks.check_liquidity(liquidity) * float(np.max(_worst_loss(between, kernel.diagonal(points), within)))


def plan_market(
    entries: Entries, opening: Side, outcomes: Side, summing: SumOptions, liquidity: float, fee: float
) -> Computation:
    checks.require_one_bandwidth(summing.kernel)
    dims = (entries.dim,)
    rule = {**REWARD, **summing.attrs, "pooling": "sum"}
    scored = score_reports(entries, outcomes, summing, fee=0)
    opened = score_reports(Entries.of_array(align_features(entries.batches[0], opening)), outcomes, summing, fee=0)
    fields = {
        "payoff": Field(dims, {"long_name": "payout less escrow and fees", **rule}),
        "payout": Field(dims, {"long_name": "paid to the trader once the outcome is known", **rule}),
        "escrow": Field(dims, {"long_name": "paid by the trader on reporting", "pooling": "sum"}),
        "fees": Field(dims, {"long_name": "paid by the trader for the samples", "pooling": "sum"}),
        "maker_loss": Field((), {"long_name": "sum of the payoffs"}),
        "worst_case_loss": Field((), {"long_name": "most that the market maker could have lost"}),
        "opening_score": Field((), {"long_name": "sample score of the opening forecast", **rule}, is_detail=True),
    }
    bounds = checks.kernel_bounds(summing.kernel) or (-np.inf, np.inf)
    payoffs = partial(_payoffs, checks.check_liquidity(liquidity), checks.check_fee(fee), bounds)
    plan = combine_plans({"maker": opened.plan, "traders": scored.plan}).then(payoffs)
    return Computation(plan, replace(scored.layout, fields={**fields, **scored.layout.fields}))


def _payoffs(liquidity: float, fee: float, bounds: tuple[float, float], states: list[PartialResult]) -> PartialResult:
    opened, scored = states
    between = np.append(opened["mean_between"], scored["mean_between"])
    within = np.append(opened["mean_within"], scored["mean_within"])
    payout = liquidity * np.diff(between)
    held = liquidity * np.diff(within) / 2
    fees = fee * scored["n_samples"]
    payoff = payout - held - fees
    return scored | {
        "payoff": payoff,
        "payout": payout,
        "escrow": held,
        "fees": fees,
        "maker_loss": payoff.sum(),
        "worst_case_loss": liquidity * _worst_loss(*bounds, within[0]),
        "opening_score": opened["sample_score"],
    }


def _worst_loss(between: float | Array, diagonal: float | Array, within: float) -> float | Array:
    """Half the squared MMD between the opening forecast and one outcome."""
    return (diagonal + within) / 2 - between


def _mean_within(report: Side, kernel: Kernel) -> float:
    """The report's mean k(x, x'). Scoring it on any outcome gives that, by the fastest method that suits."""
    checks.require_one_bandwidth(kernel)
    any_outcome = make_side("outcomes", restore_features(report, load_rows(report)[:1]))
    return float(score_reports(Entries.of_array(report), any_outcome, SumOptions(kernel), 0).values()["mean_within"])
