"""Whether better beliefs get higher scores."""

from functools import partial

import xarray as xr
from matplotlib.axes import Axes

from distscore.report.drawing import COLOURS, Plots, chart, curves, interval, labels
from distscore.report.wording import extent_by_score

_STATISTICS = {"auuc": "AUUC", "kendall_tau": "Kendall's τ"}
_TUNED = {"bandwidth": "kernel", "bins": "binned"}  # each setting, and the score that it changes


def finding(result: xr.Dataset) -> str:
    values = extent_by_score(result["kendall_tau_median"])
    return f"The median Kendall's τ between a belief's score and its nearness to the truth is {values}."


def plots(result: xr.Dataset) -> Plots:
    for dim, score in _TUNED.items():
        if dim in result.dims and score in result.indexes["score"]:
            others = {other: 0 for other in _TUNED if other != dim and other in result.dims}
            tau = interval(result, "kendall_tau_median").sel(score=score).isel(others)
            draw = partial(curves, x=dim, hue=None, label="median τ")
            yield dim, chart(f"Kendall's τ of the {score} score, by {dim}", tau, [dim], draw, 2.4)
    for name, title in _STATISTICS.items():
        heading = f"{title} over the truths, with whiskers at 5% and 95%"
        yield name, chart(heading, result[[name]], ("score", "truth"), partial(_draw_boxes, name), 2.4)
    for score in result.indexes["score"].intersection(list(_TUNED.values())):
        example = result[["example_score", "example_divergence"]].sel(score=score)
        yield (
            f"{score}-scatter",
            chart(f"The {score} score of each belief, for one truth", example, ["belief"], _draw_scatter, 2.4),
        )


def _draw_boxes(name: str, axes: Axes, data: xr.Dataset) -> None:
    values = data[name].transpose("truth", "score")
    drawn = axes.boxplot(values, whis=(5, 95), tick_labels=labels(data, "score"), sym=".", widths=0.5)
    for median, colour in zip(drawn["medians"], COLOURS, strict=False):
        median.set(color=colour, linewidth=2)
    axes.set_ylabel(_STATISTICS[name])


def _draw_scatter(axes: Axes, data: xr.Dataset) -> None:
    axes.scatter(data["example_divergence"], data["example_score"], 5)
    axes.set(xlabel="squared L2 distance to the truth", ylabel="score")
