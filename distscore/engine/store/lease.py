"""A driver's hold on its output. Through it the driver tells how it is doing, and learns that it must stop."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from distscore.core.errors import RunError
from distscore.core.paths import redacted
from distscore.engine.store.folder import Folder, LocalFolder, folder_at
from distscore.engine.store.status import (
    EXPIRY_SECONDS,
    LatestLease,
    LeaseRecord,
    Status,
    latest_lease,
    lease_name,
    process_identity,
    this_machine,
)

log = logging.getLogger(__name__)

# The seconds between heartbeats. A long job beats slowly, since object stores charge by the request.
SHORTEST_BEAT = 0.25
LONGEST_BEAT = 5.0
_LONGEST_ERROR = 2000


class CancelledError(RunError):
    def __init__(
        self, message: str = "The job was cancelled. Finished units are kept; run it again to resume."
    ) -> None:
        super().__init__(message)


class SupersededError(RunError):
    def __init__(self, message: str = "Another run has taken this output over, or its work was removed.") -> None:
        super().__init__(message)


class Lease:
    def __init__(self, work: Folder, number: int, record: LeaseRecord) -> None:
        self.work = work
        self.number = number
        self.record = record
        self.is_handed_over = False
        self._without_retries = folder_at(
            work.location
        )  # a beat that waited for the store would hold up the driver's exit
        self._reason_to_stop: BaseException | None = None
        self._confirmed = time.time()  # not the monotonic clock, which stands still while a laptop sleeps
        self._changing = threading.Lock()
        self._writing = threading.Lock()

    @classmethod
    def take(cls, work: Folder, submission: str | None = None, keepers: Sequence[int] = ()) -> "Lease":
        """Take an output that no live driver holds or, given a submission, take the place of its last driver."""
        before = latest_lease(work)
        if submission is not None:
            _require_wanted(before, submission)
        elif before is not None and before.status.is_active:
            raise RunError(_held_by(before.status, work))
        number = before.number + 1 if before else 1
        earlier = before.record.status if before else Status("starting")
        status = Status("starting", units_done=earlier.units_done, units_total=earlier.units_total)
        if submission is not None:
            status = replace(status, error=earlier.error, batch_job=earlier.batch_job, log=earlier.log)
        status = replace(status, host=socket.gethostname(), pid=os.getpid(), updated=time.time())
        processes = [process_identity(pid) for pid in (os.getpid(), *keepers)]
        record = LeaseRecord(status, submission or uuid.uuid4().hex, None, this_machine(), processes)
        try:
            work.create(lease_name(number), record.encoded())
        except FileExistsError:
            raise RunError(_held_by(Status("starting"), work)) from None
        return cls(work, number, record)

    def note(self, **changes: Any) -> None:
        """Change fields of the status or its record, which the next beat stores."""
        with self._changing:
            of_status = {name: value for name, value in changes.items() if hasattr(self.record.status, name)}
            of_record = {name: value for name, value in changes.items() if name not in of_status}
            self.record = replace(self.record, status=replace(self.record.status, **of_status), **of_record)

    def hand_over(self, **changes: Any) -> None:
        """Say where the driver is that will take the next lease."""
        self.note(**changes)
        self.is_handed_over = True

    def warn(self, message: str) -> None:
        """Log trouble that the job may get over, and show it in the status."""
        log.warning("%s", message)
        self.note(error=message[:_LONGEST_ERROR])

    def wait_for(self, what: str) -> None:
        log.warning("Waiting for %s.", what)
        self.note(waiting_for=what)

    def interrupt(self, reason: BaseException) -> None:
        """Have the driver raise this when it next looks."""
        self._reason_to_stop = self._reason_to_stop or reason

    def raise_if_interrupted(self) -> None:
        if self._reason_to_stop is not None:
            raise self._reason_to_stop

    def require_held(self) -> None:
        """Call this before writing. A driver that was frozen or cut off may have been replaced."""
        if time.time() - self._confirmed > EXPIRY_SECONDS / 2:
            self.renew()
        if isinstance(self._reason_to_stop, SupersededError):
            raise self._reason_to_stop

    def renew(self) -> None:
        """Store the status, unless another driver has taken over."""
        self.work.retry(self._beat)

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """Beat from a thread, so that a long unit or merge does not look like death."""

        def beat() -> None:
            started = time.monotonic()
            while not over.wait(beat_seconds(time.monotonic() - started)):
                with suppress(OSError, SupersededError):  # the driver meets these itself, when it next writes
                    self._beat()

        over = threading.Event()
        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def end(self, **changes: Any) -> None:
        """Store the final status. If the store will not take it, readers will find the job to be lost."""
        if changes.get("error"):
            changes["error"] = redacted(changes["error"])[:_LONGEST_ERROR]
        self.note(**changes)
        with suppress(OSError, SupersededError):
            try:
                self.renew()
            except OSError:
                if isinstance(self.work, LocalFolder):  # a full disk has no room for a draft, but has the file's own
                    (self.work.path / lease_name(self.number)).write_bytes(self.record.encoded())

    def _beat(self) -> None:
        with self._writing:
            now = latest_lease(self._without_retries)
            if now is None or (now.number, now.record.submission) != (self.number, self.record.submission):
                self._reason_to_stop = SupersededError()
                raise self._reason_to_stop
            if now.is_cancelled:
                self.interrupt(CancelledError())
            self._confirmed = time.time()
            self.note(updated=self._confirmed)
            self._without_retries.write(lease_name(self.number), self.record.encoded())


def beat_seconds(elapsed: float, shortest: float = SHORTEST_BEAT) -> float:
    """The time until the next heartbeat, which grows with the time that has passed."""
    return min(LONGEST_BEAT, max(shortest, elapsed / 30))


def _require_wanted(before: LatestLease | None, submission: str) -> None:
    """Raise if the submission has been cancelled, or another has taken its output."""
    if before is None or before.record.submission != submission:
        raise SupersededError
    if before.is_cancelled:
        raise CancelledError


def _held_by(status: Status, work: Folder) -> str:
    output = work.location.rpartition(".")[0]
    if status.state == "queued":
        holder = f" (batch job {status.batch_job}, still queued)"
    elif status.pid:
        holder = f" (process {status.pid} on {status.host})"
    else:
        holder = ""
    return f"Another run is writing {output}{holder}. Wait for it, or stop it with distscore cancel."
