import shutil
import tomllib

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import distscore as ds
from distscore.job import prepare
from distscore.jobfile import load
from distscore.verification import tiling
from distscore.verification.sources.arrays import cases
from tests.contract import JobContract
from tests.verification import oracles


def mean(scores, by=()):
    return scores.weighted(np.cos(np.radians(scores.lat))).mean([dim for dim in scores.dims if dim not in by])


@pytest.fixture
def scores(forecast, verifying):
    return oracles.crps(forecast, verifying)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 200)
    monkeypatch.setattr(cases, "unit_seconds", lambda total: total / 4)


@pytest.mark.usefixtures("small_tiles")
class TestContract(JobContract):
    @pytest.fixture
    def job(self, forecast, observed, stored, tmp_path):
        models = [stored(forecast.chunk(init=3), "a.zarr"), stored(forecast[2:, :, :3] + 1, "b.zarr")]
        keys = {"scores": ["crps", "energy", "rank-histogram"], "by": ["lead"], "per_case": True}
        keys |= {"anomalies": {"start": 2020, "end": 2020}, "output": str(tmp_path / "out.zarr")}
        return {"kind": "score", "forecast": models, "observed": stored(observed, "o.nc"), **keys}


def test_means_are_weighted_by_latitude_and_say_so(run, forecast, observed, verifying, scores, small_tiles):
    result = run(forecast.chunk(init=5, member=1, lon=3), observed, by=["lead"], per_case=True, almost_fair=0.9)
    assert_allclose(result.crps, mean(scores, ["lead"]))
    assert_allclose(result.crps_fair, mean(oracles.crps(forecast, verifying, fair=True), ["lead"]))
    assert_allclose(result.crps_almost_fair, 0.9 * result.crps_fair + 0.1 * result.crps)
    assert_allclose(result.crps_skill_part - result.crps_spread_part / 2, result.crps)
    assert_allclose(result.crps_per_case, scores)
    assert_allclose(result[result.crps.attrs["weight"]], 48 * (1.5 + 0.75**0.5))
    assert result.crps.attrs["weighting"] == "cos(latitude)"
    assert result.n_cases.values.tolist() == [144] * 3
    assert ((result.crps_lower < result.crps) & (result.crps < result.crps_upper)).all()


def test_maps_seasons_and_regions(run, forecast, observed, scores):
    assert_allclose(run(forecast, observed, by=["lat", "lon", "latitude"]).crps, scores.mean(["init", "lead"]))

    regions = {"north": ["lat>=30"], "near Greenwich": ["lon>=-90", "lon<=0"], "nowhere": ["lat<0"]}
    result = run(forecast, observed, by=["season"], regions=regions)
    in_march = (forecast.init + forecast.lead * np.timedelta64(1, "h")).dt.month == 3
    assert result.season.values.tolist() == ["DJF", "MAM"]
    assert_allclose(result.crps.sel(region="north", season="MAM"), mean(scores.where(in_march).sel(lat=[60, 30])))
    assert_allclose(result.crps.sel(region="near Greenwich")[0], mean(scores.where(~in_march).sel(lon=[0, 270])))
    assert result.n_cases.sel(region="nowhere").sum() == 0
    assert_allclose(run(forecast, observed, by=["region"]).crps.sel(region="tropics"), scores.sel(lat=0).mean())


def test_selections(run, forecast, observed, verifying):
    where = ["lead<=2d", "member=0,2,4", "latitude!=0", "init<=2020-02", "valid_time>2020-02-22"]
    result = run(forecast, observed.sel(lat=[60, 30]), where=where, by=["lead"])
    scores = oracles.crps(forecast[:10, :2, ::2, :2], verifying[:10, :2, :2])
    assert_allclose(result.crps, [mean(scores[2:, 0]), mean(scores[1:, 1])])
    assert result.n_left_out.sum() == 0


def test_cases_that_are_left_out_are_counted_by_reason(run, forecast, observed, caplog):
    forecast[0, 0, :, 0, 0] = forecast[1, 0, 1:, 0, 0] = forecast[2, 0, 0, 0, 0] = np.nan
    with caplog.at_level("INFO"):
        result = run(forecast, observed[:-6])
    assert [int(result[name]) for name in ("n_cases", "n_no_forecast", "n_no_observation")] == [419, 1, 12]
    assert [int(result[name]) for name in ("crps_fair_count", "fewest_members", "most_members")] == [418, 1, 5]
    assert (
        "419 cases used, with 1 to 5 members; left out: 1 without a forecast, 12 without an observation" in caplog.text
    )
    assert "leaves out 1 with a single member" in result.attrs["notes"]
    assert run(forecast, observed, nan_policy="propagate").n_undefined == 2


