"""Forecasters' sample scores, and what a mechanism pays them."""

from functools import partial

import xarray as xr
from matplotlib.axes import Axes

from distscore.report.drawing import GUIDE, MOST_BARS, Plots, chart, curves, dot_chart, dots, with_error
from distscore.report.wording import extent, greatest, label, number

_PAYMENTS = {"profit": "Profit on the wager", "payoff": "Payoff from the market"}


def finding(result: xr.Dataset) -> str:
    scores = _stack_reports(result)["sample_score"]
    outcomes = int(result["n_outcomes"])
    against = "against 1 outcome" if outcomes == 1 else f"against {outcomes:,} outcomes"
    if scores.sizes["report"] == 1:
        return f"The report's sample score {against} is {extent(scores)}; higher is better."
    setting = f" at bandwidth {label(scores, 'bandwidth', 0)}" if "bandwidth" in scores.dims else ""
    scores = scores.isel(bandwidth=0, missing_dims="ignore")
    best = greatest(scores)["report"]
    return (
        f"Of {scores.size:,} reports, {label(scores, 'report', best)} has the best sample score "
        f"{against}{setting}: {number(scores[best])}."
    )


def plots(result: xr.Dataset) -> Plots:
    result = _stack_reports(result)
    scores = with_error(result["sample_score"], result.get("standard_error"))
    count = result.sizes["report"]
    if count == 1 and "bandwidth" in scores.dims:
        draw = partial(curves, x="bandwidth", hue=None, label="sample score")
        yield "bandwidths", chart("Sample score by bandwidth", scores, ["bandwidth"], draw)
        return
    which = f", the best {MOST_BARS} of {count:,}" if count > MOST_BARS else ""
    draw = partial(_draw_ranking, "sample score (higher is better)")
    yield "leaderboard", dot_chart(f"Sample scores{which}", scores, "report", draw)
    for name, title in _PAYMENTS.items():
        if name in result:
            paid = with_error(result[name], None)
            yield name, dot_chart(title + which, paid, "report", partial(_draw_payments, name))


def _stack_reports(result: xr.Dataset) -> xr.Dataset:
    """Stack the dimensions that tell reports apart into one, "report", whose labels are text."""
    names = [name for name in ("sample_score", "standard_error", *_PAYMENTS) if name in result]
    dims = [dim for dim in result["sample_score"].dims if dim != "bandwidth"]
    if not dims:
        return result[names].expand_dims(report=["report"]).assign(n_outcomes=result["n_outcomes"])
    stacked = result[names].reset_coords(drop=True).stack(_all=dims)
    spelled = [", ".join(map(str, parts)) for parts in stacked.indexes["_all"]]
    flat = stacked.drop_vars(["_all", *dims]).rename(_all="report").assign_coords(report=spelled)
    return flat.assign(n_outcomes=result["n_outcomes"].variable)


def _draw_ranking(meaning: str, axes: Axes, data: xr.Dataset) -> None:
    dots(axes, data.sortby(-data["value"]).head(report=MOST_BARS), "report", meaning)


def _draw_payments(meaning: str, axes: Axes, data: xr.Dataset) -> None:
    _draw_ranking(meaning, axes, data)
    axes.axvline(0, **GUIDE)
