"""Draws the plots of docs/experiments.md from the results in jobs/results: python -m benchmarks.experiment_plots"""

from pathlib import Path

import xarray as xr
from matplotlib import rcParams
from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
COLOURS = {"kernel": "#0072b2", "stochastic": "#009e73", "binned": "#d55e00"}


def panels(result, rows=1, **options):
    """A figure, and for each number of features its results and its axes."""
    figure = Figure((9, 0.4 + 2.3 * rows), layout="constrained")
    axes = figure.subplots(rows, result.sizes["features"], squeeze=False, **options)
    for features, top in zip(result.features.values, axes[0], strict=True):
        top.set_title(f"{features}-D")
    return figure, [(result.isel(features=at), *column) for at, column in enumerate(axes.T)]


def convergence(result):
    figure, columns = panels(result, sharey=True)
    for own, axes in columns:
        for score, colour in COLOURS.items():
            one = own.sel(score=score)
            axes.loglog(one["size"], one.error_median, color=colour, label=f"{score}, {float(one.slope):.2f}")
            axes.fill_between(one["size"], one.error_q25, one.error_q75, color=colour, alpha=0.2, linewidth=0)
        axes.set_xlabel("samples in the report")
        axes.legend(loc="lower left")
    figure.axes[0].set_ylabel("absolute error")
    return figure


def scatter(result):
    figure, columns = panels(result, rows=2, sharex="col")
    for own, *column in columns:
        for axes, score in zip(column, ("kernel", "binned"), strict=True):
            axes.scatter(own.example_divergence, own.example_score.sel(score=score), 5, COLOURS[score])
            axes.set_ylabel(f"{score} score")
        column[-1].set_xlabel("squared L2 distance to the truth")
    return figure


def boxes(result):
    figure, columns = panels(result, rows=2, sharey="row")
    for own, *column in columns:
        for axes, (name, label) in zip(column, {"auuc": "AUUC", "kendall_tau": "Kendall's τ"}.items(), strict=True):
            drawn = axes.boxplot(own[name].T, whis=(5, 95), tick_labels=own.score.values, sym=".", widths=0.5)
            for median, colour in zip(drawn["medians"], COLOURS.values(), strict=True):
                median.set(color=colour, linewidth=2)
            axes.set_ylabel(label)
            axes.label_outer()
    return figure


def tuning(result):
    figure, columns = panels(result, rows=2, sharey=True)
    for own, *column in columns:
        curves = own.sel(score="kernel").isel(bins=0), own.sel(score="binned").isel(bandwidth=0)
        for axes, curve, dim in zip(column, curves, ("bandwidth", "bins"), strict=True):
            colour, ends = COLOURS[curve.score.item()], (curve.kendall_tau_median_lower, curve.kendall_tau_median_upper)
            axes.semilogx(curve[dim], curve.kendall_tau_median, ".-", color=colour)
            axes.fill_between(curve[dim], *ends, color=colour, alpha=0.2, linewidth=0)
            axes.set_xticks(curve[dim], map(str, curve[dim].values))
            axes.minorticks_off()
            axes.set(xlabel=dim, ylabel=f"τ of the {curve.score.item()} score" if axes in figure.axes[::3] else "")
    return figure


PLOTS = {"convergence": [convergence], "incentives": [scatter, boxes], "bandwidth-and-bins": [tuning]}

if __name__ == "__main__":
    rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})
    (ROOT / "docs/images").mkdir(exist_ok=True)
    for job, plots in PLOTS.items():
        for plot in plots:
            figure = plot(xr.open_zarr(ROOT / f"jobs/results/{job}.zarr").load())
            figure.savefig(ROOT / f"docs/images/experiments-{plot.__name__}.png", dpi=90)
