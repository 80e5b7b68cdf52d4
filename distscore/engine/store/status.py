"""What a job's driver says of itself in the store, and how any machine reads that.

Each driver that takes an output creates the next numbered lease, which only one can do, and keeps it up to date.
The lease with the highest number speaks for the job.
"""

import json
import os
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import psutil

from distscore.engine.store.folder import Folder

LEASES = "distscore-leases"
EXPIRY_SECONDS = 60.0

JobState: TypeAlias = Literal["queued", "starting", "running", "cancelling", "done", "failed", "cancelled", "lost"]

_READS = 5
_SECONDS_BETWEEN_READS = 0.1
_CLOCK_SLACK_SECONDS = 2


@dataclass(frozen=True)
class Status:
    """How a job stands. It is "lost" when its driver has died without saying why."""

    state: JobState
    driver_alive: bool = False
    step: str | None = None
    units_done: int = 0  # those that are saved
    units_total: int = 0
    units_per_second: float | None = None
    seconds_left: float | None = None
    workers: int | None = None  # on a cluster
    waiting_for: str | None = None
    error: str | None = None  # the last one, even if the job got over it
    host: str | None = None
    pid: int | None = None
    batch_job: str | None = None
    log: str | None = None
    updated: float | None = None  # seconds since 1970, by the driver's clock

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "starting", "running", "cancelling")

    @property
    def is_silent(self) -> bool:
        return self.updated is not None and time.time() - self.updated > EXPIRY_SECONDS


@dataclass(frozen=True)
class LeaseRecord:
    """The content of a lease."""

    status: Status
    submission: str = ""  # shared by a driver and those that are started in its place
    fingerprint: str | None = None
    machine: str | None = None
    processes: list[tuple[int, float]] = field(default_factory=list)  # of the driver and its keeper: id and birth

    def encoded(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def decoded(cls, content: bytes) -> "LeaseRecord":
        keys = _known_fields(cls, json.loads(content))
        status = Status(**_known_fields(Status, keys.pop("status")))
        return cls(status, **keys)

    @property
    def is_alive(self) -> bool:
        """Only its own machine can tell at once that a driver has died. Others go by its silence."""
        if self.status.state not in ("starting", "running") or self.status.is_silent:
            return False
        return self.machine != this_machine() or any(_is_running(*process) for process in self.processes)


def _known_fields(kind: type, keys: dict[str, Any]) -> dict[str, Any]:
    """Another version may have written keys that this one lacks."""
    return {about.name: keys[about.name] for about in fields(kind) if about.name in keys}


def this_machine() -> str:
    """Containers may share a host name, but each numbers its own processes."""
    return f"{socket.gethostname()} {os.path.realpath('/proc/self/ns/pid').rpartition('/')[2]}"


def process_identity(pid: int) -> tuple[int, float]:
    """The id and the time of birth, since ids are reused."""
    return pid, psutil.Process(pid).create_time()


def _is_running(pid: int, birth: float) -> bool:
    try:
        process = psutil.Process(pid)
        return bool(process.status() != "zombie" and abs(process.create_time() - birth) < _CLOCK_SLACK_SECONDS)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def lease_name(number: int) -> str:
    return f"{LEASES}/{number:06}"


def cancel_name(submission: str) -> str:
    return f"{LEASES}/cancel-{submission.encode().hex()}"


@dataclass(frozen=True)
class LatestLease:
    number: int
    record: LeaseRecord
    is_cancelled: bool

    @cached_property
    def status(self) -> Status:
        """What the driver last wrote, corrected for whether it has since died or been told to cancel."""
        status = self.record.status
        is_alive = self.record.is_alive
        if status.is_active and self.is_cancelled:
            status = replace(status, state="cancelling" if is_alive else "cancelled")
        elif status.is_active and status.state != "queued" and not is_alive:
            status = replace(status, state="lost")
        if is_alive:
            return replace(status, driver_alive=True)
        return replace(status, units_per_second=None, seconds_left=None, workers=None, waiting_for=None)


def latest_lease(work: Folder) -> LatestLease | None:
    """The lease that speaks for the job, if there is any."""
    for _ in range(_READS):  # the lease may be in the middle of being created or removed
        names = work.files(LEASES)
        basenames = [name.rpartition("/")[2] for name in names]
        numbers = [int(basename) for basename in basenames if basename.isdecimal()]
        if not numbers:
            return None
        with suppress(ValueError, TypeError, KeyError):
            record = LeaseRecord.decoded(work.read(lease_name(max(numbers))) or b"")
            return LatestLease(max(numbers), record, cancel_name(record.submission) in names)
        time.sleep(_SECONDS_BETWEEN_READS)
    return LatestLease(
        max(numbers), LeaseRecord(Status("lost", error="The driver's record is damaged.")), is_cancelled=False
    )
