"""What a released version stored must open, whole, in every later one."""

import tarfile
from pathlib import Path

import pytest
import xarray as xr

import distscore as ds
from tests.contract import Watch, assert_same_bits

JOBS = ["mmd", "groups", "sample-score", "score", "debias", "risk", "convergence", "incentives"]


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).parent / "1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", JOBS)
def test_a_stored_result_opens_and_a_stored_run_resumes(frozen, name, monkeypatch):
    stored = ds.open_results(frozen / f"{name}.zarr")
    assert_same_bits(xr.open_zarr(frozen / f"{name}.zarr").load(), stored)

    watch = Watch(monkeypatch)
    ds.run(frozen / f"{name}.toml", output=frozen / f"{name}.fresh")
    every = watch.take()
    resumed = ds.run(frozen / f"{name}.toml", output=frozen / f"{name}.resumed")
    assert len(watch.take()) == len(every) - max(1, len(every) // 2)
    xr.testing.assert_allclose(resumed[list(stored)], stored, rtol=1e-6, atol=1e-9)
