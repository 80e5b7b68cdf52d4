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
    np.testing.assert_allclose(ds.sample_score(reports, outcomes, kernel=kernel, forecaster_dim=0), expected)
    np.testing.assert_array_equal(kernel(reports[0], outcomes), equal(reports[0], outcomes))
