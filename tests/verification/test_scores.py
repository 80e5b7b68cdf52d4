import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import scoringrules
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import distscore as ds
from distscore.verification import tiling
from tests.verification import oracles

A = np.array([1.0, 2, 6])
B, B_OBSERVED = np.array([[0.0, 0], [3, 4]]), np.array([3.0, 0])
NAN = np.nan


@pytest.mark.parametrize(
    ("forecast", "observed", "options", "expected"),
    [
        (A, 4, {}, 11 / 9),
        (A, 4, {"fair": True}, 2 / 3),
        (A, 4, {"fair": 0.95}, 25 / 36),
        (A.astype("uint8"), np.uint8(4), {}, 11 / 9),
        (np.float32(101325 + A / 128), np.float32(101325 + 4 / 128), {}, 11 / 1152),
        ([1, NAN, 2, 6], 4, {}, 11 / 9),
        ([1, NAN, 2, 6], 4, {"fair": True}, 2 / 3),
        ([1, NAN, 2, 6], 4, {"nan_policy": "propagate"}, NAN),
        (np.ma.masked_equal([1, -9, 2, 6], -9), 4, {}, 11 / 9),
        (A, NAN, {}, NAN),
        ([A, [1, NAN, NAN]], [4, 4], {}, [11 / 9, 3]),
        ([A, [1, NAN, NAN]], [4, 4], {"fair": True}, [2 / 3, NAN]),
        (da.from_array(A, 1), 4, {}, 11 / 9),
        (A, 4, {"member_weights": [1, 1, 2]}, 17 / 16),
        (A, 4, {"member_weights": [1, 1, 2], "fair": True}, 0.35),
        ([[1, 2], [6, 6]], 4, {"member_dim": (0, 1)}, 17 / 16),
        ([A, [4, 4, 4]], 4, {}, [11 / 9, 0]),
        (A, [4, 1], {}, [11 / 9, 8 / 9]),
        (A, 4, {"threshold_weight": (3, None)}, 2 / 3),
        (A**2, 16, {"transform": "sqrt"}, 11 / 9),
        (np.expm1(A), np.expm1(4), {"transform": "log1p"}, 11 / 9),
        (A, 0, {"outcome_weight": (10, None)}, 0),
        (np.tile(A, 100_000), 4, {}, 11 / 9),
    ],
)
def test_crps_by_hand(forecast, observed, options, expected):
    assert_allclose(ds.crps(forecast, observed, **options), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("forecast", "observed", "options", "expected"),
    [
        (B, B_OBSERVED, {}, 2.25),
        (B, B_OBSERVED, {"fair": True}, 1),
        (np.float32(B + 10_000), np.float32(B_OBSERVED + 10_000), {}, 2.25),
        ([*B, [NAN, 7]], B_OBSERVED, {}, 2.25),
        ([*B, [NAN, 7]], B_OBSERVED, {"nan_policy": "propagate"}, NAN),
        (np.c_[B, [5, 8]], [3, 0, NAN], {}, 2.25),
        (np.c_[B, [NAN, NAN]], [3, 0, 1], {}, 2.25),
        (B, [NAN, NAN], {}, NAN),
        (da.from_array(B, 1), B_OBSERVED, {}, 2.25),
        (B.T, B_OBSERVED, {"member_dim": 1}, 2.25),
        (B, B_OBSERVED, {"feature_weights": [0.75, 0.25]}, 1.4793582901),
        (np.repeat(B, 5000, axis=0), B_OBSERVED, {}, 2.25),
    ],
)
def test_energy_score_by_hand(forecast, observed, options, expected):
    assert_allclose(ds.energy_score(forecast, observed, **options), expected, rtol=1e-10)


def test_other_scores_by_hand():
    assert_allclose(ds.kernel_score(B, B_OBSERVED, kernel=ds.Gaussian(1)), 0.7442787021)
    assert_allclose(ds.kernel_score(B, B_OBSERVED, kernel=ds.Gaussian(1), fair=True), 0.4942796337)
    assert_allclose(ds.kernel_score([A, A], [4, 4], kernel=ds.Energy()), [11 / 9] * 2)
    assert_allclose(ds.kernel_score([1, 1, 2], 1, kernel=ds.Delta()), 1 / 9)
    assert_allclose(ds.variogram_score(B, B_OBSERVED), 3.0358983849)
    assert_allclose(ds.verification.brier_score(A, 4, thresholds=[2, 4, 9]), [4 / 9, 1 / 9, 0])
    assert_allclose(ds.verification.brier_score(A, 4, thresholds=2, fair=True), 1 / 3)
    assert ds.verification.brier_score(np.float32([0.1, 0.1]), 0.0, thresholds=0.1) == 0


