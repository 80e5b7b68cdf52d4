"""Lazy calls: their keys, how they read stores, and what they leave behind."""

import importlib
import sys
import threading

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

import distscore as ds
from distscore.core.blocks import BlockCache
from distscore.engine.tokens import token_of
from distscore.io.dask_arrays import stored_array_behind
from distscore.io.zarr_chunks import LocalChunks


def values(seed=0, shape=(40, 3)):
    return np.random.default_rng(seed).normal(size=shape)


def lazy(seed=0, shape=(40, 3)):
    return da.from_array(values(seed, shape), chunks=10)


def gaussian_of(scale):
    return lambda x, y: np.exp(-((x[:, None] - y) ** 2).sum(axis=2) / scale)


def labelled(array, dims):
    return xr.DataArray(array, {dims[0]: np.arange(len(array))}, ["".join(dim) for dim in dims])


KERNEL = ds.Gaussian([1.0, 2.0])
CALLS = {
    "mmd2": lambda: ds.mmd2(lazy(), lazy(1)),
    "mmd2 swapped": lambda: ds.mmd2(lazy(1), lazy()),
    "mmd2 biased": lambda: ds.mmd2(lazy(), lazy(1), unbiased=False),
    "mmd2 at 1": lambda: ds.mmd2(lazy(), lazy(1), kernel=ds.Gaussian(1)),
    "mmd2 just above 1": lambda: ds.mmd2(lazy(), lazy(1), kernel=ds.Gaussian(1 + 1e-15)),
    "mmd2 with Laplace": lambda: ds.mmd2(lazy(), lazy(1), kernel=ds.Laplace(1)),
    "mmd2 with a kernel that was used": lambda: ds.mmd2(lazy(), lazy(1), kernel=KERNEL),
    "mmd2 beside NumPy": lambda: ds.mmd2(lazy(), values(2, (3, 3))),
    "mmd2 beside its transpose": lambda: ds.mmd2(lazy(), values(2, (3, 3)).T),
    "custom kernel": lambda: ds.mmd2(lazy(), lazy(1), kernel=ds.CustomKernel(gaussian_of(1.0))),
    "custom kernel, another closure": lambda: ds.mmd2(lazy(), lazy(1), kernel=ds.CustomKernel(gaussian_of(2.0))),
    "test": lambda: ds.mmd_test(lazy(), lazy(1), permutations=19).pvalue.data,
    "test with another seed": lambda: ds.mmd_test(lazy(), lazy(1), permutations=19, seed=1).pvalue.data,
    "crps": lambda: ds.crps(lazy(), values(1, 40)),
    "crps of another observation": lambda: ds.crps(lazy(), values(2, 40)),
    "crps unfair": lambda: ds.crps(lazy(), values(1, 40), fair=0.5),
    "crps weighted": lambda: ds.crps(lazy(), values(1, 40), member_weights=[1, 2, 3]),
    "crps labelled": lambda: ds.crps(labelled(lazy(3), ["case", "member"]), labelled(values(1, 40), ["case"])).data,
    "energy": lambda: ds.energy_score(lazy(0, (20, 5, 3)), values(1, (20, 3))),
}


@pytest.mark.parametrize("name", CALLS)
def test_equal_calls_have_equal_keys(name):
    first = CALLS[name]()
    first.compute()
    second = CALLS[name]()
    assert first.name == second.name
    assert set(first.dask) == set(second.dask)


def test_unequal_calls_have_their_own_keys_and_answers():
    results = [call() for call in CALLS.values()]
    assert len({result.name for result in results}) == len(results)
    for together, result in zip(dask.compute(*results), results, strict=True):
        np.testing.assert_array_equal(together, result.compute())


def test_changing_a_numpy_input_changes_later_calls_alone():
    observed = values(1, 40)
    expected = ds.crps(values(), observed)
    before = ds.crps(lazy(), observed)
    observed[7] += 1
    first, second = dask.compute(before, ds.crps(lazy(), observed))
    np.testing.assert_array_equal(first, expected)
    np.testing.assert_array_equal(second, ds.crps(values(), observed))


def test_a_kernel_that_cannot_be_pickled_never_shares_keys():
    def holding_a_lock(scale):
        lock = threading.Lock()
        return ds.CustomKernel(lambda x, y: lock and gaussian_of(scale)(x, y))

    first, second = dask.compute(*(ds.mmd2(lazy(), lazy(1), kernel=holding_a_lock(scale)) for scale in (1, 2)))
    assert first != second


