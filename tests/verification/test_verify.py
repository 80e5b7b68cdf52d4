import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import distscore as ds

KEYS = {"scores": ["crps", "energy", "rank-histogram"], "by": ["lead"], "where": ["lat>=30"], "per_case": True}


@pytest.fixture
def table():
    return pd.DataFrame({"site": ["a", "b"], "m1": [1, 0], "m2": [3, 4], "observed": [2, 0]})


def assert_same(result, expected):
    xr.testing.assert_allclose(result, expected)
    assert {name: one.attrs for name, one in result.items()} == {name: one.attrs for name, one in expected.items()}


def test_arrays_give_the_result_of_the_job(run, forecast, observed, here):
    result = ds.verify({"a": forecast, "b": forecast.chunk(init=5) + 1}, observed, **KEYS)
    assert list(here.iterdir()) == []
    assert_same(result, run([forecast, forecast + 1], observed, **KEYS))


def test_a_data_frame_gives_the_result_of_the_job(run, stored, forecast, verifying):
    rows = forecast.astype(float).to_dataset(name="value").assign(observed=verifying).to_dataframe()
    keys = KEYS | {"vector_dims": ["lon"]}
    expected = run(stored(rows.reset_index(), "f.parquet", lead_units="hours"), **keys)
    for frame in (rows, rows.reset_index(), pa.Table.from_pandas(rows.reset_index())):
        assert_same(ds.verify(frame, lead_units="hours", **keys), expected)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["b", "a"])], ids=str)
def test_polars_labels_of_any_type(kind):
    sites = pl.Series(["a", "a", "b", "b", None, None], dtype=kind)
    rows = pl.DataFrame({"site": sites, "member": [1, 2] * 3, "value": [1, 3, 0, 4, 5, 5], "obs": [2, 2, 0, 0, 0, 0]})
    assert ds.verify(rows, by="site", where="site!=b").crps.to_series().to_dict() == {"": 5, "a": 0.5}


def test_periods_and_time_zones_are_times(table, forecast, observed):
    monthly = table.assign(date=pd.period_range("2024-01", periods=2, freq="M"))
    assert_allclose(ds.verify(monthly, where="date=2024-02", scores="brier", thresholds=np.ones(1)).brier_score, 0.25)
    zoned = forecast.assign_coords(init=forecast.indexes["init"].tz_localize("UTC").tz_convert("Asia/Tokyo"))
    assert_same(ds.verify(zoned, observed), ds.verify(forecast, observed))


def test_the_observations_may_be_named_or_apart(table):
    forecast, truth = table.drop(columns="observed"), table[["site", "observed"]][::-1]
    for arguments in [(table,), (table.rename(columns={"observed": "y"}), "y"), (forecast, truth)]:
        assert_allclose(ds.verify(*arguments, by="site").crps, [0.5, 1])


def test_kernels_and_ranges_are_given_as_to_the_other_functions(table):
    members, truth = table[["m1", "m2"]].values, table.observed.values
    result = ds.verify(table, scores=["crps", "kernel"], kernel=ds.Gaussian(2.0), threshold_weight=(1, None))
    assert_allclose(result.crps, ds.crps(members, truth, threshold_weight=(1, None)).mean())
    expected = ds.kernel_score(members[..., None], truth[:, None], kernel=ds.Gaussian(2.0), threshold_weight=(1, None))
    assert_allclose(result.kernel_score, expected.mean())


def test_the_inputs_are_left_as_they_were(table, forecast, observed):
    copies = table.copy(), forecast.copy(), observed.copy()
    ds.verify(table, transform="log1p")
    ds.verify(forecast, observed, anomalies=(2020, 2020))
    pd.testing.assert_frame_equal(table, copies[0])
    xr.testing.assert_identical(forecast, copies[1])
    xr.testing.assert_identical(observed, copies[2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: ds.verify(np.zeros((3, 2)), np.zeros(3)), "xarray object or a data frame, not ndarray"),
        (lambda table: ds.verify("table.csv"), "For files there is ds.run"),
        (lambda table: ds.verify(table, output="out.zarr"), "output is for files"),
        (lambda table: ds.verify(table, member="m*"), "Did you mean 'members'"),
        (lambda table: ds.verify(table, scores="crsp"), "Did you mean 'crps'"),
        (lambda table: ds.verify(table, xr.DataArray([1.0])), "is a table and the observation is not"),
        (lambda table: ds.verify({}), "empty"),
        (lambda table: ds.verify(table[[]]), "no columns"),
        (lambda table: ds.verify(table.astype({"m1": complex})), "Cannot read the forecast as a table"),
        (lambda table: ds.verify(*[table.to_xarray().m1.stack(case=["index"])] * 2), "unstack"),
    ],
)
def test_mistakes_are_explained(table, call, message):
    with pytest.raises(ds.InputError, match=message):
        call(table)
