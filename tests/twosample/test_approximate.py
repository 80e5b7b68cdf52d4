import dask.array as da
import numpy as np
import pytest

import distscore as ds
from distscore.engine.layout import Field
from distscore.gram import sampled, samples
from distscore.gram.arguments import make_side
from distscore.gram.plan import SumOptions
from tests import oracles

RUNS = 80


def assert_calibrated(estimates, errors, exact):
    """Unbiased to four standard errors of the mean; the spread of 80 runs is itself uncertain by 8%."""
    spread = np.std(estimates, axis=0, ddof=1)
    np.testing.assert_array_less(np.abs(np.mean(estimates, axis=0) - exact), 4 * spread / RUNS**0.5)
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(errors), axis=0)), spread, rtol=0.3)


@pytest.mark.parametrize(
    ("kernel", "options", "block_rows"),
    [
        *((kernel, {"frequencies": 256}, 1000) for kernel in oracles.KERNELS[:5]),
        (ds.Energy(), {}, 1000),
        (ds.Polynomial(), {}, 1000),
        (ds.Energy(), {}, 7),
    ],
)
def test_estimates_are_unbiased_and_their_errors_honest(rng, monkeypatch, kernel, options, block_rows):
    monkeypatch.setattr(samples, "BLOCK_BYTES", 32 * block_rows)
    monkeypatch.setattr(sampled, "_MOST_PARTNERS", 3)
    x, y, weights = np.sort(rng.normal(size=(35, 2)), axis=0), rng.normal(0.8, size=(28, 2)), rng.uniform(size=35)
    runs = [ds.approximate_mmd2(x, y, kernel=kernel, x_weights=weights, seed=seed, **options) for seed in range(RUNS)]
    estimates, errors = np.array([[run.mmd2, run.standard_error] for run in runs]).T
    assert_calibrated(estimates, errors, oracles.mmd2(kernel, x, y, True, weights))


@pytest.mark.parametrize("cross_pairs", [False, True])
def test_each_of_many_ragged_sets_gets_its_own_pairs(rng, monkeypatch, cross_pairs):
    monkeypatch.setattr(sampled, "_VALUES_AT_ONCE", 97)
    reports, outcomes = rng.normal(size=(3, 40, 2)) * np.array([1, 3, 9])[:, None, None], rng.normal(size=(9, 2))
    reports[1, 12:] = np.nan

    def score(sums, variances):
        mean = sums.mean_between - sums.x.mean(unbiased=False) / 2
        return {"score": mean, "error": np.sqrt(variances.x / 4 + variances.between)}

    def run(seed):
        sides = make_side("x", reports, set_dim=0, nan_policy="omit"), make_side("y", outcomes)
        fields = dict.fromkeys(["score", "error"], Field(("dim_0",)))
        options = {"cross_pairs": cross_pairs, "within_y": False}
        values = sampled.plan_from_sampled_sums(
            *sides, SumOptions(ds.Energy(), seed=seed), fields, score, **options
        ).values()
        return values["score"], values["error"]

    exact = [oracles.sample_score(ds.Energy(), one[~np.isnan(one[:, 0])], outcomes) for one in reports]
    assert_calibrated(*zip(*map(run, range(RUNS)), strict=True), exact)


@pytest.mark.parametrize("estimator", ["features", "pairs"])
def test_chunks_and_offsets_change_nothing(rng, estimator):
    x, y = rng.normal(size=(2, 300, 5))
    expected = ds.approximate_mmd2(x, y, estimator=estimator)
    assert ds.approximate_mmd2(da.from_array(x, 77), y, estimator=estimator).mmd2 == expected.mmd2
    shifted = ds.approximate_mmd2(x + 1e6, y + 1e6, estimator=estimator)
    assert float(shifted.mmd2) == pytest.approx(float(expected.mmd2), abs=1e-7)


def test_pairs_take_any_kernel(rng):
    x, y = rng.poisson(2, 300), rng.poisson(4, 300)
    result = ds.approximate_mmd2(x, y, kernel=ds.Delta())
    assert abs(result.mmd2 - ds.mmd2(x, y, kernel=ds.Delta())) < 4 * result.standard_error < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": ds.Energy(), "estimator": "features"}, "no random features"),
        ({"estimator": "blocks"}, "Unknown approximation"),
        ({"kernel": ds.Polynomial(1000, 100.0)}, "overflow"),
        ({"frequencies": 1}, "frequencies must be"),
        ({"estimator": "pairs", "pairs_per_row": 0}, "pairs_per_row must be"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.approximate_mmd2([0, 1], [1, 2], **options)
