"""Batch queues, through dask-jobqueue. The scheduler lives in the driver's process, and workers are jobs."""

import asyncio
import logging
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import dask.config
from pydantic import PositiveInt, model_validator

from distscore._compat.distributed import closable_job_class
from distscore.core.errors import InputError, RunError
from distscore.engine.executors.connection import ClusterAccess
from distscore.engine.retries import describe_error
from distscore.profiles import slurm
from distscore.profiles.profile import DASK_SETTINGS, PRIVATE_HTTP, Duration, Profile, import_optional, private_folder
from distscore.profiles.worker_jobs import WorkerJobs

QUEUES = {
    "slurm": "SLURM",
    "pbs": "PBS",
    "lsf": "LSF",
    "sge": "SGE",
    "oar": "OAR",
    "moab": "Moab",
    "htcondor": "HTCondor",
}

_RESERVED_OPTIONS = (
    "security",
    "protocol",
    "scheduler_options",
    "shared_temp_directory",
    "worker_command",
    "n_workers",
    "job_cls",
)
_OF_WORKERS_ALONE = (
    "processes",
    "job_cpu",
    "job_mem",
    "resource_spec",
    "ncpus",
    "mem",
    "worker_extra_args",
    "interface",
)
_WALL_TIME = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")


class BatchProfile(Profile):
    patience: Duration = "24h"  # a busy queue may take that long to start a worker
    jobs: PositiveInt = 1
    worker: dict[str, Any]  # the arguments of dask-jobqueue's cluster
    driver: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it) those that differ for the driver's job
    host: str | None = None  # where the scheduler listens

    @model_validator(mode="after")
    def _leaves_security_to_us(self) -> Self:
        taken = [key for key in _RESERVED_OPTIONS if key in self.worker or key in self.driver]
        if taken:
            raise InputError(f"A profile cannot set {taken[0]}: distscore does, to keep the cluster private.")
        return self

    def require_usable(self) -> None:
        import_optional("cryptography")
        self._job(self.worker)  # which raises for options that dask-jobqueue refuses
        program = shlex.split(self._job(self._driver_options).submit_command)[0]
        self.driver_seconds()  # which raises for a wall time that cannot be read
        if shutil.which(program) is None:
            raise InputError(f"There is no {program} here. Run this on a machine that can submit to {self.manager}.")

    @contextmanager
    def open(self) -> Iterator[ClusterAccess]:
        folder = private_folder(self.folder, "workers")
        options = self._cluster_options(folder)
        with dask.config.set(DASK_SETTINGS):
            cluster = self._cluster_class(job_cls=closable_job_class(self._cluster_class.job_cls), **options)
        with cluster:
            ended = slurm.ended if self.manager == "slurm" else lambda _: set()
            worker_jobs = WorkerJobs(cluster, self.jobs, Path(str(options["log_directory"])), ended)
            yield ClusterAccess(cluster.scheduler_address, cluster.security, worker_jobs)
        shutil.rmtree(folder, ignore_errors=True)  # after a failure the logs stay

    def submit_driver(self, module: str, argument: str) -> str:
        """Queue `python -m MODULE ARGUMENT`, after which come a worker's options. Returns the job's name."""
        options = {**self._driver_options, "worker_command": module, "scheduler": shlex.quote(argument)}
        job = self._job({"log_directory": str(Path(argument).parent), **options})
        try:
            asyncio.run(job.start())
        except (RuntimeError, OSError, ValueError) as error:
            raise RunError(f"The queue refused the driver's job: {describe_error(error)}") from None
        return f"{self.manager} {job.job_id}"

    def driver_seconds(self) -> int | None:
        """The wall time of the driver's job."""
        given = self._driver_options.get("walltime") or dask.config.get(f"jobqueue.{self.manager}.walltime", None)
        if given is None:
            return None
        match = _WALL_TIME.fullmatch(f"{given}:00" if self.manager == "lsf" else str(given))
        if match is None:
            form = "HH:MM" if self.manager == "lsf" else "HH:MM:SS"
            raise InputError(f'Cannot read the wall time {given!r}. Write it as "{form}".')
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return 86_400 * days + 3600 * hours + 60 * minutes + seconds

    def _cluster_options(self, folder: Path) -> dict[str, Any]:
        """Our defaults, then the profile's options, and then those that keep the cluster private."""
        scheduler_options = {"dashboard": False, "dashboard_address": PRIVATE_HTTP}
        if self.host:
            scheduler_options["host"] = self.host
        extra_arguments = self.worker.get("worker_extra_args", [])
        return {
            "job_name": "distscore-worker",
            "log_directory": str(folder),
            "processes": self.worker.get("cores"),
            "silence_logs": logging.CRITICAL,
            **self.worker,
            "security": True,
            "shared_temp_directory": str(folder),
            "scheduler_options": scheduler_options,
            "worker_extra_args": [*extra_arguments, "--no-dashboard", "--dashboard-address", PRIVATE_HTTP],
        }

    @property
    def _driver_options(self) -> dict[str, Any]:
        shared = {key: value for key, value in self.worker.items() if key not in _OF_WORKERS_ALONE}
        return shared | {"job_name": "distscore-driver", "cores": 1, "memory": "4GB"} | self.driver

    @property
    def _cluster_class(self) -> Any:
        return getattr(import_optional("dask_jobqueue"), f"{QUEUES[self.manager]}Cluster")

    def _job(self, options: dict[str, Any]) -> Any:
        kind = self._cluster_class.job_cls
        try:
            return kind(**{"scheduler": "", "name": "driver", **options})
        except (TypeError, ValueError, OSError) as error:
            raise InputError(f"dask-jobqueue does not accept this profile: {describe_error(error)}.") from None
