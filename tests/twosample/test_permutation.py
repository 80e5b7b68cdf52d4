from itertools import combinations

import dask.array as da
import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import distscore as ds
from distscore.gram import samples
from distscore.gram.bins import shuffle_ranks
from tests import oracles

UNIT = ds.Gaussian(1.0)


def pvalues(draw, runs, **options):
    tests = (ds.mmd_test(*draw(), permutations=99, seed=run, **options) for run in range(runs))
    return np.array([float(test.pvalue) for test in tests])


@pytest.mark.parametrize("kernel", [None, UNIT, ds.Energy()])
def test_the_extreme_cases(kernel):
    assert ds.mmd_test(np.arange(20), np.arange(100, 120), kernel=kernel, permutations=99).pvalue == 0.01
    assert ds.mmd_test(np.zeros(5), np.zeros(5), kernel=kernel).pvalue == 1
    assert ds.mmd_test(np.full(3000, 0.1), np.full(900, 0.1), kernel=kernel).pvalue == 1


@pytest.mark.parametrize("kernel", [UNIT, ds.Energy(), ds.Polynomial()])
def test_small_input_gets_the_ordinary_test(kernel):
    pooled = np.array([0.1, 0.1, 1.3, 0.9, 2.2, 0.1, 3.1, 2.2])
    splits = [np.isin(np.arange(8), chosen) for chosen in combinations(range(8), 3)]
    every = np.array([oracles.mmd2(kernel, pooled[split], pooled[~split]) for split in splits])
    result = ds.mmd_test(pooled[:3], pooled[3:], kernel=kernel, permutations=20_000)
    assert float(result.statistic) == pytest.approx(every[0])
    assert float(result.pvalue) == pytest.approx((every >= every[0] - 1e-9).mean(), abs=0.01)
    assert np.abs(result.null_distribution.values[:, None] - every).min(axis=1).max() < 1e-12


@pytest.mark.parametrize(
    ("distribution", "n", "m", "options"),
    [
        ("normal", 25, 9, {}),
        ("poisson", 40, 25, {"kernel": UNIT}),
        ("normal", 700, 333, {"kernel": UNIT}),
        ("poisson", 45, 2100, {"kernel": ds.Energy()}),
    ],
)
def test_pvalues_are_uniform_on_sorted_rows(rng, distribution, n, m, options):
    """The Kolmogorov-Smirnov distance of 150 uniform values passes 0.16 once in a thousand times."""
    found = pvalues(lambda: [np.sort(getattr(rng, distribution)(size=size)) for size in (n, m)], 150, **options)
    assert stats.kstest(found, "uniform").statistic < 0.16


def test_blocks_hold_the_level_for_time_series(rng):
    def series():
        return lfilter([1], [1, -0.8], rng.normal(size=(2, 1100)))[:, 100:]

    assert (pvalues(series, 60, kernel=ds.Energy(), block_length=50) <= 0.05).mean() < 0.15
    assert (pvalues(series, 20, kernel=ds.Energy()) <= 0.05).mean() > 0.3


def test_bins_find_a_difference(rng):
    """The ordinary test rejects about 94% of these."""
    found = pvalues(lambda: (rng.normal(size=600), rng.normal(0.24, size=600)), 50, kernel=UNIT)
    assert (found <= 0.05).mean() >= 0.8


def test_the_default_finds_what_the_median_bandwidth_misses(rng):
    x, y = rng.normal(size=700), np.round(8 * rng.normal(size=700)) / 8
    result = ds.mmd_test(x, y)
    assert result.pvalue == 0.001
    assert result.strongest_bandwidth < result.bandwidth / 10
    assert ds.mmd_test(x, y, kernel=ds.Gaussian()).pvalue > 0.05
    assert float(result.mmd2) == pytest.approx(ds.mmd2(x, y), abs=1e-14)
    strongest = ds.Gaussian(float(result.strongest_bandwidth))
    assert float(result.statistic) == pytest.approx(oracles.mmd2(strongest, x, y))


def test_listed_bandwidths_give_one_pvalue(rng):
    result = ds.mmd_test(rng.normal(size=50), rng.normal(0.5, size=40), kernel=ds.Laplace([0.1, 1, 10]))
    assert result.mmd2.dims == result.bandwidth_pvalue.dims == ("bandwidth",)
    assert result.bandwidth_pvalue.min() <= result.pvalue <= 3 * result.bandwidth_pvalue.min()


@pytest.mark.parametrize("kernel", [ds.Delta(), ds.CustomKernel(lambda x, y: np.exp(-np.abs(x - y.T)))])
def test_any_kernel_can_be_tested(rng, kernel):
    x, y = rng.poisson(2, 500), rng.poisson(3, 400)
    result = ds.mmd_test(x, y, kernel=kernel)
    assert float(result.statistic) == pytest.approx(ds.mmd2(x, y, kernel=kernel))
    assert result.pvalue == 0.001


def test_chunks_and_omitted_rows_move_no_bin(rng, monkeypatch):
    monkeypatch.setattr(samples, "BLOCK_BYTES", 48 * 700)
    x, y = rng.normal(size=(2, 2600, 4))
    x[rng.uniform(size=2600) < 0.3, 2] = np.nan
    expected = ds.mmd_test(x[~np.isnan(x[:, 2])], y, kernel=UNIT)
    found = ds.mmd_test(da.from_array(x, 450), y, kernel=UNIT, nan_policy="omit").compute()
    np.testing.assert_allclose(found.null_distribution, expected.null_distribution, rtol=0, atol=1e-14)
    assert not ds.mmd_test(y, y + 1, kernel=UNIT, seed=1).equals(ds.mmd_test(y, y + 1, kernel=UNIT))


@pytest.mark.parametrize("count", [2, 37, 1025])
def test_the_shuffle_is_a_permutation_that_separates_neighbours(rng, count):
    images = np.tile(np.arange(count, dtype=np.uint64), (2000, 1))
    for ranks in images:
        shuffle_ranks(
            ranks, np.uint64(count), np.uint64((count - 1).bit_length()), rng.integers(2**64, size=4, dtype="u8")
        )
    assert (np.sort(images) == np.arange(count)).all()
    if count > 2:
        gaps = (images[:, 1].astype(int) - images[:, 0].astype(int)) % count
        assert stats.chisquare(np.bincount((gaps - 1) % 4)).pvalue > 0.001


@pytest.mark.parametrize(("n", "m", "weighted"), [(30, 20, False), (500, 400, True)])
def test_the_standard_error_is_the_spread(rng, n, m, weighted):
    """The spread of 120 estimates is itself uncertain by 7%."""
    results = [
        ds.mmd_test(
            rng.normal(size=n),
            rng.normal(0.8, size=m),
            kernel=UNIT,
            permutations=0,
            x_weights=rng.uniform(size=n) if weighted else None,
        )
        for _ in range(120)
    ]
    values, errors = np.array([[result.mmd2, result.standard_error] for result in results]).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"permutations": -1}, "permutations must be a whole number"),
        ({"permutations": 10**9}, "to 100,000"),
        ({"permutations": 9.5}, "whole number"),
        ({"bins": 1}, "bins must be"),
        ({"block_length": 6}, "fewer than two blocks"),
        ({"x_weights": np.ones(10)}, "cannot be permuted"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.mmd_test(np.arange(10), np.arange(10), **options)
