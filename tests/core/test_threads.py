from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import distscore as ds
from distscore.core.threads import one_blas_thread
from distscore.engine.rounds import Unit
from tests.stores import mmd_job


def blas_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def threads_while_limited():
    with one_blas_thread():
        np.ones((2, 2)) @ np.ones(2)
        return blas_threads()


def test_a_limit_that_another_thread_holds_is_not_taken_from_it():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    if any(pool["internal_api"] != "openblas" or pool["threading_layer"] == "openmp" for pool in pools):
        pytest.skip("threadpoolctl gives one thread control only of an OpenBLAS without OpenMP")
    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(2, "blas"):
            assert pool.submit(threads_while_limited).result() == 2
        assert pool.submit(threads_while_limited).result() == 1


def test_a_job_limits_blas_though_its_caller_holds_a_limit(tmp_path, rng, monkeypatch):
    seen = set()
    run = Unit.run
    monkeypatch.setattr(Unit, "run", lambda unit: seen.add(threads_while_limited()) or run(unit))
    with threadpool_limits(2, "blas"):
        ds.run(mmd_job(tmp_path, *rng.normal(size=(2, 50, 2))), scheduler="threads")
        assert blas_threads() == 2
    assert seen == {1}


def test_any_thread_can_limit_blas_and_restore_it():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert threads_while_limited() == pool.submit(threads_while_limited).result() == 1
        assert blas_threads() == 2
