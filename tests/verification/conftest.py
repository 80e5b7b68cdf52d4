import numpy as np
import pandas as pd
import pytest
import xarray as xr

from distscore.engine import eager
from distscore.job import prepare
from distscore.jobfile import load


@pytest.fixture
def observed(rng):
    coords = {"time": pd.date_range("2020-02-20", periods=20), "lat": [60.0, 30, 0], "lon": [0.0, 90, 180, 270]}
    return xr.DataArray(rng.normal(size=(20, 3, 4)), coords, name="t", attrs={"units": "K"})


@pytest.fixture
def forecast(rng, observed):
    coords = {"init": observed.time.values[:12], "lead": ("lead", [24, 48, 72], {"units": "hours"})}
    coords |= {"member": range(5), "lat": observed.lat, "lon": observed.lon}
    return xr.DataArray(rng.normal(size=(12, 3, 5, 3, 4)).astype("f4"), coords, list(coords), "t", {"units": "K"})


@pytest.fixture
def verifying(forecast, observed):
    """The observations on the forecast's axes."""
    return observed.sel(time=forecast.init + forecast.lead * np.timedelta64(1, "h")).drop_vars("time")


@pytest.fixture
def stored(tmp_path):
    """Writes an array or a table, and gives the keys that name it in a job."""

    def store(data, name, **keys):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        if isinstance(data, pd.DataFrame):
            data.to_csv(path, index=False) if name.endswith("csv") else data.to_parquet(path)
        elif name.endswith(".nc"):
            data.to_netcdf(path, engine="h5netcdf")
        else:
            data.to_zarr(path, mode="w", consolidated=False)
        return {"path": str(path), **keys}

    return store


@pytest.fixture
def run(stored):
    """Runs a job on arrays, tables, or the keys of stored ones. Storing the result is the contract's to test."""

    def keys_of(data, name):
        if isinstance(data, list):
            return [keys_of(one, "abcdef"[at]) for at, one in enumerate(data)]
        return (
            data
            if isinstance(data, dict)
            else stored(data, name + (".csv" if isinstance(data, pd.DataFrame) else ".zarr"))
        )

    def running(forecast, observed=None, **keys):
        inputs = {
            name: keys_of(data, name)
            for name, data in {"forecast": forecast, "observed": observed}.items()
            if data is not None
        }
        return eager.compute(prepare(load({"kind": "score", **inputs, **keys})).plan).load()

    return running
