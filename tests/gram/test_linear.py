"""The methods that do not visit every pair give the sums of the one that does."""

import logging
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from distscore.gram import plan, samples
from distscore.gram.arguments import make_side
from distscore.gram.linear import choice, line, sketching, sorting
from distscore.gram.plan import SumOptions
from distscore.twosample.mmd import mmd_fields, plan_mmd
from tests import oracles

UNIT = ds.Gaussian(1.0)


def prefer_fast_methods(patch, block_rows=None):
    """Makes the direct method look a thousand times as slow, so that small inputs take the paths of large ones."""
    make_request = plan.SumRequest

    def inflated(**arguments):
        request = make_request(**arguments)
        return replace(request, direct_seconds=1 + 1000 * request.direct_seconds)

    patch.setattr(plan, "SumRequest", inflated)
    patch.setattr(plan, "_SECONDS_WORTH_A_FAST_METHOD", 0)
    if block_rows:
        patch.setattr(samples, "BLOCK_BYTES", 40 * block_rows)
        patch.setattr(sorting, "RANGE_ROWS", block_rows)
        patch.setattr(sorting, "_CROSS_PANEL_ROWS", block_rows)
        patch.setattr(line, "_RUN_ROWS", 17)
        patch.setattr(sketching, "_ROWS_FOR_AN_OUTLIER_UNIT", block_rows)


@pytest.fixture
def fast_methods(monkeypatch):
    prefer_fast_methods(monkeypatch, 70)


def means(sums):
    pairs = [(sums.off_diagonal_x, sums.pair_weight_x), (sums.off_diagonal_y, sums.pair_weight_y)]
    return np.array([total / weight for total, weight in [*pairs, (sums.sum_xy, sums.weight_x * sums.weight_y)]])


def dense_means(kernel, x, y, weights=None):
    within = [oracles.mean_gram(kernel, z, z, w, w, diagonal=False) for z, w in ((x, weights), (y, None))]
    return np.array([*within, oracles.mean_gram(kernel, x, y, weights)])


SUITED = [
    (UNIT, 1, "fourier"),
    (ds.Gaussian(0.6), 2, "fourier"),
    (ds.Gaussian(3.0), 3, "fourier"),
    (ds.Energy(), 1, "sorted"),
    (ds.Laplace(0.3), 1, "sorted"),
    (ds.Polynomial(), 4, "moments"),
    (ds.Polynomial(1), 2, "moments"),
    (ds.Polynomial(4, 0.3, 0.0), 2, "moments"),
]


