"""How fast the scores of sampled reports converge."""

import xarray as xr
from matplotlib.axes import Axes

from distscore.report.drawing import COLOURS, Plots, chart, curves
from distscore.report.wording import extent_by_score


def finding(result: xr.Dataset) -> str:
    return f"The slope of log error on log report size is {extent_by_score(result['slope'])}."


def plots(result: xr.Dataset) -> Plots:
    names = {"error_median": "value", "error_q25": "lower", "error_q75": "upper"}
    errors = result[[*names, "slope"]].rename(names)
    yield (
        "convergence",
        chart("Median error of the score, and its quartiles", errors, ("size", "score"), _draw_errors, 2.8),
    )


def _draw_errors(axes: Axes, data: xr.Dataset) -> None:
    curves(axes, data, "size", "score", "absolute error")
    axes.set(xscale="log", yscale="log", xlabel="samples in the report")
    for at, slope in enumerate(data["slope"].values):
        axes.text(0.04, 0.22 - 0.09 * at, f"slope {slope:.2f}", color=COLOURS[at], fontsize=9, transform=axes.transAxes)
