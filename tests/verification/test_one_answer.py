"""The same random data, in every form of input and under random filters and groupings, gives pandas' answer."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import distscore as ds
from distscore.engine import eager
from distscore.job import prepare
from distscore.jobfile import load
from tests.tiny_parts import make_parts_tiny

STARTS = pd.date_range("2021-02-24", periods=8)
STATIONS = ["Oslo", "01", "NA", "St. Anne"]
HEIGHTS = [0.1, 2.5, 10.0]
LEADS = [1, 2, 4]
DIMS = ["init", "lead", "station", "height"]

# Each filter, and the cases that it keeps.
FILTERS = {
    "lead<=2": lambda cases: cases.lead <= 2,
    "lead>24h": lambda cases: cases.lead > 1,
    "lead=1,4": lambda cases: cases.lead != 2,
    "lead~3.5": lambda cases: cases.lead == 4,
    "station=01,NA": lambda cases: cases.station.isin(["01", "NA"]),
    "station!=St. Anne": lambda cases: cases.station != "St. Anne",
    "height=0.1..2.5": lambda cases: cases.height < 3,
    "height!=0.1": lambda cases: cases.height > 1,
    "init=2021-02": lambda cases: cases.init.dt.month == 2,
    "init>2021-02-25": lambda cases: cases.init > "2021-02-25",
    "valid_time<=2021-03-03": lambda cases: cases.valid_time <= "2021-03-03",
    "valid_time=2021-03": lambda cases: cases.valid_time.dt.month == 3,
}
GROUPS = [*DIMS, "valid_time", "month"]


def random_data(rng, members):
    """Some members, forecasts and observations are missing."""
    places = {"station": STATIONS, "height": HEIGHTS}
    coords = {"init": STARTS, "lead": ("lead", LEADS, {"units": "days"}), **places, "member": range(members)}
    values = rng.normal(size=(8, 3, 4, 3, members)).round(4)
    values[(rng.random(values.shape) < 0.1) | (rng.random((8, 3, 4, 3, 1)) < 0.05)] = np.nan
    truth = np.where(rng.random((12, 4, 3)) < 0.05, np.nan, rng.normal(size=(12, 4, 3)).round(4))
    times = pd.date_range(STARTS[0], periods=12)
    return xr.DataArray(values, coords, list(coords), "x"), xr.DataArray(truth, {"time": times, **places}, name="x")


def cases_by_hand(forecast, observed):
    valid_time = forecast.init + forecast.lead * np.timedelta64(1, "D")
    truth = observed.sel(time=valid_time).drop_vars("time")
    pairs = abs(forecast - forecast.rename(member="other")).mean(["member", "other"])
    crps = (abs(forecast - truth).mean("member") - pairs / 2).transpose(*DIMS)
    assert_allclose(ds.crps(forecast.values, truth.transpose(*DIMS).values), crps, atol=1e-12)
    cases = xr.Dataset({"crps": crps, "valid_time": valid_time}).to_dataframe().reset_index()
    return cases.assign(month=cases.valid_time.dt.month).dropna()


def tables_of(rng, forecast, observed, order):
    """Absent members have no row."""
    rows = forecast.to_dataframe("value").reset_index().dropna()
    if order == "shuffled":
        rows = rows.sample(frac=1, random_state=rng)
    elif order == "by member":
        rows = rows.sort_values("member", kind="stable")
    elif order == "a few strays":
        is_stray = rng.random(len(rows)) < 0.01
        rows = pd.concat([rows[~is_stray], rows[is_stray]])
    return rows, observed.to_dataframe("observed").reset_index()


def results_of_every_form(folder, rng, forecast, observed, order, keys):
    long, truth = tables_of(rng, forecast, observed, order)
    wide = long.pivot(index=DIMS, columns="member", values="value").add_prefix("m").reset_index()
    yield "xarray", ds.verify(forecast, observed, **keys)
    yield "Dask", ds.verify(forecast.chunk(init=3, member=2), observed.chunk(station=1), **keys)
    yield "pandas", ds.verify(long, truth, lead_units="days", **keys)
    writers = {
        ".zarr": (forecast.chunk(init=3), observed, lambda data, path: data.to_zarr(path, consolidated=False)),
        ".nc": (forecast, observed, lambda data, path: data.to_netcdf(path, engine="h5netcdf")),
        ".parquet": (long, truth, lambda data, path: data.to_parquet(path, index=False, row_group_size=90)),
        ".csv": (long, truth, lambda data, path: data.to_csv(path, index=False)),
        "-wide.csv": (wide, truth, lambda data, path: data.to_csv(path, index=False)),
    }
    for ending, (own_forecast, own_observed, write) in writers.items():
        paths = [str(Path(folder, name + ending)) for name in ("forecast", "observed")]
        write(own_forecast, paths[0])
        write(own_observed, paths[1])
        inputs = {"forecast": {"path": paths[0], "lead_units": "days"}, "observed": {"path": paths[1]}}
        yield ending, eager.compute(prepare(load({"kind": "score", **inputs, **keys})).plan)


@pytest.mark.filterwarnings("ignore:.*does not have a Zarr V3 specification")
@settings(max_examples=25, deadline=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    members=st.integers(2, 6),
    where=st.lists(st.sampled_from(list(FILTERS)), max_size=3, unique=True),
    by=st.lists(st.sampled_from(GROUPS), max_size=2, unique=True),
    order=st.sampled_from(["by case", "by member", "a few strays", "shuffled"]),
)
def test_every_form_of_input_gives_one_answer(seed, members, where, by, order):
    rng = np.random.default_rng(seed)
    forecast, observed = random_data(rng, members)
    cases = cases_by_hand(forecast, observed)
    for one in where:
        cases = cases[FILTERS[one](cases)]
    assume(len(cases))
    expected = cases.groupby(by or np.zeros(len(cases))).crps.agg(["mean", "size"])

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        make_parts_tiny(patch, rows=200)
        for form, result in results_of_every_form(folder, rng, forecast, observed, order, {"where": where, "by": by}):
            found = result[["crps", "n_cases"]]
            found = found.to_dataframe(by).query("n_cases > 0").sort_index() if by else found
            if by:
                assert found.index.tolist() == expected.index.tolist(), form
            assert_allclose(found.crps, expected["mean"], atol=1e-12, err_msg=form)
            assert_allclose(found.n_cases, expected["size"], err_msg=form)
