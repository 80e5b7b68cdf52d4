"""The results that a released version stored must open, whole, in every later one."""

import tarfile
from pathlib import Path

import pytest
import xarray as xr

import distscore as ds
from tests.contract import assert_same_bits

JOBS = ["mmd", "groups", "sample-score", "score", "debias", "risk", "convergence", "incentives"]


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).parent / "1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", JOBS)
def test_a_stored_result_opens_and_its_job_gives_the_same_values(frozen, name):
    stored = ds.open_results(frozen / f"{name}.zarr")
    assert_same_bits(xr.open_zarr(frozen / f"{name}.zarr").load(), stored)
    fresh = ds.run(frozen / f"{name}.toml", output=frozen / f"{name}.fresh")
    xr.testing.assert_allclose(fresh[list(stored)], stored, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", JOBS)
def test_a_stored_result_is_not_passed_off_as_current(frozen, name):
    with pytest.raises(ds.InputError, match=r"another version of distscore \(0\.1\.0\).*--overwrite"):
        ds.run(frozen / f"{name}.toml", output=frozen / f"{name}.zarr")
    assert ds.open_results(frozen / f"{name}.zarr").attrs["distscore_version"] == "0.1.0"
