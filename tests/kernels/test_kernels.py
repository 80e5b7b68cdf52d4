import numpy as np
import pytest

import distscore as ds
from distscore.kernels import pairwise
from distscore.kernels.pairwise import Spans
from tests import oracles


@pytest.fixture(params=["differences", "products"])
def path(request, monkeypatch):
    """Both ways of measuring pairs, whichever this processor would choose."""
    monkeypatch.setattr(pairwise, "PRODUCTS_FROM", 1 if request.param == "products" else 10**9)


def awkward(rng, features):
    """Far from the origin, with duplicates, near-duplicates and an outlier."""
    x = 1e6 + rng.normal(size=(150, features)) / features**0.5
    y = np.concatenate([x[:20], x[20:40] + 1e-7, 1e6 + rng.normal(size=(93, features)) / features**0.5])
    x[-1] += 1e7
    return x, y


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("kernel", oracles.KERNELS, ids=repr)
@pytest.mark.parametrize("features", [1, 5, 70])
def test_sums_match_the_oracle_on_awkward_data(kernel, features, rng):
    x, y = awkward(rng, features)
    weights = rng.uniform(size=len(y))
    expected = oracles.gram(kernel, x, y) @ weights
    np.testing.assert_allclose(kernel.sums_at(x, y, weights)[0], expected, rtol=1e-11, atol=1e-11)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("kernel", [ds.Gaussian(1.3), ds.Energy(0.5)], ids=repr)
def test_float32_keeps_five_digits_despite_an_offset(kernel, rng):
    x, y = 280 + 0.1 * rng.normal(size=(2, 300, 9))
    sums = kernel.sums_at(x, y, np.ones(300), precision="float32")[0]
    np.testing.assert_allclose(sums, oracles.gram(kernel, x, y).sum(1), rtol=1e-5)


def test_float32_gives_way_where_it_would_overflow(rng):
    x, y = 1e25 * rng.normal(size=(2, 40, 3))
    sums = ds.Energy().sums_at(x, y, np.ones(40), precision="float32")[0]
    np.testing.assert_allclose(sums, oracles.gram(ds.Energy(), x, y).sum(1), rtol=1e-12)


@pytest.mark.usefixtures("path")
def test_spans_limit_each_points_sources(rng):
    x, y = rng.normal(size=(700, 3)), rng.normal(size=(1300, 3))
    first, last = np.sort(rng.integers(0, 1301, (2, 700)), axis=0)
    inside = (first[:, None] <= np.arange(1300)) & (np.arange(1300) < last[:, None])
    sums = ds.Gaussian(1.0).sums_at(x, y, np.ones(1300), Spans(first, last))[0]
    np.testing.assert_allclose(sums, (oracles.gram(ds.Gaussian(1.0), x, y) * inside).sum(1), rtol=1e-12)


@pytest.mark.usefixtures("path")
def test_calling_a_kernel_gives_a_matrix_for_each_bandwidth(rng):
    x, y = rng.normal(size=(70, 4)), rng.normal(size=(45, 4))
    expected = [oracles.gram(ds.Gaussian(bandwidth), x, y) for bandwidth in (0.5, 2)]
    np.testing.assert_allclose(ds.Gaussian([0.5, 2])(x, y), expected, rtol=1e-12)


@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf, 1e-200, "mean", [], [1, 1], [1, -1], [[1]], True, None])
def test_bad_bandwidths_are_refused(bandwidth):
    with pytest.raises(ValueError, match="bandwidth"):
        ds.Gaussian(bandwidth)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (ds.Energy, {"exponent": 2}),
        (ds.Energy, {"exponent": 0}),
        (ds.Matern, {"nu": 3}),
        (ds.Polynomial, {"degree": 1.5}),
        (ds.Polynomial, {"scale": 0}),
        (ds.Polynomial, {"offset": -1}),
    ],
)
def test_bad_parameters_are_named(kernel, options):
    with pytest.raises(ds.DistscoreError, match=next(iter(options))):
        kernel(**options)