def test_a_function_that_was_edited_and_reloaded_has_another_token(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    tokens = set()
    for body in ("x", "-x"):
        (tmp_path / "users_kernel.py").write_text(f"def kernel(x): return {body}")
        tokens.add(token_of(importlib.import_module("users_kernel").kernel))
        del sys.modules["users_kernel"]
    assert len(tokens) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (np.array(["a-b", "c"], object), np.array(["a", "b-c"], object)),
        (np.zeros(2, "i4"), np.zeros(2, "f4")),
        (np.zeros((2, 3)), np.zeros((3, 2))),
        (np.ma.masked_array([1, 2], [0, 1]), np.ma.masked_array([1, 2], [1, 0])),
        ((1,), (True,)),
        ("1", b"1"),
    ],
)
def test_values_that_look_alike_have_different_tokens(first, second):
    assert token_of(first) == token_of(first) != token_of(second)


def test_a_token_ignores_identity_and_memory_order():
    text = "member"
    assert token_of([text, text], values()) == token_of([text, "".join(text)], np.asfortranarray(values()))


def test_a_result_of_many_blocks_does_not_take_the_keys_of_its_tasks():
    forecast = values(0, (2_000_000, 2))
    scores = ds.crps(da.from_array(forecast, (100_000, 2)), 0.0)
    assert scores.npartitions > 5
    np.testing.assert_array_equal(scores.compute(), ds.crps(forecast, 0.0))


@pytest.fixture
def stored(tmp_path):
    return zarr.create_array(tmp_path / "x.zarr", data=values(), chunks=(10, 3))


def times_ten(array, box):
    return 10 * array[box]


class Negated(zarr.Array):
    def __getitem__(self, box):
        return -super().__getitem__(box)


def assigned_to(array):
    array[3] = 5
    return array


WRAPPINGS = {
    "plain": da.from_array,
    "getitem": lambda stored: da.from_array(stored, getitem=times_ten),
    "getitem, inlined": lambda stored: da.from_array(stored, getitem=times_ten, inline_array=True),
    "lock": lambda stored: da.from_array(stored, lock=True),
    "subclass": lambda stored: da.from_array(Negated(stored.async_array)),
    "assigned": lambda stored: assigned_to(da.from_array(stored)),
    "mapped": lambda stored: da.from_array(stored).map_blocks(np.abs),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_wrapped_store_gives_the_answer_for_the_computed_array(stored, wrapping):
    array = WRAPPINGS[wrapping](stored)
    assert ds.mmd2(array, values(1)).compute() == ds.mmd2(array.compute(), values(1))
    np.testing.assert_array_equal(ds.crps(array, 0.0).compute(), ds.crps(array.compute(), 0.0))


def test_a_plain_store_is_read_directly_and_keeps_its_keys(tmp_path):
    xr.Dataset({"x": (("case", "member"), values())}).to_zarr(tmp_path, consolidated=False)
    first, second = (xr.open_zarr(tmp_path, consolidated=False).x for _ in range(2))
    assert isinstance(stored_array_behind(first.data).source, LocalChunks)
    assert ds.crps(first, 0.0).data.name == ds.crps(second, 0.0).data.name


def test_each_block_of_a_store_is_read_once_in_a_compute(stored, monkeypatch):
    boxes = []
    read = LocalChunks.__getitem__
    monkeypatch.setattr(LocalChunks, "__getitem__", lambda source, box: boxes.append(box) or read(source, box))
    ds.mmd2(da.from_zarr(stored, chunks=(10, 3)), values(1)).compute()
    assert len(boxes) == 4


def living_caches():
    return set(BlockCache._living)


@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_a_store_that_changed_is_read_again(stored, on_a_cluster, request):
    scheduler = request.getfixturevalue("client") if on_a_cluster else "threads"
    result = ds.mmd2(da.from_zarr(stored), values(1))
    before = result.compute(scheduler=scheduler)
    stored[:10] = 3
    after = result.compute(scheduler=scheduler)
    assert before != after == ds.mmd2(stored[:], values(1))


def test_no_cache_outlives_a_compute(stored):
    before = living_caches()
    result = ds.mmd2(da.from_zarr(stored), values(1))
    result.compute()
    assert living_caches() <= before
