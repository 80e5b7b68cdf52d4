"""The GPU path. These tests skip without a GPU; those of its plans and its refusals are in `test_devices.py`."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import distscore as ds
from distscore.gram.devices import Gpu
from tests import oracles

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

ON_GPU = {"device": "gpu", "method": "direct"}
TOLERANCE = {"float64": 1e-11, "float32": 1e-5}
both_precisions = pytest.mark.parametrize("precision", TOLERANCE)


def assert_sums_agree(kernel, x, y, precision, x_weights=None, y_weights=None):
    weights = {"x_weights": x_weights, "y_weights": y_weights}
    sums = ds.gram_sums(x, y, kernel=kernel, precision=precision, **weights, **ON_GPU)
    sides = {"x": (x, x_weights), "y": (y, y_weights)}
    for a, b in ("xx", "xy", "yy"):
        mean = sums[f"sum_{a}{b}"] / (sums[f"weight_{a}"] * sums[f"weight_{b}"])
        expected = oracles.mean_gram(kernel, sides[a][0], sides[b][0], sides[a][1], sides[b][1])
        assert mean.item() == pytest.approx(expected, rel=TOLERANCE[precision], abs=0)


@both_precisions
@pytest.mark.parametrize("features", [3, 29, 200])
@pytest.mark.parametrize("kernel", oracles.KERNELS, ids=repr)
def test_sums_match_the_dense_matrix(kernel, features, precision, rng):
    x, y = (rng.normal(0.3, size=(rows, features)) * (3 / features) ** 0.5 for rows in (1300, 777))
    assert_sums_agree(kernel, x, y, precision, rng.uniform(size=len(x)), rng.uniform(size=len(y)))


@both_precisions
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kernel", [ds.Gaussian(0.01), ds.Laplace(0.01)], ids=repr)
def test_near_duplicates_in_far_clusters_keep_their_digits(kernel, dtype, precision, rng):
    centres = 280 + 30 * rng.normal(size=(40, 29))
    x, y = (centres[rng.integers(40, size=rows)] + 1e-3 * rng.normal(size=(rows, 29)) for rows in (1500, 900))
    y[:100] = x[:100]
    assert_sums_agree(kernel, x.astype(dtype), y.astype(dtype), precision)


@both_precisions
@pytest.mark.parametrize("features", [3, 29])
def test_an_offset_and_an_outlier_cost_no_digits(features, precision, rng):
    x, y = 1e6 + rng.normal(size=(2, 700, features))
    x[5] += 1e7
    assert_sums_agree(ds.Gaussian(features**0.5), x, y, precision)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_data_beyond_float32_are_summed_in_float64(scale, rng):
    x, y = scale * rng.normal(size=(2, 300, 3))
    assert_sums_agree(ds.Gaussian(scale), x, y, "float32")


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool", "float16", ">f8"])
def test_any_type_of_number_will_do(dtype, rng):
    x, y = rng.integers(0, 4, size=(2, 200, 3)).astype(dtype)
    x.flags.writeable = False
    assert_sums_agree(ds.Gaussian(2.0), x, y[::-1], "float64")


@both_precisions
def test_values_vanish_far_away(precision):
    x, y = np.zeros((2, 3)), np.array([[50.0, 0, 0], [1e9, 0, 0]])
    for kernel in (ds.Gaussian(1.0), ds.Matern(1e-3, 2.5)):
        assert ds.gram_sums(x, y, kernel=kernel, precision=precision, **ON_GPU).sum_xy == 0


@both_precisions
@pytest.mark.parametrize("features", [3, 29])
def test_many_bandwidths_share_a_pass(features, precision, rng):
    (x, y), bandwidths = rng.normal(size=(2, 600, features)), np.geomspace(0.5, 20, 11).tolist()
    found = ds.mmd2(x, y, kernel=ds.Gaussian(bandwidths), precision=precision, **ON_GPU)
    expected = [oracles.mmd2(ds.Gaussian(one), x, y) for one in bandwidths]
    np.testing.assert_allclose(found, expected, atol=TOLERANCE[precision] / 10, rtol=0)


@pytest.mark.parametrize("features", [3, 29])
@pytest.mark.parametrize("block_rows", [700, 2**20])
def test_tests_groups_witnesses_and_scores_match_the_cpu(features, block_rows, rng, monkeypatch):
    from distscore.kernels.gpu import pairwise

    monkeypatch.setattr(Gpu, "most_block_rows", block_rows)
    monkeypatch.setattr(pairwise, "_MOST_SUMS_AT_ONCE", block_rows)
    x, y = rng.normal(size=(2500, features)), rng.normal(0.05, size=(1800, features))
    labels, weights, kernel = rng.integers(70, size=len(x)), rng.uniform(size=len(x)), ds.Gaussian(2.0)
    reports = np.where(rng.uniform(size=(25, 100, 1)) < 0.2, np.nan, x.reshape(25, 100, -1))
    for function, arguments, options in [
        (ds.mmd_test, (x, y), {}),
        (ds.mmd_matrix, (x,), {"by": labels, "weights": weights, "kernel": kernel}),
        (ds.witness, (x, y), {"at": y[:50], "kernel": kernel}),
        (ds.sample_score, (reports, y), {"kernel": kernel, "forecaster_dim": 0, "nan_policy": "omit"}),
        (ds.sample_score, (x[:3], y), {"kernel": kernel}),
    ]:
        found, expected = (function(*arguments, **options, method="direct", device=one) for one in ("gpu", "cpu"))
        same = xr.testing.assert_allclose if isinstance(found, xr.Dataset) else np.testing.assert_allclose
        same(found, expected, rtol=1e-10, atol=1e-12)


def test_every_way_of_running_gives_the_same_bits(here, command, rng, monkeypatch):
    x, y = rng.normal(size=(2, 5000, 29))
    for name, rows in {"x": x, "y": y}.items():
        np.save(f"{name}.npy", rows)
    expected = ds.mmd2(x, y, kernel=ds.Gaussian(5.0), **ON_GPU)
    assert ds.mmd2(da.from_array(x, 999), y, kernel=ds.Gaussian(5.0), **ON_GPU).compute() == expected
    for scheduler in ("threads", "processes"):
        options = ["--bandwidth", 5, "--method", "direct", "--device", "gpu", "--scheduler", scheduler, "--workers", 2]
        finished = command("mmd", "x.npy", "y.npy", *options, "-o", scheduler)
        assert finished.returncode == 0, finished.stderr
        assert ds.open_results(scheduler).mmd2 == expected
