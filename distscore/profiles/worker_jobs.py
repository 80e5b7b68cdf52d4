"""Keeps up the number of worker jobs in a batch queue. dask-jobqueue replaces none that ends."""

import logging
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from distscore.core.errors import RunError
from distscore.engine.retries import describe_error

log = logging.getLogger(__name__)

_GRACE_SECONDS = 15  # in which a nanny restarts a worker process that died
_SECONDS_BETWEEN_QUESTIONS = 30
_FALSE_STARTS_PER_JOB = 3


class WorkerJobs:
    """Each call submits the jobs that are lacking. A *false start* is a job that ends before its workers join."""

    def __init__(self, cluster: Any, jobs: int, logs: Path, ended: Callable[[Collection[str]], set[str]]) -> None:
        """`ended` asks the queue. It finds the jobs that end without their workers ever joining."""
        self._cluster = cluster
        self._jobs = jobs
        self._logs = logs
        self._ended = ended
        self._last_seen: dict[str, float] = {}  # by job name
        self._asked = time.monotonic()
        self._false_starts = 0
        self._has_submitted = False

    def __call__(self) -> None:
        now = time.monotonic()
        cluster = self._cluster
        # A job of several processes names them JOB-0, JOB-1 and so on.
        workers = {str(about["name"]) for about in list(cluster.scheduler_info["workers"].values())}
        present = (workers | {name.rpartition("-")[0] for name in workers}) & set(cluster.worker_spec)
        if present - self._last_seen.keys():
            self._false_starts = 0
        self._last_seen |= dict.fromkeys(present, now)
        gone = [name for name, seen in self._last_seen.items() if now - seen > _GRACE_SECONDS]
        is_time_to_ask = now - self._asked > _SECONDS_BETWEEN_QUESTIONS
        if is_time_to_ask:
            self._asked = now
            gone += self._never_joined(is_anyone_working=bool(present))
        if gone or is_time_to_ask or not self._has_submitted:
            self._replace(gone)

    def _never_joined(self, *, is_anyone_working: bool) -> list[str]:
        """The names of the jobs that have made a false start. Raises if nothing else ever happens."""
        submitted = {name: job.job_id for name, job in dict(self._cluster.workers).items() if job.job_id is not None}
        unseen = {job_id: name for name, job_id in submitted.items() if name not in self._last_seen}
        names = [unseen[job] for job in self._ended(unseen)] if unseen else []
        self._false_starts += len(names)
        if self._false_starts >= _FALSE_STARTS_PER_JOB * self._jobs and not is_anyone_working:
            raise RunError(f"Worker jobs keep ending before their workers join. Their logs are in {self._logs}.")
        return names

    def _replace(self, gone: list[str]) -> None:
        if gone:
            log.info("Replacing %s of the worker jobs, which ended.", len(gone))
        for name in gone:
            self._last_seen.pop(name, None)
        try:
            self._cluster.sync(self._top_up, gone)
        except (RuntimeError, OSError, ValueError) as error:
            if not self._has_submitted:
                raise RunError(f"The queue refused a worker job: {describe_error(error)}") from None
            log.warning("The queue refused a worker job, which will be tried again: %s", describe_error(error))
        finally:
            self._has_submitted = True

    async def _top_up(self, gone: list[str]) -> None:
        cluster = self._cluster
        refused = [name for name, job in cluster.workers.items() if job.job_id is None]
        over = {*gone, *refused} & set(cluster.worker_spec)
        # New jobs come first, or they would get the names of the old ones and be taken for them.
        while len(cluster.worker_spec) < self._jobs + len(over):
            cluster.worker_spec.update(cluster.new_worker_spec())
        for name in over:
            del cluster.worker_spec[name]
        await cluster  # which cancels and submits jobs until they match worker_spec
