import dask.array as da
import numpy as np
import pytest
from scipy import integrate, special, stats

import distscore as ds
from distscore.elicitation import binned_score, density_score


def log_density(report, points, bandwidth):
    logs = stats.norm.logpdf(points[:, None], report, bandwidth).sum(axis=2)
    return special.logsumexp(logs, axis=1) - np.log(len(report))


def test_the_binned_score_is_the_quadratic_score_of_the_histogram(rng):
    reports, outcomes, limits = rng.normal(size=(3, 400, 2)), rng.normal(size=(90, 2)), np.array([(-1, 1), (-3, 2)])
    happened, *reported = (
        np.histogramdd(data.clip(*limits.T), (4, 7), limits, density=True)[0] for data in (outcomes, *reports)
    )
    expected = [(one * (happened - one / 2)).sum() * 10 / 28 for one in reported]
    for given in (reports, da.from_array(reports, chunks=(2, 150, 1))):
        np.testing.assert_allclose(
            binned_score(given, outcomes, bins=[4, 7], limits=limits, forecaster_dim=0), expected
        )


def test_a_value_on_an_edge_lies_in_the_bin_above():
    for edge in range(49):
        assert binned_score([edge + 0.5], edge, bins=49, limits=(0, 49)) == 0.5


def test_the_quadratic_score_of_the_density_estimate_is_its_integral(rng):
    report, outcomes, line = rng.normal(size=(9, 2)), rng.normal(size=(5, 2)), np.linspace(-6, 6, 101)
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    squares = np.exp(2 * log_density(report, grid, 0.4)).reshape(101, 101)
    expected = np.exp(log_density(report, outcomes, 0.4)).mean()
    expected -= integrate.trapezoid(integrate.trapezoid(squares, line), line) / 2
    assert density_score(report, outcomes, bandwidth=0.4) == pytest.approx(expected)


@pytest.mark.parametrize(("forecasters", "size", "count"), [(2, 9000, 1100), (40, 7, 3)])
def test_the_logarithmic_score_is_the_mean_log_density(forecasters, size, count, rng):
    reports, outcomes = rng.normal(size=(forecasters, size, 2)), rng.normal(size=(3, 2))
    reports[1, size // 2 :] = np.nan
    expected = [log_density(one[~np.isnan(one[:, 0])], outcomes, 0.3).mean() for one in reports]
    options = {"bandwidth": 0.3, "rule": "logarithmic", "forecaster_dim": 0, "nan_policy": "omit"}
    for given in (reports, da.from_array(reports, chunks=(1, 4000, 2))):
        np.testing.assert_allclose(density_score(given, outcomes.repeat(count, axis=0), **options), expected)


def test_a_far_outcome_has_a_finite_logarithmic_score():
    scores = density_score({"a": [0.0, 1.0], "b": [5.0]}, 100, bandwidth=0.1, rule="logarithmic")
    np.testing.assert_allclose(scores, stats.norm.logpdf([99, 95], 0, 0.1) - np.log([2, 1]))


@pytest.mark.parametrize("rule", ["quadratic", "logarithmic"])
def test_smoothing_rewards_too_narrow_a_report(rule):
    belief = stats.norm.ppf(np.arange(0.5, 300) / 300)
    honest, narrow = (density_score(spread * belief, belief, bandwidth=0.6, rule=rule) for spread in (1, 0.8))
    assert narrow > honest


@pytest.mark.parametrize(
    ("score", "options", "message"),
    [
        (binned_score, {"bins": 0, "limits": (0, 1)}, "bins"),
        (binned_score, {"bins": [2, 2], "limits": (0, 1)}, "each of 1"),
        (binned_score, {"bins": 2, "limits": (1, 1)}, "low below high"),
        (density_score, {"bandwidth": "median"}, "proper"),
        (density_score, {"bandwidth": 1, "rule": "log"}, "rule"),
    ],
)
def test_bad_rules_are_refused(score, options, message):
    with pytest.raises(ds.InputError, match=message):
        score([1, 2], 1, **options)
