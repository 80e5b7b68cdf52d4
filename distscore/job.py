"""Runs a job: from its spec, through its kind's plan, to the engine."""

import json
import os
from contextlib import nullcontext
from typing import Any

import xarray as xr

from distscore.data.catalog import Catalog
from distscore.engine.driver import Work, drive
from distscore.engine.output import Output
from distscore.engine.progress import Progress, progress_on_stderr
from distscore.engine.workers import Venue
from distscore.errors import InputError
from distscore.jobfile import JobLike, load
from distscore.places import place
from distscore.spec import Job


def run(
    job: JobLike,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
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
        workers: How many threads or processes to use on this machine; by default one for each core.
        memory: A limit such as "2GB". Fewer workers are used to stay within it, and a job that cannot is refused.
        progress: Show progress on standard error.
    """
    spec, venue = with_output(load(job), output), Venue(scheduler, workers, memory)
    if spec.output is None:
        raise InputError('The job has no output. Add output = "result.zarr" to it, or give one with -o.')
    destination = Output(spec.output, overwrite=overwrite)
    destination.require_replaceable()
    work = prepare(spec)
    with progress_on_stderr() if progress else nullcontext(Progress()) as display:
        return drive(work, destination, venue, display)


def with_output(job: Job, output: str | os.PathLike[str] | None) -> Job:
    return job if output is None else job.model_copy(update={"output": place(output)})


def prepare(job: Job) -> Work:
    """Open and check the inputs, and plan the work."""
    catalog = Catalog(job.output)
    plan = job.computation(catalog).as_job()
    resolved = job.resolved()
    provenance = {"kind": job.kind, "job": json.dumps(resolved), "seed": resolved.get("seed", 0)}
    return Work(plan, catalog, job.settings(), provenance)
