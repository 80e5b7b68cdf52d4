"""The types that mypy infers, which `assert_type` checks, beside those that are returned."""

from typing import assert_type

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

import distscore as ds

RULE = ds.risk.Quadratic()
UTILITY = ds.risk.CARA(1)
BELIEFS: NDArray[np.float64] = np.array([[0.2, 0.3, 0.5]])
LAZY: da.Array = da.asarray(BELIEFS)
LABELLED = xr.DataArray(BELIEFS, dims=("case", "outcome"))


def test_reports_and_beliefs_are_the_kind_of_array_that_was_given() -> None:
    report, belief, payoff = ds.risk.optimal_report, ds.risk.implied_belief, ds.risk.payoff
    dataset = LABELLED.to_dataset(name="p")
    assert type(assert_type(report(0.3, rule=RULE, utility=UTILITY), np.float64)) is np.float64
    assert type(assert_type(report([0.3], rule=RULE, utility=UTILITY), NDArray[np.float64])) is np.ndarray
    assert type(assert_type(report(LAZY, rule=RULE, utility=UTILITY), da.Array)) is da.Array
    assert type(assert_type(report(dataset, rule=RULE, utility=UTILITY), xr.Dataset)) is xr.Dataset
    assert type(assert_type(belief(LABELLED, rule=RULE, utility=UTILITY), xr.DataArray)) is xr.DataArray
    assert type(assert_type(payoff(BELIEFS, rule=RULE), NDArray[np.float64])) is np.ndarray


def test_distortions_are_the_kind_of_array_that_was_given() -> None:
    merged = ds.risk.coarsening(LABELLED, [[0], [1, 2]], rule=RULE, utility=UTILITY)
    assert type(assert_type(merged.asked_finely, xr.DataArray)) is xr.DataArray
    violated = ds.risk.violates_dominance(BELIEFS, LAZY, [1, 2, 3], rule=RULE, utility=UTILITY)
    assert type(assert_type(violated, da.Array)) is da.Array


def test_a_simulation_is_labelled_if_it_sweeps() -> None:
    one = ds.risk.simulate(beliefs=0.3, risk_aversion=1, rule=RULE, forecasters=2, replications=2)
    swept = ds.risk.simulate(beliefs=0.3, risk_aversion=1, rule=RULE, forecasters=[2, 3], replications=2)
    assert type(assert_type(one, NDArray[np.float64])) is np.ndarray
    assert type(assert_type(swept, xr.DataArray)) is xr.DataArray
    assert type(assert_type(ds.risk.mean_belief(LAZY, rule=RULE, risk_aversion=[1, 2]), xr.Dataset)) is xr.Dataset
