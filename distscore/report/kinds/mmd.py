"""Two sample sets, or the groups of one."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from distscore.report.drawing import COLOURS, GUIDE, Plots, chart, curves, dots, each, label_ticks, labels, with_error
from distscore.report.wording import extent, greatest, label, number

_LEVEL = 0.05


def finding(result: xr.Dataset) -> str:
    values = result["mmd2"]
    if "other_group" in values.dims:
        at = greatest(values.where(result["group"] != result["other_group"]))
        pair = " and ".join(label(values, dim, at[dim]) for dim in ("group", "other_group"))
        return f"Of {values.sizes['group']} groups, {pair} differ most, with an MMD² of {number(values[at])}."
    size = f"MMD² is {extent(values)}"
    if "standard_error" in result:
        preposition = "of " if values.size == 1 else ""
        size += f", with a standard error {preposition}{extent(result['standard_error'])}"
    if "pvalue" not in result:
        return f"{size}; it is near 0 for samples of one distribution, and no test was run."
    verdict = "x and y differ" if result["pvalue"] <= _LEVEL else "The test finds no difference between x and y"
    return f"{verdict} at the {_LEVEL:.0%} level (p = {number(result['pvalue'])}): {size}."


def plots(result: xr.Dataset) -> Plots:
    estimate = with_error(result["mmd2"], result.get("standard_error"))
    if "other_group" in estimate.dims:
        yield "matrix", chart("MMD² between groups", estimate, ("group", "other_group"), _draw_matrix, height=4.4)
    elif "bandwidth" in estimate.dims:
        yield "bandwidths", chart("MMD² by bandwidth", estimate, ["bandwidth"], _draw_bandwidths)
    elif "standard_error" in result and "pvalue" not in result:
        yield "estimate", chart("MMD², with two standard errors", estimate, (), _draw_estimate, height=1.2)
    if "null_distribution" in result:
        null = result[["null_distribution", "statistic"]]
        yield "null", chart("The statistic beside its values under permutation", null, ["permutation"], _draw_null)
    if "witness" in result:
        witness = result[[name for name in ("witness", "witness_point") if name in result]]
        title = "The witness function: above 0 where x is denser than y"
        yield "witness", chart(title, witness, ("side", "rank", "feature"), _draw_witness)


def _draw_matrix(axes: Axes, data: xr.Dataset) -> None:
    axes.figure.colorbar(axes.imshow(data["value"], cmap="Blues"), ax=axes, shrink=0.8)
    label_ticks(axes.xaxis, labels(data, "other_group"))
    label_ticks(axes.yaxis, labels(data, "group"))


def _draw_bandwidths(axes: Axes, data: xr.Dataset) -> None:
    curves(axes, data, "bandwidth", None, "MMD²")
    axes.axhline(0, **GUIDE)


def _draw_estimate(axes: Axes, data: xr.Dataset) -> None:
    dots(axes, data.expand_dims(pair=["x and y"]), "pair", "MMD²")
    axes.axvline(0, **GUIDE)


def _draw_null(axes: Axes, data: xr.Dataset) -> None:
    null = data["null_distribution"].values
    counts, edges = np.histogram(null[np.isfinite(null)], 30)
    axes.stairs(counts, edges, fill=True, color=COLOURS[0], label="permuted")
    axes.axvline(float(data["statistic"]), color=COLOURS[1], linewidth=2, label="observed")
    axes.set(xlabel="test statistic", ylabel="permutations")
    axes.legend(frameon=False)


def _draw_witness(axes: Axes, data: xr.Dataset) -> None:
    features = data.sizes.get("feature", 0)
    values = data["witness"]
    if features > 1:
        reach = float(abs(values).max()) or 1
        x, y = data["witness_point"].values.reshape(-1, features).T[:2]
        drawn = axes.scatter(x, y, s=12, c=values.values.reshape(-1), cmap="RdBu", vmin=-reach, vmax=reach)
        axes.figure.colorbar(drawn, ax=axes, label="witness")
        axes.set(xlabel=f"feature {labels(data, 'feature')[0]}", ylabel=f"feature {labels(data, 'feature')[1]}")
        return
    if features:
        each(axes, data, "side", lambda one, colour: axes.scatter(one["witness_point"], one["witness"], 10, colour))
    else:
        each(axes, data, "side", lambda one, colour: axes.plot(one["witness"], color=colour)[0])
    axes.axhline(0, **GUIDE)
    axes.set(xlabel="value" if features else "rows, from the most different", ylabel="witness")
