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
from distscore.engine.driver import drive
from distscore.engine.lease import Lease
from distscore.engine.output import Output
from distscore.engine.patience import Patience
from distscore.engine.progress import progress_on_stderr
from distscore.engine.workers import Venue
from distscore.errors import DistscoreError, RunError
from distscore.job import prepare, specified
from distscore.places import redacted, remove_scratch_folders
from distscore.profiles.batch import BatchProfile

log = logging.getLogger("distscore")

_SHARE_OF_WALL_TIME_IN_HAND, _MOST_SECONDS_IN_HAND = 0.25, 600


class _OutOfTimeError(RunError):
    pass


def serve(path: Path, started: float) -> None:
    ticket = Ticket.read(path)
    venue, output = ticket.venue(), Output(ticket.job["output"], overwrite=ticket.overwrite)
    output.use(Patience(venue.patience))
    lease = output.claim(ticket.submission, keepers=[os.getppid()])
    with output.held(lease, venue.patience, attended=False), stopping_on_sigterm(), progress_on_stderr() as progress:
        _stop_before_the_wall_time(venue, lease, started)
        try:
            drive(prepare(specified(ticket.job)), output, lease, venue, progress)
        except _OutOfTimeError:
            log.info("The wall time is nearly over, so another driver is being queued.")
            start_driver(path, venue, lease)
            return
    shutil.rmtree(path.parent, ignore_errors=True)  # nobody needs the log of a job that is done


def _stop_before_the_wall_time(venue: Venue, lease: Lease, started: float) -> None:
    if isinstance(venue.cluster, BatchProfile) and (seconds := venue.cluster.driver_seconds()):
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
    status = main()
    remove_scratch_folders()
    os._exit(status)  # units that are still running may take a minute
