import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import distscore as ds
from tests import oracles
from tests.contract import JobContract
from tests.stores import mmd_job, save


class TestContract(JobContract):
    @pytest.fixture
    def job(self, tmp_path, rng):
        return mmd_job(tmp_path, rng.normal(size=(3500, 4)), rng.normal(size=(2500, 4)))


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
