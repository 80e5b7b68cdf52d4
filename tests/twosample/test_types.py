"""The type of a result follows that of the input. mypy checks the inferred types here, and pytest the real ones."""

from typing import assert_type

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

import distscore as ds

PLAIN: NDArray[np.float64] = np.arange(12.0).reshape(6, 2)
LAZY: da.Array = da.from_array(PLAIN, chunks=4)
LABELLED: xr.DataArray = xr.DataArray(PLAIN, dims=("sample", "feature"))
VARIABLES: xr.Dataset = LABELLED.to_dataset(name="values")


def test_input_in_memory_gives_numpy() -> None:
    assert type(assert_type(ds.mmd2(PLAIN, PLAIN, unbiased=False), np.float64 | NDArray[np.float64])) is np.float64
    assert type(assert_type(ds.kid([0, 1], [2, 3], method="direct"), np.float64)) is np.float64
    assert type(assert_type(ds.cmmd(PLAIN, PLAIN), np.float64)) is np.float64
    assert type(assert_type(ds.median_distance(PLAIN), np.float64)) is np.float64
    assert type(assert_type(ds.witness(PLAIN, PLAIN, at=PLAIN), NDArray[np.float64])) is np.ndarray


def test_any_dask_input_gives_dask() -> None:
    results = [
        assert_type(ds.mmd2(LAZY, PLAIN, kernel=ds.Energy()), da.Array),
        assert_type(ds.mmd2(PLAIN, LAZY), da.Array),
        assert_type(ds.kid(PLAIN, LAZY), da.Array),
        assert_type(ds.cmmd(LAZY, LAZY), da.Array),
        assert_type(ds.median_distance(LAZY), da.Array),
        assert_type(ds.witness(PLAIN, PLAIN, at=LAZY), da.Array),
    ]
    assert {type(result) for result in results} == {da.Array}


def test_any_xarray_input_gives_a_data_array() -> None:
    results = [
        assert_type(ds.mmd2(LABELLED, PLAIN), xr.DataArray),
        assert_type(ds.mmd2(LAZY, VARIABLES), xr.DataArray),
        assert_type(ds.kid(PLAIN, LABELLED), xr.DataArray),
        assert_type(ds.cmmd(LABELLED, LAZY), xr.DataArray),
        assert_type(ds.median_distance(PLAIN, LABELLED, seed=1), xr.DataArray),
        assert_type(ds.witness(LAZY, PLAIN, at=LABELLED), xr.DataArray),
    ]
    assert {type(result) for result in results} == {xr.DataArray}


def test_several_variables_are_always_a_dataset() -> None:
    results = [
        assert_type(ds.gram_sums(PLAIN, LAZY, kernel=ds.Energy()), xr.Dataset),
        assert_type(ds.mmd_test(PLAIN, PLAIN), xr.Dataset),
        assert_type(ds.mmd_matrix(PLAIN, by=list("aabbcc")), xr.Dataset),
        assert_type(ds.approximate_mmd2(LABELLED, PLAIN), xr.Dataset),
    ]
    assert {type(result) for result in results} == {xr.Dataset}
