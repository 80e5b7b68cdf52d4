import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from tests import oracles

X, Y = np.array([0, 1, 2, 3]), np.array([2, 4, 6, 8])
UNIT = ds.Gaussian(1)


@pytest.mark.parametrize(
    ("x", "y", "kernel", "biased", "unbiased"),
    [
        (X, Y, UNIT, 0.4243611731, 0.0288631869),
        (X, Y, ds.Energy(), 3.5, 2.25),
        ([0, 1], [2, 3, 5], UNIT, 1.0077099569, 0.5613058355),
        ([0, 1], [0, 1], UNIT, 0, -0.3934693403),
    ],
)
def test_known_values(x, y, kernel, biased, unbiased):
    assert ds.mmd2(x, y, kernel=kernel, unbiased=False) == pytest.approx(biased, abs=1e-10)
    assert ds.mmd2(x, y, kernel=kernel) == pytest.approx(unbiased, abs=1e-10)


def test_one_row_has_only_a_biased_estimate():
    assert ds.mmd2([0], [0, 1], kernel=UNIT, unbiased=False) == pytest.approx(0.1967346701)
    with pytest.raises(ValueError, match="x has only one row"):
        ds.mmd2([0], [0, 1], kernel=UNIT)
    with pytest.raises(ValueError, match="y has only one row with a weight"):
        ds.mmd2([0, 1], [0, 1], kernel=UNIT, y_weights=[0, 1])


@pytest.mark.parametrize("chunk", [1, 2])
def test_polynomial_at_every_block_size(chunk):
    x, y = (da.from_array(np.array(values), chunk) for values in ([0, 1], [1, 2]))
    assert float(ds.mmd2(x, y, kernel=ds.Polynomial())) == 9.5


def test_weights_count_like_repeated_rows():
    assert ds.mmd2([1, 2, 6], [4], x_weights=[1, 1, 2], kernel=ds.Energy(), unbiased=False) == 17 / 8


def test_a_dominant_weight_cancels_nothing(rng):
    x, y = rng.normal(size=(2, 9))
    weights = np.r_[1e20, np.ones(8)]
    assert ds.mmd2(x, y, kernel=UNIT, x_weights=weights) == pytest.approx(oracles.mmd2(UNIT, x, y, True, weights))


