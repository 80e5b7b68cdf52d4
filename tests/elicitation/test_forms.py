import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import distscore as ds
from distscore.elicitation import Histogram, Quantiles, draw
from tests import oracles

UNIT = ds.Gaussian(1.0)


@pytest.mark.parametrize(
    ("report", "cdf"),
    [
        (stats.gamma(2), stats.gamma(2).cdf),
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2).cdf),
        (stats.gaussian_kde([-1.0, 1.0], 0.5**0.5), lambda x: (stats.norm.cdf(x + 1) + stats.norm.cdf(x - 1)) / 2),
        (Histogram([1, 0, 3], [0, 1, 2, 6]), lambda x: np.interp(x, [0, 1, 2, 6], [0, 0.25, 0.25, 1])),
        (Quantiles([0, 0.3, 1], [1, 2, 9]), lambda x: np.interp(x, [1, 2, 9], [0, 0.3, 1])),
        (Quantiles([0.499, 0.501], stats.laplace.ppf([0.499, 0.501])), stats.laplace.cdf),
        (stats.norm.ppf(np.arange(0.5, 30_000) / 30_000), stats.norm.cdf),
    ],
)
def test_draws_follow_the_report(report, cdf):
    assert stats.kstest(draw(report, 20_000), cdf).pvalue > 0.001


def test_equal_quantiles_make_a_point_mass():
    samples = draw(Quantiles([0.1, 0.5, 0.9], [0, 0, 4]), 10_000)
    assert samples.min() == 0
    assert np.mean(samples == 0) == pytest.approx(0.5, abs=0.02)


def test_a_histogram_of_several_features_keeps_its_masses(rng):
    masses, edges = np.histogramdd(rng.normal(size=(500, 2)), (3, 4))
    found = np.histogramdd(draw(Histogram(masses, edges), 50_000), edges)[0]
    np.testing.assert_allclose(found / 50_000, masses / 500, atol=0.01)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("features", [1, 2])
def test_samples_come_first_whatever_scipy_squeezes(size, features):
    assert draw(stats.multivariate_normal(np.zeros(features)), size).reshape(size, -1).shape == (size, features)


def test_chains_are_pooled_and_labels_kept(rng):
    posterior = xr.DataArray(rng.normal(size=(2, 3, 50)), {"site": ["a", "b"]}, ("site", "chain", "draw"))
    drawn = draw(posterior, 150)
    assert drawn.dims == ("sample", "site")
    assert sorted(drawn.sel(site="b").values) == sorted(posterior.sel(site="b").values.flat)


def test_a_distribution_is_scored_by_its_draws():
    exact = np.exp(-(0.7**2) / 4) / 2**0.5 - 1 / 3**0.5 / 2
    assert ds.sample_score(stats.norm(), 0.7, kernel=UNIT, draws=10_000) == pytest.approx(exact, abs=0.01)


def test_reports_of_any_size_and_form_score_as_each_does_alone(rng):
    reports = {f"n{size}": rng.normal(size=size) for size in (700, 3, 1, 513, 4)}
    reports |= {"normal": stats.norm(), "again": stats.norm(), "bins": Histogram([1, 2], [0, 1, 2])}
    kernel, outcomes = ds.Gaussian([1.0, 2.0]), rng.normal(size=9)
    scores = ds.sample_score(reports, outcomes, kernel=kernel, fee=1e-3, draws=20).sel(bandwidth=1)
    assert scores.forecaster.values.tolist() == list(reports)
    samples = [one if isinstance(one, np.ndarray) else draw(one, 20) for one in reports.values()]
    np.testing.assert_allclose(scores, [oracles.sample_score(UNIT, one, outcomes, 1e-3) for one in samples])


def test_the_features_of_reports_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 2)), columns=["rain", "wind"])
    swapped = frame[["wind", "rain"]]
    scores = ds.sample_score({"a": frame, "b": swapped}, swapped[:3], kernel=UNIT)
    np.testing.assert_allclose(scores, oracles.sample_score(UNIT, frame, frame[:3]))
    one = ds.sample_score(frame, swapped.iloc[0], kernel=UNIT)
    assert one == pytest.approx(oracles.sample_score(UNIT, frame, frame[:1]))


def test_text_that_spells_a_number_is_that_category():
    assert ds.sample_score(["7", "07"], 7, kernel=ds.Delta()) == 0.25


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, xr.DataArray])
def test_categories_can_be_text(form):
    report = form(["rain", "sun", "rain", "snow"])
    assert ds.sample_score(report, "rain", kernel=ds.Delta()) == 0.5 - (0.25 + 0.0625 + 0.0625) / 2
    assert ds.sample_score(report, ["hail"], kernel=ds.Delta()) == -(0.25 + 0.0625 + 0.0625) / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Histogram([0, 0], [0, 1, 2]), "above zero"),
        (lambda: Histogram([1, -1], [0, 1, 2]), "positive"),
        (lambda: Histogram([1, 1], [0, 1]), "shape"),
        (lambda: Histogram([1, 1], [0, 2, 1]), "greater than the last"),
        (lambda: Quantiles([10, 90], [0, 1]), "from 0 to 1"),
        (lambda: Quantiles([0.1, 0.9], [1, 0]), "cross"),
        (lambda: Quantiles([0.1, 0.9], [1, 2, 3]), "shape"),
        (lambda: draw(stats.norm(), 0), "whole number"),
        (lambda: draw(stats.gamma), "parameters"),
        (lambda: draw(stats.norm(0, -1)), "parameters"),
        (lambda: draw([1, np.nan]), "row 1"),
        (lambda: ds.sample_score([], 1, kernel=UNIT), "empty"),
        (lambda: ds.sample_score({}, 1, kernel=UNIT), "no reports"),
        (lambda: ds.sample_score({"a": [1], "b": []}, 1, kernel=UNIT), "report of 'b' is empty"),
        (lambda: ds.sample_score({"a": [1], "b": [1, np.nan]}, 1, kernel=UNIT), "row 1 of the report of 'b'"),
        (lambda: ds.sample_score({"a": [1], "b": [[1, 2]]}, 1, kernel=UNIT), "features"),
        (lambda: ds.sample_score(["a", None], "a", kernel=ds.Delta()), "NaN"),
    ],
)
def test_bad_reports_are_refused(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()