def test_parts_add_up_and_count_what_was_used():
    parts = ds.crps([1, NAN, 2, 6], 4, parts=True)
    assert_allclose([parts.score, parts.skill, parts.spread, parts.n_members], [11 / 9, 7 / 3, 20 / 9, 3])
    parts = ds.energy_score(np.c_[[*B, [NAN, 7]], [5, 8, 9]], [3, 0, NAN], parts=True)
    assert_allclose([parts.skill, parts.spread, parts.n_members, parts.n_features], [3.5, 2.5, 2, 2])


@st.composite
def ensembles(draw, members, features):
    """Forecast, observation and weights of any memory order, precision and offset, with or without NaN."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    shape = draw(st.sampled_from([1, 7, 70, 133])), draw(st.sampled_from(members)), draw(st.sampled_from(features))
    shape = (min(shape[0], max(2, 2_000_000 // (shape[1] ** 2 * shape[2]))), *shape[1:])
    dtype, shift = draw(st.sampled_from(["float32", "float64"])), draw(st.sampled_from([0, 1e4]))
    forecast = np.asarray(shift + rng.normal(size=shape).round(1), dtype, order=draw(st.sampled_from("CF")))
    observed = np.asarray(shift + rng.normal(size=shape[::2]).round(1), dtype)
    if draw(st.booleans()):
        forecast[rng.random(shape) < 0.2 / shape[2]] = observed[rng.random(observed.shape) < 0.1] = NAN
    weights = rng.integers(0, 4, shape[:2]) / 3 if draw(st.booleans()) else None
    return forecast, observed, weights


@given(ensembles([1, 2, 5, 16, 33, 51, 257, 1030], [1]), st.booleans())
def test_crps_agrees_with_the_oracle(data, fair):
    forecast, observed, weights = data
    scores = ds.crps(forecast[..., 0], observed[:, 0], member_weights=weights, fair=fair)
    assert_allclose(scores, oracles.each(oracles.kernel_score, *data, fair=fair), atol=1e-11)


def test_the_network_sorts_every_size(rng):
    for members in [*range(1, 70), 129, 256]:
        forecast = rng.normal(size=(40, members))
        expected = np.abs(forecast[:, None] - forecast[..., None]).mean((1, 2))
        assert_allclose(2 * (np.abs(forecast).mean(1) - ds.crps(forecast, 0)), expected, atol=1e-12)


@given(
    ensembles([1, 2, 7, 35, 140, 520], [1, 2, 5, 33, 530]).filter(lambda data: data[0][0].size < 20_000), st.booleans()
)
def test_energy_score_agrees_with_the_oracle(data, fair):
    scores = ds.energy_score(*data[:2], member_weights=data[2], fair=fair)
    assert_allclose(scores, oracles.each(oracles.kernel_score, *data, fair=fair), atol=1e-10)


@given(ensembles([1, 3, 35], [1, 2, 5, 34]), st.booleans(), st.sampled_from([0.5, 1, 1.3]))
def test_variogram_score_agrees_with_the_oracle(data, fair, order):
    pairs = np.random.default_rng(0).random(data[1].shape[1:] * 2)
    scores = ds.variogram_score(*data[:2], member_weights=data[2], fair=fair, order=order, pair_weights=pairs)
    expected = oracles.each(oracles.variogram_score, *data, fair=fair, order=order, pair_weights=pairs)
    assert_allclose(scores, expected, atol=1e-9)


def cauchy(a, b):
    return 1 / (1 + oracles.distances(a, b) ** 2)


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize("features", [3, 40])
@pytest.mark.parametrize(
    ("kernel", "oracle"),
    [
        (ds.Gaussian(2.0), lambda a, b: np.exp(-(oracles.distances(a, b) ** 2) / 8)),
        (ds.Polynomial(2, 0.5), lambda a, b: (a @ b.T / 2 + 1) ** 2),
        (ds.CustomKernel(cauchy), cauchy),
    ],
    ids=["gaussian", "polynomial", "custom"],
)
def test_any_kernel_has_a_score(rng, kernel, oracle, features, fair):
    data = rng.normal(size=(9, 6, features)), rng.normal(size=(9, features)), rng.random((9, 6))
    data[0][0, 1, 2] = data[1][1, 0] = NAN
    scores = ds.kernel_score(*data[:2], kernel=kernel, member_weights=data[2], fair=fair)
    assert_allclose(scores, oracles.each(oracles.kernel_score, *data, kernel=oracle, fair=fair), atol=1e-11)


def test_several_bandwidths_come_first(rng):
    forecast, observed = rng.normal(size=(5, 6, 3)), rng.normal(size=(5, 3))
    singly = [ds.kernel_score(forecast, observed, kernel=ds.Gaussian(bandwidth)) for bandwidth in (1, 3)]
    assert_allclose(ds.kernel_score(forecast, observed, kernel=ds.Gaussian([1, 3])), singly)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_scores_agree_with_scoringrules(rng):
    x, y, w = rng.normal(size=(40, 12, 3)), rng.normal(size=(40, 3)), rng.random((40, 12))
    u, v = x[..., 0], y[:, 0]
    peer, soft = scoringrules, lambda z: np.logaddexp(0, z)
    for ours, theirs in [
        (ds.crps(u, v), peer.crps_ensemble(v, u)),
        (ds.crps(u, v, fair=True), peer.crps_ensemble(v, u, estimator="fair")),
        (ds.crps(u, v, member_weights=w), peer.crps_ensemble(v, u, ens_w=w, estimator="nrg")),
        (ds.crps(u, v, threshold_weight=(-0.5, 1)), peer.twcrps_ensemble(v, u, a=-0.5, b=1)),
        (ds.crps(u, v, threshold_weight=soft), peer.twcrps_ensemble(v, u, v_func=soft)),
        (ds.crps(u, v, outcome_weight=(-0.5, None)), peer.owcrps_ensemble(v, u, a=-0.5)),
        (ds.crps(u, v, outcome_weight=expit), peer.owcrps_ensemble(v, u, w_func=expit)),
        (ds.energy_score(x, y), peer.es_ensemble(y, x)),
        (ds.energy_score(x, y, fair=True), peer.es_ensemble(y, x, estimator="fair")),
        (ds.energy_score(x, y, threshold_weight=soft), peer.twes_ensemble(y, x, soft)),
        (
            ds.energy_score(x, y, outcome_weight=lambda z: expit(z.sum(-1))),
            peer.owes_ensemble(y, x, lambda z: expit(z.sum())),
        ),
        (ds.kernel_score(u, v, kernel=ds.Gaussian(1)), peer.gksuv_ensemble(v, u)),
        (ds.kernel_score(x, y, kernel=ds.Gaussian(1)), peer.gksmv_ensemble(y, x)),
        (ds.variogram_score(x, y), peer.vs_ensemble(y, x)),
        (ds.variogram_score(x, y, fair=True), peer.vs_ensemble(y, x, estimator="fair")),
    ]:
        assert_allclose(ours, theirs, atol=1e-12)


@settings(max_examples=12)
@given(st.tuples(*[st.integers(1, 7)] * 4), st.sampled_from([40, 2**22]))
def test_any_chunking_gives_the_same_scores(chunks, tile_values):
    rng = np.random.default_rng(0)
    forecast, observed = rng.normal(size=(5, 4, 6, 7)), rng.normal(size=(5, 6, 7))
    forecast[1, 2, 5, 6] = forecast[2, :, 0, 0] = observed[3, 1, 1] = NAN
    lazy = da.from_array(forecast, chunks), da.from_array(observed, chunks[1:])
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(tiling, "TILE_VALUES", tile_values)
        assert_allclose(ds.crps(*lazy, member_dim=1), ds.crps(np.moveaxis(forecast, 1, -1), observed))
        expected = oracles.each(oracles.kernel_score, forecast, observed)
        for data in (lazy, (forecast, observed)):
            assert_allclose(ds.energy_score(*data, vector_dims=(2, 3)), expected)


def test_outcome_weights_survive_slabs(rng, monkeypatch):
    forecast, observed = rng.normal(size=(30, 4, 40)), rng.normal(size=(30, 40))
    whole = ds.energy_score(forecast, observed, outcome_weight=(-2, None))
    monkeypatch.setattr(tiling, "TILE_VALUES", 40)
    assert_allclose(ds.energy_score(forecast, observed, outcome_weight=(-2, None)), whole)
    assert (whole == 0).any()
    assert (whole > 0).any()


def test_nothing_is_computed_early():
    def refuse(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        score = ds.energy_score(da.ones((10**6, 50, 4), chunks=(10**5, 1, 4)), da.ones((10**6, 4)))
    assert score.shape == (10**6,)


def peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_field_is_never_in_memory_whole():
    features = 16_000_000
    forecast = da.stack([da.zeros(features, chunks=250_000) + member for member in range(4)])
    score = ds.energy_score(forecast, da.ones(features, chunks=250_000))
    value, peak = peak_bytes(lambda: score.compute(scheduler="synchronous"))
    assert_allclose(value, 0.375 * features**0.5)
    assert peak < forecast.nbytes / 3


def test_a_case_may_have_100_000_members():
    ds.energy_score(np.repeat(B, 2000, axis=0), B_OBSERVED)
    value, peak = peak_bytes(lambda: ds.energy_score(np.repeat(B, 50_000, axis=0), B_OBSERVED))
    assert_allclose(value, 2.25)
    assert peak < 50e6


def test_the_pairs_of_a_long_vector_are_shared_out(rng):
    forecast, observed = rng.normal(size=(3, 1200)), rng.normal(size=1200)
    gaps = (np.abs(forecast[:, :, None] - forecast[:, None]) ** 0.5).mean(0)
    expected = ((np.abs(observed[:, None] - observed) ** 0.5 - gaps) ** 2).sum()
    assert_allclose(ds.variogram_score(forecast, observed), expected)


def test_inputs_are_not_modified(rng):
    forecast = rng.normal(size=(3, 300))
    forecast[0, 0] = NAN
    before = forecast.copy()
    ds.crps(forecast, 0), ds.energy_score(forecast, before[1])
    np.testing.assert_array_equal(forecast, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ds.crps([1, np.inf], 0), "infinite"),
        (lambda: ds.crps([1, -np.inf], 0), "infinite"),
        (lambda: ds.crps([1, 2], np.inf), "infinite"),
        (lambda: ds.energy_score([[1, np.inf]], [0, 0]), "infinite"),
        (lambda: ds.energy_score(np.full((2, 40), np.inf), np.zeros(40)), "infinite"),
        (lambda: ds.crps([1, NAN], 0, nan_policy="raise"), "holds a NaN"),
        (lambda: ds.crps([1, -2], 0, transform="sqrt"), "sqrt has no finite value at -2"),
        (lambda: ds.crps(A, 4, member_weights=[1, -1, 1]), "one is -1"),
        (lambda: ds.crps(A, 4, member_weights=[1, 1]), r"shape \(2,\)"),
        (lambda: ds.crps(A, 4, member_weights=np.float32([1, np.inf, 1])), "one is inf"),
        (lambda: ds.crps(A, 4, fair=2), "from 0 to 1"),
        (lambda: ds.crps(A, 4, threshold_weight=3), "lower and an upper end"),
        (lambda: ds.crps(np.ones((4, 3)), np.ones(3)), "does not fit"),
        (lambda: ds.crps(np.ones((4, 3)), np.ones((4, 1))), "does not fit"),
        (lambda: ds.crps(np.ones((4, 0)), np.ones(4)), "empty"),
        (lambda: ds.crps(1, 1), r"\(\.\.\., member\)"),
        (lambda: ds.crps(A, 4, member_dim="number"), "no names, so member_dim"),
        (lambda: ds.energy_score(A, 4), "member, feature"),
        (lambda: ds.energy_score(B, [1]), "does not fit"),
        (lambda: ds.kernel_score(B, B_OBSERVED, kernel=ds.Gaussian()), "fixed bandwidth"),
        (lambda: ds.variogram_score(B, B_OBSERVED, pair_weights=[1, 1]), "2 features need"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()


def test_numpy_input_imports_no_heavy_library():
    code = "import sys, distscore as ds; ds.crps([1, 2], 3); sys.exit(any(map(sys.modules.get, ['dask', 'xarray'])))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
