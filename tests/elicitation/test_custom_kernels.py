import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import distscore as ds
from tests import oracles


def laplace(x, y):
    return np.exp(-cdist(x, y) / 2)


def equal(x, y):
    return (x[:, None] == y).all(axis=2)


def test_a_custom_kernel_gives_the_mmd_of_the_same_formula(rng):
    x, y, weights = rng.normal(size=(700, 3)), rng.normal(size=(300, 3)), rng.random(700)
    expected = oracles.mmd2(ds.Laplace(2.0), x, y, x_weights=weights)
    for given in (x, da.from_array(x, chunks=(111, 2))):
        found = ds.mmd2(given, y, kernel=ds.CustomKernel(laplace), x_weights=weights)
        assert float(found) == pytest.approx(expected, abs=1e-13)
    np.testing.assert_allclose(ds.CustomKernel(laplace)(x, y), laplace(x, y))


def test_a_custom_kernel_sees_small_blocks_and_cannot_change_the_data(rng):
    x, largest = rng.normal(size=(1500, 2)), []

    def careless(x, y):
        largest.append(len(x) * len(y))
        x /= 2
        y /= 2
        return np.exp(-cdist(x, y))

    before = x.copy()
    assert ds.sample_score(x, x[:9], kernel=ds.CustomKernel(careless)) == pytest.approx(
        oracles.sample_score(ds.Laplace(2.0), before, before[:9])
    )
    assert max(largest) <= 256**2
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (ds.CustomKernel(lambda x, y: x.sum(axis=1)), "shape"),
        (ds.CustomKernel(lambda x, y: cdist(x, y) * np.nan), "returned nan"),
        (ds.CustomKernel(lambda x, y: 2 * laplace(x, y), bounds=(0, 1)), "from 0 to 1"),
        (ds.CustomKernel(lambda x, y: x[:, :1] - 2 * y[:, 0]), "symmetric"),
        (ds.CustomKernel(cdist), "positive definite"),
    ],
)
def test_a_function_that_is_no_kernel_is_refused(kernel, message, rng):
    with pytest.raises(ds.InputError, match=message):
        ds.mmd2(*rng.normal(size=(2, 30, 2)), kernel=kernel)


@pytest.mark.parametrize("arguments", [(3,), (laplace, 1), (laplace, (1, 0)), (laplace, (0, np.inf))])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ds.InputError):
        ds.CustomKernel(*arguments)


@pytest.mark.parametrize("kernel", [ds.Delta(), ds.CustomKernel(equal)], ids=repr)
@pytest.mark.parametrize("features", [1, 2])
def test_the_delta_kernel_counts_equal_rows(kernel, features, rng):
    reports, outcomes = rng.integers(3, size=(5, 130, features)), rng.integers(4, size=(40, features))
    expected = [equal(one, outcomes).mean() - equal(one, one).mean() / 2 for one in reports]
    for method in ("auto", "direct"):
        scores = ds.sample_score(reports, outcomes, kernel=kernel, forecaster_dim=0, method=method)
        np.testing.assert_allclose(scores, expected)
    np.testing.assert_array_equal(kernel(reports[0], outcomes), equal(reports[0], outcomes))


def test_categories_are_counted_across_blocks(rng):
    report, weights = rng.integers(-2, 3, 1_500_000) / 2, rng.random(1_500_000)
    shares = np.array([weights[report == value].sum() for value in (-1, -0.5, 0, 0.5, 1)]) / weights.sum()
    found = ds.sample_score(report, [0.5, 7], kernel=ds.Delta(), report_weights=weights)
    assert found == pytest.approx(shares[3] / 2 - shares @ shares / 2, abs=1e-12)


@pytest.mark.parametrize("kernel", [ds.Delta(), ds.CustomKernel(equal)], ids=repr)
def test_they_work_wherever_a_kernel_does(kernel, rng):
    x, y = rng.integers(3, size=(40, 1)), rng.integers(2, 5, size=(30, 1))
    witness = equal(x[:5], x).mean(axis=1) - equal(x[:5], y).mean(axis=1)
    np.testing.assert_allclose(ds.witness(x, y, at=x[:5], kernel=kernel), witness)
    assert ds.mmd_test(x, y, kernel=kernel, permutations=99).pvalue == 0.01
    assert ds.kernel_score(x[:, 0], 2, kernel=kernel) == pytest.approx(0.5 - ds.sample_score(x, [2], kernel=kernel))