@given(
    case=st.sampled_from(SUITED),
    sizes=st.tuples(st.integers(20, 200), st.integers(2, 200)),
    dtype=st.sampled_from(["float64", "float32", "int32"]),
    shift=st.sampled_from([0, 1e6]),
    weighted=st.booleans(),
    is_sorted=st.booleans(),
    block_rows=st.sampled_from([None, 60]),
)
def test_any_input_gives_the_oracle(case, sizes, dtype, shift, weighted, is_sorted, block_rows):
    (kernel, features, method), rng = case, np.random.default_rng(sizes)
    x, y = ((shift + 1.5 * rng.normal(size=(size, features))).astype(dtype) for size in sizes)
    x, weights = np.sort(x, axis=0) if is_sorted else x, rng.integers(3, size=len(x)) if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        prefer_fast_methods(patch, block_rows)
        sums = ds.gram_sums(x, y, kernel=kernel, x_weights=weights)
    expected = dense_means(kernel, x, y, weights)
    assert sums.method == method
    np.testing.assert_allclose(means(sums), expected, rtol=0, atol=1e-11 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize(("kernel", "features", "method"), SUITED)
class TestEveryUser:
    @pytest.fixture
    def x(self, rng, features, fast_methods):
        """With outliers, both near and far."""
        x = rng.normal(size=(150, features))
        x[:3, 0] = [-9, 1e5, 1e5 + 1]
        return x

    def test_outliers_are_summed_apart(self, kernel, method, x):
        sums, expected = ds.gram_sums(x, x[2:] + 1, kernel=kernel), dense_means(kernel, x, x[2:] + 1)
        assert sums.method == method
        np.testing.assert_allclose(means(sums), expected, rtol=1e-11)

    def test_the_witness(self, kernel, method, x, rng):
        y, at = x[::-2] + 0.5, np.concatenate([x[:20], 8 * rng.normal(size=x.shape)])
        found = ds.witness(x, y, at=at, kernel=kernel)
        expected = oracles.gram(kernel, at, x).mean(1) - oracles.gram(kernel, at, y).mean(1)
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-11 * np.abs(oracles.gram(kernel, y, y)).mean())

    def test_sample_scores(self, kernel, method, x, rng):
        reports = rng.normal(size=(5, 30, x.shape[1]))
        found = ds.sample_score(reports, x, kernel=kernel, forecaster_dim=0)
        np.testing.assert_allclose(found, [oracles.sample_score(kernel, one, x) for one in reports], 1e-11, 1e-11)

    def test_the_test(self, kernel, method, x):
        options = {"kernel": kernel, "bins": 4, "permutations": 19}
        fast, direct = (ds.mmd_test(x, x[3:] + 0.1, method=one, **options) for one in ("auto", "direct"))
        assert (fast.method, direct.method) == (method, "direct")
        scale = max(1, abs(float(direct.sum_xy)) / 150**2)
        np.testing.assert_allclose(fast.null_distribution, direct.null_distribution, rtol=0, atol=1e-11 * scale)


@pytest.mark.parametrize("family", [ds.Gaussian, ds.Laplace])
def test_bandwidths_far_apart_share_a_pass(rng, fast_methods, family):
    x, y, widths = rng.normal(size=200), rng.normal(size=90), [3, 0.002, 1e4, 0.5]
    sums = ds.gram_sums(x, y, kernel=family(widths))
    assert sums.method != "direct"
    np.testing.assert_allclose(means(sums).T, [dense_means(family(h), x, y) for h in widths], rtol=0, atol=1e-11)


@pytest.mark.parametrize("span", [3000, 13_000])
def test_the_longest_grids_are_exact_where_rows_coincide(fast_methods, monkeypatch, span):
    monkeypatch.setattr(choice, "MOST_OUTLIERS", 0)
    x = np.repeat([0, span - 0.3], 40)
    sums = ds.gram_sums(x, x + 0.7, kernel=UNIT)
    assert sums.method == "fourier"
    np.testing.assert_allclose(means(sums), dense_means(UNIT, x, x + 0.7), rtol=0, atol=1e-11)


@pytest.mark.parametrize("kernel", [UNIT, ds.Polynomial()])
def test_a_dominant_weight_is_not_subtracted(rng, fast_methods, kernel):
    x, y, weights = rng.normal(size=99), rng.normal(size=99), np.r_[1e20, np.ones(98)]
    sums = ds.gram_sums(x, y, kernel=kernel, x_weights=weights)
    np.testing.assert_allclose(means(sums), dense_means(kernel, x, y, weights), rtol=1e-11)


def test_overflowing_moments_are_an_error(rng, fast_methods):
    with pytest.raises(ds.InputError, match="overflow"):
        ds.mmd2(1e120 * rng.normal(size=99), rng.normal(size=99), kernel=ds.Polynomial())


def test_ties_cannot_swell_a_sorted_range(fast_methods, monkeypatch):
    sizes = []
    summarise_rows = line.LineKernel.summarise_rows

    def record_size(self, rows, groups):
        sizes.append(len(rows.points))
        return summarise_rows(self, rows, groups)

    monkeypatch.setattr(line.LineKernel, "summarise_rows", record_size)
    assert ds.mmd2(np.zeros(700), np.r_[np.zeros(200), np.ones(200)], kernel=ds.Energy(), unbiased=False) == 0.5
    assert sum(sizes) == 1100
    assert max(sizes) <= 70


