"""Runs a job: from its spec, through its kind's plan, to the engine."""

import json
import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import xarray as xr

from distscore.core.errors import InputError
from distscore.core.paths import place
from distscore.engine.driver import Work, drive
from distscore.engine.executors.local import ExecutionOptions
from distscore.engine.memory import MemoryProjection
from distscore.engine.progress import Progress, progress_on_stderr
from distscore.engine.store.output import Output
from distscore.engine.store.results import open_results
from distscore.io.catalog import Catalog
from distscore.jobfile import JobLike, load
from distscore.profiles.reading import ProfileLike, read_profile
from distscore.spec import Job


def run(
    job: JobLike,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    cluster: ProfileLike | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Run a job, or resume it, and return its result.

    Args:
        job: The path of a job file, or a mapping of the same keys.
        output: Replaces the job's `output`.
        overwrite: Replace an existing result. Anything that is not a result is never replaced.
        scheduler: "threads", "processes", "synchronous", an address or a Client; by default the active Client, if any.
        cluster: In place of `scheduler`, the path of a cluster profile, or a mapping of the same keys.
        workers: How many threads or processes to use on this machine; by default one for each core.
        memory: A limit such as "2GB". Fewer workers are used to stay within it, and a job that cannot is refused.
        progress: Show progress on standard error.
    """
    spec = specified(job, output)
    execution = execution_options(scheduler, cluster, workers, memory)
    destination, work = check_job(spec, execution, overwrite=overwrite)
    lease = destination.claim()
    with (
        destination.held(lease, execution.patience_seconds),
        progress_on_stderr() if progress else nullcontext(Progress()) as display,
    ):
        drive(work, destination, lease, execution, display)
    return open_results(destination.location)


def specified(job: JobLike, output: str | os.PathLike[str] | None = None, settings: Sequence[str] = ()) -> Job:
    """The validated job, with the output and the keys that were given beside it."""
    spec = load(job, settings)
    return spec if output is None else spec.model_copy(update={"output": place(output)})


def execution_options(
    scheduler: Any, cluster: ProfileLike | None, workers: int | None, memory: str | int | None
) -> ExecutionOptions:
    return ExecutionOptions(scheduler, workers, memory, None if cluster is None else read_profile(cluster))


def check_job(job: Job, execution: ExecutionOptions, *, overwrite: bool) -> tuple[Output, Work]:
    """Make every check that needs no workers and writes nothing. Returns the job's output, and its planned work."""
    if job.output is None:
        raise InputError('The job has no output. Add output = "result.zarr" to it, or give one with -o.')
    destination = Output(job.output, overwrite=overwrite)
    destination.require_replaceable()
    if execution.cluster is not None:
        execution.cluster.require_usable()
    work = prepare(job)
    if execution.is_local:
        execution.local_workers(MemoryProjection.of(work.plan))
    return destination, work


def prepare(job: Job) -> Work:
    """Open and check the inputs, and plan the work."""
    catalog = Catalog(job.output)
    plan = job.plan(catalog)
    resolved = job.resolved()
    provenance = {"kind": job.kind, "job": json.dumps(resolved), "seed": resolved.get("seed", 0)}
    return Work(plan, catalog, job.settings(), provenance)