def test_case_and_member_weights(run, stored):
    data = xr.Dataset({"x": (("case", "member"), [[2, 2], [4, 4], [np.nan] * 2, [9, 9]]), "y": ("case", [0] * 4)})
    data["w"], data["m"] = ("case", [1, 0.5, 0.5, 0]), ("member", [1, 3])
    assert_allclose(run(stored(data, "d.nc", variable="x", observed="y"), weights="w").crps, 8 / 3)
    with pytest.raises(ds.InputError, match="one is -1"):
        run(stored(data.assign(w=-data.w), "e.nc", variable="x", observed="y"), weights="w")
    data = xr.Dataset({"x": ("member", [1, 2, 6]), "y": 4, "m": ("member", [1, 1, 2])})
    assert_allclose(run(stored(data, "f.nc", observed="y", member_weights="m")).crps, 17 / 16)


def test_every_score_comes_from_one_job(run, forecast, observed, verifying):
    names = ["crps", "energy", "kernel", "variogram", "brier", "rmse", "bias", "spread-skill", "rank-histogram"]
    keys = {"kernel": {"bandwidth": [1.0, 2.0]}, "vector_dims": ["lat", "lon"], "feature_weights": "latitude"}
    result = run(forecast, observed, scores=names, thresholds=[0.0, 1.0], by=["lead"], **keys)
    areas = np.cos(np.radians(forecast.lat))
    vectors = {"vector_dims": ["lat", "lon"], "feature_weights": areas / areas.mean()}
    assert_allclose(result.energy_score, ds.energy_score(forecast, observed, **vectors).mean("init"))
    assert_allclose(result.variogram_score, ds.variogram_score(forecast, observed, **vectors).mean("init"))
    expected = ds.kernel_score(forecast, observed, kernel=ds.Gaussian([1, 2]), fair=True, **vectors).mean("init")
    assert_allclose(result.kernel_score_fair, expected.T)
    brier = ((forecast > 1).mean("member") - (verifying > 1)) ** 2
    assert_allclose(result.brier_score.sel(threshold=1), mean(brier, ["lead"]))

    members = forecast.astype(float)
    error = members.mean("member") - verifying
    ranks = [mean((members < verifying).sum("member") == rank, ["lead"]) for rank in range(6)]
    for diagnosis in (result, ds.verification.diagnose(forecast, observed, by="lead", weights=areas)):
        assert_allclose(diagnosis.bias, mean(error, ["lead"]))
        assert_allclose(diagnosis.rmse, mean(error**2, ["lead"]) ** 0.5)
        assert_allclose(diagnosis.spread**2, 1.2 * mean(members.var("member", ddof=1), ["lead"]))
        assert_allclose(diagnosis.spread_skill_ratio, diagnosis.spread / diagnosis.rmse)
        assert_allclose(diagnosis.rank_histogram.transpose("rank", ...), ranks)


def test_emphasis_and_transform(run, forecast, observed):
    forecast, observed = abs(forecast), abs(observed)
    for key in ("threshold_weight", "outcome_weight"):
        result = run(forecast, observed, transform="sqrt", **{key: {"lower": 0.6}})
        assert_allclose(result.crps, mean(ds.crps(forecast, observed, transform="sqrt", **{key: (0.6, None)})))
        assert result.members == 5


def test_anomalies_remove_each_sources_own_mean(run, forecast, observed, verifying, small_tiles):
    anomalies = {"start": "2020-02-21", "end": "2020-02-27", "cycle": "none"}
    keys = {"where": ["init>=2020-02-25", "lon<200"], "scores": ["crps", "energy"], "by": ["lead"]}
    result = run(forecast.chunk(init=4, lat=1) + 7, observed, anomalies=anomalies, **keys)
    inside = forecast.init + forecast.lead * np.timedelta64(1, "h") <= np.datetime64("2020-02-27")
    x = (forecast - forecast.where(inside).mean(["init", "member"]))[5:, ..., :3]
    y = (verifying - verifying.where(inside).mean("init"))[5:, ..., :3]
    assert_allclose(result.crps, mean(oracles.crps(x, y), ["lead"]), rtol=1e-6)
    assert_allclose(result.energy_score, ds.energy_score(x, y, vector_dims=["lat", "lon"]).mean("init"), rtol=1e-6)


def test_anomalies_remove_the_seasonal_cycle(run, observed):
    forecast = (observed + 10 * observed.time.dt.month).expand_dims(member=2)
    assert_allclose(run(forecast.rename("t"), observed, anomalies={"start": 2020, "end": 2020}).crps, 0, atol=1e-12)