class TestCostModel:
    @pytest.mark.parametrize(
        ("draw", "features", "kernel", "method"),
        [
            ("normal", 3, ds.Gaussian(2.0), "fourier"),
            ("standard_cauchy", 2, UNIT, "fourier"),
            ("normal", 3, ds.Gaussian(0.001), "direct"),
            ("standard_cauchy", 1, ds.Laplace(1e-3), "sorted"),
            ("normal", 3, ds.Polynomial(), "moments"),
        ],
    )
    def test_the_method_suits_the_data(self, rng, draw, features, kernel, method):
        x, y = getattr(rng, draw)(size=(2, 16_000, features))
        x[5] = 1e12
        auto, direct = (ds.gram_sums(x, y, kernel=kernel, method=one) for one in ("auto", "direct"))
        assert auto.method == method
        np.testing.assert_allclose(means(auto), means(direct), rtol=1e-11, atol=1e-11 * kernel.bounded)

    def test_small_input_is_summed_directly(self, rng):
        assert ds.gram_sums(rng.normal(size=100), rng.normal(size=100), kernel=ds.Energy()).method == "direct"

    def test_many_large_reports_share_a_table(self, rng):
        reports, outcomes = rng.normal(size=(3, 2500)), rng.normal(size=300)
        scores = [
            ds.sample_score(reports, outcomes, kernel=ds.Energy(), forecaster_dim=0, method=one)
            for one in ("auto", "direct")
        ]
        np.testing.assert_allclose(*scores, rtol=1e-12)

    @pytest.mark.parametrize(("features", "kernel"), [(2, ds.Gaussian()), (1, ds.Energy()), (2, ds.Gaussian(1e-3))])
    def test_dask_gives_the_same_bits(self, rng, features, kernel):
        x, y = rng.normal(size=(2, 9000, features))
        assert float(ds.mmd2(xr.DataArray(x).chunk(1234), y, kernel=kernel)) == ds.mmd2(x, y, kernel=kernel)


def planned(rows, features, kernel):
    x, y = (make_side(name, da.zeros((rows, features), chunks=(10**6, features))) for name in "xy")
    return plan_mmd(x, y, SumOptions(kernel), mmd_fields(SumOptions(kernel))).plan


def test_tasks_grow_linearly_and_stay_small():
    smaller, larger = (planned(rows, 3, ds.Gaussian()).stages for rows in (10**8, 10**9))
    assert sum(stage.units for stage in larger) <= 10.5 * sum(stage.units for stage in smaller)
    assert max(stage.memory for stage in larger) < 600e6


def test_hours_of_exact_work_are_announced(caplog):
    with caplog.at_level(logging.WARNING):
        planned(10**8, 3, UNIT)
        assert not caplog.text
        planned(10**7, 32, UNIT)
    assert "hours" in caplog.text
    assert "approximate_mmd2" in caplog.text


@pytest.mark.parametrize("features", [1, 2])
def test_categories_are_counted(fast_methods, rng, features):
    x, y = (rng.integers(5, size=(rows, features)) for rows in (300, 170))
    weights, delta = rng.random(300).round(1), ds.Delta()
    for function, options in [
        (ds.gram_sums, {"x_weights": weights}),
        (ds.mmd_test, {"bins": 8}),
        (lambda x, y, **given: ds.mmd_matrix(x, by=np.arange(300) % 7, **given), {"weights": weights}),
    ]:
        counted, direct = (function(x, y, kernel=delta, method=method, **options) for method in ("auto", "direct"))
        assert counted.method == "counts"
        xr.testing.assert_allclose(counted.drop_vars("method"), direct.drop_vars("method"), rtol=1e-12, atol=1e-14)
    expected = (x[:, None] == y[:9]).all(axis=2).mean(axis=0) - (y[:, None] == y[:9]).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(ds.witness(x, y, at=y[:9], kernel=delta), expected, atol=1e-15)
