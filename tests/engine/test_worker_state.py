"""Workers keep a job's settings and blocks between its tasks, and no longer."""

import gc
import pickle
import time
from functools import partial

import dask.array as da
import numpy as np
import pytest
import zarr

import distscore as ds
from distscore.core.arrays import StoredArray
from distscore.core.blocks import BlockCache, CachedBlocks
from distscore.engine.executors import packing
from tests.stores import mmd_job


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kept_on_workers(client):
    def kept():
        gc.collect()
        return {*packing._kept_functions._by_job, *BlockCache._living}

    return set().union(*client.run(kept).values())


def test_a_job_leaves_nothing_in_its_own_process(tmp_path, rng):
    before = set(BlockCache._living)
    ds.run(mmd_job(tmp_path, *rng.normal(size=(2, 50, 2))))
    gc.collect()
    assert set(BlockCache._living) <= before


@pytest.mark.parametrize("fails", [False, True])
def test_a_job_leaves_nothing_on_workers(tmp_path, rng, client, fails):
    x, y = rng.normal(size=(2, 50, 2))
    before = kept_on_workers(client)
    if fails:
        x[3, 1] = np.nan
        with pytest.raises(ds.InputError, match="NaN"):
            ds.run(mmd_job(tmp_path, x, y), scheduler=client)
    else:
        ds.run(mmd_job(tmp_path, x, y), scheduler=client)
    wait_until(lambda: kept_on_workers(client) <= before)


def test_a_lazy_call_leaves_nothing_on_workers(tmp_path, rng, client):
    x = da.from_zarr(zarr.create_array(tmp_path, data=rng.normal(size=(50, 2)), chunks=(10, 2)))
    before = kept_on_workers(client)
    result = client.compute(ds.mmd2(x, x + 1))
    result.result()
    wait_until(lambda: kept_on_workers(client) <= before)


class Counting:
    """A source whose values say how many reads there have been."""

    shape = (4,)
    dtype = np.dtype(int)
    reads = 0

    def __getitem__(self, box):
        Counting.reads += 1
        return np.full(4, Counting.reads)[box]


def first_value(source, offset, item):
    return int(source[(slice(0, 1),)][0]) + offset


def test_blocks_are_kept_from_stage_to_stage_until_the_driver_falls_silent(monkeypatch):
    monkeypatch.setattr(Counting, "reads", 0)
    source = CachedBlocks("x", StoredArray(Counting(), [[4]]), BlockCache())
    stages = [packing.pack(partial(first_value, source, offset)) for offset in (0, 100)]
    del source  # as on a worker, which has only what it unpickles

    def run(stage):
        return pickle.loads(packing.call_packed("job", stages[stage], None))

    assert [run(0), run(0), run(1)] == [1, 1, 101]
    monkeypatch.setattr(packing, "IDLE_SECONDS", 0.01)
    assert run(1) == 101
    wait_until(lambda: "job" not in packing._kept_functions._by_job)
    assert run(1) == 102
