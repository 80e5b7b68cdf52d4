"""The driver of a submitted job, as its keeper runs it: python -m distscore.cluster.detached TICKET STARTED"""

import logging
import os
import shutil
import sys
import threading
import time
from pathlib import Path

from distscore.cluster.sigterm import stopping_on_sigterm
from distscore.cluster.ticket import Ticket, start_driver
from distscore.core.errors import DistscoreError, RunError
from distscore.core.paths import redacted
from distscore.engine.driver import drive
from distscore.engine.executors.local import ExecutionOptions
from distscore.engine.progress import progress_on_stderr
from distscore.engine.retries import RetryPolicy
from distscore.engine.store.lease import Lease
from distscore.engine.store.output import Output
from distscore.job import prepare, specified
from distscore.profiles.batch import BatchProfile

log = logging.getLogger("distscore")

# How long before its wall time is over a driver stops, and queues another.
_SHARE_OF_WALL_TIME_IN_HAND = 0.25
_MOST_SECONDS_IN_HAND = 600


class _OutOfTimeError(RunError):
    pass


def serve(path: Path, started: float) -> None:
    """Run the job of the ticket at `path`. `started` is when the batch job began, in seconds since 1970."""
    ticket = Ticket.read(path)
    execution = ticket.execution()
    output = Output(ticket.job["output"], overwrite=ticket.overwrite)
    output.set_retry_policy(RetryPolicy(execution.patience_seconds))
    lease = output.claim(ticket.submission, keepers=[os.getppid()])
    with (
        output.held(lease, execution.patience_seconds, attended=False),
        stopping_on_sigterm(),
        progress_on_stderr() as progress,
    ):
        _stop_before_the_wall_time(execution, lease, started)
        try:
            drive(prepare(specified(ticket.job)), output, lease, execution, progress)
        except _OutOfTimeError:
            log.info("The wall time is nearly over, so another driver is being queued.")
            start_driver(path, execution, lease)
            return
    shutil.rmtree(path.parent, ignore_errors=True)  # nobody needs the log of a job that is done


def _stop_before_the_wall_time(execution: ExecutionOptions, lease: Lease, started: float) -> None:
    seconds = execution.cluster.driver_seconds() if isinstance(execution.cluster, BatchProfile) else None
    if not seconds:
        return
    deadline = started + seconds - min(seconds * _SHARE_OF_WALL_TIME_IN_HAND, _MOST_SECONDS_IN_HAND)
    timer = threading.Timer(deadline - time.time(), lease.interrupt, [_OutOfTimeError()])
    timer.daemon = True
    timer.start()


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record))


def main() -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith(log.name))
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
    try:
        serve(Path(sys.argv[1]), float(sys.argv[2]))
    except DistscoreError as error:
        log.error("%s", "\n".join([str(error), *getattr(error, "__notes__", [])]))
    except Exception:
        log.exception("The driver failed.")
    else:
        return 0
    return 1


if __name__ == "__main__":
    os._exit(main())  # units that are still running may take a minute