def test_several_variables_stay_apart(run, stored, forecast, observed, scores):
    forecasts = stored(xr.Dataset({"t": forecast, "u": forecast * 2}), "f.zarr", variable=["t", "u"])
    result = run(forecasts, stored(xr.Dataset({"a": observed, "b": observed * 2}), "o.nc", variable=["a", "b"]))
    assert_allclose(result.crps.sel(variable=["t", "u"]), [mean(scores), 2 * mean(scores)])


def test_many_files_are_one_forecast(run, stored, forecast, observed, scores, tmp_path):
    for start in (0, 1, 2, 4):
        for part, members in enumerate(([0, 2, 4], [1, 3])):
            stored(forecast[start].sel(member=members), f"runs/{9 - start}-{part}.nc")
    for part in range(2):
        stored(observed[part::2], f"truth/{part}.nc")
    inputs = {"path": str(tmp_path / "runs/*.nc")}, {"path": str(tmp_path / "truth")}
    assert_allclose(run(*inputs, by=["init"]).crps, mean(scores[[0, 1, 2, 4]], ["init"]))
    shutil.copy(tmp_path / "runs/9-0.nc", tmp_path / "runs/again.nc")
    with pytest.raises(ds.InputError, match=r"9-0\.nc and .*again\.nc hold the same"):
        run(*inputs)


def test_models_are_compared_on_shared_cases(run, forecast, observed, verifying, scores):
    partial = forecast[4:] * 0.5
    result = run([partial, forecast], observed, baseline="b", by=["lead"]).sel(model="a")
    own, baseline = (mean(one, ["init", "lead"]) for one in (oracles.crps(partial, verifying), scores[4:]))
    assert_allclose(result.coverage, 8 / 12)
    assert_allclose(result.crps_skill, 1 - own.mean("init") / baseline.mean("init"))
    assert_allclose(result.crps_relative_skill, (1 - result.crps_skill) ** 0.5)
    test = ds.verification.diebold_mariano(own - baseline, horizon=forecast.lead // 24)
    assert_allclose(result.crps_dm_statistic, test.statistic)
    assert result.crps_dm_times.values.tolist() == [8] * 3
    assert ((result.crps_skill_lower < result.crps_skill) & (result.crps_skill < result.crps_skill_upper)).all()
    assert result.crps_rank.attrs["estimator"] == "empirical"


def test_a_larger_ensemble_gains_nothing_by_its_size(run, rng):
    large, small = (
        xr.DataArray(rng.normal(0, spread, (4000, size)), dims=["case", "member"], name="x")
        for spread, size in ((1.6, 40), (1, 2))
    )
    result = run([large, small], xr.DataArray(rng.normal(size=4000), dims="case", name="x"))
    assert result.crps[0] < result.crps[1]
    assert result.crps_rank.values.tolist() == [2, 1]
    assert "ranked by the fair score" in result.attrs["notes"]


@pytest.mark.parametrize("tile_values", [20, 2**22])
def test_models_are_compared_on_the_same_features(run, stored, forecast, observed, monkeypatch, tile_values):
    monkeypatch.setattr(tiling, "TILE_VALUES", tile_values)
    both = xr.concat(
        [forecast, forecast.where(forecast.lat < 50)], xr.Variable("model", np.array(["all", "some"], object))
    )
    result = run(both.chunk(lat=1, init=2), observed, scores=["energy"])
    assert result.energy_score[1] < result.energy_score[0]
    assert_allclose(result.energy_score_shared.sel(model="some"), result.energy_score[1])
    assert_allclose(result.energy_score_skill, 0, atol=1e-12)
    assert result.n_dropped_features.values.tolist() == [0, 36 * 4]


def test_absent_chunks_pass_only_under_a_shared_mask(run, stored, forecast, observed, scores):
    masked = stored(forecast.where(forecast.lat < 50).chunk(lat=1), "masked.zarr")
    assert_allclose(run(masked, observed.where(observed.lat < 50).chunk(lat=1)).crps, mean(scores[:, :, 1:]))
    with pytest.raises(ds.InputError, match=r"masked\.zarr lacks the chunk at \[0:12, 0:3, 0:5, 0:1, 0:4\]"):
        run(masked, observed)
    with pytest.raises(ds.InputError, match=r"observed\.zarr lacks the chunk"):
        run(forecast, observed.where(observed.lat < 50).chunk(lat=1))
    assert run({**masked, "missing_chunks": "fill"}, observed).n_no_forecast == 144


def test_a_stray_dimension_is_refused_until_it_is_explained(run, forecast, observed, scores):
    levels = forecast.expand_dims(level=[500, 850])
    with pytest.raises(ds.InputError, match=r"dimension 'level'.*--by level"):
        run(levels, observed)
    assert_allclose(run(levels, observed, by=["level"]).crps, [mean(scores)] * 2)
    assert_allclose(run(forecast, observed.expand_dims(level=[500, 850]), where=["level=850"]).crps, mean(scores))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"by": ["leed"]}, "Did you mean 'lead'"),
        ({"where": ["lead>99"]}, "No case"),
        ({"where": ["init=yesterday"]}, "not a date"),
        ({"where": ["height=2"]}, "Unknown coordinate"),
        ({"scores": ["cprs"]}, "Did you mean 'crps'"),
        ({"scores": ["brier"]}, "thresholds"),
        ({"scores": ["kernel"], "kernel": {}}, "fixed bandwidth"),
        ({"scores": ["energy"], "by": ["region"]}, "split the vectors"),
        ({"anomalies": {"start": 1990, "end": 1999}}, "No case"),
        ({"baseline": "persistence"}, "Unknown baseline"),
    ],
)
def test_bad_jobs_are_explained(run, forecast, observed, keys, message):
    with pytest.raises(ds.InputError, match=message):
        run(forecast, observed, **keys)


