"""`submit`, `status` and `cancel`. The last two import little, so that they answer quickly."""

import json
import os
import socket
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from distscore.core.errors import InputError
from distscore.core.paths import place
from distscore.engine.retries import DEFAULT_PATIENCE_SECONDS, RetryPolicy
from distscore.engine.store.lease import LONGEST_BEAT, SHORTEST_BEAT, beat_seconds
from distscore.engine.store.output import Output
from distscore.engine.store.status import Status
from distscore.profiles import slurm

if TYPE_CHECKING:
    from distscore.jobfile import JobLike
    from distscore.profiles.reading import ProfileLike
    from distscore.spec import Job

_SECONDS_TO_STOP = 30.0
_BEATS_OF_GRACE = 2  # for a driver that has only fallen silent: this machine may just have woken from sleep


def submit(
    job: "JobLike",
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    cluster: "ProfileLike | None" = None,
    workers: int | None = None,
    memory: str | int | None = None,
) -> Status:
    """Check a job, start or resume it in a driver that outlives this process, and return at once.

    The arguments are those of `run`. With a batch queue's profile the driver is a job in the queue, and otherwise
    it is a process on this machine.
    """
    from distscore.cluster.ticket import Ticket, start_driver
    from distscore.engine.estimate import ProgressEstimate
    from distscore.job import check_job, execution_options, specified
    from distscore.profiles.profile import Profile, private_folder

    spec = specified(job, output)
    execution = execution_options(scheduler, cluster, workers, memory)
    destination, work = check_job(spec, execution, overwrite=overwrite)
    _require_no_other_result(destination, spec)
    if _has_left_the_queue(destination):
        destination.request_cancel()
    lease = destination.claim()
    with destination.held(lease):
        ticket = Ticket.of(lease.record.submission, spec.resolved(), execution, overwrite=overwrite)
        folder = private_folder(execution.cluster.folder if isinstance(execution.cluster, Profile) else None, "driver")
        lease.note(log=str(folder), units_total=ProgressEstimate(work.plan.stages).total)
        lease.renew()
        start_driver(ticket.write(folder), execution, lease)
    return destination.status()


def status(output: str | os.PathLike[str], *, wait: bool = False, timeout: float | None = None) -> Status:
    """How the job that writes an output stands, from any machine that can read it.

    Args:
        output: The job's output.
        wait: Return only once the job is done, has failed, was cancelled or is lost.
        timeout: With `wait`, return after this many seconds, however the job stands.
    """
    destination = Output(place(output))
    if not wait:
        return _status(destination)
    return _wait_for_end(destination, float("inf") if timeout is None else timeout)


def cancel(output: str | os.PathLike[str], *, timeout: float = _SECONDS_TO_STOP) -> Status:
    """Stop the job that writes an output, and keep its finished units. Waits up to `timeout` seconds for it to stop."""
    destination = Output(place(output))
    if destination.status().state != "done":
        destination.request_cancel()
    return _wait_for_end(destination, timeout)


def _require_no_other_result(destination: Output, job: "Job") -> None:
    """Raise if the output holds a result with other settings. Comparing the input is left to the driver."""
    from distscore.jobfile import load

    existing = destination.attributes()
    if destination.overwrite or existing is None:
        return
    try:
        is_same = load(json.loads(existing["job"])).settings() == job.settings()
    except (InputError, KeyError):
        is_same = False
    if not is_same:
        raise destination.other_result_error()


def _status(destination: Output) -> Status:
    found = destination.status()
    if found.state == "queued" and _has_left_the_queue(destination):
        return replace(found, state="lost", error="The driver's job left the queue without starting the driver.")
    return found


def _has_left_the_queue(destination: Output) -> bool:
    """Whether the driver is said to be queued, though SLURM no longer has its job.

    Only the machine that queued it is sure to ask the right SLURM, so on any other the answer is no.
    """
    queued = destination.queued()
    if queued is None or queued.host != socket.gethostname():
        return False
    manager, _, job = str(queued.batch_job).partition(" ")
    if manager != "slurm" or not job.isdecimal() or not slurm.ended([job]):
        return False
    return destination.queued() == queued  # or else the driver ran while SLURM was being asked


def _wait_for_end(destination: Output, seconds: float) -> Status:
    started = time.monotonic()
    deadline = started + seconds
    found = _status(destination)
    destination.set_retry_policy(RetryPolicy(min(seconds, DEFAULT_PATIENCE_SECONDS)))
    grace = _BEATS_OF_GRACE
    while time.monotonic() < deadline:
        if found.is_active:
            grace = _BEATS_OF_GRACE
            pause = beat_seconds(time.monotonic() - started, shortest=SHORTEST_BEAT / 2)
        elif found.state == "lost" and found.is_silent and grace > 0:
            grace -= 1
            pause = LONGEST_BEAT
        else:
            break
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        found = _status(destination)
    return found
