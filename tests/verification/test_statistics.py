import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal, stats

import distscore as ds
from distscore.verification import bootstrap_interval, diagnose, diebold_mariano, tiling


def test_ties_are_spread_over_their_ranks():
    assert_allclose(diagnose([0, 0, 5], 0).rank_histogram, [1 / 3, 1 / 3, 1 / 3, 0], atol=1e-15)


def test_spreads_average_as_variances():
    assert_allclose(diagnose([0, 2], 3).spread_skill_ratio, 0.8660254)
    assert_allclose(diagnose([[0, 2], [0, 6]], [3, 3]).spread, (1.5 * (2 + 18) / 2) ** 0.5)


def test_a_calibrated_ensemble_looks_so_whatever_its_size(rng):
    forecast = rng.normal(size=(40_000, 4))
    forecast[rng.random(forecast.shape) < 0.3] = np.nan
    result = diagnose(forecast, rng.normal(size=40_000))
    assert_allclose(result.rank_histogram, 0.2, atol=0.008)
    assert_allclose(result.spread_skill_ratio, 1, atol=0.02)


def test_at_horizon_one_the_test_is_students(rng):
    differences = rng.normal(0.3, size=(3, 25))
    result, expected = diebold_mariano(differences), stats.ttest_1samp(differences, 0, axis=1)
    assert_allclose([result.statistic, result.pvalue], [expected.statistic, expected.pvalue])


def test_awkward_differences_have_a_statistic():
    assert np.isfinite(diebold_mariano([1, -1, 1, -1, 1, -0.5], horizon=2).statistic)
    same = diebold_mariano(np.zeros(6), horizon=2)
    assert (same.statistic, same.pvalue) == (0, 1)
    assert diebold_mariano([1, 2, np.nan, 4]).n_times == 3
    with pytest.raises(ds.InputError, match="horizon"):
        diebold_mariano([1, 2, 3], horizon=0)


def test_overlapping_forecasts_keep_the_level_and_the_coverage(rng):
    """Errors three steps ahead share their shocks. A margin of 0.03 is four standard errors of a rate of 0.05."""
    series = signal.lfilter(np.ones(3), 1, rng.normal(size=(1000, 203)))[:, 3:]
    assert abs((diebold_mariano(series, horizon=3).pvalue < 0.05).mean() - 0.05) < 0.03
    assert (diebold_mariano(series).pvalue < 0.05).mean() > 0.2
    interval = bootstrap_interval(series, horizon=3)
    assert abs(((interval.lower < 0) & (interval.upper > 0)).mean() - 0.95) < 0.03


def test_a_diagnosis_adds_up_over_tiles(rng, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 200)
    forecast, observed, weights = rng.normal(size=(30, 4, 5)), rng.normal(size=(30, 4)), rng.random((30, 1))
    ranks = (forecast < observed[..., None]).sum(axis=2)[..., None] == np.arange(6)
    for given in (forecast, da.from_array(forecast, (7, 3, 2))):
        result = diagnose(given, observed, by="dim_1", weights=weights)
        assert_allclose(result.bias, np.average(forecast.mean(axis=2) - observed, 0, weights[:, 0]))
        assert_allclose(result.rank_histogram, np.average(ranks, 0, weights[:, 0]), atol=1e-15)


def test_the_weights_of_a_diagnosis_are_matched_by_label():
    forecast = xr.DataArray([[1.0, 3], [10, 30]], {"station": ["a", "b"]}, ("station", "member"))
    weights = pd.Series([1.0, 0], ["b", "a"])
    for given in (weights, weights.rename_axis("station").to_xarray()):
        assert diagnose(forecast, 0 * forecast.mean("member"), weights=given).bias == 20
