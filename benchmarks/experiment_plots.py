"""Draws the plots of docs/experiments.md from the results in jobs/results: python -m benchmarks.experiment_plots"""

from pathlib import Path

import xarray as xr

import distscore as ds

ROOT = Path(__file__).parent.parent
PLOTS = {
    "convergence": ["convergence"],
    "incentives": ["kernel-scatter", "binned-scatter", "auuc", "kendall_tau"],
    "bandwidth-and-bins": ["bandwidth", "bins"],
}

if __name__ == "__main__":
    for job, names in PLOTS.items():
        figures = ds.plots(xr.open_zarr(ROOT / f"jobs/results/{job}.zarr").load())
        for name in names:
            figures[name].savefig(ROOT / f"docs/images/experiments-{name}.png", dpi=90)