def test_the_command_says_what_it_recognised_and_takes_flags(command, stored, forecast, observed, scores, here):
    stored(forecast.assign_coords(lead=[1, 2, 3]).rename(init="a", lead="b", member="c"), "f.nc")
    stored(observed.rename(time="when"), "o.nc")
    flags = ("--init", "a", "--lead", "b", "--lead-units", "days", "--member-dim", "c", "--observed-time", "when")
    finished = command("score", "f.nc", "o.nc", "-o", "out.zarr", *flags, "--save-job", "job.toml")
    assert "5 members (c); start time 'a'; lead 'b'; latitude 'lat'" in finished.stderr
    assert "n_cases" in finished.stdout
    assert_allclose(ds.open_results("out.zarr").crps, mean(scores))
    assert tomllib.loads((here / "job.toml").read_text())["forecast"]["lead_units"] == "days"


def test_arrays_without_labels_and_arrays_within_a_store(run, stored, tmp_path):
    np.save(tmp_path / "x.npy", [[1, 2, 6], [4, 4, 4]])
    np.save(tmp_path / "y.npy", [4, 4])
    assert_allclose(run(*({"path": str(tmp_path / name)} for name in ("x.npy", "y.npy"))).crps, 11 / 18)
    path = stored(xr.Dataset({"x": (("case", "member"), [[1, 2, 6]]), "y": ("case", [4])}), "both.zarr")["path"]
    assert_allclose(run({"path": f"{path}/x"}, {"path": f"{path}/y"}).crps, 11 / 9)


def test_a_huge_store_has_a_modest_plan(tmp_path):
    dims = ("time", "member", "lat", "lon")
    forecast = xr.DataArray(da.zeros((3000, 50, 721, 1440), dtype="f4", chunks=(1, 50, 721, 1440)), dims=dims)
    xr.Dataset({"x": forecast, "y": forecast[:, 0]}).to_zarr(tmp_path / "s", compute=False, consolidated=False)
    keys = {"path": str(tmp_path / "s"), "variable": "x", "observed": "y", "missing_chunks": "fill"}
    [stage] = prepare(load({"kind": "score", "forecast": keys})).plan.stages
    assert 96 <= stage.units <= 5000
    assert stage.memory < 1e9
    assert all(box[2:] == (slice(0, 721), slice(0, 1440)) for name, box in stage.reads(0) if name == "forecast x")


def test_an_offset_between_the_two_sides_is_pointed_out(run, forecast, observed):
    assert "--anomalies" in run(forecast, (observed + 288).assign_attrs(units="K")).attrs["notes"]
    assert "--anomalies" not in run(forecast, observed).attrs["notes"]


def test_a_plot_names_the_units_and_the_level_of_its_intervals(stored, forecast, observed, tmp_path):
    job = {"kind": "score", "forecast": stored(forecast, "f.zarr"), "observed": stored(observed, "o.zarr")}
    figure = ds.plots(ds.run({**job, "by": ["lead"], "confidence": 0.8}, output=tmp_path / "out"))["crps"]
    assert "80% intervals" in figure.get_suptitle()
    assert figure.axes[0].get_ylabel() == "CRPS (K)"


def test_files_whose_leads_differ_only_in_their_units_are_not_merged(run, stored, forecast, observed, tmp_path):
    stored(forecast[:6], "runs/a.nc")
    for units in ("h", "days"):
        stored(forecast[6:].assign_coords(lead=forecast.lead.assign_attrs(units=units)), f"runs/{units}.nc")
    assert_allclose(run({"path": str(tmp_path / "runs/[ah].nc")}, observed).crps, run(forecast, observed).crps)
    with pytest.raises(ds.InputError, match=r"'lead'.*different units"):
        run({"path": str(tmp_path / "runs/[ad]*.nc")}, observed)
