"""Runs tasks on a distributed cluster, through the deaths of its workers and its scheduler."""

import concurrent.futures
import pickle
import pkgutil
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeAlias

from distributed import KilledWorker, as_completed

from distscore._compat.dask import ordered_key
from distscore._compat.distributed import describe_workers, finished_futures, start_request
from distscore.core.errors import InputError, RunError
from distscore.engine.executors.attempts import Attempt, Deliver, Item, Outcome, Workers, deliver_or_raise
from distscore.engine.executors.connection import TICK_SECONDS, ClusterAccess, DisconnectedError, SchedulerConnection
from distscore.engine.executors.inspection import Inspected, Requirements, version_problem
from distscore.engine.executors.packing import call_for_a_while, forget_job, pack
from distscore.engine.retries import describe_error
from distscore.engine.store.lease import Lease
from distscore.engine.store.status import lease_name

MemoryProblem: TypeAlias = Callable[[int | None, int], str | None]  # from a worker's memory limit and threads

_QUEUED_PER_THREAD = 4
_FEWEST_QUEUED = 8
# A task costs the scheduler and the driver up to 10 ms, so the more threads they feed, the longer it must be.
_SHORTEST_TASK_SECONDS = 1.0
_TASK_SECONDS_PER_THREAD = 0.02
_INSPECTION_SECONDS = 20
_RELEASE_SECONDS = 1
_LARGEST_INLINE_BYTES = 100_000
_MOST_LOSSES = 10


@contextmanager
def connect(
    access: ClusterAccess,
    lease: Lease,
    patience_seconds: float,
    inputs: Iterable[Mapping[str, Any]],
    memory_problem: MemoryProblem,
) -> Iterator[Workers]:
    """Join a cluster, once it has workers and all of them can run the job."""
    requirements = Requirements.of(inputs, f"{lease.work.location}/{lease_name(lease.number)}", patience_seconds)
    with closing(SchedulerConnection(access, lease, patience_seconds)) as connection:
        connection.connect()
        cluster = _Cluster(connection, lease, requirements)
        cluster.despite_disconnection(partial(cluster.require_fit_workers, memory_problem))
        try:
            yield cluster
        finally:
            cluster.release_workers()


class _Cluster(Workers):
    def __init__(self, connection: SchedulerConnection, lease: Lease, requirements: Requirements) -> None:
        self.connection = connection
        self.lease = lease
        self.job = uuid.uuid4().hex  # under which workers keep what its tasks share
        self._requirements = requirements
        self.losses = 0  # of the scheduler, since a task last finished

    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        shared = pack(Inspected(Attempt(function, self._requirements.patience_seconds), self._requirements))
        self.connection.on_tick = partial(deliver, [])
        self.despite_disconnection(_Window(self, shared, items, deliver).drain)

    def despite_disconnection(self, action: Callable[[], None]) -> None:
        while True:
            try:
                return action()
            except DisconnectedError as error:
                self.losses += 1
                if self.losses == _MOST_LOSSES:
                    raise RunError(
                        f"The connection to the scheduler at {self.connection.address} broke {_MOST_LOSSES} times "
                        "with no work done between. Finished units are kept; run the job again to resume."
                    ) from error
                self.lease.warn(f"Lost the scheduler at {self.connection.address}. The job goes on when it is back.")
                self.connection.reconnect()

    def require_fit_workers(self, memory_problem: MemoryProblem) -> None:
        self.connection.await_workers()
        workers = self.connection.ask(partial(describe_workers, self.connection.client))
        problems = {
            address: memory_problem(about["memory_limit"], about["nthreads"]) for address, about in workers.items()
        }
        _raise_for(problems, InputError)
        self.inspect()

    def inspect(self) -> None:
        """Workers that are slow to answer are let off, since each also inspects itself before its first task."""
        with suppress(TimeoutError):
            # A function of the standard library, since a worker may lack ours.
            versions = self._on_every_worker(pkgutil.resolve_name, "distscore:__version__")
            _raise_for(
                {worker: version_problem(found, self._requirements.version) for worker, found in versions.items()}
            )
            problems = self._on_every_worker(self._requirements.problem)
            _raise_for({worker: problem for worker, problem in problems.items() if isinstance(problem, str)})

    def release_workers(self) -> None:
        """Have the workers drop the job's settings and cached blocks. One that does not hear of it does so later."""
        client = self.connection.client
        if client is not None and client.status == "running":
            request = start_request(client, partial(client.run, forget_job, self.job, on_error="ignore"))
            concurrent.futures.wait([request], _RELEASE_SECONDS)
            request.cancel()

    def _on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        request = partial(self.connection.client.run, function, *arguments, on_error="return")
        answers = self.connection.ask(request, _INSPECTION_SECONDS)
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}


def _raise_for(problems: Mapping[str, str | None], kind: type[Exception] = RunError) -> None:
    """Raise if any worker has a problem, and name the first."""
    unfit = sorted(worker for worker, problem in problems.items() if problem)
    if not unfit:
        return
    message = f"The worker {unfit[0]} {problems[unfit[0]]}"
    if len(unfit) > 1:
        message += f" Also unfit: {len(unfit) - 1:,} of the other {len(problems) - 1:,}."
    raise kind(message)