def test_many_pairs_overflow_no_count():
    assert ds.mmd2(np.zeros(70_000), np.ones(70_000), kernel=ds.Energy()) == pytest.approx(2, abs=1e-12)


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_repeated_points_need_little_memory(method):
    ds.mmd2(X.repeat(900), Y.repeat(900), kernel=UNIT, method=method)
    tracemalloc.start()
    value = ds.mmd2(X.repeat(6250), Y.repeat(6250), kernel=UNIT, unbiased=False, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(0.4243611731, abs=1e-10)
    assert peak < 50e6


@given(
    kernel=st.sampled_from(oracles.KERNELS[:-1]),
    sizes=st.tuples(st.integers(2, 200), st.integers(2, 200)),
    features=st.lists(st.integers(1, 4), max_size=2),
    dtype=st.sampled_from(["float64", "float32", "int64", "uint8", "float16", ">f8"]),
    order=st.sampled_from("CF"),
    shift=st.sampled_from([0, 1e6]),
    chunk=st.none() | st.integers(2, 70),
    weighted=st.booleans(),
    unbiased=st.booleans(),
)
def test_any_layout_gives_the_oracle(kernel, sizes, features, dtype, order, shift, chunk, weighted, unbiased):
    rng, shift = np.random.default_rng(sizes), shift * (np.dtype(dtype).itemsize > 2)
    x, y = (np.asarray(shift + 4 * rng.uniform(size=(size, *features)), dtype, order) for size in sizes)
    weights = rng.uniform(size=len(x)) if weighted else None
    x.flags.writeable = y.flags.writeable = False
    given = x if chunk is None else da.from_array(x, chunk)
    value = float(ds.mmd2(given, y, kernel=kernel, unbiased=unbiased, x_weights=weights))
    assert value == pytest.approx(oracles.mmd2(kernel, x, y, unbiased, weights), abs=1e-11)


def test_every_route_gives_the_same_bits(rng, tmp_path):
    from tests.stores import mmd_job

    x, y = rng.normal(size=(3500, 5)), rng.normal(size=(2600, 5))
    expected = ds.mmd2(x, y)
    job = mmd_job(tmp_path, x, y)
    stored = xr.open_zarr(job["x"]["path"], consolidated=False)
    assert float(ds.mmd2(da.from_array(x, (333, 2)), da.from_array(y, 1000))) == expected
    assert float(ds.mmd2(stored, y)) == expected
    assert float(ds.run(job).mmd2) == expected


def test_gram_sums_match_the_oracle(rng):
    x, y, weights = rng.normal(size=(2500, 6)), rng.normal(size=(70, 6)), rng.uniform(size=2500)
    kernel = ds.Polynomial()
    sums = ds.gram_sums(x, y, kernel=kernel, x_weights=weights)
    within = oracles.gram(kernel, x, x) * np.outer(weights, weights)
    assert float(sums.sum_xx) == pytest.approx(within.sum(), rel=1e-12)
    assert float(sums.diagonal_x) == pytest.approx(within.trace(), rel=1e-12)
    assert float(sums.sum_xy) == pytest.approx((weights @ oracles.gram(kernel, x, y)).sum(), rel=1e-12)
    assert float(sums.sum_yy) == pytest.approx(oracles.gram(kernel, y, y).sum(), rel=1e-12)
    assert (sums.n_x, sums.n_y, float(sums.weight_x)) == (2500, 70, pytest.approx(weights.sum()))


def test_several_bandwidths_become_a_dimension(rng):
    x, y = rng.normal(size=(2, 60, 2))
    result = ds.mmd2(xr.DataArray(x), y, kernel=ds.Laplace([0.5, 2]))
    assert result.bandwidth.values.tolist() == [0.5, 2]
    np.testing.assert_allclose(result, [oracles.mmd2(ds.Laplace(h), x, y) for h in (0.5, 2)])


def test_lazy_input_computes_nothing_until_asked(rng):
    x = xr.DataArray(rng.normal(size=(50, 2)), dims=("sample", "feature")).chunk(7)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed early")):
        result = ds.mmd2(x, x + 1)
    assert isinstance(result.data, da.Array)
    assert float(result.bandwidth) == pytest.approx(oracles.median_distance(x, x + 1))


def test_lazy_input_runs_on_a_cluster(rng, client):
    x, y = rng.normal(size=(2, 2500, 4))
    assert ds.mmd2(da.from_array(x, 600), y).compute(scheduler=client) == ds.mmd2(x, y)


class TestLabels:
    @pytest.fixture
    def x(self, rng):
        coords = {"lat": [0, 0.1, 0.2], "band": ["red", "blue"]}
        return xr.DataArray(rng.normal(size=(30, 3, 2)), coords, ("sample", "lat", "band"))

    def test_features_match_by_name_and_label(self, x):
        y = x**2
        shuffled = y.isel(lat=[2, 0, 1], band=[1, 0]).transpose("band", "sample", "lat")
        shuffled["lat"] = shuffled.lat.astype("float32")
        assert float(ds.mmd2(x, shuffled)) == ds.mmd2(x.values, y.values)

    def test_other_labels_are_an_error(self, x):
        with pytest.raises(ValueError, match=r"'band' differ: y lacks blue, and x lacks green"):
            ds.mmd2(x, x.assign_coords(band=["red", "green"]))

    def test_other_dimensions_are_an_error(self, x):
        with pytest.raises(ValueError, match="latitude"):
            ds.mmd2(x, x.rename(lat="latitude"))

    def test_an_unclear_sample_dimension_must_be_named(self, rng):
        x = xr.DataArray(rng.normal(size=(8, 8)), dims=("time", "site"))
        with pytest.raises(ValueError, match="sample_dim"):
            ds.mmd2(x, x.T)
        assert float(ds.mmd2(x, x.T, sample_dim="time", unbiased=False)) == pytest.approx(0, abs=1e-14)

    def test_chains_and_draws_are_pooled(self, rng):
        draws, y = rng.normal(size=(3, 2, 1100)), rng.normal(size=(40, 2))
        x = xr.DataArray(draws, dims=("chain", "parameter", "draw")).chunk(draw=300)
        assert float(ds.mmd2(x, y)) == ds.mmd2(draws.transpose(0, 2, 1).reshape(-1, 2), y)

    def test_columns_and_weights_match_by_label(self, rng):
        x, y = (pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"]) for _ in "xy")
        weights = pd.Series(rng.uniform(size=20))
        expected = ds.mmd2(x.values, y.values, x_weights=weights.values)
        assert ds.mmd2(x, y[["b", "a"]], x_weights=weights[::-1]) == expected
        assert float(ds.mmd2(x.to_xarray(), y.to_xarray()[["b", "a"]], x_weights=weights[::-1])) == expected


class TestMedian:
    def test_small_input_uses_every_pair(self, rng):
        x, y = rng.normal(size=(120, 3)), rng.normal(size=(77, 3))
        assert ds.median_distance(x, y) == pytest.approx(oracles.median_distance(x, y), rel=1e-14)

    def test_large_input_is_drawn_from_throughout(self, rng):
        x = np.sort(rng.normal(size=50_000))
        assert ds.median_distance(x) == pytest.approx(0.6745 * 2**0.5, rel=0.05)
        assert ds.median_distance(x) != ds.median_distance(x, seed=1)
        assert ds.median_distance(x, x[:900]) == ds.median_distance(x[:900], x)

    def test_a_median_of_zero_gives_way_to_the_positive_distances(self):
        assert ds.median_distance([0] * 20 + [3]) == 3
        assert ds.mmd2(np.zeros(5), np.zeros(5)) == 0


class TestBadInput:
    @pytest.mark.parametrize(("value", "words"), [(np.nan, "a NaN"), (np.inf, "inf"), (-1e200, "-1e")])
    def test_a_bad_value_is_located(self, rng, value, words):
        x, y = rng.normal(size=(2, 30, 3))
        y[17, 2] = value
        with pytest.raises(ValueError, match=f"{words}.* in row 17 of y, feature 2"):
            ds.mmd2(x, y)

    def test_omitting_rows_equals_removing_them(self, rng):
        x, y = rng.normal(size=(2, 2600, 4))
        x[100:1500, 1] = np.nan
        expected = ds.mmd2(x[~np.isnan(x[:, 1])], y)
        assert ds.mmd2(x, y, nan_policy="omit") == pytest.approx(expected, abs=1e-14)
        assert ds.mmd2(np.ma.masked_invalid(x), y, nan_policy="omit") == pytest.approx(expected, abs=1e-14)

    @pytest.mark.parametrize(
        ("x", "options", "message"),
        [
            (np.ones((4, 2)), {}, r"x has shape \(2\), and a row of y has one value"),
            ([], {}, "x is empty"),
            ([[1], [1, 2]], {}, "rectangular"),
            (["a", "b"], {}, "real numbers"),
            ([1j, 2], {}, "real numbers"),
            ([1, None], {}, "NaN in row 1"),
            (np.ma.masked_equal([1, 2, 3], 3), {}, "NaN in row 2"),
            ([np.nan, np.nan], {"nan_policy": "omit"}, "x has no rows"),
            (X, {"x_weights": [1, 1, -1, 1]}, "weight of row 2 of x is -1"),
            (X, {"x_weights": [1, 1]}, "one for each row"),
            (X, {"kernel": "gaussian"}, "kernel object"),
            (X, {"method": "fast"}, "method"),
            (X, {"precision": "half"}, "precision"),
            (X, {"sample_dim": "time"}, "no names"),
            (X * 1e120, {"kernel": ds.Polynomial()}, "overflow"),
        ],
    )
    def test_the_cause_is_named(self, x, options, message):
        with pytest.raises(ds.InputError, match=message):
            ds.mmd2(x, Y, **options)
