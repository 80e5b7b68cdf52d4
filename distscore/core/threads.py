"""Threads. The scheduler owns the cores, so BLAS, which would start threads of its own, is limited to one."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from distscore._compat.threadpoolctl import release_blas_control

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def on_all_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on a thread for each core."""
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


class _BlasLimit:
    """BLAS's thread count belongs to the process, so the first caller in lowers it and the last one out restores it.

    A limit that another thread has set with threadpoolctl, and still holds, stays as it is.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._first_limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self._enter()
        try:
            yield
        finally:
            self._exit()

    def _enter(self) -> None:
        with self._lock:
            # Every caller sets it, since a BLAS that uses OpenMP keeps a count for each thread.
            limit = _blas().limit(limits=1)
            release_blas_control()
            if self._callers == 0:
                self._first_limit = limit
            self._callers += 1

    def _exit(self) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._first_limit.restore_original_limits()
                release_blas_control()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


# A threaded product rounds differently for each thread count, and fights the scheduler for the cores.
one_blas_thread = _BlasLimit()
