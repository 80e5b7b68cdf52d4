"""Sweeps of the estimators of a mean belief."""

import json
from collections.abc import Hashable
from functools import partial

import xarray as xr
from matplotlib.axes import Axes

from distscore.report.drawing import GUIDE, Plots, chart, curves, dot_chart, dots, each, interval
from distscore.report.kinds.debias import shading_plots
from distscore.report.wording import extent, label, number

_STATISTICS = {"bias": "Bias", "rmse": "RMSE", "coverage": "Coverage of the interval"}


def finding(result: xr.Dataset) -> str:
    bias = result["bias"]
    count = f"{int(result['n_replications'].max()):,}"
    if "estimator" not in bias.dims:
        return f"Over {count} replications, the bias is {extent(bias)} and the coverage {extent(result['coverage'])}."
    setting = ""
    if "forecasters" in bias.dims:
        bias = bias.sortby("forecasters").isel(forecasters=-1)
        setting = f" of {int(bias['forecasters']):,} forecasters"
    worst = abs(bias).max([dim for dim in bias.dims if dim != "estimator"])
    sizes = ", ".join(f"{number(size)} for {label(worst, 'estimator', at)}" for at, size in enumerate(worst))
    measure = "largest absolute bias" if bias.ndim > 1 else "absolute bias"
    return f"Over {count} replications{setting}, the {measure} is {sizes}."


def plots(result: xr.Dataset) -> Plots:
    swept = [dim for dim in result["bias"].dims if dim != "estimator"]
    along = next((dim for dim in swept if result[dim].dtype.kind in "iuf"), None)
    along = "forecasters" if "forecasters" in swept else along
    hue = "estimator" if "estimator" in result.dims else next((dim for dim in swept if dim != along), None)
    guides = {"bias": 0.0, "coverage": json.loads(result.attrs["job"]).get("level", 0.95)}
    yield from shading_plots(result)
    for name, title in _STATISTICS.items():
        heading = f"{title}, with two standard errors"
        data = interval(result, name)
        draw = partial(_draw_statistic, name, along, hue, guides.get(name))
        if along:
            yield name, chart(heading, data, (along, hue), draw)
        elif hue:
            yield name, dot_chart(heading, data, hue, draw)
    spread = result[["histogram", "bin_centre", "truth"]]
    yield "histogram", chart("The estimates, and the truth", spread, ("bin", hue), partial(_draw_histogram, hue))


def _draw_statistic(
    name: str, along: Hashable | None, hue: Hashable | None, guide: float | None, axes: Axes, data: xr.Dataset
) -> None:
    if along:
        curves(axes, data, along, hue, name)
        if guide is not None:
            axes.axhline(guide, **GUIDE)
    else:
        dots(axes, data, hue, name)
        if guide is not None:
            axes.axvline(guide, **GUIDE)


def _draw_histogram(hue: Hashable | None, axes: Axes, data: xr.Dataset) -> None:
    """Draw each cell's histogram, scaled to one height since each has bins of its own."""

    def draw(one: xr.Dataset, colour: object) -> object:
        axes.axvline(float(one["truth"]), **GUIDE)
        heights = one["histogram"] / one["histogram"].max()
        return axes.plot(one["bin_centre"], heights, drawstyle="steps-mid", color=colour)[0]

    each(axes, data, hue, draw)
    axes.set(xlabel="estimate", ylabel="frequency, relative to the peak")
