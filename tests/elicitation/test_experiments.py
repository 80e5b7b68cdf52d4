import numpy as np
import pytest
from scipy import integrate, stats

import distscore as ds
from distscore.elicitation.experiments import lattice
from distscore.elicitation.experiments.base import median_over_truths
from distscore.elicitation.experiments.incentives import unfairness
from distscore.elicitation.experiments.mixtures import Mixture
from distscore.elicitation.experiments.scores import PrefixScorer
from distscore.jobfile import load
from tests import oracles
from tests.contract import JobContract

CONVERGENCE = {"kind": "sweep", "experiment": "convergence", "mixtures": 2, "instances": 5, "samples": 100, "sizes": 4}
INCENTIVES = {"kind": "sweep", "experiment": "incentives", "truths": 5, "beliefs": 8, "samples": 30, "outcomes": 60}


def computed(job, **keys):
    return load({**job, **keys}).computation(None).dataset()


def density(mixture, points):
    return stats.laplace.pdf(points[:, :, None], mixture.centres[:, None], 0.05).prod(axis=0) @ mixture.weights


def binned(report, outcomes, bins):
    edges = [np.linspace(-1, 1, bins + 1)] * report.shape[1]
    reported, happened = (np.histogramdd(data.clip(-1, 1), edges, density=True)[0] for data in (report, outcomes))
    return (reported * (happened - reported / 2)).sum() * (2 / bins) ** report.shape[1]


def test_every_prefix_follows_the_mixture(rng):
    mixture = Mixture.random(2, rng)
    points = mixture.sample(np.array([300, 2000, 20_000]), rng)
    for size in (300, 2000, 20_000):
        for values, centres in zip(points[:, :size], mixture.centres, strict=True):
            ranks = stats.laplace.cdf(values[:, None], centres, 0.05) @ mixture.weights
            assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_the_closed_form_is_the_integral(rng):
    first, second = Mixture.random(1, rng), Mixture.random(1, rng)
    line = np.linspace(-2, 2, 40_001)
    squares = (density(first, line[None]) - density(second, line[None])) ** 2
    assert first.squared_distance(second) == pytest.approx(integrate.trapezoid(squares, line), rel=1e-5)


def test_the_closed_form_is_the_mean_density_in_three_features(rng):
    first = Mixture.random(3, rng)
    second = Mixture(first.weights, first.centres + 0.04)
    points = [one.sample(np.array([30_000]), rng) for one in (first, second)]
    means = [(density(first, x) - density(second, x)).mean() for x in points]
    assert first.squared_distance(second) == pytest.approx(means[0] - means[1], rel=0.03)


@pytest.mark.parametrize("features", [1, 2, 3])
def test_each_kernel_value_on_the_lattice_is_within_its_stated_error(features, rng):
    for x, y, corner in rng.uniform(0, 0.6 / features, (300, 3, features, 1)) * rng.uniform(0, 2, (300, 1, 1, 1)):
        found = lattice.prefix_sums(np.hstack([x, -corner]), np.array([1]), y, 0.25)[:, 0]
        assert found == pytest.approx([np.exp(-((x - y) ** 2).sum() / 0.125), 1], abs=1e-7 * features)


@pytest.mark.parametrize("method", ["auto", "direct"])
@pytest.mark.parametrize("features", [1, 2, 3])
def test_prefix_scores_are_those_of_the_formulas(features, method, rng):
    mixture, sizes = Mixture.random(features, rng), (1, 10, 77, 900)
    report, outcomes = mixture.sample(np.array(sizes), rng), mixture.sample(np.array([1100]), rng)
    scores = PrefixScorer(sizes, 1100, (0.1, 0.7), (3, 8), 5, method)(report, outcomes, rng)
    for at, size in enumerate(sizes):
        x, y = report.T[:size], outcomes.T
        kernel = [oracles.sample_score(ds.Gaussian(bandwidth), x, y) for bandwidth in (0.1, 0.7)]
        np.testing.assert_allclose(scores[:, 0, 0, at], kernel, rtol=0, atol=5e-8 if method == "auto" else 1e-13)
        np.testing.assert_allclose(scores[0, :, 2, at], [binned(x, y, bins) for bins in (3, 8)])


