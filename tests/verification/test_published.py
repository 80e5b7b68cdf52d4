"""Every reference value of the public data sets, from the files as they are."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import norm

import distscore as ds


@pytest.fixture
def score(command, here):
    def run(*arguments):
        finished = command("score", *arguments, "-o", "out.zarr", "--overwrite")
        assert finished.returncode == 0, finished.stderr
        return ds.open_results(here / "out.zarr")

    return run


class Published:
    """Checks values, and in the end that none was passed over."""

    def __init__(self, folder):
        self.folder = folder
        self.unchecked = {one["id"]: one["value"] for one in json.loads((folder / "expected.json").read_text())}

    def check(self, name, value, rtol=1e-9):
        assert_allclose(value, self.unchecked.pop(name), rtol=rtol)


@pytest.fixture
def published(real_data, request):
    values = Published(real_data / request.node.name.removeprefix("test_"))
    yield values
    assert not values.unchecked


def test_rainibk(published, score):
    path = published.folder / "RainIbk.csv"
    published.check("crps_empirical_all_mm", score(path, "--members", "rainfc*", "--observed", "rain").crps)

    table = pd.read_csv(path).query("date >= '2005-01-01'")
    table = table[table.filter(like="rainfc").std(axis=1) > 0]
    data, t = (table.filter(like="rainfc"), table.rain), 30**0.5
    published.check("crps_empirical_jss", ds.crps(*data, transform="sqrt").mean())
    published.check("crps_fair_jss", ds.crps(*data, transform="sqrt", fair=True).mean())
    published.check("twcrps_sqrt30", ds.crps(*data, transform="sqrt", threshold_weight=(t, None)).mean())
    soft = ds.crps(*data, transform="sqrt", threshold_weight=lambda z: (z - t) * norm.cdf(z - t) + norm.pdf(z - t))
    published.check("twcrps_gauss", soft.mean())
    published.check("gaussian_kernel_score", ds.kernel_score(*data, kernel=ds.Gaussian(1), transform="sqrt").mean())


def test_seas5_med(published, score):
    paths = published.folder / "seas5_tas.nc", published.folder / "era5_tas.nc"
    result = score(*paths, "--by", "lead", "--score", "crps", "--score", "energy")
    published.check("crps_empirical_by_lead", result.crps)
    published.check("crps_fair_by_lead", result.crps_fair)
    published.check("energy_empirical_by_lead", result.energy_score)
    published.check("crps_empirical_by_lead_unweighted", score(*paths, "--by", "lead", "--weights", "none").crps)

    forecast, observed = (xr.load_dataarray(path, engine="h5netcdf", decode_timedelta=False) for path in paths)
    bias = ds.verification.diagnose(forecast, observed, by=["init", "lead", "lat", "lon"]).bias
    raw, debiased = (
        ds.crps(one, observed, fair=True).weighted(np.cos(np.radians(forecast.lat))).mean(["lat", "lon"])
        for one in (forecast, forecast - (bias.sum("init") - bias) / 5)
    )
    published.check("crps_fair_debiased_by_lead", debiased.mean("init"))
    published.check("dm_hln_raw_minus_debiased", ds.verification.diebold_mariano(raw - debiased).statistic)


@pytest.mark.parametrize("change", ["longitudes", "latitudes"])
def test_seas5_on_other_conventions(real_data, score, change):
    observed = xr.load_dataset(real_data / "seas5_med/era5_tas.nc", engine="h5netcdf")
    changed = {
        "longitudes": observed.assign_coords(lon=(observed.lon + 180) % 360 - 180).sortby("lon"),
        "latitudes": observed.sortby("lat"),
    }
    changed[change].to_netcdf("observed.nc", engine="h5netcdf")
    assert_allclose(score(real_data / "seas5_med/seas5_tas.nc", "observed.nc", "--by", "lead").crps[0], 1.0575447009)


def test_cesm_decadal(published, score):
    [hindcast], [rival], [truth] = (published.folder.glob(name) for name in ("*DP*", "CESM-LE*", "ERSST*"))
    years = ("--where", "valid_time>=1964", "--where", "valid_time<=2015", "--anomalies", "1964..2015")
    result = score(
        hindcast, truth, "--name", "DP", "--against", f"LE={rival}", "--baseline", "LE", "--by", "lead", *years
    )
    # The references took the observations' anomalies in float32.
    published.check("crps_fair_dp", result.crps_fair.sel(model="DP"), rtol=1e-5)
    published.check("crps_fair_le", result.crps_fair.sel(model="LE"), rtol=1e-5)
    published.check("dm_hln_dp_minus_le", result.crps_dm_statistic.sel(model="DP"), rtol=1e-4)
    published.check("dm_p_two_sided", result.crps_dm_pvalue.sel(model="DP"), rtol=1e-4)
    assert result.crps_rank.attrs["estimator"] == "fair"

    forecast, observed = (xr.load_dataarray(path, engine="h5netcdf") for path in (hindcast, truth))
    forecast = forecast - forecast.sel(init=slice(1964, 2014)).mean("init")
    observed = (observed - observed.sel(time=slice(1964, 2014)).mean()).sel(time=slice(1964, 2015))
    by_lead = ds.crps(forecast, observed).mean("init")
    published.check("crps_empirical_all_leads", by_lead, rtol=1e-5)
    published.check("crps_climpred_doctest", by_lead.sel(lead=[1, 2, 3, 9, 10]), rtol=1e-5)


def test_euro_covid_hub(published, score):
    path = published.folder / "example_sample_continuous.csv"
    result = score(path, "--score", "crps,energy", "--vector-dim", "location", "--per-case")
    published.check("crps_by_model", result.crps)
    published.check("relative_skill", result.crps_relative_skill_pooled)
    assert result.n_cases.values.tolist() == [256, 256, 128, 247]
    assert result.crps_rank.sel(target_type="Deaths").values.tolist() == [4, 1, 2, 3]
    assert result.n_dropped_features.sum() == 9

    keys = ["vector_target_end_date", "vector_target_type", "model", "vector_horizon"]
    energy = result.energy_score_per_case.to_dataframe().reset_index().set_index(keys).energy_score_per_case.dropna()
    models = ["EuroCOVIDhub-ensemble", "EuroCOVIDhub-baseline", "epiforecasts-EpiNow2"]
    first = [energy["2021-05-08", target, model, 1] for target in ("Cases", "Deaths") for model in models]
    published.check("energy_first5", first[:5])
    published.check("energy_range_count", [energy.min(), energy.max(), len(energy)])
    published.check("energy_vignette", energy["2021-05-15", "Cases", models[0], 2])
    for name in ("wis", "coverage_90", "brier", "mae", "rps"):  # of the other files, which hold no ensembles
        del published.unchecked[name]


def test_flusight_hub(published, score):
    result = score(published.folder, "--score", "crps,energy")
    published.check("crps_all", result.crps)
    published.check("energy_all", result.energy_score)
    subset = ("--where", "location=25,48", "--where", "reference_date=2022-11-19,2022-12-17")
    result = score(published.folder, "--score", "crps,energy", *subset)
    published.check("crps_readme", result.crps)
    published.check("energy_readme", result.energy_score)
