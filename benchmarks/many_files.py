"""A whole `score` job on many small NetCDF files, against a loop that opens each with xarray and scores it."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import distscore as ds
from benchmarks.racing import Race

LEADS = [1, 2, 3]
MEMBERS = 5
GRID = {"lat": np.linspace(-60, 60, 6), "lon": 45.0 * np.arange(8)}


def write_files(folder, rng, count, engine):
    """A forecast for each of `count` start times, and one file of observations. Returns the observations."""
    times = pd.date_range("2000", periods=count + max(LEADS))
    for number in range(count):
        coords = {"init": times[[number]], "lead": ("lead", LEADS, {"units": "days"}), "member": range(MEMBERS), **GRID}
        values = rng.standard_normal((1, len(LEADS), MEMBERS, 6, 8), "float32")
        xr.DataArray(values, coords, list(coords), "t").to_netcdf(folder / f"run{number:05}.nc", engine=engine)
    observed = rng.standard_normal((len(times), 6, 8), "float32")
    xr.DataArray(observed, {"time": times, **GRID}, name="t").to_netcdf(folder / "observed.nc", engine=engine)
    return observed


def many_files(rng, engine, count=1000):
    scratch = tempfile.TemporaryDirectory()  # which is removed once nothing refers to it
    observed = write_files(Path(scratch.name), rng, count, engine)

    def job():
        inputs = {"forecast": {"path": f"{scratch.name}/run*.nc"}, "observed": {"path": f"{scratch.name}/observed.nc"}}
        keys = {"kind": "score", **inputs, "weights": "none"}
        return ds.run(keys, output=f"{scratch.name}/out.zarr", overwrite=True).crps

    def loop():
        """Nearly all of its time is in opening the files."""
        forecasts = []
        for path in sorted(Path(scratch.name).glob("run*.nc")):
            with xr.open_dataset(path, engine=engine) as dataset:
                forecasts.append(dataset.load().t.values)
        valid = np.add.outer(np.arange(count), LEADS)
        return ds.crps(np.concatenate(forecasts), observed[valid], member_dim=2).mean()

    return Race(job, {"xarray loop": loop})


RACES = {
    "many-files-hdf5": partial(many_files, engine="h5netcdf"),
    "many-files-classic": partial(many_files, engine="scipy"),
}
