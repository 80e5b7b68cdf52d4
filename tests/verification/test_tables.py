import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import distscore as ds
from tests.tiny_parts import make_parts_tiny
from tests.verification import oracles


@pytest.fixture(autouse=True, params=["whole", "in parts"])
def _parts(request, monkeypatch):
    if request.param == "in parts":
        make_parts_tiny(monkeypatch)


@pytest.fixture
def long(forecast, verifying):
    """The forecast at one longitude, with its rows shuffled."""
    both = forecast.astype(float).rename("value").to_dataset().assign(observed=verifying).isel(lon=0, drop=True)
    rows = both.to_dataframe().reset_index().rename(columns={"lat": "site"}).sample(frac=1, random_state=0)
    return rows.assign(site=rows.site.map({60: "01", 30: "NA", 0: "1"}), lead=rows.lead // 24)


@pytest.fixture
def truth(observed):
    rows = observed.isel(lon=0, drop=True).to_dataframe("rain").reset_index()
    return pd.DataFrame({"Date": rows.time, "Site": rows.lat.map({60: "01", 30: "NA", 0: "1"}), "rain": rows.rain})


@pytest.fixture
def scores(forecast, verifying):
    return oracles.crps(forecast, verifying).isel(lon=0)


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_a_long_table(run, stored, long, scores, name):
    result = run(stored(long, name), by=["site", "lead"], per_case=True)
    assert result.site.values.tolist() == ["01", "1", "NA"]
    assert_allclose(result.crps, scores.mean("init").sel(lat=[60, 0, 30]).T)
    one = (result.case_site == "NA") & (result.case_lead == 2)
    assert_allclose(result.crps_per_case[one], scores.sel(lat=30, lead=48))


def test_a_wide_table_and_the_flags(command, stored, long, scores):
    wide = long.pivot(index=["init", "lead", "site", "observed"], columns="member", values="value").add_prefix("m")
    stored(wide.reset_index().rename(columns={"observed": "y"}).assign(month=2), "wide.csv")
    assert "'month'" in command("score", "wide.csv", "-o", "a.zarr", "--members", "m*", "--observed", "y").stderr
    stored(long.rename(columns={"member": "run", "value": "x", "observed": "y"}), "long.csv")
    for at, flags in enumerate(
        [
            ("wide.csv", "--members", "m[0-9]*"),
            ("wide.csv", "--members", "m0,m1,m2,m3,m4"),
            ("wide.csv",),
            ("long.csv", "--member-column", "run", "--value", "x"),
        ]
    ):
        assert command("score", *flags, "--observed", "y", "-o", f"{at}.zarr").returncode == 0
        assert_allclose(ds.open_results(f"{at}.zarr").crps, scores.mean())


def test_a_table_without_keys_reports_the_case_that_the_fair_score_loses(run):
    result = run(pd.DataFrame({"m1": [1, 1], "m2": [2, None], "m3": [6, None], "obs": [4, 4]}), per_case=True)
    assert_allclose(result.crps_per_case, [11 / 9, 3])
    assert_allclose([result.crps_fair, result.crps_fair_count, result.n_cases], [2 / 3, 1, 2])
    assert "leaves out 1 with a single member" in result.attrs["notes"]


def test_tables_without_keys_are_matched_row_by_row(run):
    forecast = pd.DataFrame({"m1": [1, 4], "m2": [2, 4], "m3": [6, 4]})
    assert_allclose(run(forecast, pd.DataFrame({"y": [4, 5]}), per_case=True).crps_per_case, [11 / 9, 1])
    with pytest.raises(ds.InputError, match="has 3 rows, and the forecast 2"):
        run(forecast, pd.DataFrame({"y": [4, 5, 9]}))
    with pytest.raises(ds.InputError, match="Which columns"):
        run(pd.DataFrame({"q10": [1], "q90": [6], "obs": [4]}))


def test_draws_in_rows(run, stored):
    draws = stored(pd.DataFrame({"lp__": [-3, -4], "a": [0, 3], "b": [0, 4]}), "draws.csv", draws=True)
    for observed in (pd.DataFrame({"b": [0], "a": [3]}), pd.DataFrame({"name": ["b", "a"], "value": [0, 3]})):
        result = run(draws, observed, scores=["crps", "energy"], by=["quantity"])
        assert_allclose([*result.crps, result.energy_score], [0.75, 1, 2.25])


def test_observations_are_joined_at_start_plus_lead(run, stored, long, truth, scores):
    forecast = stored(long.drop(columns="observed"), "f.csv", lead_units="days")
    result = run(forecast, truth[truth.Site != "1"], by=["season"], regions={"all": [], "north": ["site=01"]})
    assert_allclose(
        result.crps.weighted(result.crps_weight).mean("season"), [scores[..., :2].mean(), scores[..., 0].mean()]
    )
    assert result.n_no_observation.sel(region="all").sum() == 36
    for message, table in {
        "duplicate rows for site = 01": pd.concat([truth, truth[:1].assign(rain=9)]),
        "differ by 'site'": truth[truth.Site == "1"].drop(columns="Site"),
        "no overlap": truth.assign(Date=truth.Date + pd.Timedelta(days=99)),
    }.items():
        with pytest.raises(ds.InputError, match=message):
            run(forecast, table)


def test_vectors_ragged_ensembles_and_weights(run, stored, long, forecast, verifying):
    kept = long[~((long.member == 4) & (long.lead == 1))].assign(
        w=long.member + 1, size=long.lead, name="n" + long.site
    )
    keys = {"scores": ["crps", "energy", "rank-histogram"], "vector_dims": ["site"], "weights": "size"}
    result = run(stored(kept, "f.csv", member_weights="w"), where=["init>=2020-02-22"], **keys)
    x, y = forecast.where((forecast.member < 4) | (forecast.lead > 24))[2:, ..., 0], verifying[2:, ..., 0]
    for name, scores in {
        "crps": ds.crps(x, y, member_weights=x.member + 1),
        "energy_score": ds.energy_score(x, y, vector_dims="lat", member_weights=x.member + 1),
    }.items():
        assert_allclose(result[name], scores.weighted(x.lead).mean())
    assert (result.fewest_members, result.most_members, result.sizes["rank"]) == (4, 5, 6)
    assert_allclose(result.rank_histogram.sum(), 1)


def test_anomalies_are_those_of_a_store(run, stored, long, forecast, observed):
    keys = {"anomalies": {"start": "2020-02-22", "end": 2020}, "scores": ["crps", "energy"], "by": ["lead"]}
    expected = run(forecast[..., :1], observed[..., :1], weights="none", **keys)
    result = run(stored(long, "f.csv", lead_units="days"), vector_dims=["site"], **keys)
    for name in ("crps", "energy_score", "crps_lower"):
        assert_allclose(result[name], expected[name])


def test_models_are_ranked_within_each_target_where_coverage_differs(run):
    errors = {
        ("good", "easy"): 1,
        ("good", "hard"): 100,
        ("picky", "easy"): 2,
        ("poor", "easy"): 9,
        ("poor", "hard"): 110,
    }
    rows = [(*key, day, member, error, 0) for key, error in errors.items() for day in range(3) for member in range(2)]
    table = pd.DataFrame(rows, columns=["model", "target", "day", "sample", "predicted", "observed"])
    result = run(table)
    assert result.crps.sel(model="picky") == result.crps.min()
    assert_allclose(result.crps_rank, [[1, 1], [2, np.nan], [3, 2]])
    assert_allclose(result.coverage.sel(model="picky"), [1, 0])
    assert_allclose(result.crps_relative_skill.sel(target="easy"), np.array([1, 2, 9]) / 18 ** (1 / 3))
    assert run(table[table.model != "picky"]).crps_rank.dims == ("model",)


def test_a_hub(run, stored, tmp_path):
    for model, shift in {"team-a": 0, "team-b": 3}.items():
        rows = [
            ("2024-01-06", "01", horizon, f"2024-01-{6 + 7 * horizon:02}", "sample", sample, value + shift)
            for sample, values in enumerate([(0, 0), (3, 4)])
            for horizon, value in enumerate(values)
        ]
        columns = ["reference_date", "location", "horizon", "target_end_date", "output_type", "output_type_id", "value"]
        table = pd.DataFrame([*rows, (*rows[0][:4], "quantile", 0.5, 99)], columns=columns)
        stored(table if shift else table[columns[::-1]], f"hub/model-output/{model}/1.{'csv' if shift else 'parquet'}")
    truth = {"target_end_date": ["2024-01-06", "2024-01-13", "2024-01-13"], "location": "01", "observation": [3, 8, 0]}
    stored(
        pd.DataFrame({**truth, "as_of": ["2024-02-01", "2024-01-14", "2024-02-01"]}), "hub/target-data/time-series.csv"
    )
    sample = {"output_type_id_params": {"compound_taskid_set": ["reference_date", "location"]}}
    (tmp_path / "hub/hub-config").mkdir()
    (tmp_path / "hub/hub-config/tasks.json").write_text(
        json.dumps({"rounds": [{"model_tasks": [{"output_type": {"sample": sample}}]}]})
    )
    hub = {"path": str(tmp_path / "hub")}
    assert_allclose(run(hub, scores=["energy"]).energy_score.sel(model="team-a"), 2.25)
    assert_allclose(run(hub, where=["model_id=team-b", "horizon=1"]).crps, [4])
    one_file = {"path": str(tmp_path / "hub/model-output/team-b/1.csv")}
    assert_allclose(run(one_file, {"path": str(tmp_path / "hub/target-data/time-series.csv")}).crps, (0.75 + 4) / 2)


def test_many_files_and_text_that_looks_like_sql(run, stored, long, scores, tmp_path):
    odd = long.assign(site=long.site + "'); DROP TABLE forecasts; --").rename(columns={"site": 'a "site"'})
    for lead, rows in odd.groupby("lead"):
        stored(rows, f"parts/{lead}.csv")
    assert_allclose(run({"path": str(tmp_path / "parts/*.csv")}, by=['a "site"']).crps.mean(), scores.mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: pd.concat([table, table[:1]]), "duplicate rows for init = 2020"),
        (lambda table: table.drop(columns="site"), "duplicate rows"),
        (lambda table: table.assign(observed=table.observed + table.member), "different observations"),
        (lambda table: table.assign(id=range(len(table))), "'id' tells its members apart"),
        (lambda table: table.rename(columns={"member": "run"}), "'run' tells its members apart"),
        (lambda table: table.assign(model=np.where(table.member, "a", "A")), "only in spelling"),
        (lambda table: table.assign(observed=np.inf), "infinite"),
        (lambda table: table.drop(columns="observed"), "no observation"),
        (lambda table: table.assign(observed=np.nan), "108 without an observation"),
        (lambda table: table.rename(columns={"value": "x"}), "Which columns"),
    ],
)
def test_bad_tables_are_explained(run, long, change, message):
    with pytest.raises(ds.InputError, match=message):
        run(change(long))


