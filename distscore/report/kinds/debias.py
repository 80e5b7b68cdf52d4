"""Mean beliefs, estimated from risk-averse reports."""

from collections.abc import Hashable
from functools import partial

import xarray as xr
from matplotlib.axes import Axes

from distscore.report.drawing import COLOURS, GUIDE, MOST_BARS, Plots, chart, curves, dot_chart, dots, with_error
from distscore.report.wording import extent, number


def finding(result: xr.Dataset) -> str:
    estimate = result["estimate"]
    if estimate.size == 1:
        one = result.squeeze(estimate.dims)
        sentence = (
            f"The mean belief is estimated at {number(one['estimate'])} ({number(one['lower'])} to "
            f"{number(one['upper'])}), where the reports average {number(one['naive'])}"
        )
    else:
        moved = number(abs(estimate - result["naive"]).mean())
        sentence = (
            f"The {int(estimate.count()):,} mean beliefs run {extent(estimate)}, on average {moved} from the reports"
        )
    if "held_out_error" not in result or "none" not in result.indexes["correction"][:-1]:
        return f"{sentence}; this rests on the assumed risk aversion."
    errors = result["held_out_error"].to_series().dropna()
    after = ", ".join(f"{number(error)} with the {name} correction" for name, error in errors.drop("none").items())
    warning = ", so a correction makes things worse" if (errors > errors["none"]).any() else ""
    return f"{sentence}; on known questions the error is {number(errors['none'])} uncorrected, {after}{warning}."


def plots(result: xr.Dataset) -> Plots:
    groups = result["estimate"].dims
    data = result[["estimate", "lower", "upper", "naive"]].rename(estimate="value")
    data = data if groups else data.expand_dims(group=["all reports"])
    rows = groups[0] if groups else "group"
    title = "Estimated mean belief, with its interval, and the mean report (×)"
    if data.sizes[rows] > MOST_BARS:
        title += f", for the first {MOST_BARS}"
    yield (
        "estimates",
        dot_chart(title, data.head({rows: MOST_BARS}), rows, partial(_draw_estimates, rows)),
    )
    yield from shading_plots(result)
    sensitivity = with_error(result["sensitivity"], None)
    draw = partial(_draw_sensitivity, groups[0] if groups else None)
    yield (
        "sensitivity",
        chart("The estimate if risk aversion is misjudged", sensitivity, ("multiple", *groups[:1]), draw),
    )


def shading_plots(result: xr.Dataset) -> Plots:
    """Plot the mean report against the belief, if the result holds it. Curves that are all alike are drawn once."""
    if "expected_report" in result:
        curve = result["expected_report"]
        alike = [dim for dim in curve.dims if dim != "probability" and (curve == curve.isel({dim: 0})).all()]
        reports = with_error(curve.isel(dict.fromkeys(alike, 0)), None)
        hue = next((dim for dim in reports.dims if dim != "probability"), None)
        yield (
            "shading",
            chart("How beliefs are shaded into reports", reports, ("probability", hue), partial(_draw_shading, hue)),
        )


def _draw_estimates(rows: Hashable, axes: Axes, data: xr.Dataset) -> None:
    dots(axes, data, rows, "probability")
    axes.plot(data["naive"], range(data.sizes[rows]), "x", color=COLOURS[1])


def _draw_shading(hue: Hashable | None, axes: Axes, data: xr.Dataset) -> None:
    curves(axes, data, "probability", hue, "expected report")
    axes.axline((0, 0), (1, 1), **GUIDE)
    axes.set(xlabel="belief", xscale="linear", xlim=(0, 1), ylim=(0, 1))


def _draw_sensitivity(hue: Hashable | None, axes: Axes, data: xr.Dataset) -> None:
    curves(axes, data, "multiple", hue, "estimate")
    axes.axvline(1, **GUIDE)
    axes.set_xlabel("multiple of the risk aversion used")
