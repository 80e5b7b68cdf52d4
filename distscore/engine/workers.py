"""Where a job's tasks run: Dask's threaded, multiprocessing, synchronous or distributed scheduler."""

import multiprocessing
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import dask.local
import dask.multiprocessing
import dask.threaded
from dask.task_spec import Task

from distscore.engine.memory import Projection, bytes_available
from distscore.errors import DistscoreError, InputError, RunError, unknown
from distscore.threads import cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Deliver: TypeAlias = Callable[[Sequence[tuple[Item, Outcome]]], None]

LOCAL_SCHEDULERS = ("threads", "processes", "synchronous")
_CONNECT_SECONDS = 10
_QUEUED_PER_THREAD = 4


class Workers(ABC):
    @abstractmethod
    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        """Call the function on each item, roughly in order, and deliver outcomes in this thread as they finish."""


@dataclass(frozen=True)
class Venue:
    """Where a job runs, which is never part of the job."""

    scheduler: Any = None  # a name, an address or a Client; by default the active Client, or else threads
    workers: int | None = None
    memory: str | int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.scheduler, str) and self.scheduler not in LOCAL_SCHEDULERS and ":" not in self.scheduler:
            raise unknown("scheduler", self.scheduler, [*LOCAL_SCHEDULERS, "an address such as tcp://host:8786"])
        if self.workers is not None and self.workers < 1:
            raise InputError(f"The number of workers must be at least 1, not {self.workers}.")

    @property
    def _resolved(self) -> Any:
        has_client = dask.config.get("scheduler", None) == "dask.distributed"
        return self.scheduler or ("active client" if has_client else "threads")

    @property
    def is_local(self) -> bool:
        return self._resolved in LOCAL_SCHEDULERS

    def local_workers(self, projection: Projection) -> int:
        """As many as were asked for and fit in memory."""
        wanted = 1 if self._resolved == "synchronous" else self.workers or cores()
        return projection.workers_within(bytes_available(self.memory), wanted, processes=self.uses_processes)

    @property
    def uses_processes(self) -> bool:
        return bool(self._resolved == "processes")

    @contextmanager
    def open(self, projection: Projection) -> Iterator[Workers]:
        """Start or join the workers, unless the job cannot fit on them."""
        if self._resolved == "synchronous":
            self.local_workers(projection)
            yield _Local(dask.local.get_sync)
        elif self._resolved == "threads":
            with _closed_without_waiting(ThreadPoolExecutor(self.local_workers(projection))) as pool:
                yield _Local(partial(dask.threaded.get, pool=pool))
        elif self.uses_processes:
            count, spawn = self.local_workers(projection), multiprocessing.get_context("spawn")
            with _closed_without_waiting(ProcessPoolExecutor(count, spawn, _follow_parent)) as pool:
                yield _Local(partial(dask.multiprocessing.get, pool=pool, chunksize=1, optimize_graph=False))
        else:
            with _client(self.scheduler) as client:
                cluster = _Cluster(client)
                cluster.require_room(projection, self.memory)
                yield cluster


@contextmanager
def _closed_without_waiting(pool: Executor) -> Iterator[Executor]:
    try:
        yield pool
    except BrokenExecutor as error:
        raise RunError("A worker process died, perhaps for lack of memory. Run the job again to resume.") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the driver, and end with it however it ends."""

    def wait_for_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_for_parent, args=[multiprocessing.parent_process()], daemon=True).start()


@dataclass(frozen=True)
class _Attempt:
    """A task that returns its error, which Dask's schedulers would otherwise wrap, log or retry each in its own way."""

    function: Callable[[Any], Any]
    item: Any

    def __call__(self) -> list[Any]:
        try:
            return [self.function(self.item)]
        except DistscoreError as error:
            return [error]
        except Exception as error:
            failure = RunError(f"The job failed at {self.item}, with {type(error).__name__}: {error}")
            failure.__cause__ = error
            return [failure]


def _deliver(finished: Sequence[tuple[Item, list[Any]]], deliver: Deliver[Item, Outcome]) -> None:
    # Emptying each list frees the outcome, which the scheduler would keep until every task has ended.
    outcomes = [(item, attempt.pop()) for item, attempt in finished]
    deliver([(item, outcome) for item, outcome in outcomes if not isinstance(outcome, DistscoreError)])
    for _, outcome in outcomes:
        if isinstance(outcome, DistscoreError):
            raise outcome


@dataclass(frozen=True)
class _Local(Workers):
    get: Callable[..., Any]

    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        # Dask starts independent tasks in descending order of their keys.
        by_key = {f"unit-{len(items) - position:09}": item for position, item in enumerate(items)}
        graph = {key: Task(key, _Attempt(function, item)) for key, item in by_key.items()}

        def after_task(key: str, attempt: list[Any], *_: Any) -> None:
            _deliver([(by_key[key], attempt)], deliver)

        self.get(graph, list(graph), callbacks=[(None, None, None, after_task, None)])


@contextmanager
def _client(scheduler: Any) -> Iterator[Any]:
    import distributed

    if not isinstance(scheduler, str):
        yield scheduler or distributed.get_client()
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise RunError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client


@dataclass(frozen=True)
class _Cluster(Workers):
    client: Any

    def require_room(self, projection: Projection, memory: str | int | None) -> None:
        for address, worker in self.client.scheduler_info(n_workers=-1)["workers"].items():
            if limit := bytes_available(memory) if memory else worker["memory_limit"]:
                projection.require_worker_fits(limit, worker["nthreads"], address)

    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        """Keeps only a window of tasks on the scheduler, so that its memory does not grow with the job."""
        import distributed

        waiting, running = iter(items), dict[Any, Item]()
        completed = distributed.as_completed(loop=self.client.loop)
        try:
            while True:
                window = _QUEUED_PER_THREAD * max(4, self.client.scheduler_info()["total_threads"])
                if more := list(islice(waiting, max(0, window - len(running)))):
                    attempts = [_Attempt(function, item) for item in more]
                    futures = self.client.map(_Attempt.__call__, attempts, key="unit", pure=False)
                    running.update(zip(futures, more, strict=True))
                    completed.update(futures)
                if not running:
                    return
                batch = completed.next_batch()
                _deliver(
                    list(zip([running.pop(future) for future in batch], self._gather(batch), strict=True)), deliver
                )
        finally:
            for future in running:
                future.release()

    def _gather(self, futures: list[Any]) -> list[list[Any]]:
        try:
            return [list(attempt) for attempt in self.client.gather(futures)]
        except Exception as error:
            raise RunError(
                f"The cluster failed with {type(error).__name__}: {error} Run the job again to resume."
            ) from error