def test_column_names_that_a_result_cannot_hold(run, long):
    assert run(long.rename(columns={"site": "a/b"}), by=["a/b", "A/B"]).a_b.values.tolist() == ["01", "1", "NA"]
    for name in ("rank", "members"):
        with pytest.raises(ds.InputError, match=f"its own '{name}'"):
            run(long.rename(columns={"site": name}), by=[name], scores=["rank-histogram"])


def test_a_cluster_gives_the_same_result(run, stored, long, client, tmp_path):
    job = {"kind": "score", "forecast": stored(long, "f.csv"), "by": ["site"]}
    assert_allclose(ds.run(job, output=tmp_path / "there.zarr", scheduler=client).crps, run(long, by=["site"]).crps)


def test_a_period_is_not_taken_for_the_column_of_times(run, observed):
    dates = pd.to_datetime(["2020-12-31", "2021-01-01", "2021-06-01"])
    table = pd.DataFrame({"date": dates, "m1": [2.0, 3, 5], "m2": [2.0, 3, 5], "observed": 1.0})
    store = table.set_index("date").rename_axis("time").to_xarray()
    for inputs in [(table,), (store[["m1", "m2"]].to_dataarray("member", name="t"), store.observed.rename("t"))]:
        assert run(*inputs, by=["year"]).crps.to_series().to_dict() == {2020: 1, 2021: 3}
        assert run(*inputs, by=["valid_time"]).crps.dims == ("valid_time",)
    assert run(table.assign(Year=[7, 7, 8]), by=["year"]).crps.to_series().to_dict() == {7: 1.5, 8: 4}


