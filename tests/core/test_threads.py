from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from distscore.core.threads import one_blas_thread


def blas_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def threads_while_limited():
    with one_blas_thread():
        np.ones((2, 2)) @ np.ones(2)
        return blas_threads()


def test_any_thread_can_limit_blas_and_restore_it():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert threads_while_limited() == pool.submit(threads_while_limited).result() == 1
        assert blas_threads() == 2
