"""Labels are matched by the same code in Python and in jobs, so most of it is tested the quick way."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import distscore as ds
from tests.verification import oracles


def test_start_plus_lead_meets_the_observation(forecast, observed, verifying):
    score = ds.crps(forecast, observed)
    xr.testing.assert_allclose(score, oracles.crps(forecast, verifying))
    assert (score.name, score.attrs["estimator"]) == ("crps", "empirical")
    lazy = ds.crps(forecast.chunk(init=5, member=2), observed.chunk(time=3, lat=1))
    assert lazy.chunks
    xr.testing.assert_allclose(lazy, score)


def in_days(forecast):
    return forecast.assign_coords(lead=pd.to_timedelta([1, 2, 3], "D"))


def by_attributes(forecast):
    names = {"init": "forecast_reference_time", "lead": "forecast_period", "member": "realization", "lat": "latitude"}
    described = {dim: forecast[dim].assign_attrs(standard_name=name) for dim, name in names.items()}
    return forecast.assign_coords(described).rename(init="a", lead="b", member="c", lat="d")


SAME = {
    "ECMWF's names": lambda f, o: (in_days(f).rename(init="time", lead="step", member="number"), o),
    "WeatherBench's": lambda f, o: (
        in_days(f).rename(init="time", lead="prediction_timedelta", member="realization"),
        o,
    ),
    "CF attributes": lambda f, o: (by_attributes(f), o),
    "long names": lambda f, o: (f, o.rename(time="valid_time", lat="latitude", lon="longitude")),
    "float32 labels": lambda f, o: (f.assign_coords(lat=f.lat / 7), o.assign_coords(lat=(o.lat / 7).astype("f4"))),
    "reversed latitude": lambda f, o: (f, o.sortby("lat")),
    "signed longitude": lambda f, o: (f, o.assign_coords(lon=(o.lon + 180) % 360 - 180).sortby("lon")),
    "shuffled times": lambda f, o: (f, o.isel(time=np.arange(20) * 7 % 20).transpose("lon", "time", "lat")),
    "a larger domain": lambda f, o: (f, o.reindex(lat=[90.0, 60, 30, 0, -30])),
    "cftime against NumPy": lambda f, o: (f.convert_calendar("standard", "init", use_cftime=True), o),
    "kelvin spelt out": lambda f, o: (f, o.assign_attrs(units="Kelvin")),
    "a single level": lambda f, o: (f, o.expand_dims(level=[500])),
    "Datasets": lambda f, o: (f.to_dataset(), o.to_dataset()),
}


@pytest.mark.parametrize("change", SAME)
def test_other_conventions_change_nothing(forecast, observed, change):
    assert_allclose(ds.crps(*SAME[change](forecast, observed)), ds.crps(forecast, observed))


WRONG = {
    "'K'.*'degC'": lambda f, o: (f, o.assign_attrs(units="degC")),
    "labels of 'lon' differ": lambda f, o: (f, o.assign_coords(lon=o.lon + 0.5)),
    "labels of 'lat' differ": lambda f, o: (f, o.assign_coords(lat=o.lat + 30)),
    "finer 'lat'": lambda f, o: (f, o.reindex(lat=[60.0, 45, 30, 15, 0])),
    "dimension 'level'": lambda f, o: (f, o.expand_dims(level=[500, 850])),
    "level = 500": lambda f, o: (f.assign_coords(level=850), o.assign_coords(level=500)),
    "no overlap.*2020-02-21.*2021-02-20": lambda f, o: (f, o.assign_coords(time=o.time + pd.Timedelta(days=366))),
    "repeats times": lambda f, o: (f, o.isel(time=[1, 2, 2, 3])),
    "no units": lambda f, o: (f.assign_coords(lead=[24, 48, 72]), o),
    "several times in one month": lambda f, o: (f.assign_coords(lead=f.lead.assign_attrs(units="months")), o),
    "no dimension of members": lambda f, o: (f.rename(member="run"), o),
    "360_day": lambda f, o: (f.convert_calendar("360_day", "init", align_on="date"), o),
}


@pytest.mark.parametrize("message", WRONG)
def test_mismatches_name_their_cause(forecast, observed, message):
    with pytest.raises(ds.InputError, match=message):
        ds.crps(*WRONG[message](forecast, observed))


def test_latitudes_match_within_rounding():
    forecast = xr.DataArray([[0.0], [3], [6]], {"lat": [0, 0.1, 0.2]}, ["lat", "member"])
    assert ds.crps(forecast, xr.DataArray([0, 0, 0], {"lat": np.float32([0, 0.1, 0.2])})).mean() == 3


def matched_times(starts, leads, units, times):
    """The position of the observation that each start and lead meets."""
    coords = {"init": starts, "lead": ("lead", leads, {"units": units})}
    forecast = xr.DataArray(np.zeros((len(starts), len(leads), 1)), coords, ["init", "lead", "member"])
    return ds.crps(forecast, xr.DataArray(np.arange(len(times)), {"time": times})).values


def test_calendars_and_stamps():
    mid_months = pd.date_range("2000-01-01", periods=4, freq="MS") + pd.Timedelta(days=14)
    starts = pd.to_datetime(["2000-01-01", "2000-03-01"])
    assert_allclose(matched_times(starts, [0, 1, 2], "months", mid_months), [[0, 1, 2], [2, 3, np.nan]])
    assert_allclose(matched_times(starts[:1], [0, 31, 60], "days", mid_months), [[0, 1, 2]])
    assert_allclose(matched_times(starts[:1], [1, 2], "years", pd.date_range("2000", periods=3, freq="YE")), [[1, 2]])
    assert_allclose(matched_times(np.float32([2000, 2001]), [1], "", [2001, 2002]), [[0], [1]])
    assert_allclose(matched_times([2000], [1], "years", pd.date_range("2000", periods=3, freq="YS")), [[1]])
    for calendar, first_of_march in {"noleap": 2, "360_day": 4, "standard": 3}.items():
        days = xr.date_range("2000-02-27", periods=6, calendar=calendar, use_cftime=True)
        [[found]] = matched_times(days[:1], [first_of_march], "days", days)
        assert (days[int(found)].month, days[int(found)].day) == (3, 1)


def test_a_scalar_lead_is_still_added(forecast, observed):
    xr.testing.assert_allclose(ds.crps(forecast.isel(lead=1), observed), ds.crps(forecast, observed).isel(lead=1))
    xr.testing.assert_allclose(ds.crps(forecast.isel(init=3), observed), ds.crps(forecast, observed).isel(init=3))


def test_stations_are_never_dropped_in_silence():
    forecast = xr.DataArray(np.ones((2, 3)), {"station": ["a", "b"]}, ["station", "member"])
    assert_allclose(ds.crps(forecast, xr.DataArray([5, 2, 9], {"station": ["b", "a", "c"]})), [1, 4])
    with pytest.raises(ds.InputError, match="lacks b"):
        ds.crps(forecast, xr.DataArray([1, 2], {"station": ["a", "c"]}))
    assert_allclose(ds.crps(pd.DataFrame(np.ones((2, 3)), ["a", "b"]), pd.Series([5, 2], ["b", "a"])), [1, 4])


def test_chains_models_and_climatologies():
    assert ds.crps(xr.DataArray([[1, 2], [6, 6]], dims=["chain", "draw"]), 4) == 17 / 16
    assert_allclose(ds.crps(xr.DataArray([[1, 2, 6], [4, 4, 4]], dims=["model", "member"]), 4), [11 / 9, 0])
    assert_allclose(ds.crps(xr.DataArray([1, 2, 6], dims="member"), xr.DataArray([4, 1], dims="time")), [11 / 9, 8 / 9])


def test_weights_are_matched_by_label(forecast, observed, verifying):
    members = xr.DataArray([5.0, 4, 3, 2, 1], {"member": [4, 3, 2, 1, 0]})
    areas = np.cos(np.radians(observed.lat))
    score = ds.energy_score(
        forecast, observed, vector_dims=["lon", "lat"], member_weights=members, feature_weights=areas.sortby("lat")
    )
    x, y = (one[2, 1] * areas**0.5 for one in (forecast, verifying))
    assert_allclose(score[2, 1], oracles.kernel_score(x.values, y.values, weights=[1, 2, 3, 4, 5]))
    with pytest.raises(ds.InputError, match="vector_dims"):
        ds.energy_score(forecast, observed)


@pytest.mark.parametrize("encoding", [{}, {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -999}], ids=str)
def test_a_zarr_store_scores_as_xarray_reads_it(forecast, observed, tmp_path, encoding):
    forecast.chunk(init=5, member=2).to_dataset().to_zarr(tmp_path, consolidated=False, encoding={"t": encoding})
    opened = xr.open_zarr(tmp_path, consolidated=False).t
    for part in (opened, opened[::-1], opened + 1):
        xr.testing.assert_allclose(ds.crps(part, observed), ds.crps(part.compute(), observed))


def test_weights_along_the_start_times_stay_there(forecast, observed):
    forecast = forecast.rename(init="time")
    weights = xr.DataArray(np.eye(12, 5) + 0.1, {"time": forecast.time}, ["time", "member"])
    scores = ds.crps(forecast, observed, member_weights=weights)
    assert_allclose(scores[2], ds.crps(forecast[2], observed, member_weights=weights[2].values))
