"""Where a job's tasks run: Dask's threaded, multiprocessing, synchronous or distributed scheduler."""

import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import dask.local
import dask.multiprocessing
import dask.threaded
from dask.task_spec import Task

from distscore._compat.dask import ordered_key, posttask_callbacks
from distscore.core.errors import InputError, RunError, unknown
from distscore.core.paths import refuse_credentials
from distscore.core.threads import cores, one_blas_thread
from distscore.engine.executors.attempts import Attempt, Deliver, Item, Outcome, Workers, deliver_or_raise
from distscore.engine.executors.connection import ClusterAccess
from distscore.engine.executors.packing import call_packed, pack
from distscore.engine.memory import MemoryProjection, bytes_available
from distscore.engine.retries import DEFAULT_PATIENCE_SECONDS
from distscore.engine.store.lease import Lease

LOCAL_SCHEDULERS = ("threads", "processes", "synchronous")

_TASKS_IN_A_GRAPH = 20_000  # so that the driver's memory does not grow with the job
_POOLS_TO_TRY = 3


class Cluster(Protocol):
    """What the engine needs of a cluster profile."""

    @property
    def patience_seconds(self) -> float: ...

    def require_usable(self) -> None: ...

    def open(self) -> AbstractContextManager[ClusterAccess]:
        """Start the cluster, unless it is one that is always there."""


@dataclass(frozen=True)
class ExecutionOptions:
    """Where a job runs, which is never part of the job."""

    scheduler: Any = None  # a name, an address or a Client; by default the active Client, or else threads
    workers: int | None = None
    memory: str | int | None = None
    cluster: Cluster | None = None
    security: Any = None  # for an address; by default from Dask's configuration

    def __post_init__(self) -> None:
        if isinstance(self.scheduler, str):
            refuse_credentials(self.scheduler)
            if self.scheduler not in LOCAL_SCHEDULERS and ":" not in self.scheduler:
                raise unknown("scheduler", self.scheduler, [*LOCAL_SCHEDULERS, "an address such as tcp://host:8786"])
        if self.workers is not None and self.workers < 1:
            raise InputError(f"The number of workers must be at least 1, not {self.workers}.")
        if self.cluster is not None and (self.scheduler is not None or self.workers is not None):
            raise InputError("A cluster profile says where the job runs. Leave out --scheduler and --workers.")
        bytes_available(self.memory)

    @property
    def resolved(self) -> Any:
        """The name of a local scheduler, an address, a Client or a profile."""
        if self.cluster is not None:
            return self.cluster
        if self.scheduler is not None:
            return self.scheduler
        if dask.config.get("scheduler", None) != "dask.distributed":
            return "threads"
        from distributed import get_client

        return get_client()

    @property
    def is_local(self) -> bool:
        return self.resolved in LOCAL_SCHEDULERS

    @property
    def uses_processes(self) -> bool:
        return bool(self.resolved == "processes")

    @property
    def patience_seconds(self) -> float:
        """How many seconds a job waits for a store, a scheduler or workers that have gone."""
        return DEFAULT_PATIENCE_SECONDS if self.cluster is None else self.cluster.patience_seconds

    def local_workers(self, projection: MemoryProjection) -> int:
        """As many as were asked for and fit in memory."""
        wanted = 1 if self.resolved == "synchronous" else self.workers or cores()
        return projection.workers_within(bytes_available(self.memory), wanted, processes=self.uses_processes)

    @contextmanager
    def open(
        self, projection: MemoryProjection, lease: Lease, inputs: Iterable[Mapping[str, Any]]
    ) -> Iterator[Workers]:
        """Start or join the workers, unless the job cannot run on them. `inputs` lists each input's files."""
        if not self.is_local:
            from distscore.engine.executors import remote

            limit = None if self.memory is None else bytes_available(self.memory)
            memory_problem = partial(projection.problem, limit)
            with (
                self._access() as access,
                remote.connect(access, lease, self.patience_seconds, inputs, memory_problem) as workers,
            ):
                yield workers
        elif self.uses_processes:
            with closing(_Processes(self.local_workers(projection), self.patience_seconds, lease)) as processes:
                yield processes
        else:
            pool = ThreadPoolExecutor(self.local_workers(projection))
            get = dask.local.get_sync if self.resolved == "synchronous" else partial(dask.threaded.get, pool=pool)
            try:
                with one_blas_thread():  # here too, since only this thread can lower a limit that the caller has set
                    yield _InProcess(get, self.patience_seconds)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _access(self) -> AbstractContextManager[ClusterAccess]:
        if self.cluster is not None:
            return self.cluster.open()
        return nullcontext(ClusterAccess(self.resolved, self.security))


def _compute(get: Callable[..., Any], tasks: Mapping[int, Callable[[], Any]], done: Callable[[int, Any], None]) -> None:
    """Run numbered tasks on one of Dask's local schedulers, and call `done` with each one's number and outcome."""
    numbers = {ordered_key("unit", number): number for number in tasks}

    def after_task(key: str, box: list[Any]) -> None:
        done(numbers[key], box.pop())

    keys = list(numbers)
    for start in range(0, len(keys), _TASKS_IN_A_GRAPH):
        batch = keys[start : start + _TASKS_IN_A_GRAPH]
        graph = {key: Task(key, partial(_boxed, tasks[numbers[key]])) for key in batch}
        get(graph, batch, callbacks=posttask_callbacks(after_task))


def _boxed(task: Callable[[], Any]) -> list[Any]:
    """The outcome in a list. The scheduler keeps that until every task has ended, so `_compute` empties it."""
    return [task()]


@dataclass(frozen=True)
class _InProcess(Workers):
    get: Callable[..., Any]
    patience_seconds: float

    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        attempt = Attempt(function, self.patience_seconds)
        tasks = {number: partial(attempt, item) for number, item in enumerate(items)}
        _compute(self.get, tasks, lambda number, outcome: deliver_or_raise([(items[number], outcome)], deliver))


class _Processes(Workers):
    """One death breaks a whole pool, so another takes its place, for as long as that gets anything done."""

    def __init__(self, count: int, patience_seconds: float, lease: Lease) -> None:
        self._count = count
        self._patience_seconds = patience_seconds
        self._lease = lease
        self._job = uuid.uuid4().hex
        self._pool = self._new_pool()

    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        def done(number: int, outcome: bytes) -> None:
            del tasks[number]
            deliver_or_raise([(items[number], pickle.loads(outcome))], deliver)

        shared = pack(Attempt(function, self._patience_seconds))
        tasks = {number: partial(call_packed, self._job, shared, item) for number, item in enumerate(items)}
        fruitless = 0  # pools in a row that broke before any task ended
        while tasks:
            left = len(tasks)
            try:
                get = partial(dask.multiprocessing.get, pool=self._pool, chunksize=1, optimize_graph=False)
                _compute(get, tasks, done)
            except BrokenExecutor as error:
                fruitless = fruitless + 1 if len(tasks) == left else 0
                if fruitless == _POOLS_TO_TRY:
                    raise RunError(
                        f"Worker processes keep dying at or just after {items[min(tasks)]}, perhaps for lack of "
                        "memory. Finished units are kept; run the job again to resume."
                    ) from error
                self._lease.warn("A worker process died, so new ones are starting.")
                self.close()
                self._pool = self._new_pool()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _new_pool(self) -> Executor:
        return ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the driver, and end with it however it ends."""

    def wait_for_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_for_parent, args=[multiprocessing.parent_process()], daemon=True).start()