def test_sampled_pairs_have_the_mean_and_variance_of_five_per_sample(rng):
    report = Mixture.random(2, rng).sample(np.array([3, 40]), rng)
    scoring = PrefixScorer((3, 40), 1, (0.25,), (None,), 5, "direct")
    scores = np.array([scoring(report, report[:, :1].copy(), rng)[0, 0] for _ in range(1500)])
    for errors, size in zip((scores[:, 1] - scores[:, 0]).T, (3, 40), strict=True):
        spread = oracles.gram(ds.Gaussian(0.25), report.T[:size], report.T[:size]).std() / 2 / np.sqrt(5 * size)
        assert abs(errors.mean()) < 4 * spread / np.sqrt(len(errors))
        assert errors.std() == pytest.approx(spread, rel=0.08)


def test_unfairness_is_the_share_of_worse_beliefs_that_score_higher():
    assert unfairness(np.array([3.0, 4, 1, 2]), np.array([0.0, 1, 2, 3])).tolist() == [1 / 3, 0, 1]


def test_the_interval_covers_the_median_nine_times_in_ten(rng):
    found = median_over_truths("x", rng.exponential(size=(160, 4000)))
    assert np.mean((found["x_lower"] < np.log(2)) & (np.log(2) < found["x_upper"])) == pytest.approx(0.9, abs=0.02)
    assert found["x_se"].mean() == pytest.approx(found["x"].std(), rel=0.1)


def test_errors_fall_at_the_rates_of_theory():
    result = computed(CONVERGENCE, features=1, mixtures=3, instances=100, samples=2000, sizes=6)
    assert result["size"].values[[0, -1]].tolist() == [10, 1800]
    early = result.error_median.sel(size=slice(300))  # later, the prefix is much of the whole, and errors fall faster
    kernel, stochastic, histogram = np.polyfit(np.log(early["size"]), np.log(early.T), 1)[0]
    assert (kernel, histogram) == pytest.approx((-1, -1), abs=0.1)
    assert -0.75 < stochastic < -0.45
    assert ((result.error_q25 < result.error_median) & (result.error_median < result.error_q75)).all()
    fitted = np.polyfit(np.log(result["size"]), np.log(result.error_by_mixture.sel(score="binned")), 1)[0]
    np.testing.assert_allclose(result.slope_by_mixture.sel(score="binned"), fitted)


def test_a_narrow_kernel_ranks_beliefs_and_a_wide_one_less_so():
    result = computed(INCENTIVES, features=1, beliefs=40, samples=1000, outcomes=2000, bandwidth=[0.02, 1.0], bins=4)
    narrow, wide = (result.sel(bandwidth=width, comparison="kernel vs binned") for width in (0.02, 1.0))
    assert narrow.kendall_tau_median.sel(score="kernel") > 0.9 > 0.5 > wide.kendall_tau_median.sel(score="kernel")
    assert (narrow.dominates, narrow.dominated) == (1, 0)
    first, second = narrow.auuc.sel(score=["kernel", "binned"])
    assert narrow.auuc_mann_whitney == stats.mannwhitneyu(first, second, method="asymptotic").pvalue
    tau = stats.kendalltau(wide.example_score.sel(score="binned"), wide.example_divergence).statistic
    assert wide.kendall_tau.sel(score="binned")[0] == pytest.approx(-tau)


@pytest.mark.parametrize(("job", "name"), [(CONVERGENCE, "error_by_mixture"), (INCENTIVES, "kendall_tau")])
def test_other_cells_change_nothing(job, name):
    swept = computed(job, features=[2, 1], bandwidth=[0.1, 0.25], bins=[45, 7]).sel(features=1, bandwidth=0.25, bins=45)
    np.testing.assert_array_equal(swept[name], computed(job, features=1)[name])


def test_the_smallest_jobs_run():
    assert computed(CONVERGENCE, mixtures=1, instances=1, samples=20).slope_se.isnull().all()
    assert computed(INCENTIVES, truths=1, beliefs=2, samples=1, outcomes=1).auuc.notnull().all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": 4}, "features"),
        ({"bandwidth": "median"}, "bandwidth"),
        ({"bandwidth": []}, "empty"),
        ({"bins": []}, "empty"),
        ({"bins": 200}, "fewer bins"),
        ({"beliefs": 1}, "beliefs"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(ds.InputError, match=message):
        computed(INCENTIVES, **keys)


class TestConvergenceJob(JobContract):
    @pytest.fixture
    def job(self, tmp_path):
        return {**CONVERGENCE, "output": str(tmp_path / "out.zarr")}


class TestIncentivesJob(JobContract):
    @pytest.fixture
    def job(self, tmp_path):
        return {**INCENTIVES, "features": [1], "output": str(tmp_path / "out.zarr")}