class _Window(Generic[Item, Outcome]):
    """Keeps a few tasks for each thread on the scheduler, so that its memory does not grow with the job.

    A task is a bundle of items: one, unless they are so brief that the scheduler could not keep up.
    """

    def __init__(
        self, cluster: _Cluster, shared: bytes, items: Sequence[Item], deliver: Deliver[Item, Outcome]
    ) -> None:
        self._cluster = cluster
        self._connection = cluster.connection
        self._shared = shared
        self._deliver = deliver
        self._waiting = deque(items)
        self._running: dict[Any, list[Item]] = {}
        self._seconds_per_item = float("inf")
        # Dask gives up on every task that was on four dying workers. Only running them alone shows which is to blame.
        self._suspects: deque[Item] = deque()
        self._is_trial = False  # whether a suspect is running alone

    def drain(self) -> None:
        """Run every item. After a disconnection, calling this again runs those that are left."""
        self._connection.tick()
        client = self._connection.client
        shared: Any = self._shared
        if len(shared) > _LARGEST_INLINE_BYTES:  # then each worker fetches it once
            shared = client.submit(bytes, shared, key=f"shared-{uuid.uuid4().hex}")
        completed = as_completed(loop=client.loop)
        try:
            while self._waiting or self._running or self._suspects:
                self._connection.tick()
                bundles = self._next_bundles()
                if bundles:
                    completed.update(self._submit(shared, bundles))
                self._collect(finished_futures(completed, TICK_SECONDS))
        finally:
            while self._running:
                future, bundle = self._running.popitem()
                self._put_back(bundle)
                future.release()

    @property
    def _threads(self) -> int:
        return sum(self._connection.threads.values())

    @property
    def _task_seconds(self) -> float:
        return max(_SHORTEST_TASK_SECONDS, self._threads * _TASK_SECONDS_PER_THREAD)

    def _next_bundles(self) -> list[list[Item]]:
        if self._running and (self._suspects or self._is_trial):
            return []
        self._is_trial = bool(self._suspects)
        if self._is_trial:
            return [[self._suspects.popleft()]]
        window = max(_FEWEST_QUEUED, _QUEUED_PER_THREAD * self._threads)
        room = window - len(self._running)
        if room < window // _QUEUED_PER_THREAD:
            return []  # each submission has a cost of its own
        # Bundles shrink towards the end, so that the workers finish together.
        size = max(1, min(int(self._task_seconds / self._seconds_per_item), len(self._waiting) // window))
        return [[self._waiting.popleft() for _ in range(size)] for _ in range(min(room, len(self._waiting)))]

    def _submit(self, shared: Any, bundles: list[list[Item]]) -> list[Any]:
        client = self._connection.client
        prefix = f"unit-{uuid.uuid4().hex}"
        keys = [ordered_key(prefix, position) for position in range(len(bundles))]
        items = [pickle.dumps(bundle) for bundle in bundles]
        options = {"job": self._cluster.job, "seconds": 2 * self._task_seconds}
        try:
            futures = list(client.map(call_for_a_while, [shared] * len(bundles), items, key=keys, **options))
        except Exception as error:
            self._put_back([item for bundle in bundles for item in bundle])
            if client.status == "running":
                raise
            raise DisconnectedError from error
        self._running.update(zip(futures, bundles, strict=True))
        return futures

    def _collect(self, futures: list[Any]) -> None:
        if not futures:
            return
        answers = self._connection.ask(
            partial(self._connection.client.gather, {f.key: f for f in futures}, errors="skip")
        )
        outcomes: list[tuple[Item, Any]] = []
        for future in futures:
            if answers.get(future.key) is not None:
                bundle = self._running.pop(future)
                seconds, finished = pickle.loads(answers[future.key])
                outcomes += zip(bundle, map(pickle.loads, finished), strict=False)
                self._put_back(bundle[len(finished) :])
                self._seconds_per_item = seconds / len(finished)
                self._cluster.losses = 0
        deliver_or_raise(outcomes, self._deliver)
        for future in futures:
            if future in self._running:
                self._handle_failure(future)

    def _put_back(self, items: list[Item]) -> None:
        self._waiting.extendleft(reversed(items))

    def _handle_failure(self, failed: Any) -> None:
        if failed.status != "error":
            raise DisconnectedError
        error = self._connection.ask(failed.exception)
        bundle = self._running.pop(failed)
        if not isinstance(error, KilledWorker):
            self._cluster.inspect()
            raise RunError(f"The cluster failed at {bundle[0]}, with {describe_error(error)}. Finished units are kept.")
        if self._is_trial:
            raise RunError(
                f"The job failed at {bundle[0]}: every worker that ran it died, lastly {error.last_worker.address}. "
                "They may lack the memory or the wall time for it. Finished units are kept."
            )
        self._cluster.lease.warn(f"Several workers died while they held {bundle[0]}, so it will run alone.")
        self._suspects += bundle