def test_files_may_differ_in_their_members_and_their_spelling(run, stored, tmp_path):
    stored(pd.DataFrame({"site": ["a"], "m1": 0.0, "m2": 4.0, "m3": 8.0, "obs": 4.0}), "files/a.parquet")
    stored(pd.DataFrame({"Site": ["b"], "M3": 0.0, "m2": 4.0, "obs": 0.0}), "files/b.parquet")
    for path in ("files", "files/*.parquet"):
        result = run({"path": str(tmp_path / path)}, by=["site"])
        assert_allclose([result.crps, result.members], [[8 / 9, 1], [3, 2]])


def test_a_late_row_leaves_no_hole_in_a_vector(run, rng):
    rows = pd.MultiIndex.from_product([range(40), range(3), ["a", "b"]], names=["day", "member", "site"]).to_frame(
        index=False
    )
    rows = rows.assign(value=rng.normal(size=len(rows)), observed=0)
    keys = {"scores": ["energy"], "vector_dims": ["site"], "nan_policy": "raise"}
    expected = ds.energy_score(rows.value.values.reshape(40, 3, 2), np.zeros((40, 2))).mean()
    assert_allclose(run(pd.concat([rows.drop(20), rows.loc[[20]]]), **keys).energy_score, expected)
    with pytest.raises(ds.InputError, match="holds a NaN"):
        run(rows.drop(20), **keys)


@pytest.mark.parametrize(
    "labels", [[uuid.UUID(int=1), uuid.UUID(int=2)], np.uint64([1, 2**63 + 1])], ids=["UUIDs", "hashes"]
)
def test_identifiers_keep_their_labels(run, tmp_path, labels):
    ids = pa.array([label.bytes for label in labels], pa.uuid()) if isinstance(labels, list) else labels
    pq.write_table(pa.table({"key": ids, "m1": [1, 2], "m2": [1, 2], "obs": [0, 0]}), tmp_path / "f.parquet")
    result = run({"path": str(tmp_path / "f.parquet")}, by=["key"])
    assert dict(zip(map(str, result.key.values), result.crps.values, strict=True)) == {
        str(labels[0]): 1,
        str(labels[1]): 2,
    }
