"""Sends the function that a job's tasks share to other processes, and keeps it there only while the job needs it."""

import io
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle

from distscore._compat.fsspec import reduce_without_configuration

IDLE_SECONDS = 20.0  # after which a worker takes it that a job's driver has died without saying so

_MOST_BUNDLED_BYTES = 2**20


def pack(function: Callable[[Any], Any]) -> bytes:
    """The function is pickled once for all its tasks, and passes through the scheduler, the bottleneck, as bytes."""
    stream = io.BytesIO()
    _WithoutCredentials(stream).dump(function)
    return stream.getvalue()


def call_packed(job: str, function: bytes, item: Any) -> bytes:
    """Runs on a worker, and returns the pickled outcome. The function comes from the driver, never from a store."""
    with _kept_functions.unpacked(job, function) as call:
        return pickle.dumps(call(item))


def call_for_a_while(function: bytes, items: bytes, job: str, seconds: float) -> bytes:
    """Runs on a worker. Returns the time taken, and the outcomes of as many items as were quick and small enough."""
    started = time.perf_counter()
    outcomes = []
    size = 0
    with _kept_functions.unpacked(job, function) as call:
        for item in pickle.loads(items):
            outcomes.append(pickle.dumps(call(item)))
            size += len(outcomes[-1])
            if time.perf_counter() - started > seconds or size > _MOST_BUNDLED_BYTES:
                break
    return pickle.dumps((time.perf_counter() - started, outcomes))


def forget_job(job: str) -> None:
    """Runs on a worker, when a job has ended."""
    _kept_functions.forget(job)


@dataclass(frozen=True)
class _KeptFunction:
    packed: bytes
    function: Callable[[Any], Any]
    expiry: threading.Timer


class _KeptFunctions:
    """The latest function of each job on this worker, and with it the job's settings and its cache of blocks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_job: dict[str, _KeptFunction] = {}

    @contextmanager
    def unpacked(self, job: str, packed: bytes) -> Iterator[Callable[[Any], Any]]:
        """The function, which is kept for the next task from when the block ends."""
        kept = self._by_job.get(job)
        function = kept.function if kept is not None and kept.packed == packed else pickle.loads(packed)
        yield function
        expiry = threading.Timer(IDLE_SECONDS, self.forget, [job])
        expiry.daemon = True
        with self._lock:
            self._cancel_expiry(job)
            self._by_job[job] = _KeptFunction(packed, function, expiry)
            expiry.start()

    def forget(self, job: str) -> None:
        with self._lock:
            self._cancel_expiry(job)
            self._by_job.pop(job, None)

    def _cancel_expiry(self, job: str) -> None:
        if job in self._by_job:
            self._by_job[job].expiry.cancel()


_kept_functions = _KeptFunctions()


class _WithoutCredentials(cloudpickle.Pickler):  # type: ignore[misc]
    """An fsspec file system pickles the secrets that it found in its configuration. Workers find their own."""

    def reducer_override(self, value: Any) -> Any:
        from fsspec import AbstractFileSystem

        if isinstance(value, AbstractFileSystem):
            return reduce_without_configuration(value)
        return super().reducer_override(value)
