"""Waits out failures that may pass, such as an object store that is briefly unreachable."""

import errno
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from distscore.core.paths import redacted

log = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")

DEFAULT_PATIENCE_SECONDS = 600.0

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 15.0
# s3fs gives a server's 5xx answers these codes.
_TRANSIENT_CODES = {"EIO", "EREMOTEIO", "EBUSY", "EAGAIN", "ECOMM", "ESTALE", "ENETUNREACH", "EHOSTUNREACH"}
# By name, since botocore and aiohttp may not be installed.
_TRANSIENT_TYPES = {"ConnectionError", "TimeoutError", "HTTPClientError", "ClientConnectionError", "ClientPayloadError"}


def is_transient(error: BaseException) -> bool:
    """Whether trying again may help."""
    if isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in _TRANSIENT_CODES:
        return True
    return any(kind.__name__ in _TRANSIENT_TYPES for kind in type(error).__mro__)


def describe_error(error: BaseException) -> str:
    """The type and message of a library's error, without credentials, to go inside a sentence."""
    return redacted(f"{type(error).__name__}: {error}".rstrip(": ."))


@dataclass(frozen=True)
class RetryPolicy:
    """For how many seconds to try again after transient errors, and whom to tell."""

    seconds: float = 0.0
    warn: Callable[[str], None] = log.warning

    def __call__(self, action: Callable[[], Outcome]) -> Outcome:
        """Repeat the action until it works, fails for a lasting reason, or has failed for too long."""
        deadline = time.monotonic() + self.seconds
        pause = _FIRST_PAUSE
        while True:
            try:
                return action()
            except Exception as error:
                if not is_transient(error) or time.monotonic() + pause > deadline:
                    raise
                self.warn(f"Trying again after {describe_error(error)}.")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
