"""The type of a result follows that of the input. mypy checks the inferred types here, and pytest the real ones."""

from typing import TypeAlias, assert_type

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.typing import NDArray

import distscore as ds
from distscore.verification import bootstrap_interval, brier_score, diagnose, diebold_mariano

Scores: TypeAlias = np.float64 | NDArray[np.float64]

PLAIN: NDArray[np.float64] = np.arange(12.0).reshape(6, 2)
LAZY: da.Array = da.from_array(PLAIN, chunks=4)
LABELLED: xr.DataArray = xr.DataArray(PLAIN, dims=("member", "feature"))
VARIABLES: xr.Dataset = LABELLED.to_dataset(name="values")
OBSERVED: NDArray[np.float64] = np.array([3.0, 4.0])
LAZY_OBSERVED: da.Array = da.from_array(OBSERVED)
LABELLED_OBSERVED: xr.DataArray = xr.DataArray(OBSERVED, dims="feature")
KERNEL = ds.Gaussian(1.0)


def test_input_in_memory_gives_numpy() -> None:
    assert type(assert_type(ds.crps([1, 2, 3], 2, fair=True), Scores)) is np.float64
    assert type(assert_type(ds.crps(PLAIN, OBSERVED, member_dim=0), Scores)) is np.ndarray
    assert type(assert_type(ds.energy_score(PLAIN, OBSERVED, parts=False), Scores)) is np.float64
    assert type(assert_type(ds.kernel_score(PLAIN, OBSERVED, kernel=KERNEL), Scores)) is np.float64
    assert type(assert_type(ds.variogram_score(PLAIN, OBSERVED, order=1), Scores)) is np.float64
    assert type(assert_type(brier_score([1, 2, 3], 2, thresholds=[1, 2]), Scores)) is np.ndarray


def test_any_dask_input_gives_dask() -> None:
    results = [
        assert_type(ds.crps(LAZY, OBSERVED, member_dim=0), da.Array),
        assert_type(ds.crps(PLAIN, LAZY_OBSERVED, member_dim=0), da.Array),
        assert_type(ds.energy_score(LAZY, LAZY_OBSERVED), da.Array),
        assert_type(ds.kernel_score(LAZY, OBSERVED, kernel=KERNEL), da.Array),
        assert_type(ds.variogram_score(PLAIN, LAZY_OBSERVED), da.Array),
        assert_type(brier_score(LAZY, 2, thresholds=1), da.Array),
    ]
    assert {type(result) for result in results} == {da.Array}


def test_xarray_input_gives_a_data_array() -> None:
    results = [
        assert_type(ds.crps(LABELLED, LABELLED_OBSERVED), xr.DataArray),
        assert_type(ds.crps(VARIABLES, OBSERVED), xr.DataArray),
        assert_type(ds.energy_score(LABELLED, LAZY_OBSERVED), xr.DataArray),
        assert_type(ds.kernel_score(LABELLED, OBSERVED, kernel=KERNEL), xr.DataArray),
        assert_type(ds.variogram_score(LABELLED, LABELLED_OBSERVED), xr.DataArray),
        assert_type(brier_score(LABELLED, OBSERVED, thresholds=1), xr.DataArray),
    ]
    assert {type(result) for result in results} == {xr.DataArray}


def test_several_variables_are_always_a_dataset() -> None:
    results = [
        assert_type(ds.crps(PLAIN, 2, parts=True), xr.Dataset),
        assert_type(ds.energy_score(LAZY, OBSERVED, parts=True), xr.Dataset),
        assert_type(ds.kernel_score(LABELLED, OBSERVED, kernel=KERNEL, parts=True), xr.Dataset),
        assert_type(ds.variogram_score(PLAIN, OBSERVED, parts=True), xr.Dataset),
        assert_type(brier_score(PLAIN, 2, thresholds=1, parts=True), xr.Dataset),
        assert_type(diagnose(LABELLED, LABELLED_OBSERVED, weights=[1, 2]), xr.Dataset),
        assert_type(diebold_mariano(LAZY, time_dim=0), xr.Dataset),
        assert_type(bootstrap_interval(PLAIN, horizon=[1, 2], time_dim=0), xr.Dataset),
    ]
    assert {type(result) for result in results} == {xr.Dataset}


@pytest.mark.parametrize("parts", [False, True])
def test_parts_may_be_decided_at_run_time(parts: bool) -> None:
    result = assert_type(ds.crps(PLAIN, 2, parts=parts), Scores | da.Array | xr.DataArray | xr.Dataset)
    assert isinstance(result, xr.Dataset) == parts
