"""SIGTERM, for the processes that are distscore's own: commands and detached drivers. Python callers keep theirs."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distscore.core.errors import RunError

_STOPPED = "Told to stop (SIGTERM). Finished units are kept; run the job again to resume."


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Unwind as Ctrl-C does. Batch queues and container engines send this signal first, which leaves time to save."""
    was_told = False

    def stop(*_: Any) -> None:
        nonlocal was_told
        was_told = True
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise RunError(_STOPPED)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except BaseException:
        if was_told:  # a library may have put an error of its own in the place of ours
            raise RunError(_STOPPED) from None
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
