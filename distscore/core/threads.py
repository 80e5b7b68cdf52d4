"""Who owns the cores: the scheduler does, and libraries that would start threads of their own get one each."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on a thread for each core."""
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


class _BlasLimit:
    """BLAS's thread count belongs to the process, so the first caller in lowers it and the last one out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._controlling():
            # Every caller sets it, since a BLAS that uses OpenMP keeps a count for each thread.
            limit = _blas().limit(limits=1)
            self._limit = self._limit if self._callers else limit
            self._callers += 1
        try:
            yield
        finally:
            with self._controlling():
                self._callers -= 1
                if not self._callers:
                    self._limit.restore_original_limits()

    @contextmanager
    def _controlling(self) -> Iterator[None]:
        """threadpoolctl ignores every thread but the first that set a limit, until that one gives up control."""
        with self._lock:
            OpenBLASController.clear_controlling_thread(force=True)
            yield
            OpenBLASController.clear_controlling_thread()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


# A threaded product rounds differently for each thread count, and fights the scheduler for the cores.
one_blas_thread = _BlasLimit()
