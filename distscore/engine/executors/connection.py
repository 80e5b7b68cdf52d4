"""The driver's connection to a distributed scheduler. It never waits in silence, and never for ever."""

import concurrent.futures
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dask.utils import format_time

from distscore._compat.distributed import start_request
from distscore.core.errors import RunError
from distscore.engine.retries import describe_error
from distscore.engine.store.lease import Lease

TICK_SECONDS = 0.2

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_POLLS = 1.0
_QUIET_SECONDS = 5.0  # of absence, before the first word about it
_SECONDS_BETWEEN_REMINDERS = 300.0


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class ClusterAccess:
    """How to reach a cluster."""

    scheduler: Any  # an address, or a Client that is not ours to close
    security: Any = None
    maintain: Callable[[], None] = _nothing  # called about once a second, to replace workers
    may_be_starting: bool = False  # so that a scheduler which is absent at first is waited for


class DisconnectedError(Exception):
    """The scheduler has forgotten our tasks."""


class SchedulerConnection:
    """A client, and a watch on its scheduler and workers that gives up after `patience_seconds` without either."""

    def __init__(self, access: ClusterAccess, lease: Lease, patience_seconds: float) -> None:
        self._access = access
        self._lease = lease
        self._patience_seconds = patience_seconds
        self._owns_client = isinstance(access.scheduler, str)
        self.client: Any = None if self._owns_client else access.scheduler
        self.address: str = (
            access.scheduler if self._owns_client else getattr(access.scheduler.scheduler, "address", "")
        )
        self.threads: dict[str, int] = {}  # by worker
        self.on_tick: Callable[[], None] = _nothing
        self._poll: concurrent.futures.Future[dict[str, int]] | None = None
        self._last_poll = time.monotonic()
        self._next_reminder = time.monotonic()
        self._silent_since: float | None = None  # when the scheduler was first asked, if it has not answered since
        self._no_workers_since: float | None = None
        self._awaited: str | None = None  # what the status says that the job is waiting for

    def connect(self) -> None:
        if not self._owns_client:
            if self.client.status != "running":
                raise RunError("The Client is closed or has lost its scheduler.")
            return
        failure = self._try_connecting()
        if failure is None:
            return
        if not self._access.may_be_starting:
            raise RunError(f"Cannot reach a Dask scheduler at {self.address}: {failure}.")
        self._lease.warn(f"Cannot reach the scheduler at {self.address} yet: {failure}.")
        self.reconnect()

    def reconnect(self) -> None:
        """Wait until this scheduler, or another at its address, is there."""
        since = self._silent_since or time.monotonic()
        self._poll = None
        self.threads = {}
        while not self._is_back():
            self._report_absence(f"the scheduler at {self.address}", since)
            self._lease.raise_if_interrupted()
            self.on_tick()
            time.sleep(TICK_SECONDS)
        self._silent_since = None
        self._no_workers_since = None

    def _is_back(self) -> bool:
        """Our own client is replaced, and the user's reconnects by itself."""
        if self._owns_client:
            return self._try_connecting() is None
        if self.client.status == "closed":
            raise RunError("The Client has lost its scheduler. Finished units are kept; run the job again to resume.")
        return bool(self.client.status == "running")

    def close(self) -> None:
        if self._owns_client and self.client is not None:
            with suppress(OSError, TimeoutError):
                self.client.close(timeout=2)
            self.client = None

    def ask(self, request: Callable[[], Awaitable[Any]], seconds: float = float("inf")) -> Any:
        """The answer to a call on the client, which a frozen worker or scheduler could put off for ever."""
        answer = start_request(self.client, request)
        deadline = time.monotonic() + seconds
        try:
            while not concurrent.futures.wait([answer], TICK_SECONDS).done:
                self.tick()
                if time.monotonic() > deadline:
                    raise TimeoutError
            return self._result_of(answer)
        finally:
            answer.cancel()

    def await_workers(self) -> None:
        self.threads = self.ask(self.client.nthreads)
        while not self.threads:
            time.sleep(TICK_SECONDS)
            self.tick()

    def tick(self) -> None:
        """Call this several times a second while waiting for anything."""
        self._lease.raise_if_interrupted()
        self.on_tick()
        if self.client.status != "running":
            raise DisconnectedError
        now = time.monotonic()
        if self._poll is not None and self._poll.done():
            with suppress(DisconnectedError):
                self.threads = self._result_of(self._poll)
                self._silent_since = None
            self._poll = None
            self._lease.note(workers=len(self.threads))
        interval = _SECONDS_BETWEEN_POLLS if self.threads else TICK_SECONDS
        if self._poll is None and now - self._last_poll >= interval:
            self._access.maintain()
            self._poll = start_request(self.client, self.client.nthreads)
            self._last_poll = now
            self._silent_since = self._silent_since or now
        self._check_absences(now)

    def _check_absences(self, now: float) -> None:
        if self.threads:
            self._no_workers_since = None
        elif self._no_workers_since is None:
            self._no_workers_since = now
        if self._silent_since is not None and now - self._silent_since > min(_QUIET_SECONDS, self._patience_seconds):
            self._report_absence(f"the scheduler at {self.address}", self._silent_since)
        elif self._no_workers_since is not None:
            self._report_absence(
                f"workers, since the scheduler at {self.address} has no workers", self._no_workers_since
            )
        elif self._awaited is not None:
            self._awaited = None
            self._lease.note(waiting_for=None)

    def _report_absence(self, what: str, since: float) -> None:
        """Say now and then what the job is waiting for, and raise once it has waited too long."""
        now = time.monotonic()
        if now - since > self._patience_seconds:
            raise RunError(
                f"Gave up after waiting {format_time(self._patience_seconds)} for {what}. "
                "Finished units are kept; run the job again to resume."
            )
        if now - since > _QUIET_SECONDS and (what != self._awaited or now > self._next_reminder):
            self._awaited = what
            self._next_reminder = now + _SECONDS_BETWEEN_REMINDERS
            self._lease.wait_for(what)

    def _result_of(self, answer: concurrent.futures.Future[Any]) -> Any:
        """Dask's broken connections are plain OSErrors, and a client that has lost its scheduler may raise anything."""
        try:
            return answer.result()
        except Exception as error:
            if isinstance(error, OSError | concurrent.futures.CancelledError) or self.client.status != "running":
                raise DisconnectedError from error
            raise

    def _try_connecting(self) -> str | None:
        """Connect afresh, or say why not."""
        from distributed import Client

        self.close()
        options = {"timeout": min(_CONNECT_SECONDS, self._patience_seconds), "security": self._access.security}
        try:
            self.client = Client(self.address, set_as_default=False, **options)
        except OSError as error:
            return describe_error(error.__cause__ or error)
        except Exception as error:  # a malformed address, or certificates that do not fit
            raise RunError(f"Cannot reach a Dask scheduler at {self.address}: {describe_error(error)}.") from None
        return None
