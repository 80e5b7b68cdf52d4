import numpy as np
import pytest
import xarray as xr
from scipy import stats

import distscore as ds
from distscore import elicitation
from tests import oracles

UNIT = ds.Gaussian(1.0)


def gaps(rng, size, bandwidth, reports=2000):
    """Of independent samples from the standard normal, whose mean kernel values have closed forms."""
    x, squared = rng.normal(size=(reports, size)), bandwidth**2
    within = np.exp(-((x[:, :, None] - x[:, None]) ** 2) / (2 * squared)).mean(axis=(1, 2))
    between = np.sqrt(squared / (squared + 1)) * np.exp(-(x**2) / (2 * squared + 2)).mean(axis=1)
    return (within + np.sqrt(squared / (squared + 2))) / 2 - between


@pytest.mark.parametrize("bandwidth", [0.001, 0.3, 1.0])
@pytest.mark.parametrize("size", [1, 5, 40])
def test_theorem_1_holds(size, bandwidth, rng):
    found, kernel = gaps(rng, size, bandwidth), ds.Gaussian(bandwidth)
    levels = np.linspace(0, 6, 61) / size
    assert ((found[:, None] > levels).mean(axis=0) <= elicitation.gap_probability(size, levels, kernel=kernel)).all()


def test_theorem_1_fails_as_printed(rng):
    gap = 0.9 / (2 * 40)
    assert np.mean(gaps(rng, 40, 0.001) > gap) > 0.99 > np.exp(-40 * gap / 2)


def test_theorem_2_and_corollary_1_hold_against_the_best_reports(rng):
    belief, kernel = rng.normal(size=400), ds.Gaussian(0.3)
    fee = elicitation.fee_for_size(20, kernel=kernel, failure=0.5)

    def score(report):
        return oracles.sample_score(kernel, report, belief, fee)

    drawn = np.array([score(rng.choice(belief, 20)) for _ in range(100)])
    same, larger = (score(elicitation.best_report(belief, size, kernel=kernel)) for size in (20, 21))
    assert np.mean(larger > drawn) <= 0.5
    assert 0 < np.quantile(same - drawn, 0.5) <= elicitation.gap_bound(20, kernel=kernel, failure=0.5)


def test_the_bounds_are_the_formula_and_invert_each_other():
    sizes = np.arange(1, 5000)
    fees = elicitation.fee_for_size(sizes, kernel=UNIT, failure=0.1)
    assert fees[999] == pytest.approx(2 * np.log(20) / 1000)
    np.testing.assert_allclose(elicitation.gap_probability(sizes, fees, kernel=UNIT), 0.1)
    np.testing.assert_array_equal(elicitation.size_for_fee(fees, kernel=UNIT, failure=0.1), sizes)
    np.testing.assert_array_equal(elicitation.size_for_gap(fees * (1 - 1e-9), kernel=UNIT, failure=0.1), sizes + 1)


def test_the_bounds_grow_with_the_range_of_the_kernel():
    cosine = ds.CustomKernel(lambda x, y: 3 * np.cos(x - y.T), bounds=(-3, 3))
    assert elicitation.gap_bound(10, kernel=cosine) == pytest.approx(6 * elicitation.gap_bound(10, kernel=UNIT))


def test_calibration_finds_the_gaps_of_fresh_reports(rng):
    pilot = stats.norm.ppf(np.arange(0.5, 300) / 300)
    fees = elicitation.calibrate_fee(pilot, [10, 30], kernel=UNIT, failure=0.1, replications=2000).sel(size=30)
    assert fees.expected_gap == pytest.approx((1 - 3**-0.5) / 60, rel=0.01)
    assert np.mean(gaps(rng, 30, 1.0) > float(fees.deterring_fee)) == pytest.approx(0.1, abs=0.025)
    assert fees.deterring_fee < elicitation.fee_for_size(30, kernel=UNIT, failure=0.1) / 5
    sizes = np.arange(1, 100)
    assert sizes[np.argmin((1 - 3**-0.5) / (2 * sizes) + float(fees.optimal_fee) * sizes)] == 30
    options = {"kernel": UNIT, "failure": 0.1, "replications": 2000}
    assert elicitation.calibrate_size(pilot, float(fees.optimal_fee), **options).optimal_size == 30
    assert elicitation.calibrate_size(pilot, float(fees.deterring_fee), **options).deterred_size == pytest.approx(
        30, abs=3
    )


@pytest.mark.parametrize("kernel", [UNIT, ds.Laplace(1.0), ds.Energy()], ids=repr)
def test_the_best_report_beats_every_random_subsample(kernel, rng):
    belief = rng.normal(size=(1000, 2)) + 4 * rng.integers(2, size=(1000, 1))
    best = elicitation.best_report(belief, 50, kernel=kernel)
    assert best.shape == (50, 2)
    assert (best[:, None] == belief).all(axis=2).any(axis=1).all()
    own = oracles.sample_score(kernel, belief, belief)
    found, *random = (
        own - oracles.sample_score(kernel, report, belief)
        for report in [best, *(rng.choice(belief, 50, replace=False) for _ in range(30))]
    )
    assert found < min(random)
    assert found < np.mean(random) / 3


def test_the_best_report_of_categories_has_their_shares():
    best = elicitation.best_report(["a"] * 50 + ["b"] * 30 + ["c"] * 20, 10, kernel=ds.Delta())
    assert sorted(best) == list("aaaaabbbcc")


def test_the_best_report_keeps_labels(rng):
    posterior = xr.DataArray(rng.normal(size=(4, 300, 2)), {"site": ["a", "b"]}, ("chain", "draw", "site"))
    best = elicitation.best_report(posterior.chunk(chain=1), 7, kernel=UNIT)
    assert best.site.values.tolist() == ["a", "b"]
    np.testing.assert_array_equal(best, elicitation.best_report(posterior.values.reshape(-1, 2), 7, kernel=UNIT))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: elicitation.fee_for_size(10, kernel=ds.Energy()), "bounded"),
        (lambda: elicitation.fee_for_size(10, kernel=ds.Gaussian()), "proper"),
        (lambda: elicitation.fee_for_size(0, kernel=UNIT), "size"),
        (lambda: elicitation.fee_for_size(10, kernel=UNIT, failure=1), "probability"),
        (lambda: elicitation.size_for_fee(-1, kernel=UNIT), "fee must be above zero"),
        (lambda: elicitation.size_for_fee(1e-300, kernel=UNIT), "so small"),
        (lambda: elicitation.calibrate_fee([1], 10, kernel=UNIT), "one sample"),
        (lambda: elicitation.best_report([1, 2], 0, kernel=UNIT), "size"),
        (lambda: elicitation.best_report([], 1, kernel=UNIT), "empty"),
        (lambda: elicitation.best_report([1, 2], 1, kernel=ds.Gaussian([1, 2])), "one bandwidth"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()
