import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import distscore as ds
from tests import oracles
from tests.contract import JobContract
from tests.stores import mmd_job, save


class TestContract(JobContract):
    @pytest.fixture
    def job(self, tmp_path, rng):
        return mmd_job(tmp_path, rng.normal(size=(3500, 4)), rng.normal(size=(2500, 4)))


class TestSketchedTestContract(JobContract):
    @pytest.fixture
    def job(self, tmp_path, rng):
        x, y = rng.standard_cauchy(size=(2, 20_000))
        return mmd_job(tmp_path, x, y, permutations=99, kernel={"bandwidth": 1.0})

    def test_it_is_sketched(self, expected):
        assert expected.method == "fourier"


class TestSortedContract(JobContract):
    @pytest.fixture
    def job(self, tmp_path, rng):
        return mmd_job(tmp_path, rng.normal(size=150_000), rng.normal(size=60_000), kernel={"name": "energy"})


class TestApproximateContract(JobContract):
    @pytest.fixture
    def job(self, tmp_path, rng):
        return mmd_job(tmp_path, *rng.normal(size=(2, 300, 4)), approximate="pairs", kernel={"name": "energy"})


def test_permutations_aggregate_unless_a_kernel_is_given(command, rng):
    x, y = rng.normal(size=(60, 2)), rng.normal(0.4, size=(50, 2))
    for options, kernel in [([], None), (["--kernel", "gaussian"], ds.Gaussian())]:
        arguments = [save("x.zarr", x), save("y.zarr", y), "--permutations", 199, *options, "--overwrite"]
        assert "pvalue" in command("mmd", *arguments, "-o", "out.zarr").stdout
        result, expected = ds.open_results("out.zarr"), ds.mmd_test(x, y, kernel=kernel, permutations=199)
        np.testing.assert_array_equal(result.null_distribution, expected.null_distribution)
        assert result.pvalue == expected.pvalue
        assert json.loads(result.attrs["job"]).get("aggregate", False) == (kernel is None)
        assert float(result.mmd2) == pytest.approx(ds.mmd2(x, y))


@pytest.mark.parametrize(("rows", "method"), [(40, "direct"), (9000, "fourier")])
def test_the_rows_that_differ_most_come_first(tmp_path, rng, rows, method):
    x, y, kernel = rng.normal(size=(rows, 2)), rng.normal(1, size=(rows + 9, 2)), ds.Gaussian(1.0)
    x[3], y[5] = np.nan, 1e7
    result = ds.run(mmd_job(tmp_path, x, y, kernel={"bandwidth": 1.0}, nan_policy="omit", witness_rows=50))
    assert result.method == method
    for name, values, sign in [("x", x, 1), ("y", y, -1)]:
        own = result.sel(side=name).dropna("rank")
        at = values[own.witness_row]
        expected = np.nanmean(oracles.gram(kernel, at, x), axis=1) - oracles.gram(kernel, at, y).mean(axis=1)
        np.testing.assert_allclose(own.witness, expected, rtol=0, atol=1e-11)
        np.testing.assert_array_equal(own.witness_point, at)
        assert (np.diff(sign * own.witness) <= 0).all()
        assert len(at) == min(50, len(values) - (name == "x"))


@pytest.mark.parametrize("labels", [[4, 2, 3], ["d", "b", "c"]])
@pytest.mark.parametrize("place", ["dimension", "variable"])
def test_the_groups_of_a_store(tmp_path, rng, place, labels):
    sets = rng.normal(size=(3, 20, 2))
    stored = xr.Dataset({"data": (("site", "sample", "feature"), sets)}, {"site": np.array(labels, object).tolist()})
    if place == "variable":
        stored = xr.Dataset(
            {"data": (("sample", "feature"), sets.reshape(60, 2)), "site": ("sample", np.repeat(labels, 20))}
        )
    stored["site"] = stored.site.astype(object if isinstance(labels[0], str) else int)
    stored.to_zarr(tmp_path / "x.zarr", consolidated=False)
    keys = {"x": {"path": str(tmp_path / "x.zarr")}, "by": "site", "kernel": {"name": "energy"}}
    result = ds.run({"kind": "mmd", "output": str(tmp_path / "out.zarr"), **keys})
    expected = oracles.mmd2(ds.Energy(), sets[0], sets[2])
    assert float(result.mmd2.sel(group=labels[0], other_group=labels[2])) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"by": "site"}, "either y"),
        ({"block_length": 2}, "no effect without permutations"),
        ({"approximate": "pairs", "permutations": 9}, "cannot go with approximate"),
        ({"permutations": 9, "aggregate": True, "kernel": {"name": "energy"}}, "median bandwidth"),
    ],
)
def test_keys_that_clash_are_refused(tmp_path, keys, message):
    with pytest.raises(ds.InputError, match=message):
        ds.run(mmd_job(tmp_path, np.arange(9.0), np.arange(9.0), **keys))


