"""The types that mypy infers, which `assert_type` checks, beside those that are returned."""

from typing import Any, assert_type

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

import distscore as ds
from distscore.elicitation import Quantiles, best_report, binned_score, density_score, draw

KERNEL = ds.Gaussian(1.0)
SAMPLES: NDArray[np.float64] = np.linspace(0, 1, 5)
LAZY: da.Array = da.asarray(SAMPLES)
LABELLED = xr.DataArray(SAMPLES, dims="sample")
QUANTILES = Quantiles([0, 1], [0, 1])


def test_a_score_is_labelled_or_lazy_if_either_argument_is() -> None:
    in_memory = ds.sample_score(QUANTILES, 0.5, kernel=KERNEL)
    assert type(assert_type(in_memory, np.float64 | NDArray[np.float64])) is np.float64
    assert type(assert_type(ds.sample_score(LAZY, SAMPLES, kernel=KERNEL), da.Array)) is da.Array
    assert type(assert_type(ds.sample_score(SAMPLES, LAZY, kernel=KERNEL), da.Array)) is da.Array
    assert type(assert_type(ds.sample_score(LABELLED, SAMPLES, kernel=KERNEL), xr.DataArray)) is xr.DataArray
    assert type(assert_type(density_score(LAZY, LABELLED, bandwidth=1), xr.DataArray)) is xr.DataArray
    named = binned_score({"a": SAMPLES, "b": QUANTILES}, SAMPLES, bins=2, limits=(0, 1))
    assert type(assert_type(named, xr.DataArray)) is xr.DataArray


def test_samples_are_labelled_if_their_source_is() -> None:
    assert type(assert_type(draw(QUANTILES), NDArray[Any])) is np.ndarray
    assert type(assert_type(draw(LABELLED), xr.DataArray)) is xr.DataArray
    assert type(assert_type(best_report(LAZY, 2, kernel=KERNEL), NDArray[Any])) is np.ndarray
    assert type(assert_type(best_report(LABELLED, 2, kernel=KERNEL), xr.DataArray)) is xr.DataArray