def test_plan_names_the_estimates_when_the_work_would_take_hours(command):
    for name in "xy":
        zarr.create_array(f"{name}.zarr", shape=(10**7, 32), chunks=(10**4, 32), dtype="f4")
    Path("job.toml").write_text(
        'kind = "mmd"\n' + "".join(f'{name} = {{path = "{name}.zarr", missing_chunks = "fill"}}\n' for name in "xy")
    )
    planned = command("plan", "job.toml")
    assert (planned.returncode, "hours" in planned.stderr, "--approximate" in planned.stderr) == (0, True, True)
    assert "hours" not in command("plan", "job.toml", "--set", "approximate=features").stderr

    for name in "xy":
        zarr.create_array(f"{name}.zarr", shape=(10**7, 3), chunks=(10**5, 3), dtype="f4", overwrite=True)
    planned = command("plan", "job.toml")
    assert "hours" not in planned.stderr
    assert re.search(r"sketch x.*do not suit this method: .*hr.*--approximate", planned.stdout, re.DOTALL)


def test_weights_come_from_the_same_store(tmp_path, rng):
    x, y, weights = rng.normal(size=(30, 2)), rng.normal(size=(20, 2)), rng.uniform(size=30)
    job = mmd_job(tmp_path, x, y, kernel={"name": "energy"})
    xr.Dataset({"w": ("sample", weights)}).to_zarr(job["x"]["path"], mode="a", consolidated=False)
    job["x"]["weights"] = "w"
    result = ds.run(job)
    assert float(result.mmd2) == pytest.approx(oracles.mmd2(ds.Energy(), x, y, True, weights))
    assert {"orientation", "estimator", "kernel"} <= set(result.mmd2.attrs)


def published(real_data):
    return {entry["id"]: entry["value"] for entry in json.loads((real_data / "two_sample/expected.json").read_text())}


def groups(real_data, name):
    """Zarr copies of a data set's classes, which its last column names."""
    table = pd.read_csv(real_data / f"two_sample/{name}.csv")
    parts = table.groupby(table.columns[-1])
    return {label: save(f"{label}.zarr", part.iloc[:, :-1].to_numpy()) for label, part in parts}


@pytest.mark.parametrize("exponent", [1, 0.5])
def test_iris_energy_distances(real_data, command, exponent):
    stores, found = list(groups(real_data, "iris").values()), []
    for first, second in [(0, 1), (0, 2), (1, 2)]:
        options = ["--kernel", "energy", "--exponent", exponent, "-o", "out.zarr", "--overwrite"]
        assert command("mmd", stores[first], stores[second], *options).returncode == 0
        found.append(25 * float(ds.open_results("out.zarr").mmd2_biased))
    np.testing.assert_allclose(found, published(real_data)[f"iris_edist_alpha{exponent}"], rtol=1e-12)


def test_digits_with_the_median_bandwidth(real_data, command):
    stores = groups(real_data, "digits")
    assert command("mmd", stores[3], stores[8], "-o", "out.zarr").returncode == 0
    result, expected = ds.open_results("out.zarr"), published(real_data)
    assert float(result.bandwidth) == pytest.approx(41.23105625617661, rel=1e-14)
    assert float(result.mmd2) == pytest.approx(expected["digits_mmd2_unbiased"], rel=1e-12)
    assert float(result.mmd2_biased) == pytest.approx(expected["digits_mmd2_biased"], rel=1e-12)
